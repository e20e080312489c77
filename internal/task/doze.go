package task

import (
	"context"
	"time"
)

// A pipeline may have thousands of topics, most of them quiet. A task of such a pipeline
// that has nothing to do looks at its topics less often, and catches up on that before
// it judges the next record.

const (
	dozeAfter = 10 * time.Second
	// dozeFactor stretches each period of a task that dozes.
	dozeFactor = 10
)

func (a *attempt) dozes() bool {
	return a.task.options.Dozes && !a.batch.isOpen() && a.mark.Oldest() == a.mark.Input && time.Since(a.input.active) >= dozeAfter
}

// period returns how often to do what a busy task does every so often.
func (a *attempt) period(every time.Duration) time.Duration {
	if a.dozes() {
		return every * dozeFactor
	}
	return every
}

// wake follows a read.
func (a *attempt) wake(ctx context.Context) error {
	if len(a.input.waiting) == 0 {
		return nil
	}
	dozed := a.dozes()
	if a.input.active = time.Now(); dozed && time.Since(a.topics.settingsRead) >= settingsEvery { //rule:settings-on-waking
		return a.checkSettings(ctx)
	}
	return nil
}
