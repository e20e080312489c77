package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// fleet is the workers of one process. It implements kafka.Member.
type fleet struct {
	session *pipeline.Session
	// workers ends to stop them all.
	workers context.Context
	options task.Options
	// ends is where each partition is done, under --exit-at-end.
	ends map[int32]int64
	// changed has a value after a worker has ended by itself.
	changed chan struct{}
	// assignedMs is when the first assignment came, even an empty one, or zero.
	assignedMs atomic.Int64
	// spare says that the group has confirmed, since the fleet last had a worker,
	// that it has nothing for this process.
	spare atomic.Bool
	// waits are those of the stage as a whole.
	waits waits
	times timeWatch

	// handover keeps the end of an inheritance apart from an assignment.
	handover sync.Mutex

	mutex   sync.Mutex
	members map[int32]*member
	// retired is what the workers that were revoked had done.
	retired stage.Counts
	// inherited is the partitions that run before the group has answered.
	inherited []int32
}

// newTurns allows three open batches for two cores, since each also waits for
// fetches. With a long interval, batches are large without taking turns.
func newTurns(commitInterval time.Duration) *semaphore.Weighted {
	if commitInterval > time.Second/2 {
		return nil
	}
	return semaphore.NewWeighted((3*int64(runtime.GOMAXPROCS(0)) + 1) / 2)
}

// rebuildQueue is a semaphore that tells a worker's watch when it has to wait.
type rebuildQueue struct {
	*semaphore.Weighted
	slots int
}

func newRebuildQueue(slots int) rebuildQueue {
	return rebuildQueue{semaphore.NewWeighted(int64(slots)), slots}
}

func (q rebuildQueue) Acquire(ctx context.Context, count int64) error {
	if q.TryAcquire(count) {
		return nil
	}
	watch := stall.Of(ctx)
	watch.Note(stall.RebuildQueue, fmt.Sprintf("the store waits for its turn to be rebuilt; a process rebuilds %d at a time", q.slots))
	defer watch.Advance()
	return q.Weighted.Acquire(ctx, count)
}

type member struct {
	*task.Task
	cancel context.CancelCauseFunc
	done   chan struct{}
	// revoked says that the worker was told to give its partition up.
	revoked atomic.Bool
}

func newFleet(ctx context.Context, session *pipeline.Session) *fleet {
	return &fleet{
		session: session, workers: ctx, members: map[int32]*member{}, changed: make(chan struct{}, 1),
		options: task.Options{
			Owner: processName(), Pinned: len(session.Partitions) > 0,
			CommitInterval: session.CommitInterval, Rebuilds: newRebuildQueue(session.RebuildsAtOnce()),
			Turns: newTurns(session.CommitInterval),
		},
	}
}

// Assign starts a worker for each partition. A whole assignment also ends the
// inherited ones that it does not name.
func (f *fleet) Assign(partitions []int32, whole bool) {
	f.handover.Lock()
	defer f.handover.Unlock()
	f.dropInherited(partitions)
	if whole {
		f.endInherited(f.inheritance())
	}
	f.take(partitions)
	f.assignedMs.CompareAndSwap(0, time.Now().UnixMilli())
}

func (f *fleet) take(partitions []int32) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	f.session.Log.Info("taking partitions", "partitions", units.FormatPartitions(partitions))
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.spare.Store(false)
	// All claim their share of memory before any opens its store.
	var states []*recovery.Partition
	for _, number := range partitions {
		if f.members[number] == nil {
			states = append(states, f.session.Partition(number))
		}
	}
	for _, state := range states {
		f.members[state.Number] = f.start(state)
	}
}

func (f *fleet) start(state *recovery.Partition) *member {
	state.Cluster = f.times.over(state.Cluster)
	options := f.options
	if options.Until = task.NoEnd; f.ends != nil {
		options.Until = f.ends[state.Number]
	}
	if !options.Pinned {
		options.Confirm = func(ctx context.Context, again bool) error { return f.confirm(ctx, state.Number, again) }
	}
	ctx, cancel := context.WithCancelCause(f.workers)
	m := &member{Task: task.New(state, options), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		defer state.Share.Release()
		f.session.ForgetStop(state.Number)
		if stop := m.Run(ctx); stop != nil {
			f.session.RecordStop(state.Number, stop)
			state.Log.Error("partition stopped", "cause", stop.Cause, "detail", stop.Detail, "way_out", stop.WayOut)
		}
		select {
		case f.changed <- struct{}{}:
		default:
		}
	}()
	return m
}

// Revoke ends the partitions' workers, all at once, and waits for them.
func (f *fleet) Revoke(partitions []int32, lost bool) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	f.session.Log.Info("giving up partitions", "partitions", units.FormatPartitions(partitions), "lost", lost)
	var cause error
	if lost {
		cause = task.ErrLost
	}
	leaving := slices.DeleteFunc(f.snapshot(), func(m *member) bool { return !slices.Contains(partitions, m.Status().Partition) })
	for _, m := range leaving {
		m.revoked.Store(true)
		m.cancel(cause)
	}
	for _, m := range leaving {
		<-m.done
		f.mutex.Lock()
		f.retired.Add(m.Status().Counts)
		delete(f.members, m.Status().Partition)
		f.mutex.Unlock()
	}
}

// wait returns once every worker has ended.
func (f *fleet) wait() {
	for _, m := range f.snapshot() {
		<-m.done
	}
}

func (f *fleet) snapshot() []*member {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Collect(maps.Values(f.members))
}

// statuses returns those of the workers, by partition, and the sum of all that
// the process has committed. It leaves out a worker that has ended because it
// was revoked, which would pass for one that has reached the input's end.
func (f *fleet) statuses() (statuses []task.Status, total stage.Counts) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	total = f.retired
	for _, m := range f.members {
		status := m.Status()
		total.Add(status.Counts)
		if status.State != task.Finished || !m.revoked.Load() {
			statuses = append(statuses, status)
		}
	}
	slices.SortFunc(statuses, func(a, b task.Status) int { return cmp.Compare(a.Partition, b.Partition) })
	return statuses, total
}

// worker returns a partition's worker, or nil if the process does not own it.
func (f *fleet) worker(number int32) *task.Task {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if m := f.members[number]; m != nil {
		return m.Task
	}
	return nil
}
