// Package task runs a stage on one partition: it recovers, commits batches, and
// after any error recovers again. It alone moves and commits the mark of a running
// partition. The guarantee is in two files, batch.go and recover.go.
package task

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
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

// NoEnd is the Until of a task that runs until it is told to stop.
const NoEnd = -1

// ErrLost is the cause with which to cancel a task whose partition may have
// another owner already. It then drops its open batch instead of finishing it.
var ErrLost = errors.New("the partition was lost")

// Options are a task's settings.
type Options struct {
	// Owner names this process in commits, for people to read.
	Owner string
	// Pinned says that no group decides who owns the partition.
	Pinned bool
	// Confirm, if set, returns nil if the group still gives the partition to
	// this task. Its second argument says that an earlier attempt has ended.
	Confirm func(ctx context.Context, again bool) error
	// CommitInterval is the longest that a record waits for its commit to begin.
	CommitInterval time.Duration
	// Until is the input offset at which the work is done, or NoEnd.
	Until int64
	// Rebuilds bounds how many stores are rebuilt at once.
	Rebuilds Slots
	// Turns, unless nil, bounds how many tasks with a backlog fill a batch at once.
	Turns *semaphore.Weighted
	// Shared, unless nil, has the producers that the task shares with others. AcquireTurns may be nil too.
	Shared       *shared.Pool
	AcquireTurns *AcquireTurns
	// Epoch is when an idle task's periods count from. Tasks with the same one make their
	// checks and their idle commits together. Zero is the task's start.
	Epoch time.Time
	// Dozes lets a task that has nothing to do look at its topics less often.
	Dozes bool
	// RewriteBytes is the size from which a state topic may be rewritten, and RewriteIDs about
	// how many ids one piece of that has. Zero is the default. Only simulations need less.
	RewriteBytes int64
	RewriteIDs   int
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
	options  Options
	state    *recovery.Partition
	owner    ownership
	refusals refusals
	apart    apart
	// editor is nil unless the task only changes ids.
	editor *editor
	// again says that the first attempt is over.
	again    bool
	accesses chan storeAccess
	// accessWanted counts the goroutines that wait to use the store.
	accessWanted atomic.Int32
	// queued says that it waits for its turn to recover.
	queued atomic.Bool
	// watch is in the context of all that Run calls.
	watch stall.Watch

	mutex  sync.Mutex
	status Status
	seen   observation
	// reader is that of the latest attempt, or nil.
	reader kafka.Reader
}

// New returns a task that takes state over.
func New(state *recovery.Partition, options Options) *Task {
	if options.Jitter == nil {
		options.Jitter = rand.N[time.Duration]
	}
	if options.Epoch.IsZero() {
		options.Epoch = time.Now()
	}
	state.MayShare = options.Shared != nil
	t := &Task{
		options: options, state: state, owner: newOwnership(options.Owner),
		refusals: refusals{found: stage.Refusals{}}, accesses: make(chan storeAccess),
		status: Status{Partition: state.Number, State: Recovering, Position: -1, End: -1, WindowMs: state.Spec.WindowMs},
	}
	state.OnProgress = func(progress recovery.Progress) {
		t.watch.Advance()
		t.update(func(s *Status) { s.Progress = progress })
	}
	return t
}

// Run works until ctx ends, Until is reached or the partition must stop; only
// then is its result not nil. It saves and closes the store.
func (t *Task) Run(ctx context.Context) *offsets.Stop {
	defer context.AfterFunc(ctx, t.interrupt)()
	stop := t.retry(stall.With(ctx, &t.watch))
	if err := t.state.Close(); err != nil {
		t.state.Log.Warn("the store could not be saved; the next start will catch up", "error", err)
	}
	t.update(func(s *Status) {
		s.State, s.Stop, s.Err = Finished, stop, nil
		if stop != nil {
			s.State = Stopped
		}
	})
	return stop
}

func (t *Task) retry(ctx context.Context) *offsets.Stop {
	for backOff := firstBackOff; ; backOff = min(2*backOff, maxBackOff) {
		position := t.Status().Position
		err := t.runAttempt(ctx)
		if stop := mark.StopIn(err); stop != nil {
			return stop
		}
		if err == nil {
			return nil
		}
		err, t.again = errors.Join(err, t.state.Rollback(err)), true
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The task was told to stop, so the error no longer matters.
		}
		if t.apart.noteError(err); errors.Is(err, errMove) {
			t.update(func(s *Status) { s.State = Recovering })
			continue
		}
		if status := t.Status(); status.State == Running && (status.Position > position || errors.Is(err, errRefusalFound)) {
			backOff = firstBackOff
		}
		pause := backOff
		if errors.Is(err, kafka.ErrFenced) {
			pause = max(pause, fencedBackOff)
		}
		t.state.Log.Warn("recovering after an error", "error", err, "in", pause)
		t.watch.Fail(err)
		t.update(func(s *Status) { s.State, s.Err, s.Progress = Recovering, err, recovery.Progress{} })
		if !wait.Sleep(ctx, pause+t.options.Jitter(pause/4)) {
			return nil
		}
	}
}

// runAttempt uses one producer, and closes it at the first error of any kind.
// Otherwise a delayed request could end one of its later transactions.
func (t *Task) runAttempt(ctx context.Context) error {
	if err := t.awaitEdit(ctx); err != nil {
		return err
	}
	endTurn, err := t.awaitAcquireTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	if err := t.confirmOwnership(ctx); err != nil { //rule:confirm-before-fence
		return err
	}
	a, err := t.recover(ctx, endTurn)
	if err != nil {
		return err
	}
	defer a.close(ctx) //rule:one-producer
	finishing, cancel := withGrace(ctx)
	defer cancel()
	return a.run(finishing, ctx)
}

// interrupt ends the task's wait for input. Any goroutine may call it.
func (t *Task) interrupt() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.reader != nil {
		t.reader.Interrupt()
	}
}

// withGrace returns a context that ends some time after ctx, or with it if the
// partition was lost.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	release := context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), ErrLost) { //rule:drop-lost-batch
			wait.Sleep(later, grace)
		}
		cancel()
	})
	return later, func() {
		release()
		cancel()
	}
}
