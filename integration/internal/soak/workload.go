package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// workload makes each input record from its position alone, so the judge needs
// no memory of what was sent. Seven records in ten have a new id, one has none,
// one repeats a recent id and one repeats any earlier id.
type workload struct {
	seed       uint64
	partitions int32
}

// idOf returns the offset of the first record with the same id, or -1 for a
// record with none.
func (w workload) idOf(partition int32, offset int64) int64 {
	const recent = 100
	for first := offset; ; {
		random := rand.NewPCG(w.seed+uint64(partition), uint64(first)*0x9e3779b97f4a7c15)
		kind, distance := random.Uint64()%10, int64(random.Uint64()>>1)
		switch {
		case first == 0 || kind > 2:
			return first
		case kind == 0 && first == offset:
			return -1
		case kind == 1:
			first -= 1 + distance%min(first, recent)
		default:
			first -= 1 + distance%first
		}
	}
}

func (w workload) passes(partition int32, offset int64) bool {
	id := w.idOf(partition, offset)
	return id < 0 || id == offset
}

// record has its own offset as its value.
func (w workload) record(partition int32, offset int64) *kgo.Record {
	record := &kgo.Record{
		Partition: partition, Value: strconv.AppendInt(nil, offset, 10),
		Timestamp: harness.Epoch.Add(time.Duration(offset/100) * time.Millisecond),
	}
	if id := w.idOf(partition, offset); id >= 0 {
		record.Key = fmt.Appendf(nil, "order-%d-%d", partition, id)
	}
	return record
}

// load writes a workload to the input at a steady rate.
type load struct {
	workload
	client *kgo.Client
	topic  string
	// perSecond and atLeast count the records of one partition.
	perSecond float64
	atLeast   int64
}

// run returns how many records each partition got. Once enough is closed it
// only makes up the minimum.
func (l load) run(ctx context.Context, enough <-chan struct{}) (int64, error) {
	var failure atomic.Pointer[error]
	sent, began := int64(0), time.Now()
	for last := false; !last && ctx.Err() == nil; {
		due := int64(time.Since(began).Seconds() * l.perSecond)
		select {
		case <-enough:
			last, due = true, max(due, l.atLeast)
		case <-time.After(20 * time.Millisecond):
		}
		for ; sent < due; sent++ {
			for partition := range l.partitions {
				l.send(ctx, partition, sent, &failure)
			}
		}
	}
	if err := l.client.Flush(ctx); err != nil {
		return sent, err
	}
	if err := failure.Load(); err != nil {
		return sent, *err
	}
	return sent, nil
}

func (l load) send(ctx context.Context, partition int32, offset int64, failure *atomic.Pointer[error]) {
	record := l.record(partition, offset)
	record.Topic = l.topic
	l.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		// The acknowledgement of a retried batch may name no offset.
		if err == nil && record.Offset >= 0 && record.Offset != offset {
			err = fmt.Errorf("the broker put it at offset %d", record.Offset)
		}
		if err != nil {
			failure.CompareAndSwap(nil, new(fmt.Errorf("sending input record %d/%d: %w", partition, offset, err)))
		}
	})
}
