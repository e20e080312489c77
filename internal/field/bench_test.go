package field

import (
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/test"

	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func BenchmarkIdentify(b *testing.B) {
	const id = "6f1c2f0e-8a4b-4c1d-9e57-0b9d6f3a2c41"
	c, note := newConfluent(b), strings.Repeat("some words ", 6)
	text := keyed(id, `{"seq":123456,"type":"order.created","customer":654321,"id":"`+id+`","cents":12345,"currency":"EUR","note":"`+note+`"}`)
	nested := keyed(id, `{"at":1,"order":`+string(text.Value)+`}`)
	for _, each := range []struct {
		ids    Identifier
		record stream.Record
	}{
		{c.rule("key"), text},
		{c.rule("json:id"), text},
		{c.rule("json:order.id"), nested},
		{c.rule("cel:value.order.id"), nested},
		{c.rule("cel:value.id"), text},
		{c.rule("cel:value.?uuid.orValue(value.id).lowerAscii()"), text},
		{c.rule("cel:value.id"), c.avro(registrytest.Schema{Text: orderSchema}, order())},
		{c.rule("content"), text},
		{c.rule("avro:id"), c.avro(registrytest.Schema{Text: orderSchema}, order())},
		{c.rule("proto:name"), c.proto(&test.Author{Name: id, Id: 7, Works: []string{"a", "b", note}})},
		{new(Parser).Debezium(), keyed(id, change1(`"op":"u","ts_ms":1`, `"lsn":100`))},
	} {
		b.Run(each.ids.String(), func(b *testing.B) {
			b.ReportAllocs()
			var id ID
			for b.Loop() {
				if err := each.ids.Identify(&each.record, &id); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
