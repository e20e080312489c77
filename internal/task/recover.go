package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// recover fences every earlier owner and returns an epoch that stands at the
// resume point. Start, crash, error and rebalance all come this way.
func (w *Task) recover(ctx context.Context) (_ *epoch, err error) {
	began := time.Now()
	w.update(func(s *Status) { s.Recoveries++ })
	e := &epoch{worker: w, state: w.state, readers: readers{watches: map[string]*kafka.MarkerWatch{}}}
	if e.sender.producer, err = w.state.Acquire(ctx, w.confirmOwnership); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	if err := e.catchUp(ctx); err != nil {
		return nil, err
	}
	if err := e.checkSettings(ctx); err != nil {
		return nil, err
	}
	if e.reader, err = w.state.Cluster.Follow(w.state.Number, e.mark.Input); err != nil {
		return nil, err
	}
	e.effects = stage.NewEffects(w.state.Spec, w.state.Number, &e.mark, w.refusals)
	e.effects.Reported, e.effects.Foresee = e.reported, e.foresee
	w.update(func(s *Status) { s.State, s.Err, s.Beat = Running, nil, time.Now() })
	w.state.Log.Info("partition is running", "position", e.mark.Input, "lag", w.Status().Lag(), "after", time.Since(began).Round(time.Millisecond))
	return e, nil
}

// catchUp commits the resume point before it rebuilds the store. That records
// a new partition's origin, passes any abort markers, and shows rivals who
// owns the partition while a long rebuild runs.
func (e *epoch) catchUp(ctx context.Context) error {
	w := e.worker
	plan, err := e.state.Plan(ctx)
	if _, stops := errors.AsType[*offsets.Stop](err); stops {
		// A worker that was paused and fenced may have mixed old facts with new.
		plan, err = e.state.Plan(ctx)
	}
	if err != nil {
		return cmp.Or(e.noteCompaction(ctx, err), err)
	}
	if err := w.confirmMembership(ctx); err != nil {
		return err
	}
	plan.Resume.Owner = w.owner.claim(plan.Committed)
	e.mark, e.named, e.reported = plan.Resume, plan.AlreadySent, plan.Reported
	w.update(func(s *Status) { s.End = plan.InputEnd })
	if err := e.publish(ctx); err != nil {
		return err
	}
	if plan.Long() {
		if err := w.options.Rebuilds.Acquire(ctx, 1); err != nil {
			return err
		}
		defer w.options.Rebuilds.Release(1)
	}
	if e.stage, err = e.state.Replay(ctx, plan); errors.Is(err, recovery.ErrHoles) {
		e.mark.NoteOutputCompacted(e.mark.Output)
		return cmp.Or(e.publish(ctx), err)
	} else if err != nil {
		return err
	}
	e.mark = *e.state.Store().Mark()
	if e.holder, _ = e.stage.(stage.Holder); e.holder != nil {
		// Only the rebuild has shown what is held.
		return e.commit(ctx)
	}
	return nil
}
