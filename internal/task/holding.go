package task

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
)

// retentionEvery is how often held records are compared with the input's retention.
const retentionEvery = time.Minute

// busyLookMs is the least time between two looks at the end of an input that keeps giving records.
const busyLookMs = 100

// inputEnd is what an attempt knows of the input's end, for the sake of records that
// are released by the wall clock.
type inputEnd struct {
	// The input ended at offset or earlier at timeMs. reachedMs is the last such
	// time whose end has been read.
	offset, timeMs, reachedMs int64
	// announced says that the log has told of the wait for held records.
	announced bool
}

// watchHeld does nothing for a stage that holds no record.
func (a *attempt) watchHeld(ctx context.Context) error {
	if err := a.checkRetention(ctx); err != nil {
		return err
	}
	if until := a.task.options.Until; until != NoEnd && a.mark.Input >= until && !a.inputEnd.announced {
		a.inputEnd.announced = true
		a.state.Log.Info("the input is read; waiting until what is held is due", "held", a.mark.Holding.Records)
	}
	if a.state.Spec.Supersedes {
		return nil
	}
	return a.lookAtEnd(ctx)
}

// followEnd follows a read. A stage that supersedes records cannot wait for the batch to end:
// whatever is written until the end is looked up may replace a record that is due.
func (a *attempt) followEnd(ctx context.Context) error {
	end := &a.inputEnd
	wallMs := a.state.WallMs()
	if wallMs < end.timeMs { //rule:clock-set-back
		// The clock was set back, so what is read from now on would seem to be due by that time.
		end.timeMs, end.reachedMs = 0, 0
	}
	if !a.state.Spec.Supersedes || len(a.input.waiting) > 0 && wallMs-end.timeMs < busyLookMs {
		return nil
	}
	return a.lookAtEnd(ctx)
}

// lookAtEnd asks where the input ends once something is due. The wall clock releases
// nothing while a record that belongs before it may lie unread.
func (a *attempt) lookAtEnd(ctx context.Context) error {
	end := &a.inputEnd
	if a.mark.Input < end.offset {
		return nil
	}
	end.reachedMs = end.timeMs
	wallMs := a.state.WallMs()
	if _, dueMs := a.stage.Holding(a.mark); dueMs > wallMs || dueMs <= end.reachedMs {
		return nil
	}
	bounds, err := a.state.Cluster.Bounds(ctx, a.state.Spec.Input, a.state.Number)
	if err != nil {
		return err
	}
	end.offset, end.timeMs = bounds.End, wallMs
	if a.mark.Input >= end.offset { //rule:read-to-end
		end.reachedMs = wallMs
	}
	return nil
}

func (e *inputEnd) latest() stage.End { return stage.End{Offset: e.offset, TimeMs: e.timeMs} }

// atCommit reports whether the open batch, if any, has read nothing.
func (a *attempt) atCommit() bool { return a.mark.Input == a.state.Store().Mark().Input }

// caughtUpMs is 0 once the open batch has read anything, so that what the wall
// clock releases never lies beyond the committed position.
func (a *attempt) caughtUpMs() int64 {
	if !a.atCommit() { //rule:release-from-commit
		return 0
	}
	return a.inputEnd.reachedMs
}

// checkRetention warns before the input deletes a held record, of which the
// store would then have the only copy. Retention goes by timestamps.
func (a *attempt) checkRetention(ctx context.Context) error {
	oldest, state := a.mark.Oldest(), a.state
	if oldest == a.mark.Input || time.Since(a.topics.retentionChecked) < retentionEvery {
		return nil
	}
	a.topics.retentionChecked = time.Now()
	bounds, err := state.Cluster.Bounds(ctx, state.Spec.Input, state.Number)
	if err != nil {
		return err
	}
	if bounds.Start > oldest {
		state.Log.Error("the input has deleted records that are still held, so losing this disk would lose them; raise its retention",
			"oldest_held", oldest, "input_start", bounds.Start)
		return nil
	}
	config, err := state.Cluster.Config(ctx, state.Spec.Input)
	retentionMs := config.Int("retention.ms", -1)
	if err != nil || retentionMs < 0 || retentionMs > state.WallMs() {
		return err
	}
	young, err := state.Cluster.OffsetAt(ctx, state.Spec.Input, state.Number, state.WallMs()-retentionMs/4*3)
	if err == nil && (young < 0 || young > oldest) {
		state.Log.Warn("held records have used three quarters of the input's retention; raise its retention.ms",
			"oldest_held", oldest, "retention", units.FormatDuration(stage.Window(retentionMs)))
	}
	return err
}
