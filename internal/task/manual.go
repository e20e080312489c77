package task

import (
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
)

// Manual is a task that takes each step only when it is told to, for a test
// driver. It never waits, and commits nothing by itself.
type Manual struct {
	*Task
	attempt *attempt
}

// Advance recovers if need be, then works until the input is read and nothing
// is due. It commits in between only where the store or the wall clock needs it.
// A refused record is tried again, as a running task would.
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
	if m.attempt == nil {
		if m.attempt, err = m.recover(ctx, func() {}); err != nil {
			return false, err
		}
	}
	a := m.attempt
	if _, dueMs := a.stage.Holding(a.mark); a.state.Store().Full() || a.caughtUpMs() == 0 && dueMs <= a.state.WallMs() {
		err = a.commitIfOpen(ctx)
	}
	if err == nil && !a.batch.isOpen() {
		err = a.betweenBatches(ctx)
	}
	if err != nil {
		return false, err
	}
	position, counts, rewrites := a.mark.Input, a.batch.counts, a.mark.State.Rewrite != nil && !a.batch.isOpen()
	err = a.step(ctx, 0)
	return a.mark.Input > position || a.batch.counts.Out > counts.Out || a.effects.Unfinished || rewrites, err
}

// Commit is Advance, after which all is committed.
func (m *Manual) Commit(ctx context.Context) error {
	for {
		if err := m.Advance(ctx); err != nil || !m.attempt.batch.isOpen() {
			return err
		}
		if err := m.attempt.commit(ctx); err != nil {
			if err := m.giveUp(err); err != nil {
				return err
			}
		}
	}
}

// giveUp ends the attempt, and returns nil if another will do better.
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
	if m.attempt != nil {
		m.attempt.close(context.Background())
		m.attempt = nil
	}
	return m.state.Rollback(cause)
}
