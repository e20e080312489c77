package batch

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

// keptBytes is the largest buffer that a sink keeps for its next write.
const keptBytes = 2 << 20

// Sink queues records in a producer. One goroutine uses it at a time.
type Sink struct {
	client unsafe.Pointer
	topics map[string]unsafe.Pointer
	buffer []byte
}

// NewSink returns a sink that must be closed before its producer.
func NewSink(producer *kafka.Producer) (*Sink, error) {
	client, err := handle(producer, producer.String())
	return &Sink{client: client, topics: map[string]unsafe.Pointer{}}, err
}

// Write queues copies of the records in order. Whenever the producer's queue
// is full it calls makeRoom, and also after a write of megabytes, so that those
// are freed before the caller brings more. After an error, some records are not
// queued, and librdkafka would still commit the others: the caller must not.
func (s *Sink) Write(topic string, partition int32, records []stream.Record, makeRoom func() error) error {
	handle, err := s.topic(topic)
	if err != nil {
		return err
	}
	rows := s.buffer[:0]
	for i := range records {
		if count := len(records[i].Headers); count > MaxHeaders {
			// A broker would take it, and no rebuild could read past it.
			return kafka.NewError(kafka.ErrInvalidRecord, fmt.Sprintf("it would have %d headers, and librdkafka reads at most %d", count, MaxHeaders), false)
		}
		rows = appendRow(rows, &records[i])
	}
	large := len(rows) > keptBytes
	if cap(rows) <= keptBytes {
		s.buffer = rows
	}
	for emptied := false; len(rows) > 0; emptied = true {
		result := C.dedup_write(s.client, handle, C.int32_t(partition), (*C.char)(unsafe.Pointer(&rows[0])), C.size_t(len(rows)))
		rows = rows[result.bytes:]
		switch code := kafka.ErrorCode(result.error); {
		case code == kafka.ErrQueueFull && emptied && result.bytes == 0:
			return kafka.NewError(kafka.ErrMsgSizeTooLarge, "the record is larger than queue.buffering.max.kbytes", false)
		case code == kafka.ErrQueueFull:
			if err := makeRoom(); err != nil {
				return err
			}
		case code != kafka.ErrNoError:
			return kafka.NewError(code, code.String(), false)
		}
	}
	if large {
		return makeRoom()
	}
	return nil
}

func (s *Sink) topic(name string) (unsafe.Pointer, error) {
	if s.topics[name] == nil {
		text := C.CString(name)
		defer C.free(unsafe.Pointer(text))
		handle := C.dedup_topic_new(s.client, text)
		if handle == nil {
			return nil, fmt.Errorf("librdkafka cannot open topic %s", name)
		}
		s.topics[name] = handle
	}
	return s.topics[name], nil
}

// Flush waits until every record is delivered or has failed, and reports
// whether that happened in time.
func (s *Sink) Flush(wait time.Duration) bool {
	return C.dedup_flush(s.client, C.int(wait.Milliseconds())) == 0
}

// Close releases the sink's hold on its topics.
func (s *Sink) Close() {
	for _, handle := range s.topics {
		C.dedup_topic_free(handle)
	}
}
