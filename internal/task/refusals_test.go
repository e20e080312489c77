package task

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

// distant is a cluster that takes 50 ms to accept records, times transactions
// out, and does not say what its topics refuse.
type distant struct {
	kafka.Cluster
	log *memlog.Log
}

func (distant) Config(context.Context, string) (kafka.Config, error) { return kafka.Config{}, nil }

func (d distant) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	producer, err := d.Cluster.Fence(ctx, partition)
	return distantProducer{producer, d.log}, err
}

type distantProducer struct {
	kafka.Producer
	log *memlog.Log
}

func (p distantProducer) Flush(ctx context.Context) error {
	time.Sleep(50 * time.Millisecond)
	p.log.TimeOut(30_000)
	return p.Producer.Flush(ctx)
}

func TestTheSearchForARefusedRecordFitsInATransaction(t *testing.T) {
	for _, stage := range []stream.Stage{
		dedup.New(dedup.Fields("key"), dedup.Options{DeadLetterTopic: "dead"}),
		reorder.New(reorder.Options{DeadLetterTopic: "dead"}),
	} {
		synctest.Test(t, func(t *testing.T) {
			log := newLog(t, readRecords-1)
			if _, err := log.Append("in", 0, stream.Record{Key: []byte("large"), Value: make([]byte, 3000)}); err != nil {
				t.Fatal(err)
			}
			state := newState(distant{log.Client("p", "in"), log}, stage, &memdb.Dir{})
			if err := runUntil(t, state, readRecords, 10*time.Minute); err != nil {
				t.Error(state.Spec.Kind, err)
			}
			expectOutput(t, log, readRecords-1)
		})
	}
}

// newLog returns a log whose input has so many records, each with its own key.
func newLog(t *testing.T, count int) *memlog.Log {
	t.Helper()
	log := memlog.New(nil)
	log.CreateTopic("in", 1, nil)
	log.CreateTopic("dead", 1, nil)
	log.CreateTopic("out", 1, kafka.Config{"max.message.bytes": "2000"})
	records := make([]stream.Record, count)
	for i := range records {
		records[i].Key = fmt.Append(nil, i)
	}
	if _, err := log.Append("in", 0, records...); err != nil {
		t.Fatal(err)
	}
	return log
}

func newState(kafka kafka.Cluster, st stream.Stage, disk store.Disk) *recovery.Partition {
	return &recovery.Partition{
		Cluster: kafka, Spec: &stage.Spec{Name: "p", Input: "in", Output: "out", Definition: stage.Unseal(st)}, Disk: disk,
		Share: store.NewMemory(0, 1<<20).Share(), WallMs: func() int64 { return time.Now().UnixMilli() }, Log: slog.New(slog.DiscardHandler),
	}
}

// runUntil fails if the task stops, or is not done within the limit.
func runUntil(t *testing.T, state *recovery.Partition, until int64, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	if stop := New(state, Options{CommitInterval: 100 * time.Millisecond, Until: until, Rebuilds: semaphore.NewWeighted(1)}).Run(ctx); stop != nil {
		return stop
	}
	return ctx.Err()
}

func expectOutput(t *testing.T, log *memlog.Log, want int) {
	t.Helper()
	if output, err := log.Records("out", 0); err != nil || len(output) != want {
		t.Errorf("%d records have passed, want %d; %v", len(output), want, err)
	}
}
