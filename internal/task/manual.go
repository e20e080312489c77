package task

import (
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
)

// Manual is a worker that takes each step only when it is told to, for a test
// driver. It never waits, and commits nothing by itself.
type Manual struct {
	*Task
	epoch *epoch
}

// Advance recovers if need be, then works until the input is read and nothing
// is due. It commits in between only where the store or the wall clock needs it.
// A refused record is tried again, as a running worker would.
func (m *Manual) Advance(ctx context.Context) error {
	for {
		moved, err := m.step(ctx)
		if err != nil {
			if err := m.giveUp(err); err != nil {
				return err
			}
		} else if !moved {
			return nil
		}
	}
}

func (m *Manual) step(ctx context.Context) (moved bool, err error) {
	if m.epoch == nil {
		if m.epoch, err = m.recover(ctx); err != nil {
			return false, err
		}
	}
	e := m.epoch
	if e.state.Store().Full() || e.holder != nil && e.caughtUp() == 0 && e.holder.DueMs(&e.mark) <= e.state.WallMs() {
		err = e.commitOpen(ctx)
	}
	if err == nil && e.opened.IsZero() {
		err = e.betweenBatches(ctx)
	}
	if err != nil {
		return false, err
	}
	position, counts := e.mark.Input, e.counts
	err = e.step(ctx, 0)
	return e.mark.Input > position || e.counts.Out > counts.Out || e.effects.Unfinished, err
}

// Commit is Advance, after which all is committed.
func (m *Manual) Commit(ctx context.Context) error {
	for {
		if err := m.Advance(ctx); err != nil || m.epoch.opened.IsZero() {
			return err
		}
		if err := m.epoch.commit(ctx); err != nil {
			if err := m.giveUp(err); err != nil {
				return err
			}
		}
	}
}

// giveUp ends the epoch, and returns nil if another will do better.
func (m *Manual) giveUp(cause error) error {
	err := m.abort(cause)
	if kafka.IsRefusal(cause) || errors.Is(cause, errRefusalFound) {
		return err
	}
	return errors.Join(cause, err)
}

// Abort gives the open batch up, as after an error. The next step recovers.
func (m *Manual) Abort() error { return m.abort(nil) }

func (m *Manual) abort(cause error) error {
	if m.epoch != nil {
		m.epoch.close()
		m.epoch = nil
	}
	return m.state.Rollback(cause)
}
