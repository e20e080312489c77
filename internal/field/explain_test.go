package field

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func explain(t testing.TB, schemas Schemas, text string, record stream.Record) Explanation {
	t.Helper()
	e, err := NewExplainer(schemas)
	expect.NoError(t, err)
	rule, err := e.parser.Rule([]string{text})
	expect.NoError(t, err)
	return e.Explain(Failing(rule, &record), &record)
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestAWrongPathGetsAFieldThatWorks(t *testing.T) {
	for _, c := range [][4]string{
		{"json:event.id", `{"event.id":"A"}`, `the value has no field "event", but has "event.id", with a dot in its name`, `json:["event.id"]`},
		{"json:event.id", `{"event":"{\"id\":\"A\"}"}`, "event is a string that holds JSON, not an object", "cel:json(value.event).id"},
		{"json:event.id", `[{"event":{"id":"A"}}]`, "the value is an array, not an object", "json:[0].event.id"},
		{"json:event.id", `{"event":[{"id":"A"}]}`, "event is an array, not an object", "json:event[0].id"},
		{"json:event[0].id", `{"event":{"id":"A"}}`, "event is an object, not an array", "json:event.id"},
		{"json:event.ID", `{"event":{"id":"A"}}`, `event has no field "ID", but has "id", in another letter case`, "json:event.id"},
		{"json:event", `{"event":{"at":1,"id":"A"}}`, "event is an object", "json:event.id"},
		{"json:event_id", `{"eventId":"A"}`, `the value has no field "event_id"`, "json:eventId"},
		{"json:evnet.id", `{"event":{"id":"A"}}`, `the value has no field "evnet"`, "json:event.id"},
		{"json:id", `{"schema":{"id":1},"payload":{"user":{"id":2},"id":"A"}}`, `the value has no field "id"`, "json:payload.id"},
		{"json:event.id", inBase64(`{"event":{"id":"A"}}`), "the value is base64 that holds JSON", "cel:json(base64.decode(value)).event.id"},
		{"json:data.id", `{"data":"` + inBase64(`{"id":"A"}`) + `"}`, "data is a string that holds JSON in base64, not an object", "cel:json(base64.decode(value.data)).id"},
		{"json:id", `"{\"id\":\"A\"}"`, "the value is a string that holds JSON, not an object", "cel:json(value).id"},
		{"json:a-b.in", `{"a-b":"{\"in\":\"A\"}"}`, "a-b is a string that holds JSON, not an object", `cel:json(value["a-b"])["in"]`},
		{"cel:value.?event.id", `{"event":"{\"id\":\"A\"}"}`, "event is a string that holds JSON, not an object", "cel:json(value.event).id"},
		{"header:x-trace", `{}`, `the record has no header "x-trace", but has "X-Trace", in another letter case`, "header:X-Trace"},
		{"header:id", `{"id":"A"}`, `the record has no header "id"`, "json:id"},
		{"json:row", `{}`, `the value has no field "row"`, "key-json:row"},
	} {
		record := stream.Record{Key: []byte(`{"row":"A"}`), Value: []byte(c[1]), Headers: []stream.Header{{Name: []byte("X-Trace"), Value: []byte("A")}}}
		x := explain(t, Schemas{}, c[0], record)
		if x.Found != c[2] || x.Instead != c[3] {
			t.Errorf("%s on %s: %+v", c[0], c[1], x)
			continue
		}
		id, err := ruleOf(t, Schemas{}, x.Instead)[0].Take(&record)
		expect.NoError(t, err)
		expect.Equal(t, x.Instead, string(id), "A")
	}
}

func TestWhatNoFieldCanReadIsNamed(t *testing.T) {
	for _, c := range [][4]string{
		{"json:id", "\x1f\x8b\x08\x00", "the value is compressed with gzip", "compression.type"},
		{"json:id", inBase64("\x1f\x8b\x08\x00"), "the value is base64 of what is compressed with gzip", "compression.type"},
		{"json:id", string(recordA.Value), "the value has Schema Registry's framing, for schema 1, and is binary, as Avro and Protobuf are", "write avro:id or proto:id"},
		{"json:id", "\x08\x96\x01", "the value is binary, and begins with the bytes 08 96 01", ""},
		{"json:id", "A,1", `the value is the text "A,1"`, `cel:value.split(",")[0]`},
		{"json:id", `{'id':1}`, `the value is JSON that breaks at byte 2, where it has "'id':1}"`, ""},
		{"json:id", `{"id":1`, "the value is JSON that ends too early", ""},
		{"json:id", `{"id":null,"a":{"id":1}}`, "id is null", ""},
		{"json:id", `{"id":""}`, "id is an empty string", ""},
		{"json:a[2]", `{"a":[]}`, "a has no element 2", ""},
		{"json:order", `{"order":{"total":1}}`, "order is an object", "one of the fields inside it"},
		{"json:order.id", `{"customer":{"id":1}}`, `the value has no field "order"`, ""},
		{"key", `{}`, "the key is null", ""},
		{"header:id", `{}`, "the record has no headers", ""},
	} {
		x := explain(t, Schemas{}, c[0], stream.Record{Value: []byte(c[1])})
		if x.Found != c[2] || x.Instead != "" || !strings.Contains(x.Advice, c[3]) || c[3] == "" && x.Advice != "" {
			t.Errorf("%s on %q: %+v", c[0], c[1], x)
		}
	}
	column, err := ruleOf(t, Schemas{}, `cel:value.split(",")[0]`)[0].Take(&stream.Record{Value: []byte("A,1")})
	expect.NoError(t, err)
	expect.Equal(t, "the column that the advice takes", string(column), "A")
}

func TestAvroIsExplainedWithItsSchema(t *testing.T) {
	schemas := Schemas{Registry: serve(t, withA(new(registrytest.Registry)))}
	for text, found := range map[string]string{
		"json:id": "the value is Avro, not JSON", "proto:id": "the value is Avro, not Protobuf", "avro:Id": `the value has no field "Id", but has "id", in another letter case`,
	} {
		expect.Equal(t, text, explain(t, schemas, text, recordA), Explanation{Found: found, Instead: "avro:id", Fields: []string{"avro:id"}})
	}
}

func TestTheFieldsOfARecordAreListed(t *testing.T) {
	record := stream.Record{
		Key: []byte("k"), Value: []byte(`{"a":{"b":1,"c":[{"d":null},{"e":2}]},"x,y":1,"\u001b[2J":1}`),
		Headers: []stream.Header{{Name: []byte("h")}, {Name: []byte("h")}},
	}
	expect.Equal(t, "the fields", explain(t, Schemas{}, "json:none", record).Fields,
		[]string{"json:a.b", "json:a.c[0].d", `json:["x,y"]`, `json:["\x1b[2J"]`, "key", "header:h"})
}

func TestDifferencesNamePaths(t *testing.T) {
	got := Differences([]byte(`{"id":1,"a":{"b":1,"c":[1]},"same":{"x":1,"y":2},"gone":1}`), []byte(`{"same":{"y":2, "x":1},"id":1,"a":{"b":2,"c":[2]},"new":1}`))
	expect.Equal(t, "the paths", got, []string{"a.b", "a.c", "gone", "new"})
	expect.Equal(t, "the paths in text", Differences([]byte("a"), []byte("{}")), nil)
}

func FuzzExplain(f *testing.F) {
	for _, seed := range []string{`{"a.b":1}`, `{"a":"{\"b\":\"\\u001b\"}"}`, `[{"A":{"b":[]}}]`, inBase64(`{"a":{"b":1}}`), "\x00\x00\x00\x00\x01{}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		record := stream.Record{Value: value, Headers: []stream.Header{{Name: value}}}
		x := explain(t, Schemas{}, "json:a.b", record)
		if text := x.Found + x.Instead + x.Advice + strings.Join(append(x.Fields, Differences(value, []byte(`{"a":{}}`))...), ""); strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("%q has a control character", text)
		}
		if x.Instead != "" {
			_, err := ruleOf(t, Schemas{}, x.Instead)[0].Take(&record)
			expect.NoError(t, err)
		}
	})
}
