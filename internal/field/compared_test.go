package field

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func comparedOf(t testing.TB, schemas Schemas, texts ...string) Compared {
	t.Helper()
	compared, err := parserOf(t, schemas).Compared(texts)
	expect.NoError(t, err)
	return compared
}

func withValues(values ...string) (records []stream.Record) {
	for _, value := range values {
		records = append(records, stream.Record{Value: []byte(value)})
	}
	return records
}

// expectAlike checks that two records compare equal exactly if they are in one group.
func expectAlike(t *testing.T, compared Compared, groups ...[]stream.Record) {
	t.Helper()
	groupOf := map[string]int{}
	for i, group := range groups {
		for j, record := range group {
			value, err := compared.Append(nil, &record)
			earlier, seen := groupOf[string(value)]
			if err != nil || seen != (j > 0) || seen && earlier != i {
				t.Errorf("%v: %q of group %d gives %q, %v; seen before: %t, in group %d", compared, record.Value, i, value, err, seen, earlier)
			}
			groupOf[string(value)] = i
		}
	}
}

// eachAlone puts each record in a group of its own.
func eachAlone(records ...stream.Record) (groups [][]stream.Record) {
	for _, record := range records {
		groups = append(groups, []stream.Record{record})
	}
	return groups
}

func TestComparedJSON(t *testing.T) {
	groups := eachAlone(withValues("", `{"a":null}`, `{"a":"null"}`, `{"a":""}`, `{"a":0}`, `{"a":false}`, `{"a":7}`, `{"a":"7"}`, `{"a":7.0}`,
		`{"a":{}}`, `{"a":"{}"}`, `{"a":[]}`, `{"a":[1,2]}`, `{"a":[2,1]}`, `{"a":NaN}`, `{"a":"\ud800"}`, `{"a":"\ud801"}`)...)
	groups = append(groups, []stream.Record{{}}, withValues(`{}`, `{"b":1}`, `[]`), withValues(`{"a":"é"}`, "\uFEFF"+`{"b":2, "a" : "\u00e9"}`),
		withValues(`{"a":{"x":1,"y":["é"]}}`, `{"a": {"y": ["\u00e9"], "x": 1}}`))
	expectAlike(t, comparedOf(t, Schemas{}, "json:a"), groups...)
	expectAlike(t, comparedOf(t, Schemas{}, "json:a,json:b"), eachAlone(withValues(`{"a":1,"b":23}`, `{"a":12,"b":3}`, `{"a":1}`, `{"b":1}`)...)...)
	expectAlike(t, comparedOf(t, Schemas{}, "content-except:at"), []stream.Record{{}}, withValues(""), withValues(`{}`, `{"at":1}`), withValues(`null`), withValues(`""`), withValues(`{"a":1}`))
	for _, text := range []string{"json:a", "content"} {
		for _, record := range withValues(`{"a":1`, `{"a":1,"a":2}`, `{"a":{"b":1,"b":2}}`) {
			if out, err := comparedOf(t, Schemas{}, text).Append([]byte("x"), &record); !IsUnusable(err) || string(out) != "x" {
				t.Errorf("%s of %s gives %q, %v", text, record.Value, out, err)
			}
		}
	}
}

func TestComparedBytes(t *testing.T) {
	header := func(value []byte) stream.Record {
		return stream.Record{Headers: []stream.Header{{Name: []byte("h"), Value: value}}}
	}
	expectAlike(t, comparedOf(t, Schemas{}, "key,value,header:h"), eachAlone(stream.Record{}, header(nil), header([]byte{}), header([]byte{0}),
		stream.Record{Key: []byte{}}, stream.Record{Value: []byte{}}, stream.Record{Key: []byte{1}}, stream.Record{Value: []byte{1}})...)
}

// Digests of these bytes are stored.
func TestComparedBytesNeverChange(t *testing.T) {
	compared := comparedOf(t, Schemas{}, "KEY, json:$.a", "json:b,json:c,json:d")
	got, err := compared.Append(nil, &withValues(`{"a":"\n","b":7,"c":{"y":1, "x":[]}}`)[0])
	expect.NoError(t, err)
	const want = "\"\n\x00\x00\x00\x02" + "7\x00\x00\x00\x01" + `{"x":[],"y":1}` + "\x00\x00\x00\x0e" + "\x00\x00\x00\x00\x01" + "\x01\x00\x00\x00\x01"
	if string(got) != want || compared.String() != "json:a json:b json:c json:d key" {
		t.Errorf("%v gives %q", compared, got)
	}
}

