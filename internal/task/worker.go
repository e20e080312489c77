// Package task runs one partition of a pipeline: fence, recover, commit
// batches, and after any error begin again.
package task

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

const (
	// grace is how long an open batch may take to finish when asked to stop.
	grace = 10 * time.Second

	firstBackOff = 50 * time.Millisecond
	maxBackOff   = 5 * time.Second
)

// NoEnd is the Until of a worker that runs until it is told to stop.
const NoEnd = -1

// ErrLost is the cause with which to cancel a worker whose partition may have
// another owner already. It then drops its open batch instead of finishing it.
var ErrLost = errors.New("the partition was lost")

// Options are a worker's settings.
type Options struct {
	// Owner names this process in commits, for people to read.
	Owner string
	// Pinned says that no group decides who owns the partition.
	Pinned bool
	// Confirm, if set, returns nil if the group still gives the partition to
	// this worker. Its second argument says that an earlier attempt has failed.
	Confirm func(ctx context.Context, again bool) error
	// CommitInterval is the longest that a record waits for its commit to begin.
	CommitInterval time.Duration
	// Until is the input offset at which the work is done, or NoEnd.
	Until int64
	// Rebuilds bounds how many stores are rebuilt at once.
	Rebuilds Slots
	// Turns, unless nil, bounds how many workers with a backlog fill a batch at once.
	Turns *semaphore.Weighted
	// Jitter returns what to add to a back-off, less than limit. Nil is random.
	Jitter func(limit time.Duration) time.Duration
}

// Slots is a semaphore.
type Slots interface {
	Acquire(ctx context.Context, count int64) error
	Release(count int64)
}

// Task owns one partition: its input, its store and its transactional id.
type Task struct {
	options Options
	state   *recovery.Partition
	owner   ownership
	// refusals, suspectBelow and limits outlive the epochs that found them.
	refusals     stage.Refusals
	suspectBelow int64
	limits       [stage.Destinations]limits
	visits       chan visit
	// watch is in the context of all that Run calls.
	watch stall.Watch

	mutex  sync.Mutex
	status Status
	seen   observation
}

// New returns a worker that takes state over.
func New(state *recovery.Partition, options Options) *Task {
	if options.Jitter == nil {
		options.Jitter = rand.N[time.Duration]
	}
	w := &Task{
		options: options, state: state, owner: newOwnership(options.Owner), refusals: stage.Refusals{}, visits: make(chan visit),
		status: Status{Partition: state.Number, State: Recovering, Position: -1, End: -1, WindowMs: state.Spec.WindowMs},
	}
	state.OnProgress = func(progress recovery.Progress) {
		w.watch.Advance()
		w.update(func(s *Status) { s.Progress = progress })
	}
	return w
}

// Run works until ctx ends, Until is reached or the partition must stop; only
// then is its result not nil. It saves and closes the store.
func (w *Task) Run(ctx context.Context) *offsets.Stop {
	stop := w.retry(stall.With(ctx, &w.watch))
	if err := w.state.Close(); err != nil {
		w.state.Log.Warn("the store could not be saved; the next start will catch up", "error", err)
	}
	w.update(func(s *Status) {
		if s.State, s.Stop, s.Err = Finished, stop, nil; stop != nil {
			s.State = Stopped
		}
	})
	return stop
}

func (w *Task) retry(ctx context.Context) *offsets.Stop {
	for backOff := firstBackOff; ; backOff = min(2*backOff, maxBackOff) {
		position := w.Status().Position
		err := w.attempt(ctx)
		if stop, ok := errors.AsType[*offsets.Stop](err); ok {
			return stop
		}
		if err == nil {
			return nil
		}
		err = errors.Join(err, w.state.Rollback(err))
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The worker was told to stop, so the error no longer matters.
		}
		if status := w.Status(); status.State == Running && (status.Position > position || errors.Is(err, errRefusalFound)) {
			backOff = firstBackOff
		}
		pause := backOff
		if errors.Is(err, kafka.ErrFenced) {
			pause = max(pause, fencedBackOff)
		}
		w.state.Log.Warn("recovering after an error", "error", err, "in", pause)
		w.watch.Fail(err)
		w.update(func(s *Status) { s.State, s.Err, s.Progress = Recovering, err, recovery.Progress{} })
		if !wait.Sleep(ctx, pause+w.options.Jitter(pause/4)) {
			return nil
		}
	}
}

// attempt is the life of one producer. The first error of any kind ends it,
// since a late request could otherwise end one of its later transactions.
func (w *Task) attempt(ctx context.Context) error {
	if err := w.confirmOwnership(ctx); err != nil {
		return err
	}
	e, err := w.recover(ctx)
	if err != nil {
		return err
	}
	defer e.close()
	finishing, cancel := outlast(ctx)
	defer cancel()
	return e.run(finishing, ctx)
}

// outlast returns a context that ends a grace after ctx, or with it if the
// partition was lost.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	release := context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), ErrLost) {
			wait.Sleep(later, grace)
		}
		cancel()
	})
	return later, func() {
		release()
		cancel()
	}
}
