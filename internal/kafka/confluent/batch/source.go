package batch

// #include <stdlib.h>
// #include "batch.h"
import "C"

import (
	"fmt"
	"runtime"
	"sync"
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

// Fetching says how a partition is fetched.
type Fetching struct {
	// UnpackBytes is how far the batches of one fetch are unpacked. The rest is
	// fetched again when there is room for it.
	UnpackBytes int64
	// Pace is the same for all of a consumer's sources. With the zero value,
	// librdkafka's own settings apply.
	Pace Pace
}

// Pace spaces the fetches of a consumer that has no backlog. See pace.c. It has
// no effect where the linker cannot reach librdkafka's internal calls.
type Pace struct {
	// These take the place of fetch.wait.max.ms.
	ShortWait, LongWait time.Duration
	// Gap, times the square root of the sources, is the least time between the
	// starts of two fetches from one broker. That is never more than LongWait.
	Gap time.Duration
	// BacklogBytes in one fetch of a partition show that it has a backlog.
	BacklogBytes int64
}

// calls bounds the reads that are in C at once. Go starts a thread for each
// call that lingers there, as all do when a lock's holder loses its core.
var calls = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

// sources counts the open sources of each client.
var sources = struct {
	sync.Mutex
	open map[unsafe.Pointer]int
}{open: map[unsafe.Pointer]int{}}

// countSource returns how many the client has after the change.
func countSource(client unsafe.Pointer, change int) int {
	sources.Lock()
	defer sources.Unlock()
	if sources.open[client] += change; sources.open[client] == 0 {
		delete(sources.open, client)
	}
	return sources.open[client]
}

// Source drains one partition's queue. One goroutine uses it at a time, but any
// may call Interrupt.
type Source struct {
	source *C.dedup_source
	first  bool
	result C.dedup_read_result
	// room has the records of the last read, or is nil. bufferBytes is how much of it a read uses.
	room        *room
	bufferBytes int
	// next and high are the position and the watermark that the caller knows of.
	next, high int64

	bell        bell
	interrupted chan struct{}
	timer       *time.Timer
}

// NewSource takes a partition's records away from the consumer's Poll. Call it
// before the partition is assigned, and close it before the consumer. A partition
// has one source at a time.
func NewSource(consumer *kafka.Consumer, topic string, partition int32, fetching Fetching) (*Source, error) {
	client, err := handle(consumer, consumer.String())
	if err != nil {
		return nil, err
	}
	bell, err := newBell()
	if err != nil {
		return nil, err
	}
	name := C.CString(topic)
	defer C.free(unsafe.Pointer(name))
	source := C.dedup_source_new(client, name, C.int32_t(partition), C.size_t(fetching.UnpackBytes), C.dedup_pace{
		short_wait_ms: C.int(fetching.Pace.ShortWait.Milliseconds()),
		long_wait_ms:  C.int(fetching.Pace.LongWait.Milliseconds()),
		gap_ms:        C.int(fetching.Pace.Gap.Milliseconds()),
		backlog_bytes: C.size_t(fetching.Pace.BacklogBytes),
	})
	if source == nil {
		bell.close()
		return nil, fmt.Errorf("librdkafka has no queue for partition %d of %s", partition, topic)
	}
	C.dedup_source_watch(source, C.int(bell.pipe), C.uint64_t(bell.number))
	s := &Source{source: source, first: countSource(client, 1) == 1, next: -1, high: -1, bell: bell, interrupted: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	s.timer.Stop()
	return s, nil
}

// Read returns up to limit records as soon as there are any. They are valid until
// the next call, even one that returns none: other sources then use their memory.
// If the partition's end was met, end is its offset; else -1.
// An end cuts the wait short only if it is news. The wait holds no thread, and
// if it is long it may end up to a beat early.
func (s *Source) Read(limit int, wait time.Duration) (records []stream.Record, end int64, err error) {
	last := lower(s.interrupted) || wait <= 0
	defer s.timer.Stop()
	for timing := false; ; timing = true {
		// Whatever is queued after the read has seen the queue empty rings the bell anew.
		lower(s.bell.rung)
		if records, end, err = s.take(limit); err != nil {
			return nil, -1, err
		}
		high := int64(s.result.high)
		if last || len(records) > 0 || end > s.next || end >= 0 && high != s.high {
			if s.next, s.high = max(s.next, end), high; len(records) > 0 {
				s.next = max(s.next, records[len(records)-1].Offset+1)
			}
			return records, end, nil
		}
		if !timing {
			s.timer.Reset(aligned(time.Since(started), wait))
		}
		select {
		case <-s.bell.rung:
		case <-s.interrupted:
			last = true
		case <-s.timer.C:
			last = true
		}
	}
}

// Waking an idle process costs far more than the read that follows, so long waits
// end together, on a beat that counts from when the process started.
const beat = 250 * time.Millisecond

var started = time.Now()

// aligned shortens a wait that begins at now, so that it ends on a beat.
func aligned(now, wait time.Duration) time.Duration {
	if wait < 2*beat {
		return wait
	}
	return wait - (now%beat+wait%beat)%beat
}

// First reports whether the consumer had no other source when this one was made.
func (s *Source) First() bool { return s.first }

// High is the high watermark as the last Read knew it, or negative.
func (s *Source) High() int64 { return s.high }

// Interrupt makes the Read that waits now, or else the next one, return at once.
// It may be called after Close.
func (s *Source) Interrupt() { raise(s.interrupted) }

// take is Read without a wait.
func (s *Source) take(limit int) (records []stream.Record, end int64, err error) {
	limit = min(max(limit, 1), C.DEDUP_MAX_ROWS)
	s.bufferBytes = max(s.bufferBytes, limit*roomBytes)
	afterSilence := s.room == nil
	// The turn comes first, or every source that waits for one would hold a room.
	calls <- struct{}{}
	if afterSilence {
		s.room = rooms.Get().(*room)
	}
	buffer := s.room.space(s.bufferBytes)
	end = s.fill(buffer, limit)
	<-calls
	if s.result.error == 0 && s.result.needed > 0 {
		s.giveRoomBack()
		return s.takeOversize(limit, end)
	}
	if s.result.error != 0 {
		s.giveRoomBack()
		return nil, -1, s.failure()
	}
	records, used := s.room.unpack(buffer, int(s.result.rows))
	if used == 0 || afterSilence && used <= fewBytes {
		records = unpackCopy(buffer[:used], len(records))
		s.giveRoomBack()
	}
	return records, end, nil
}

// takeOversize gives a record that no room holds a buffer of its own.
func (s *Source) takeOversize(limit int, end int64) ([]stream.Record, int64, error) {
	for {
		buffer := make([]byte, s.result.needed)
		calls <- struct{}{}
		end = max(end, s.fill(buffer, limit))
		<-calls
		if s.result.error != 0 {
			return nil, -1, s.failure()
		}
		if s.result.needed == 0 {
			records, _ := new(unpacker).unpack(buffer, int(s.result.rows))
			return records, end, nil
		}
	}
}

// fill packs records into buffer and sets result. It needs a turn in calls.
func (s *Source) fill(buffer []byte, limit int) (end int64) {
	C.dedup_read(s.source, (*C.char)(unsafe.Pointer(&buffer[0])), C.size_t(len(buffer)), C.int(limit), &s.result)
	return int64(s.result.end)
}

func (s *Source) giveRoomBack() {
	rooms.Put(s.room)
	s.room = nil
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
func (s *Source) Close() {
	countSource(s.source.client, -1)
	C.dedup_source_free(s.source)
	s.bell.close()
}
