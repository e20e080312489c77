// Package wait has the waits that a context can cut short.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep returns when the time has passed or ctx has ended. It reports whether
// ctx is still live, so after false ctx.Err is never nil.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// Call runs a call that cannot be cancelled, such as one into librdkafka or to a
// dead NFS server. If ctx ends first, Call returns ctx.Err and leaves the call
// running. It is counted in calls until it ends.
func Call[Result any](ctx context.Context, calls *sync.WaitGroup, call func() (Result, error)) (Result, error) {
	var result, none Result
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan error, 1)
	calls.Go(func() {
		var err error
		result, err = call()
		done <- err
	})
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Go runs a job in another goroutine. stop ends the job's context, and waits for it.
func Go(ctx context.Context, job func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
