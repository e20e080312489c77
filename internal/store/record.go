package store

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"example.com/kafka-dedup/stream"
)

// AppendRecord appends a record to an item of the log.
func AppendRecord(dst []byte, record *stream.Record) []byte {
	dst = AppendNumbers(dst, record.Offset, record.TimestampMs, int64(len(record.Headers)))
	dst = AppendBytes(AppendBytes(dst, record.Key), record.Value)
	for _, header := range record.Headers {
		dst = AppendBytes(AppendBytes(dst, header.Name), header.Value)
	}
	return dst
}

// Keepable returns an item that was built in scratch as a slice of its own. A large item
// keeps the buffer and scratch becomes nil, which saves a copy.
func Keepable(scratch *[]byte) []byte {
	item := *scratch
	if len(item) < largeBytes/4 {
		return bytes.Clone(item)
	}
	*scratch = nil
	return item
}

// AppendNumbers appends numbers to an item of the log.
func AppendNumbers(dst []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		dst = binary.AppendVarint(dst, number)
	}
	return dst
}

// AppendBytes appends bytes to an item of the log. It keeps null apart from empty.
func AppendBytes(dst, data []byte) []byte {
	if data == nil {
		return AppendNumbers(dst, -1)
	}
	return append(AppendNumbers(dst, int64(len(data))), data...)
}

// copiesBytes is the largest buffer that Copies keeps for the next step.
const copiesBytes = 1 << 20

// Copies holds the items that one step has read from the log, for as long as its
// records are on their way.
type Copies struct{ data []byte }

// Add returns a copy of an item that is valid until the next Reset.
func (c *Copies) Add(item []byte) []byte {
	if len(item) > cap(c.data)-len(c.data) {
		// Earlier copies stay where they are, so append would keep them twice.
		c.data = make([]byte, 0, max(len(item), min(2*cap(c.data), copiesBytes), logPageBytes))
	}
	c.data = append(c.data, item...)
	return c.data[len(c.data)-len(item):]
}

// Reset begins a step.
func (c *Copies) Reset() {
	if c.data = c.data[:0]; cap(c.data) > copiesBytes {
		c.data = nil
	}
}

// Item reads what the Append functions wrote. After a fault it yields zeros.
type Item struct {
	rest      []byte
	malformed bool
}

// ReadItem starts to read data. Records alias it.
func ReadItem(data []byte) Item { return Item{rest: data} }

// Err reports a fault in anything read so far.
func (i *Item) Err() error {
	if i.malformed {
		return fmt.Errorf("%w: a held record is malformed", ErrDamaged)
	}
	return nil
}

// More reports whether anything is left to read.
func (i *Item) More() bool { return len(i.rest) > 0 }

// Number reads a number.
func (i *Item) Number() int64 {
	number, size := binary.Varint(i.rest)
	if size <= 0 {
		i.rest, i.malformed = nil, true
		return 0
	}
	i.rest = i.rest[size:]
	return number
}

// Record reads a record. Its headers take the place of those in reused.
func (i *Item) Record(reused []stream.Header) stream.Record {
	record := stream.Record{Offset: i.Number(), TimestampMs: i.Number(), Headers: reused[:0]}
	headers := i.Number()
	record.Key, record.Value = i.Bytes(), i.Bytes()
	for ; headers > 0 && !i.malformed; headers-- {
		record.Headers = append(record.Headers, stream.Header{Name: i.Bytes(), Value: i.Bytes()})
	}
	return record
}

// Bytes reads what AppendBytes wrote.
func (i *Item) Bytes() (data []byte) {
	switch size := i.Number(); {
	case size > int64(len(i.rest)):
		i.rest, i.malformed = nil, true
	case size >= 0:
		data, i.rest = i.rest[:size:size], i.rest[size:]
	}
	return data
}
