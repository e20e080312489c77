package field

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	avro "github.com/confluentinc/confluent-avro-go/v2"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

type object = map[string]any

const orderSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[
	{"name":"paid","type":"boolean"}, {"name":"weight","type":"float"}, {"name":"price","type":"double"},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","DONE"]}},
	{"name":"hash","type":{"type":"fixed","name":"Hash","size":2}},
	{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[{"name":"sku","type":"string"}]}}},
	{"name":"tags","type":{"type":"map","values":"long"}},
	{"name":"gift","type":["null","Line"]}, {"name":"note","type":["null","string"]},
	{"name":"raw","type":"bytes"}, {"name":"id","type":{"type":"string","logicalType":"uuid"}}, {"name":"count","type":"int"}]}`

func order() *object {
	return &object{
		"paid": true, "weight": float32(0.1), "price": 2.5, "state": "DONE", "hash": [2]byte{'h', 'i'},
		"lines": []any{object{"sku": "a"}, object{"sku": "b"}}, "tags": object{"x": int64(-1), "y": int64(9007199254740993)},
		"gift": object{"shop.Line": object{"sku": "c"}}, "note": nil, "raw": []byte("r"), "id": "A", "count": 0,
	}
}

func recordSchema(fields string) registrytest.Schema {
	return registrytest.Schema{Text: `{"type":"record","name":"R","fields":[` + fields + `]}`}
}

func TestAvroOfConfluentsSerializer(t *testing.T) {
	inEachPlace(t, func(_ *testing.T, c *confluent, prefix string) {
		record := c.avro(registrytest.Schema{Text: orderSchema}, order())
		for path, want := range map[string]outcome{
			"id": "A", "count": "0", "paid": "true", "weight": "0.1", "price": "2.5", "state": "DONE", "hash": "hi", "raw": "r",
			"lines[1].sku": "b", "tags.x": "-1", "tags.y": "9007199254740993", "gift.sku": "c",
			"note": ErrAbsent, "lines[2].sku": ErrAbsent, "tags.z": ErrAbsent, "lines": errContainer, "gift": errContainer,
			"ID": errNotInSchema, "id.x": errNotInSchema, "lines.sku": errNotInSchema, "tags[0]": errNotInSchema,
		} {
			c.expect(prefix+"avro:"+path, record, want)
		}
		text := "plain"
		c.expect(prefix+"avro", c.avro(registrytest.Schema{Text: `"string"`}, &text), outcome(text))
	})
}

func TestAvroIDOutlivesItsSchema(t *testing.T) {
	c := newConfluent(t)
	rule := c.rule("avro:id")
	for fields, message := range map[string]object{
		`{"name":"id","type":"int"}`:                                 {"id": 7},
		`{"name":"new","type":"string"},{"name":"id","type":"long"}`: {"new": "x", "id": int64(7)},
		`{"name":"id","type":["null","string"]}`:                     {"id": object{"string": "7"}},
		`{"name":"orderId","aliases":["id"],"type":"string"}`:        {"orderId": "7"},
	} {
		if got := idOf(rule, c.avro(recordSchema(fields), &message)); got != "7" {
			t.Errorf("%s gives %q", fields, got)
		}
	}
}

func TestAvroReferencesAreFollowed(t *testing.T) {
	c := newConfluent(t)
	c.Register("shop/key", registrytest.Schema{Text: `{"type":"record","name":"shop.Key","fields":[{"name":"id","type":"string"}]}`})
	c.Register("meta", registrytest.Schema{
		Text:       `{"type":"record","name":"Meta","namespace":"shop","fields":[{"name":"key","type":"Key"}]}`,
		References: []byte(`[{"name":"shop.Key","subject":"shop/key","version":1}]`),
	})
	schema := recordSchema(`{"name":"meta","type":"shop.Meta"}`)
	schema.References = []byte(`[{"name":"shop.Meta","subject":"meta","version":1}]`)
	c.expect("avro:meta.key.id", c.avro(schema, &object{"meta": object{"key": object{"id": "A"}}}), "A")
}

func TestDamagedAvroHasNoID(t *testing.T) {
	c := newConfluent(t)
	rule, whole := c.rule("avro:paid"), c.avro(registrytest.Schema{Text: orderSchema}, order()).Value
	damaged := [][]byte{append(bytes.Clone(whole), 0), []byte(`{"paid":true}`)}
	for size := range whole {
		damaged = append(damaged, whole[:size])
	}
	for _, value := range damaged {
		if err := rule.Identify(&stream.Record{Value: value}, new(ID)); !IsUnusable(err) {
			t.Errorf("%q gives %v", value, err)
		}
	}
}

func TestAvroThatNoEncoderHereWrites(t *testing.T) {
	const id, list = `{"name":"id","type":"int"}`, `{"name":"next","type":["null","R"]},`
	endless := string(binary.AppendVarint(nil, 1<<62))
	linked := func(length int) string {
		return strings.Repeat("\x02", length-1) + "\x00" + strings.Repeat("\x0e", length)
	}
	for name, test := range map[string]struct {
		fields, body string
		err          error
	}{
		"a block with its size": {`{"name":"a","type":{"type":"array","items":"int"}},` + id, "\x03\x04\x02\x02\x00\x0e", nil},
		"an invalid default":    {`{"name":"a-b","type":["null","int"],"default":5},` + id, "\x00\x0e", nil},
		"endless nulls":         {`{"name":"a","type":{"type":"array","items":"null"}},` + id, endless + "\x00\x0e", nil},
		"endless numbers":       {`{"name":"a","type":{"type":"array","items":"int"}},` + id, endless + "\x00\x0e", errNotAvro},
		"an endless string":     {`{"name":"a","type":"string"},` + id, endless + "\x0e", errNotAvro},
		"a record in itself":    {`{"name":"a","type":"R"},{"name":"b","type":"R"},` + id, "\x0e", errTooDeep},
		"the deepest":           {list + id, linked(maxDepth - 1), nil},
		"too deep":              {list + id, linked(maxDepth + 1), errTooDeep},
	} {
		plan, err := idFormats.avro.compile([]string{recordSchema(test.fields).Text}, nil, path{{"id", -1}})
		expect.NoError(t, err)
		if got, err := plan.find([]byte(test.body)); !errors.Is(err, test.err) || err == nil && string(got) != "7" {
			t.Errorf("%s gives %q, %v", name, got, err)
		}
	}
}

// writeFiles takes names and texts in turn, and returns the first file's path.
func writeFiles(t testing.TB, namesAndTexts ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(namesAndTexts); i += 2 {
		name := filepath.Join(dir, namesAndTexts[i])
		expect.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		expect.NoError(t, os.WriteFile(name, []byte(namesAndTexts[i+1]), 0o600))
	}
	return filepath.Join(dir, namesAndTexts[0])
}

func bareOrder(t testing.TB) []byte {
	body, err := avro.Marshal(avro.MustParse(orderSchema), *order())
	expect.NoError(t, err)
	return body
}

func TestAvroFromAFile(t *testing.T) {
	ruleFor := func(schema string) Rule {
		return ruleOf(t, Schemas{File: writeFiles(t, "order.avsc", schema)}, "avro:id")
	}
	plain, windows := ruleFor(orderSchema), ruleFor("\uFEFF"+strings.ReplaceAll(orderSchema, "\n", "\r\n"))
	if got := idOf(windows, stream.Record{Value: bareOrder(t)}); got != "A" {
		t.Errorf("got %q", got)
	}
	changed := ruleFor(strings.Replace(orderSchema, `"float"`, `"double"`, 1))
	if plain.String() != windows.String() || plain.String() == changed.String() {
		t.Errorf("one layout is named %v and %v, and another %v", plain, windows, changed)
	}
}

// FuzzAvro reads any body under any schema. Every read must end, and no prefix
// of a body that is whole may be whole too.
func FuzzAvro(f *testing.F) {
	for _, path := range []string{"id", "lines[1].sku", "tags.x", "state", "gift.sku"} {
		f.Add(orderSchema, path, bareOrder(f))
	}
	f.Fuzz(func(t *testing.T, schema, pathText string, body []byte) {
		target, err := parsePath(pathText)
		if err != nil {
			return
		}
		plan, err := idFormats.avro.compile([]string{schema}, nil, target)
		if err != nil {
			return
		}
		if _, err = plan.find(body); err == nil {
			if id, err := plan.find(body[:max(len(body)-1, 0)]); err == nil && len(body) > 0 {
				t.Fatalf("cut short, it gives %q", id)
			}
		} else if !IsUnusable(err) {
			t.Fatal(fmt.Errorf("a payload would pause its partition: %w", err))
		}
	})
}
