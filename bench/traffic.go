package main

import (
	"context"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const liveRecordsPerSecond = 2000

// traffic sends records at an even pace, and times each until it is read from the output.
type traffic struct {
	*pipeline
	// from is the first offset that is sent.
	from int64
	// ending asks the sender to level the partitions and return.
	ending atomic.Bool

	mutex sync.Mutex
	// unread holds, for each partition, when the records that are still due were sent.
	unread     [][]time.Time
	deliveries []delivery
}

type delivery struct {
	sent    time.Time
	latency time.Duration
}

func newTraffic(p *pipeline) *traffic {
	return &traffic{pipeline: p, from: p.input.end, unread: make([][]time.Time, p.input.Active)}
}

// turns yields the partitions in turn, each with its next offset, and once ending
// is set, goes on until all have the same end. Neighbours are one offset apart, since
// a sequence's repeats have the same offsets everywhere and would come in a bunch.
func turns(partitions int32, from int64, ending *atomic.Bool) iter.Seq2[int32, int64] {
	const stagger = 10
	return func(yield func(int32, int64) bool) {
		end := int64(math.MaxInt64)
		for lead := from; lead-stagger < end; lead++ {
			if ending.Load() {
				end = min(end, lead)
			}
			for partition := range partitions {
				if offset := lead - int64(partition%stagger); offset >= from && offset < end && !yield(partition, offset) {
					return
				}
			}
		}
	}
}

// send keeps to the timetable, however slow the contender is. It returns the input's new end.
func (t *traffic) send(ctx context.Context) (end int64, err error) {
	producer, err := t.input.newProducer(0)
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	end, due := t.from, time.Now()
	for partition, offset := range turns(t.input.Active, t.from, &t.ending) {
		if ctx.Err() != nil {
			break
		}
		record := t.input.record(partition, offset)
		sleepUntil(due)
		if _, first := t.input.id(partition, offset); first { // A repeat is never read.
			t.mutex.Lock()
			t.unread[partition] = append(t.unread[partition], time.Now())
			t.mutex.Unlock()
		}
		producer.Produce(ctx, record, done)
		end, due = max(end, offset+1), due.Add(time.Second/liveRecordsPerSecond)
	}
	_ = producer.Flush(ctx) // It fails only with ctx.
	return end, context.Cause(ctx)
}

// receive reads the output until ctx ends or a record is wrong.
func (t *traffic) receive(ctx context.Context) error {
	checker := newChecker(t.input.sequence, math.MaxInt64, true)
	return t.readOutput(ctx, func(record *kgo.Record) error {
		if record.Attrs.IsControl() {
			return nil
		}
		now := time.Now()
		offset, err := checker.accept(record)
		if err != nil || offset < t.from {
			return err
		}
		t.mutex.Lock()
		defer t.mutex.Unlock()
		sent := t.unread[record.Partition][0]
		t.unread[record.Partition] = t.unread[record.Partition][1:]
		t.deliveries = append(t.deliveries, delivery{sent, now.Sub(sent)})
		return nil
	}, func() bool { return false })
}

// readUpTo says whether all that was sent before a moment has been read, on every partition.
func (t *traffic) readUpTo(moment time.Time) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, sent := range t.unread {
		if len(sent) > 0 && sent[0].Before(moment) {
			return false
		}
	}
	return true
}

// latenciesMs are those of the records that were sent within a span and have been read.
func (t *traffic) latenciesMs(s span) (latencies []float64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, d := range t.deliveries {
		if s.holds(d.sent) {
			latencies = append(latencies, d.latency.Seconds()*1000)
		}
	}
	return latencies
}
