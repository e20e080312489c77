package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// passOn starts a consumer whose batches the test confirms.
func (f *fixture) passOn(batches consumer.Batches) (*run, func() *consumer.Batch) {
	var delivered journal[*consumer.Batch]
	taken := 0
	return f.batches(batches, delivered.handle), func() *consumer.Batch {
		f.Helper()
		taken++
		return delivered.await(f, taken)[taken-1]
	}
}

func TestCommitsOnlyWhatIsConfirmed(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 6, 1)
	f.config.DrainTimeout = 100 * time.Millisecond
	r, next := f.passOn(consumer.Batches{Size: 1, ConfirmTimeout: time.Hour})
	first := next()
	first.Confirm()
	second := next()
	expect.Equal(t, "a confirmation has committed", f.committed(0) >= 0, false)

	expect.NoError(t, second.Commit(t.Context()))
	expect.Equal(t, "after Commit", f.committed(0), 2)
	expect.NoError(t, receive(t, next().CommitAsync()))
	expect.Equal(t, "after CommitAsync", f.committed(0), 3)

	fourth := next()
	first.Confirm()
	expect.NoError(t, second.Commit(t.Context()))
	expect.Equal(t, "after repeated confirmations", f.committed(0), 3)

	fourth.Confirm()
	fifth := next()
	r.stop()
	expect.Equal(t, "after the end", f.committed(0), 4)
	expect.Equal(t, "a late commit", fifth.Commit(t.Context()), consumer.ErrRevoked)
	expect.NoError(t, fourth.Commit(t.Context()))
	expect.Equal(t, "the next run", offsetsOf(f.read(2)), []int64{4, 5})
}

func TestBatchesHaveTheirSizeAndOffsets(t *testing.T) {
	f := parallel(t, 1)
	const count = 3000
	f.fill(0, count, 1)
	f.config.PartitionBytes, f.config.HeldRecords = 1000, 100
	var want int64
	r := f.batches(consumer.Batches{Size: 7}, func(_ context.Context, batch *consumer.Batch) error {
		if len(batch.Records) > 7 || batch.Records[0].Offset != want || batch.Next != want+int64(len(batch.Records)) {
			t.Errorf("after offset %d came %v, with Next %d", want, offsetsOf(batch.Records), batch.Next)
		}
		want = batch.Next
		batch.CommitAsync()
		return nil
	})
	f.awaitCommitted(0, count)
	r.stop()
}

func TestBrokerWaitsForMinBytes(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 1, 1)
	f.pin(0)
	f.config.MinBytes, f.config.MaxWait = 100_000, 2*time.Second
	started := time.Now()
	if f.read(1); time.Since(started) < f.config.MaxWait {
		t.Fatal("a lone record came before MaxWait")
	}
}

func TestRedeliversUntilConfirmed(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 2, 1)
	var told journal[int]
	r, next := f.passOn(consumer.Batches{
		Size: 1, ConfirmTimeout: 20 * time.Millisecond, Redeliveries: 2, Backoff: 100 * time.Millisecond,
		OnStuck: func(batch *consumer.Batch) error { return told.handle(t.Context(), batch.Redeliveries) },
	})
	started, first := time.Now(), next()
	for redeliveries := 1; redeliveries <= 4; redeliveries++ {
		again := next()
		expect.Equal(t, "the delivery", []int64{int64(again.Redeliveries), again.Records[0].Offset}, []int64{int64(redeliveries), 0})
	}
	expect.Equal(t, "OnStuck's counts", told.all()[:2], []int{2, 3})
	if least := (100 + 200) * time.Millisecond * 3 / 4; time.Since(started) < least {
		t.Fatal("delivery has not backed off")
	}
	first.Confirm() // The stale delivery had the same records.
	expect.Eventually(t, "the next batch", func() bool { return next().Records[0].Offset == 1 })
	first.Confirm()
	r.stop()
	expect.Equal(t, "the commit", f.committed(0), 1)
}

func TestStuckBatchHoldsUpNoOtherPartitionAndMayStopTheRun(t *testing.T) {
	f := parallel(t, 2)
	f.fill(0, 1, 1)
	f.fill(1, 5, 1)
	enough, otherDone := errors.New("enough"), false
	err := f.batches(consumer.Batches{
		Size: 1, ConfirmTimeout: 10 * time.Millisecond, Backoff: 10 * time.Millisecond,
		OnStuck: func(*consumer.Batch) error {
			if otherDone {
				return enough
			}
			return nil
		},
	}, func(_ context.Context, batch *consumer.Batch) error {
		if batch.Partition == 1 {
			batch.Confirm()
			otherDone = batch.Next == 5
		}
		return nil
	}).wait()
	expect.Equal(t, "the error is OnStuck's", errors.Is(err, enough), true)
	expect.Equal(t, "the commits", []int64{f.committed(0), f.committed(1)}, []int64{0, 5})
}

func TestBatchHandlersPanicEndsTheRun(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 3, 1)
	f.pin(0)
	f.config.DrainTimeout = time.Hour
	expect.Error(t, f.batches(consumer.Batches{Size: 1, ConfirmTimeout: time.Hour}, func(_ context.Context, batch *consumer.Batch) error {
		if batch.Next == 2 {
			panic("a bug")
		}
		batch.Confirm()
		return nil
	}).wait(), "panic: a bug")
	expect.Equal(t, "the commit", f.committed(0), 1)
}

func TestEndWaitsForABatchThatWasPassedOn(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 2, 1)
	r, next := f.passOn(consumer.Batches{Size: 1})
	batch := next()
	r.cancel()
	time.AfterFunc(300*time.Millisecond, batch.Confirm)
	expect.NoError(t, r.wait())
	expect.Equal(t, "the commit", f.committed(0), 1)
}

func TestRefusedCommitIsReported(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 1, 1)
	other := newFixture(t, 1)
	other.config.Group = f.config.Group
	member := other.pool(consumer.Pool{}, ignore)
	other.awaitCommitted(0, 0)
	f.pin(0)
	r, next := f.passOn(consumer.Batches{})
	expect.Error(t, receive(t, next().CommitAsync()), "a group of their own")
	expect.Error(t, r.wait(), "a group of their own")
	member.stop()
}

func TestBatchMadeByATestCanBeConfirmed(t *testing.T) {
	var batch consumer.Batch
	batch.Confirm()
	expect.NoError(t, batch.Commit(t.Context()))
}
