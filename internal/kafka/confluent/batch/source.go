package batch

// #cgo linux,!dynamic CFLAGS: -DDEDUP_WRAP
// #cgo linux,!dynamic LDFLAGS: -Wl,--wrap=rd_kafka_msgset_parse -Wl,--wrap=rd_kafka_op_new_fetch_msg
// #cgo linux,!dynamic LDFLAGS: -Wl,--wrap=rd_slice_peek -Wl,--wrap=rd_slice_ensure_contig
// #include <stdlib.h>
// #include "batch.h"
import "C"

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/stream"
)

// A read returns at most roomBytes for each record asked for, unless its first
// record is larger.
const roomBytes = 384

// MaxHeaders is the most headers that librdkafka reads of one record.
const MaxHeaders = 100_000

// Unreadable is the error of a record that librdkafka will never read. All
// records before it have been returned.
type Unreadable struct {
	Offset int64
	// Batch says why the batch that starts at Offset cannot be unpacked. If it
	// is nil, the one record at Offset has more than MaxHeaders headers.
	Batch error
}

func (u *Unreadable) Error() string { return fmt.Sprintf("offset %d cannot be read", u.Offset) }

// Source drains one partition's queue. One goroutine uses it at a time.
type Source struct {
	source *C.dedup_source
	result C.dedup_read_result
	buffer []byte
	// oversize says that the last read needed a buffer of its own.
	oversize bool
	unpacker
}

// NewSource takes a partition's records away from the consumer's Poll. Call it
// before the partition is assigned, and close it before the consumer.
//
// Of each fetch, batches are unpacked until they take unpackBytes. The rest is
// fetched again when there is room for it.
func NewSource(consumer *kafka.Consumer, topic string, partition int32, unpackBytes int64) (*Source, error) {
	client, err := handle(consumer, consumer.String())
	if err != nil {
		return nil, err
	}
	name := C.CString(topic)
	defer C.free(unsafe.Pointer(name))
	source := C.dedup_source_new(client, name, C.int32_t(partition), C.size_t(unpackBytes))
	if source == nil {
		return nil, fmt.Errorf("librdkafka has no queue for partition %d of %s", partition, topic)
	}
	return &Source{source: source}, nil
}

// Read returns up to limit records, valid until the next call, as soon as
// there are any. If the partition's end was met, end is its offset; else -1.
func (s *Source) Read(limit int, wait time.Duration) (records []stream.Record, end int64, err error) {
	waitMs := C.int((wait + time.Millisecond - 1).Milliseconds())
	if limit = min(max(limit, 1), C.DEDUP_MAX_ROWS); len(s.buffer) < limit*roomBytes {
		s.buffer = make([]byte, limit*roomBytes)
	}
	if s.oversize {
		s.unpacker, s.oversize = unpacker{}, false // Its records would keep their buffer alive.
	}
	buffer := s.buffer
	for end = -1; ; buffer = make([]byte, s.result.needed) {
		C.dedup_read(s.source, (*C.char)(unsafe.Pointer(&buffer[0])), C.size_t(len(buffer)),
			C.int(limit), max(waitMs, 0), &s.result)
		if s.result.error != 0 {
			return nil, -1, s.failure()
		}
		if end = max(end, int64(s.result.end)); s.result.needed == 0 {
			return s.unpack(buffer, int(s.result.rows)), end, nil
		}
		s.oversize = true
	}
}

func (s *Source) failure() error {
	offset, code := int64(s.result.error_offset), kafka.ErrorCode(s.result.error)
	if s.result.bad_headers != 0 {
		return &Unreadable{Offset: offset}
	}
	err := kafka.NewError(code, C.GoString(&s.result.message[0]), false)
	if code == kafka.ErrBadCompression {
		// Its checksum was right, so another fetch would bring the same bytes.
		return &Unreadable{Offset: offset, Batch: err}
	}
	return err
}

// Close frees the records that were taken from the queue but not returned.
func (s *Source) Close() { C.dedup_source_free(s.source) }
