package shared

import (
	"slices"
	"sync"
	"unsafe"

	"example.com/kafka-dedup/stream"
)

// address names a partition.
type address struct {
	topic     string
	partition int32
}

// queue is what a task has sent and no round has taken.
type queue struct {
	chunks []*chunk
	bytes  int64
	// barriers counts the calls of Precede.
	barriers int
}

func (q *queue) add(c *chunk) {
	c.behind, c.index = q.barriers, len(q.chunks)
	q.chunks, q.bytes = append(q.chunks, c), q.bytes+c.bytes()
}

// chunk is a copy of the records of one call.
type chunk struct {
	address
	// behind is the number of barriers before it in its queue, and index its place there.
	behind, index int

	records []stream.Record
	headers []stream.Header
	data    []byte
}

// Only large chunks are used again. A small one would waste their buffers.
const minReusedBytes, maxReusedBytes = 16 << 10, 1 << 20

var spareChunks = sync.Pool{New: func() any { return new(chunk) }}

func newChunk(at address, records []stream.Record) *chunk {
	size, headers := 0, 0
	for i := range records {
		size, headers = size+len(records[i].Key)+len(records[i].Value), headers+len(records[i].Headers)
		for _, header := range records[i].Headers {
			size += len(header.Name) + len(header.Value)
		}
	}
	var c *chunk
	if size >= minReusedBytes {
		c, _ = spareChunks.Get().(*chunk)
	} else {
		c = new(chunk)
	}
	c.address, c.records = at, append(c.records[:0], records...)
	// One byte more keeps an empty field from becoming null.
	c.headers, c.data = slices.Grow(c.headers[:0], headers), slices.Grow(c.data[:0], size+1)
	for i := range c.records {
		record, first := &c.records[i], len(c.headers)
		for _, header := range record.Headers {
			c.headers = append(c.headers, stream.Header{Name: c.keep(header.Name), Value: c.keep(header.Value)})
		}
		record.Key, record.Value, record.Headers = c.keep(record.Key), c.keep(record.Value), c.headers[first:]
	}
	return c
}

func (c *chunk) keep(field []byte) []byte {
	if field == nil {
		return nil
	}
	start := len(c.data)
	c.data = append(c.data, field...)
	return c.data[start:]
}

func (c *chunk) bytes() int64 {
	return int64(cap(c.data) + cap(c.records)*int(unsafe.Sizeof(stream.Record{})) + cap(c.headers)*int(unsafe.Sizeof(stream.Header{})))
}

// free ends the use of the chunk.
func (c *chunk) free() {
	if len(c.data) >= minReusedBytes && cap(c.data) <= maxReusedBytes {
		spareChunks.Put(c)
	}
}
