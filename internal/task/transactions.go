package task

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// transactions is all that differs between a partition's own producer and a seat at a
// shared one. sharing.go has the second kind.
type transactions interface {
	// sharedName is the producer that each commit must name, or "".
	sharedName() string
	// mayStep waits until the task may add to its batch, and reports whether it may.
	mayStep(ctx context.Context) (bool, error)
	// stepped follows each step that has added to the batch.
	stepped()
	// untilDue is how long the open batch may stay open.
	untilDue() time.Duration
	// precede makes sure that all that was sent is accepted before anything later is sent.
	precede(ctx context.Context) error
	// sendFirst sends records that are accepted before the batch's output, and committed with it.
	sendFirst(ctx context.Context, topic string, records []stream.Record) error
	// undecided returns the high watermark of the task's partition of a topic, after a
	// flush. The range starts at the last stable offset, or at -1 if that is not known.
	undecided(ctx context.Context, topic string) (offsets.Range, error)
	// awaitCommit returns once the group shows what was just committed.
	awaitCommit(ctx context.Context, commit mark.Commit) error
	// release comes just before the producer is closed.
	release(ctx context.Context)
}

// ownTransactions has one transaction for each batch.
type ownTransactions struct{ *attempt }

func (ownTransactions) sharedName() string      { return "" }
func (ownTransactions) stepped()                {}
func (ownTransactions) release(context.Context) {}

func (o ownTransactions) mayStep(ctx context.Context) (bool, error) {
	if o.batch.isOpen() {
		return true, nil
	}
	if o.mayRejoin(ctx) {
		return false, errMove
	}
	o.takeTurn(ctx)
	return true, nil
}

// untilDue commits a record that arrives after a silence at once, and a stream of them
// once an interval.
func (o ownTransactions) untilDue() time.Duration {
	if o.input.drained { //rule:commit-after-silence
		return o.task.options.CommitInterval - time.Since(o.last.began)
	}
	return o.task.options.CommitInterval - time.Since(o.batch.opened) //rule:commit-interval
}

func (o ownTransactions) precede(ctx context.Context) error { return o.flush(ctx) }

func (o ownTransactions) sendFirst(ctx context.Context, topic string, records []stream.Record) error {
	if err := o.producer.Send(ctx, topic, records); err != nil {
		return err
	}
	err := o.flush(ctx)
	// With far brokers this wait alone outlasts the interval, and each batch would end after one read.
	o.batch.opened = time.Now()
	return err
}

func (o ownTransactions) undecided(ctx context.Context, topic string) (offsets.Range, error) {
	end, err := o.producer.End(ctx, topic)
	return offsets.Range{Start: -1, End: end}, err
}

func (o ownTransactions) awaitCommit(ctx context.Context, commit mark.Commit) error {
	return o.state.AwaitCommit(ctx, commit)
}
