package task

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
)

// retentionEvery is how often held records are compared with the input's retention.
const retentionEvery = time.Minute

// holding is what an epoch does for a stage that holds records.
type holding struct {
	// holder is nil for any other stage, and until the store is rebuilt.
	holder stage.Holder
	// The input ended at endOffset or earlier at endMs. caughtUpMs is the last
	// such time whose end has been reached.
	endOffset, endMs, caughtUpMs int64
	retentionChecked             time.Time
	toldOfWait                   bool
}

// lookAtEnd asks where the input ends once something is due. Nothing is let go
// for the sake of the wall clock while what it waits for may lie unread.
func (e *epoch) lookAtEnd(ctx context.Context) error {
	if e.mark.Input < e.endOffset {
		return nil
	}
	e.caughtUpMs = e.endMs
	wallMs := e.state.WallMs()
	if dueMs := e.holder.DueMs(&e.mark); dueMs > wallMs || dueMs <= e.caughtUpMs {
		return nil
	}
	bounds, err := e.state.Cluster.Bounds(ctx, e.state.Spec.Input, e.state.Number)
	if e.endOffset, e.endMs = bounds.End, wallMs; err == nil && e.mark.Input >= e.endOffset {
		e.caughtUpMs = wallMs
	}
	return err
}

// caughtUp is 0 once the open batch has read anything, so that what the wall
// clock lets go never lies beyond the committed position.
func (e *epoch) caughtUp() int64 {
	if e.mark.Input != e.state.Store().Mark().Input {
		return 0
	}
	return e.caughtUpMs
}

// noteHeld reports whether the oldest held offset has moved.
func (e *epoch) noteHeld() bool {
	if e.holder == nil {
		return false
	}
	oldest := e.mark.Oldest()
	e.mark.Hold(e.holder.Held(&e.mark))
	return e.mark.Oldest() != oldest
}

// checkRetention warns before the input deletes a held record, of which the
// store would then have the only copy. Retention goes by timestamps.
func (e *epoch) checkRetention(ctx context.Context) error {
	oldest, state := e.mark.Oldest(), e.state
	if oldest == e.mark.Input || time.Since(e.retentionChecked) < retentionEvery {
		return nil
	}
	e.retentionChecked = time.Now()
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

func (e *epoch) tendHolder(ctx context.Context) error {
	if e.holder == nil {
		return nil
	}
	if err := e.checkRetention(ctx); err != nil {
		return err
	}
	if until := e.worker.options.Until; until != NoEnd && e.mark.Input >= until && !e.toldOfWait {
		e.toldOfWait = true
		e.state.Log.Info("the input is read; waiting until what is held is due", "held", e.mark.Holding.Records)
	}
	return e.lookAtEnd(ctx)
}
