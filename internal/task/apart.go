package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// This file says when a task that could share a producer has its own: during a
// recovery, and for a while after a record that could abort the others' batches.

const (
	// apartAfterDoubt follows a record that was refused or could be. apartAfterSuspicion
	// follows a shared transaction that has failed for some partition's sake.
	apartAfterDoubt, apartAfterSuspicion = time.Minute, time.Second
	// maxSharedBytes is the largest record that is worth the copy which a seat makes.
	maxSharedBytes = 1 << 20
)

// errMove ends an attempt so that the next can use the other kind of producer. Only
// recovery changes the kind, since it first makes sure that nothing of the last one hangs.
var errMove = errors.New("the partition moves to another producer")

// apart is how long a task keeps its own producer. It outlasts an attempt.
type apart struct {
	// lasts is 0 if it should share. It counts from since.
	lasts time.Duration
	since time.Time
	// until is an input offset that it must first reach by itself.
	until int64
}

func (p *apart) extend(lasts time.Duration) { p.lasts, p.since = max(p.lasts, lasts), time.Now() }

// noteError takes the error that has ended an attempt.
func (p *apart) noteError(err error) {
	switch {
	case errors.Is(err, shared.ErrSuspect):
		p.extend(apartAfterSuspicion)
	case kafka.IsRefusal(err), errors.Is(err, errRefusalFound):
		p.extend(apartAfterDoubt)
	}
}

// keepDoubtsApart fails with errMove if a shared producer must not get the step's
// records for a destination.
func (a *attempt) keepDoubtsApart(destination stage.Destination, wallMs int64) error {
	refusals := &a.task.refusals
	if a.task.options.Shared == nil || !slices.ContainsFunc(a.effects.Records[destination], func(record stream.Record) bool {
		return refusals.sendsAlone(destination, &record, wallMs) || len(record.Key)+len(record.Value) > maxSharedBytes
	}) {
		return nil
	}
	if a.transactions.sharedName() == "" {
		a.task.apart.extend(apartAfterSuspicion) // Any longer time that it has starts again.
		return nil
	}
	a.task.apart.extend(apartAfterDoubt)
	a.state.Log.Info("the partition uses a producer of its own for a while, since a record is very large or may be refused")
	return errMove
}

// mayRejoin reports whether a task with its own producer should now share one.
func (a *attempt) mayRejoin(ctx context.Context) bool {
	t := a.task
	if t.options.Shared == nil || time.Since(t.apart.since) < t.apart.lasts || a.mark.Input < max(t.apart.until, t.refusals.singlyBelow) {
		return false
	}
	t.apart = apart{}
	return t.options.Shared.Available(ctx)
}
