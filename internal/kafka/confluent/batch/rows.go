package batch

import (
	"encoding/binary"

	"example.com/kafka-dedup/stream"
)

// This file reads and writes the packed form that batch.h describes.

const rowBytes, headerBytes = 32, 8

var native = binary.NativeEndian

func size(data []byte) uint32 {
	if data == nil {
		return ^uint32(0)
	}
	return uint32(len(data))
}

func appendRow(dst []byte, record *stream.Record) []byte {
	var row [rowBytes]byte
	native.PutUint64(row[0:], uint64(record.Offset))
	native.PutUint64(row[8:], uint64(record.TimestampMs))
	native.PutUint32(row[16:], size(record.Key))
	native.PutUint32(row[20:], size(record.Value))
	native.PutUint32(row[24:], uint32(len(record.Headers)))
	dst = append(append(append(dst, row[:]...), record.Key...), record.Value...)
	for _, header := range record.Headers {
		dst = native.AppendUint32(native.AppendUint32(dst, uint32(len(header.Name))), size(header.Value))
		dst = append(append(dst, header.Name...), header.Value...)
	}
	return dst
}

// cut takes as many bytes from data as the first four of sizeField say.
func cut(data, sizeField []byte) (part, rest []byte) {
	n := int32(native.Uint32(sizeField))
	if n < 0 {
		return nil, data
	}
	return data[:n:n], data[n:]
}

// unpacker turns rows into records that alias them, reusing its slices.
type unpacker struct {
	records []stream.Record
	headers []stream.Header
}

// unpack also returns how many bytes of data the rows take.
func (u *unpacker) unpack(data []byte, rows int) (_ []stream.Record, used int) {
	had := len(data)
	u.records, u.headers = u.records[:0], u.headers[:0]
	for range rows {
		row := data[:rowBytes]
		record := stream.Record{Offset: int64(native.Uint64(row)), TimestampMs: int64(native.Uint64(row[8:]))}
		record.Key, data = cut(data[rowBytes:], row[16:])
		record.Value, data = cut(data, row[20:])
		first := len(u.headers)
		for range native.Uint32(row[24:]) {
			var header stream.Header
			sizes := data[:headerBytes]
			header.Name, data = cut(data[headerBytes:], sizes)
			header.Value, data = cut(data, sizes[4:])
			u.headers = append(u.headers, header)
		}
		record.Headers = u.headers[first:len(u.headers):len(u.headers)]
		u.records = append(u.records, record)
	}
	return u.records, had - len(data)
}
