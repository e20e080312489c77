package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
)

const often = 20 * time.Millisecond

// gate holds calls up until it is opened, or their context ends.
type gate chan struct{}

func (g gate) pass(ctx context.Context) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// blockOffset is a handler that notes every record, and holds one offset up.
func blockOffset(offset int64, g gate, started *journal[consumer.Record]) consumer.Handler {
	return func(ctx context.Context, record consumer.Record) error {
		if started.add(record); record.Offset == offset && record.Partition == 0 {
			return g.pass(ctx)
		}
		return nil
	}
}

func TestOrderDecidesWhatRunsTogether(t *testing.T) {
	t.Parallel()
	for order, together := range map[consumer.Order]int{consumer.ByPartition: 2, consumer.ByKey: 6, consumer.Unordered: 16} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			f := parallel(t, 2)
			f.fill(0, 100, 3)
			f.fill(1, 100, 3)
			var started journal[consumer.Record]
			open := make(gate)
			r := f.pool(consumer.Pool{Workers: 16, Order: order, CommitInterval: often}, func(ctx context.Context, record consumer.Record) error {
				started.add(record)
				return open.pass(ctx)
			})
			f.awaitCommitted(0, 0)
			f.awaitCommitted(1, 0)
			expect.Equal(t, "calls at once", len(started.await(t, together)), together)
			close(open)
			started.await(t, 200)
			r.stop()
			expect.Equal(t, "the commits", f.committed(0)+f.committed(1), 200)
			if order != consumer.Unordered {
				checkKeyOrder(t, started.all())
			}
		})
	}
}

// checkKeyOrder also finds repeats.
func checkKeyOrder(t *testing.T, records []consumer.Record) {
	t.Helper()
	next := map[string]int64{}
	for _, record := range records {
		lane := fmt.Sprintf("%d/%s", record.Partition, record.Key)
		if record.Offset < next[lane] {
			t.Fatalf("in %s, offset %d follows %d", lane, record.Offset, next[lane]-1)
		}
		next[lane] = record.Offset + 1
	}
}

func TestCommitsOnlyBelowTheOldestUnfinishedRecord(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 50, 50)
	f.config.DrainTimeout = 100 * time.Millisecond
	var started journal[consumer.Record]
	r := f.pool(consumer.Pool{Workers: 4, CommitInterval: often}, blockOffset(7, make(gate), &started))
	started.await(t, 50)
	f.awaitCommitted(0, 7)
	r.stop() // The call ends only through its context.
	expect.Equal(t, "the commit", f.committed(0), 7)
}

func TestBoundsWhatItHoldsAndKeepsItsPlaceBehindASlowHandler(t *testing.T) {
	f := parallel(t, 2)
	f.fill(0, 500, 500)
	const pollLimit = 6 * time.Second
	f.config.Kafka["session.timeout.ms"], f.config.Kafka["max.poll.interval.ms"] = "6000", "6000"
	var revocations atomic.Int32
	f.config.HeldRecords, f.config.OnRevoke = 20, func(consumer.Offsets, bool) { revocations.Add(1) }
	var started journal[consumer.Record]
	open := make(gate)
	r := f.pool(consumer.Pool{Workers: 4, CommitInterval: often}, blockOffset(0, open, &started))
	started.await(t, 20)
	blocked := time.After(pollLimit + time.Second)
	f.fill(1, 100, 1)
	f.awaitCommitted(1, 100)
	<-blocked
	expect.Equal(t, "records begun", len(started.all()), 20+100)
	close(open)
	f.awaitCommitted(0, 500)
	expect.Equal(t, "revocations", revocations.Load(), 0)
	r.stop()
	expect.Equal(t, "records", len(started.all()), 600)
}

func TestBoundsTheBytesThatItHolds(t *testing.T) {
	f := parallel(t, 2)
	f.fill(0, 100, 100)
	f.config.HeldBytes = 2 * 5 * 100
	var started journal[consumer.Record]
	open := make(gate)
	r := f.pool(consumer.Pool{Workers: 50, CommitInterval: often}, func(ctx context.Context, record consumer.Record) error {
		if record.Partition == 1 {
			return nil
		}
		started.add(record)
		return open.pass(ctx)
	})
	started.await(t, 5)
	f.fill(1, 1, 1)
	f.awaitCommitted(1, 1)
	expect.Equal(t, "records begun", len(started.all()), 5)
	close(open)
	f.awaitCommitted(0, 100)
	r.stop()
}

func TestRetriesErrorsAndPanicsInOrder(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 2, 1)
	var calls journal[consumer.Record]
	var times journal[time.Time]
	r := f.pool(consumer.Pool{Workers: 2, Attempts: consumer.Forever}, func(_ context.Context, record consumer.Record) error {
		times.add(time.Now())
		switch calls.add(record); len(calls.all()) {
		case 1:
			return errors.New("not yet")
		case 2:
			panic("nor now")
		}
		return nil
	})
	expect.Equal(t, "the calls", offsetsOf(calls.await(t, 4)), []int64{0, 0, 0, 1})
	r.stop()
	if waited := times.all()[2].Sub(times.all()[1]); waited < 150*time.Millisecond {
		t.Fatalf("the second wait was only %v", waited)
	}
}

var errBad = errors.New("a bad record")

// failOffsetOne fails one record each time, and notes the calls.
func failOffsetOne(calls *journal[consumer.Record], err error) consumer.Handler {
	return func(_ context.Context, record consumer.Record) error {
		if calls.add(record); record.Offset == 1 {
			return err
		}
		return nil
	}
}

func TestRecordThatFailsForGoodEndsTheRun(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 3, 1)
	var calls journal[consumer.Record]
	err := f.pool(consumer.Pool{Workers: 3, Attempts: 2}, failOffsetOne(&calls, errBad)).wait()
	expect.Error(t, err, "offset 1 of "+f.topic+"/0 failed on attempt 2")
	expect.Equal(t, "the error is the handler's", errors.Is(err, errBad), true)
	expect.Equal(t, "the calls", offsetsOf(calls.all()), []int64{0, 1, 1})
	expect.Equal(t, "the commit", f.committed(0), 1)
}

func TestDeadLetters(t *testing.T) {
	f, dead := parallel(t, 1), newFixture(t, 1)
	f.fill(0, 3, 3)
	var calls journal[consumer.Record]
	r := f.pool(consumer.Pool{DeadLetterTopic: dead.topic}, failOffsetOne(&calls, consumer.Permanent(errBad)))
	f.awaitCommitted(0, 3)
	r.stop()
	expect.Equal(t, "the calls", offsetsOf(calls.all()), []int64{0, 1, 2})
	letter, original := dead.read(1)[0], calls.all()[1]
	expect.Equal(t, "the letter", [][]byte{letter.Key, letter.Value}, [][]byte{original.Key, original.Value})
	expect.Equal(t, "its source", string(letter.Header("dead-letter-source")), f.topic+"/0/1")
	expect.Equal(t, "it has the error", strings.Contains(string(letter.Header("dead-letter-error")), errBad.Error()), true)
}

func TestRefusedDeadLetterIsNotCommitted(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 3, 3)
	f.create(f.topic+"-tiny", 1, map[string]string{"max.message.bytes": "100"})
	err := f.pool(consumer.Pool{Attempts: 1, DeadLetterTopic: f.topic + "-tiny"}, failOffsetOne(&journal[consumer.Record]{}, errBad)).wait()
	expect.Error(t, err, "too large")
	expect.Equal(t, "the commit", f.committed(0), 1)
}