func TestComparingScalarsAllocatesNothing(t *testing.T) {
	compared, record, buffer := comparedOf(t, Schemas{}, "json:a,json:b,json:c,key"), withValues(`{"a":"x\ny","b":7}`)[0], make([]byte, 0, 64)
	if count := testing.AllocsPerRun(10, func() { _, _ = compared.Append(buffer, &record) }); count != 0 {
		t.Errorf("%v allocations", count)
	}
}

func TestComparedAvro(t *testing.T) {
	schema := recordSchema(`{"name":"at","type":"int"},{"name":"a","type":["null","string","bytes","long",{"type":"map","values":["null","string","bytes"]},
		{"type":"array","items":"null"},{"type":"record","name":"Made","fields":[]},{"type":"record","name":"Gone","fields":[]}]}`)
	schemas := Schemas{File: writeFiles(t, "r.avsc", schema.Text)}
	groups := eachAlone(withValues("\x00\x02\x00", "\x00\x02\x027", "\x00\x04\x027", "\x00\x06\x0e", "\x00\x06\x00", "\x00\x08\x00", "\x00\x0a\x00", "\x00\x0a\x02\x00",
		"\x00\x0c", "\x00\x0e", "\x00\x08\x02\x02k\x02\x02v\x00", "\x00\x08\x02\x02k\x04\x02v\x00")...)
	groups = append(groups, withValues("\x00\x08\x04\x02k\x00\x02l\x00\x00", "\x00\x08\x02\x02l\x00\x01\x06\x02k\x00\x00"))
	expectAlike(t, comparedOf(t, schemas, "avro"), append(groups, withValues("\x00\x00"), withValues("\x02\x00"))...)
	expectAlike(t, comparedOf(t, schemas, "avro:a"), append(groups, withValues("\x00\x00", "\x02\x00"), []stream.Record{{}})...)

	c := newConfluent(t)
	without := c.avro(recordSchema(`{"name":"x","type":"int"}`), &object{"x": 1})
	expectAlike(t, comparedOf(t, Schemas{Registry: c.url}, "avro:note"), eachAlone(without, c.avro(registrytest.Schema{Text: orderSchema}, order()))...)
	if _, err := comparedOf(t, Schemas{Registry: c.url}, "avro:note").Append(nil, &withValues("\x00\x00\x00\x00\x63\x00")[0]); err == nil || IsUnusable(err) {
		t.Errorf("an unknown schema gives %v", err)
	}
}

func TestComparedProtobuf(t *testing.T) {
	schemas := Schemas{File: shopFile(t, shopProto) + "#Order"}
	entry := func(key, id string) string { return "\x3a\x08\x0a\x01" + key + "\x12\x03\x0a\x01" + id }
	expectAlike(t, comparedOf(t, schemas, "proto:lines"), withValues("\x0a\x01A", "\x32\x01B"), withValues(entry("k", "1")), withValues(entry("k", "2")),
		withValues(entry("k", "1")+entry("l", "2"), entry("k", "9")+entry("l", "2")+entry("k", "1")))
	expectAlike(t, comparedOf(t, schemas, "proto:key"), withValues("\x0a\x01A"), withValues("\x12\x00"), withValues("\x12\x02\x18\x01"), withValues("\x12\x02\x18\x02"),
		withValues("\x12\x06\x0a\x01A\x12\x01B", "\x12\x03\x12\x01B\x12\x03\x0a\x01A"))
	expectAlike(t, comparedOf(t, schemas, "proto:wrapped.value"), withValues("\x0a\x01A", "\x0a\x01B"), withValues("\x1a\x00"), withValues("\x1a\x03\x0a\x01A"))
	if _, err := parserOf(t, schemas).Compared([]string{"proto:nothing"}); err == nil || !strings.Contains(err.Error(), "no such field") {
		t.Errorf("a path that the file lacks gives %v", err)
	}
}
