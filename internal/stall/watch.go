package stall

import (
	"context"
	"sync"
	"time"
)

// Watch follows one job. A wait begins with the first note, and lasts until
// Clear, however its cause changes. The zero value is ready, and is safe for
// concurrent use.
type Watch struct {
	mutex sync.Mutex
	// wait has no cause while the job makes progress.
	wait Stall
	// failures counts the errors during this wait, and failed is the time of the last.
	failures int
	failed   time.Time
}

// Note says why the job makes no progress.
func (w *Watch) Note(cause Cause, detail string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.note(cause, detail)
}

func (w *Watch) note(cause Cause, detail string) {
	if w.wait.Cause == "" {
		w.wait.Since = time.Now()
	}
	w.wait.Cause, w.wait.Detail = cause, detail
}

// Expect notes that the job should be making progress. A more specific cause is kept.
func (w *Watch) Expect(detail string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.wait.Cause == "" || w.wait.Cause == NoProgress {
		w.note(NoProgress, detail)
	}
}

// Fail notes an error after which the job tries again.
func (w *Watch) Fail(err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.note(Error, err.Error())
	w.failures, w.failed = w.failures+1, time.Now()
}

// Advance is Clear for a step that a retry would repeat, such as part of a rebuild.
// It is ignored while the job keeps failing, since such a step is then no real progress.
func (w *Watch) Advance() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.failures < 2 || time.Since(w.failed) >= Patience() {
		w.wait = Stall{}
	}
}

// Restart says that the job has made progress, but may be waiting again. It keeps the
// cause, which may not be noted a second time.
func (w *Watch) Restart() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.wait.Since, w.failures = time.Now(), 0
}

// Clear says that the job has made progress, or has nothing to do.
func (w *Watch) Clear() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.wait, w.failures = Stall{}, 0
}

// Lasted returns the wait if it has lasted for the duration, or else nil.
func (w *Watch) Lasted(duration time.Duration) *Stall {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.wait.Cause == "" || time.Since(w.wait.Since) < duration {
		return nil
	}
	return new(w.wait)
}

type contextKey struct{}

// With returns a context whose calls report to the watch.
func With(ctx context.Context, w *Watch) context.Context {
	return context.WithValue(ctx, contextKey{}, w)
}

// Of returns the watch of the job that ctx belongs to, or one that nobody reads.
func Of(ctx context.Context) *Watch {
	if w, ok := ctx.Value(contextKey{}).(*Watch); ok {
		return w
	}
	return &Watch{}
}
