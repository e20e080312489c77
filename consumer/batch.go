package consumer

import (
	"context"
	"errors"
	"time"
)

// ErrRevoked is the result of a commit that came too late: the partition has
// gone, and its next owner may get the batch again. A BatchHandler may return
// it without ending the run.
var ErrRevoked = errors.New("the partition was given up before the commit")

// BatchHandler is given one batch at a time. It may confirm the batch itself,
// or pass it on and return; a partition's next batch comes only after the
// confirmation. An error or a panic ends the run. Its context is like a Handler's.
type BatchHandler func(ctx context.Context, batch *Batch) error

// Batches says how batches are delivered. The zero value is ready to use.
type Batches struct {
	// Size is the most records in a batch; by default 500.
	Size int
	// ConfirmTimeout is how long after its delivery an unconfirmed batch is
	// delivered again; by default 30 s. A call under way is waited for.
	ConfirmTimeout time.Duration
	// Redeliveries is how many times a batch is delivered again before it counts as stuck; by
	// default 3.
	Redeliveries int
	// OnStuck is called each time that a stuck batch times out; the batch has
	// the count of its Redeliveries. An error ends the run.
	OnStuck func(batch *Batch) error
	// Backoff is the first wait before a stuck batch is delivered again. It
	// doubles up to MaxBackoff. They are 1 s and 1 minute by default.
	Backoff, MaxBackoff time.Duration
}

// Run delivers batches until ctx ends or something fails for good. What is
// confirmed is committed when the caller asks, and when a partition is handed
// over or the run ends. No call of the handler outlasts it.
func (b Batches) Run(ctx context.Context, config Config, handler BatchHandler) error {
	if handler == nil {
		return errors.New("the handler is nil")
	}
	s, err := newSubscription(config)
	if err := errors.Join(err,
		orDefault(&b.Size, 500, "Batches.Size"),
		orDefault(&b.ConfirmTimeout, 30*time.Second, "Batches.ConfirmTimeout"),
		orDefault(&b.Redeliveries, 3, "Batches.Redeliveries"),
		orDefault(&b.Backoff, time.Second, "Batches.Backoff"),
		orDefault(&b.MaxBackoff, max(time.Minute, b.Backoff), "Batches.MaxBackoff"),
	); err != nil {
		return err
	}
	s.dispatcher = &batcher{Batches: b, subscription: s, handler: handler, pending: map[*partition]*pendingBatch{}}
	return s.run(ctx)
}

// Batch is a run of records of one partition. Its methods may be called from
// any goroutine, late or more than once: they confirm these records, through
// whichever delivery, and never any others.
type Batch struct {
	TopicPartition
	// Records is never empty, and is the same in each delivery.
	Records []Record
	// Next is the offset after the last record: the one to store.
	Next int64
	// Redeliveries is 0 in the first delivery.
	Redeliveries int

	pending *pendingBatch
}

// Confirm says that the batch is handled, and commits nothing yet.
func (b *Batch) Confirm() {
	if b.pending != nil {
		b.pending.batcher.locked(b.pending.confirm)
	}
}

// Commit confirms the batch, commits all that is confirmed and waits for Kafka
// to take it, through lost connections and rebalances. Where the caller keeps
// the offsets, it only confirms.
func (b *Batch) Commit(ctx context.Context) error {
	result := b.CommitAsync()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		if len(result) > 0 {
			return <-result
		}
		return ctx.Err()
	}
}

// CommitAsync is Commit without the wait. The channel gets one result and
// need not be read: a failure other than ErrRevoked also ends the run.
func (b *Batch) CommitAsync() <-chan error {
	result := make(chan error, 1)
	if b.pending == nil { // The batch was made by a test.
		result <- nil
	} else {
		b.pending.batcher.locked(func() { b.pending.commit(result) })
	}
	return result
}
