package batch

import (
	"bytes"
	"sync"

	"example.com/kafka-dedup/stream"
)

// fewBytes is the most that a read after a silence copies, so as to hold no room.
const fewBytes = 4 << 10

// room is the memory for the records of one read. A source has one only while records
// keep coming, since a process may have thousands of sources with nothing to read.
type room struct {
	buffer []byte
	unpacker
}

var rooms = sync.Pool{New: func() any { return new(room) }}

// space returns a buffer of this size, which may have earlier records in it.
func (r *room) space(size int) []byte {
	if len(r.buffer) < size {
		*r = room{buffer: make([]byte, size)}
	}
	return r.buffer[:size]
}

// unpackCopy returns records that share no memory with data or with any room.
func unpackCopy(data []byte, rows int) []stream.Record {
	records, _ := new(unpacker).unpack(bytes.Clone(data), rows)
	return records
}
