package task

import (
	"cmp"
	"context"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
)

// This file keeps a state topic complete and small, between batches. statechoice.go says
// whether there is one.

const (
	// An idle task seals its last entry after sealAfter. It hurries if the output cannot
	// stand in for that entry.
	sealAfter, sealGuardedAfter = 2 * time.Second, 100 * time.Millisecond
	// inspectEvery is how often a task checks that the topic still has its entries.
	inspectEvery = 15 * time.Second
	// The live ids are written again once the entries take twice their size, and minRewriteBytes.
	minRewriteBytes = 256 << 10
	sampleIDs       = 1024
	// A trim may take trimWait. One that has failed is tried again after retrimAfter.
	trimWait, retrimAfter = 5 * time.Second, time.Minute
)

// upkeep is what an attempt has done for its state topic.
type upkeep struct {
	// sealed says that the topic has a mark as good as the last commit's.
	sealed bool
	// start is the topic's first offset, as last known. trimFailed keeps the log short.
	start      int64
	trimFailed bool

	expired, inspected, offTried, trimTried time.Time
}

// tendState does what is due. No batch may be open.
func (a *attempt) tendState(ctx context.Context) error {
	state, u := &a.mark.State, &a.upkeep
	if !state.Chained() {
		return nil
	}
	if a.isDue(u.inspected, a.period(inspectEvery)) {
		if err := a.inspectState(ctx); err != nil {
			return err
		}
	}
	if a.isDue(u.expired, a.period(checkEvery)) {
		if err := a.shrinkState(ctx); err != nil {
			return err
		}
	}
	if state.Rewrite != nil {
		return a.rewritePiece(ctx)
	}
	if a.untilSeal() <= 0 { //rule:seal-when-idle
		return a.seal(ctx)
	}
	return nil
}

// fillState takes a step towards a whole topic, and reads no input. A job that exits at the
// input's end might otherwise never get there.
func (a *attempt) fillState(ctx context.Context) error {
	if a.batch.isOpen() {
		return a.commit(ctx)
	}
	if a.mark.State.Rewrite == nil {
		a.mark.BeginRewrite()
	}
	a.task.update(func(s *Status) { s.Beat = time.Now() })
	return a.betweenBatches(ctx)
}

// untilSeal is how long an idle task may wait for input before it seals or rewrites.
func (a *attempt) untilSeal() time.Duration {
	switch state := &a.mark.State; {
	case state.Rewrite != nil:
		return 0
	case !state.Chained() || a.upkeep.sealed:
		return a.period(idleWait)
	case state.Guard != "":
		return sealGuardedAfter - time.Since(a.last.ended)
	}
	return sealAfter - time.Since(a.last.ended)
}

// inspectState mends a topic that someone has deleted or cut, while the store has all ids.
func (a *attempt) inspectState(ctx context.Context) error {
	state := &a.mark.State
	a.upkeep.inspected = time.Now()
	now, err := a.state.DescribeState(ctx, a.last.Commit)
	if err != nil {
		return err
	}
	if !now.Holds(state, state.End) { //rule:mend-state
		a.state.Log.Warn("the state topic has lost its last entries or was deleted, so the ids are written to it again", "topic", state.Topic)
		return a.beginChain(ctx, state.Topic)
	}
	a.upkeep.start = now.Start
	if whole := state.Whole; now.Recheck(state) && whole {
		a.state.Log.Warn("records that are still needed were deleted from the state topic, so the ids are written to it again; "+
			"its retention.ms and retention.bytes should be -1", "topic", state.Topic)
	}
	return nil
}

// shrinkState moves the base past what has expired, and begins a rewrite if one is due.
func (a *attempt) shrinkState(ctx context.Context) error {
	state := &a.mark.State
	a.upkeep.expired = time.Now()
	a.mark.Expire()
	if state.Rewrite == nil {
		due, err := a.rewriteIsDue()
		if err != nil {
			return err
		} else if due {
			a.mark.BeginRewrite()
		}
	}
	switch u := &a.upkeep; {
	case state.Base != a.last.mark.State.Base || !u.trimFailed && state.Base.End > u.start:
		return a.trimToBase(ctx)
	case u.trimFailed && time.Since(u.trimTried) >= retrimAfter:
		a.trim(ctx, state.Topic, state.Base.End) // All that must come before was done for the first try.
	}
	return nil
}

func (a *attempt) rewriteIsDue() (due bool, _ error) {
	state := &a.mark.State
	bytes := state.Written - state.Base.Written
	if !state.Whole || bytes < cmp.Or(a.task.options.RewriteBytes, minRewriteBytes) {
		return !state.Whole, nil
	}
	err := a.state.Use(func(ids *store.Store) error {
		sample, err := ids.Walk(0, sampleIDs, a.mark.Horizon())
		due = float64(bytes)*sample.Done > float64(2*statelog.CopySize(sample.IDs)) //rule:rewrite-when-large
		return err
	})
	return due, err
}

// rewritePiece commits the next piece of the live ids. Each has the newest entries at that
// moment, and batches log what changes, so all from the rewrite's start gives every id.
func (a *attempt) rewritePiece(ctx context.Context) error {
	state := &a.mark.State
	var piece store.Piece
	err := a.state.Use(func(ids *store.Store) (err error) {
		piece, err = ids.Walk(state.Rewrite.Cursor, cmp.Or(a.task.options.RewriteIDs, ids.PieceSize()), a.mark.Horizon())
		return err
	})
	if err != nil {
		return err
	}
	a.batch.entry = entry{kind: statelog.Copy, copies: piece.IDs}
	state.Rewrite = &mark.Rewrite{From: state.Rewrite.From, Cursor: piece.Next}
	if piece.Done < 1 { //rule:base-after-last-piece
		return a.commit(ctx)
	}
	state.FinishRewrite()
	return a.trimToBase(ctx)
}

// trimToBase commits the base, in the group and in the topic itself, before it deletes
// anything. It saves a store that would otherwise be replaced after a crash.
func (a *attempt) trimToBase(ctx context.Context) error {
	state := &a.mark.State
	if err := a.commitSealed(ctx); err != nil { //rule:base-before-trim
		return err
	}
	if state.Base.End <= a.upkeep.start {
		return nil
	}
	if saved := a.state.Store().Saved(); saved == nil || saved.State.End < state.Base.End { //rule:save-before-trim
		if err := a.state.Use((*store.Store).Save); err != nil {
			return err
		}
	}
	a.trim(ctx, state.Topic, state.Base.End) //rule:trim-state
	return nil
}

// trim only warns if it fails, since the topic then merely grows.
func (a *attempt) trim(ctx context.Context, topic string, below int64) {
	if a.state.StateTopics == nil {
		return
	}
	brief, cancel := context.WithTimeout(ctx, trimWait)
	defer cancel()
	err := a.state.StateTopics.Trim(brief, topic, a.state.Number, below)
	if err == nil {
		a.upkeep.start = below
	} else if ctx.Err() == nil && (!a.upkeep.trimFailed || !kafka.IsDenied(err)) {
		a.state.Log.Warn("the state topic cannot be trimmed, so it grows", "topic", topic, "error", err)
	}
	a.upkeep.trimFailed, a.upkeep.trimTried = err != nil, time.Now()
}
