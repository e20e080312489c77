package main

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/internal/testkit/registrytest"
)

// encodings are the JSON value's fields in other formats, each with the kind of
// FIELD that reads it. An encoding's schema id is its index plus one.
var encodings = []struct {
	kind   string
	schema registrytest.Schema
}{
	{"avro", registrytest.Schema{Text: `{"type":"record","name":"Order","fields":[{"name":"seq","type":"long"},
		{"name":"type","type":"string"},{"name":"customer","type":"long"},{"name":"id","type":"string"},
		{"name":"cents","type":"long"},{"name":"currency","type":"string"},{"name":"note","type":"string"}]}`}},
	{"proto", registrytest.Schema{Type: registry.Protobuf, Text: `syntax = "proto3"; message Order { int64 seq = 1;
		string type = 2; int64 customer = 3; string id = 4; int64 cents = 5; string currency = 6; string note = 7; }`}},
}

// encoder appends the fields of one record, in order.
type encoder struct {
	out   []byte
	proto bool
	field protowire.Number
}

func (e *encoder) number(value int64) {
	if e.field++; e.proto {
		e.out = protowire.AppendVarint(protowire.AppendTag(e.out, e.field, protowire.VarintType), uint64(value))
	} else {
		e.out = binary.AppendVarint(e.out, value)
	}
}

func (e *encoder) text(value []byte) {
	if e.field++; e.proto {
		e.out = protowire.AppendBytes(protowire.AppendTag(e.out, e.field, protowire.BytesType), value)
	} else {
		e.out = append(binary.AppendVarint(e.out, int64(len(value))), value...)
	}
}

// appendEncoded is appendValue for Avro and Protobuf. The note makes up the same size.
func (s *sequence) appendEncoded(dst, key []byte, partition int32, offset int64) []byte {
	const noteFramingBytes = 3
	full, chance := len(dst)+s.ValueBytes-noteFramingBytes, random(partition, offset, 3)
	e := encoder{out: append(dst, 0, 0, 0, 0, 1)}
	if s.Encoding == "proto" {
		e = encoder{out: append(dst, 0, 0, 0, 0, 2, 0), proto: true}
	}
	e.number(offset)
	e.text([]byte("order.created"))
	e.number(int64(chance % 1_000_000))
	e.text(key)
	e.number(int64(chance >> 20 % 100_000))
	e.text([]byte("EUR"))
	noteBytes := max(full-len(e.out), 0)
	e.text(prose[mix(chance)%uint64(len(prose)-noteBytes):][:noteBytes])
	return e.out
}
