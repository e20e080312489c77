package task

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

const (
	// idleWait is the longest wait for input, and holdingWait that of a stage that holds
	// records, which the wall clock may release.
	idleWait, holdingWait = time.Second, 200 * time.Millisecond
	// checkEvery is how often an idle task maintains its store and looks at the
	// topics; recommitEvery keeps its offset from expiring.
	checkEvery    = 2 * time.Second
	recommitEvery = time.Minute
)

// attempt is a task from one recovery to the next error. It has one producer.
type attempt struct {
	task     *Task
	state    *recovery.Partition
	producer kafka.Producer
	// transactions goes with the producer.
	transactions transactions
	layout       layout

	// in and effects are those of the stage's last step.
	stage   stage.Stage
	in      stage.Input
	effects *stage.Effects

	// mark includes the open batch.
	mark  mark.Mark
	batch batch
	last  lastCommit

	input    input
	inputEnd inputEnd
	topics   topics
	upkeep   upkeep
}

// lastCommit is the attempt's latest commit, and when it was made.
type lastCommit struct {
	mark.Commit
	mark         mark.Mark
	began, ended time.Time
}

func (a *attempt) close(ctx context.Context) {
	if a.input.reader != nil {
		a.input.reader.Close()
	}
	a.transactions.release(ctx)
	a.producer.Close()
}

// run commits batches until working ends or the work is done. The open batch
// may then take until ctx ends.
func (a *attempt) run(ctx, working context.Context) error {
	for {
		if working.Err() != nil {
			return a.leave(ctx)
		}
		if until := a.task.options.Until; until != NoEnd && a.mark.Oldest() >= until {
			if !a.mark.State.Filling() {
				return a.finish(ctx)
			}
			if err := a.fillState(ctx); err != nil {
				return err
			}
			continue
		}
		if !a.batch.isOpen() {
			if err := a.betweenBatches(ctx); err != nil {
				return err
			}
		}
		mayStep, err := a.transactions.mayStep(working)
		if err == nil && mayStep {
			err = a.step(ctx, min(a.untilDue(), a.untilTick()))
		}
		if err == nil && a.batch.isOpen() && a.untilDue() <= 0 {
			err = a.commit(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// untilDue is how long the open batch may stay open.
func (a *attempt) untilDue() time.Duration {
	switch {
	case !a.batch.isOpen():
		return max(0, min(a.period(idleWait), a.untilSeal()))
	case a.state.Store().Full():
		return 0
	case a.mark.State.Rewrite != nil: // It goes on between batches.
		return min(a.transactions.untilDue(), a.task.options.CommitInterval-time.Since(a.batch.opened))
	}
	return a.transactions.untilDue()
}

// untilTick is how long the task may wait for input before it has something else to do.
func (a *attempt) untilTick() time.Duration {
	every := a.period(idleWait)
	if a.mark.Oldest() < a.mark.Input {
		every = holdingWait
	}
	return every - time.Since(a.task.options.Epoch)%every
}

// isDue reports whether a new period has begun since something was last done.
func (a *attempt) isDue(last time.Time, every time.Duration) bool {
	epoch := a.task.options.Epoch
	return last.IsZero() || time.Since(epoch)/every > last.Sub(epoch)/every
}

// betweenBatches does what needs the store and the mark to be as committed.
func (a *attempt) betweenBatches(ctx context.Context) error {
	if err := a.task.grantStoreAccess(); err != nil {
		return err
	}
	if err := a.watchHeld(ctx); err != nil {
		return err
	}
	if a.isDue(a.topics.settingsRead, a.period(settingsEvery)) { //rule:watch-settings
		if err := a.checkSettings(ctx); err != nil {
			return err
		}
	}
	if time.Since(a.topics.readableChecked) >= readableEvery { //rule:watch-readers
		if _, err := a.checkReadable(ctx); err != nil {
			return err
		}
	}
	if err := a.tendState(ctx); err != nil {
		return err
	}
	// A batch that was published in part finishes under its own window, and a
	// new window is committed before any record is judged by it.
	if windowMs := a.state.Spec.WindowMs; len(a.input.alreadySent) == 0 && a.mark.Window(a.mark.Input).LengthMs != windowMs {
		a.mark.SetWindow(windowMs)
		return a.commitSealed(ctx) //rule:commit-window
	}
	if a.isDue(a.last.began, recommitEvery) { //rule:idle-commit
		return a.commit(ctx)
	}
	if !a.isDue(a.topics.idsChecked, a.period(checkEvery)) {
		return nil
	}
	if err := a.checkTopics(ctx); err != nil {
		return err
	}
	return a.state.Use((*store.Store).Maintain)
}
