package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
)

// Feed is this process's share of one input in one stage: a task for each partition that it owns.
type Feed struct {
	Session *Session

	group *Group
	log   *slog.Logger
	// shared is nil unless the tasks share producers.
	shared *shared.Pool
	// ends is the input offset at which each partition is done, under ExitAtEnd.
	ends    map[int32]int64
	waits   feedWaits
	backups backupLog
	cleaner *cleaner
	// stopJobs ends the backups.
	stopJobs context.CancelFunc

	mutex   sync.Mutex
	members map[int32]*member
	// standbys are for partitions that have no member.
	standbys map[int32]*standby
	// retired is the sum of the counts of the tasks that were revoked.
	retired stage.Counts
	// inherited is the partitions that run although the consumer group has not assigned them yet.
	inherited []int32
}

// member is a task that the group has started.
type member struct {
	*task.Task
	cancel context.CancelCauseFunc
	done   chan struct{}
	// revoked says that the task was told to give its partition up.
	revoked atomic.Bool
}

func newFeed(g *Group, s *Session) *Feed {
	f := &Feed{Session: s, group: g, log: s.Config.Log, members: map[int32]*member{}, standbys: map[int32]*standby{}, stopJobs: func() {}, backups: backupLog{statuses: map[int32]BackupStatus{}}}
	if g.options.Shared != nil {
		f.shared = g.options.Shared.For(s.Cluster, s.Config.Input, s.Config.Output)
	}
	if f.cleaner = newCleaner(f); !s.Config.Routes {
		s.Config.IDSample = &stage.IDSample{Small: s.Config.Feed != ""}
	}
	return f
}

// begin is called once the group runs, with its assigning held. ctx ends with the group.
func (f *Feed) begin(ctx context.Context) {
	if ctx, f.stopJobs = context.WithCancel(ctx); f.Session.Config.Backup.Target != nil {
		go f.backUpPeriodically(ctx)
	}
	if f.group.options.Pinned {
		f.take(f.Session.Chosen())
	} else {
		f.take(slices.Clone(f.group.assigned[f.Session.Config.Input]))
	}
}

// rebuildQueue is a semaphore that reports a wait as a stall.
type rebuildQueue struct{ *semaphore.Weighted }

func (q rebuildQueue) Acquire(ctx context.Context, count int64) error {
	if q.TryAcquire(count) {
		return nil
	}
	watch := stall.Of(ctx)
	watch.Note(stall.RebuildQueue, fmt.Sprintf("the store waits for its turn to be rebuilt; a process rebuilds %d at a time", RebuildsAtOnce))
	defer watch.Advance()
	return q.Weighted.Acquire(ctx, count)
}

// take needs the group's assigning.
func (f *Feed) take(partitions []int32) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	f.log.Info("taking partitions", "partitions", units.FormatPartitions(partitions))
	warm := f.endStandbys(partitions)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.group.spare.confirmed.Store(false)
	// All claim their share of memory before any opens its store.
	var states []*recovery.Partition
	for _, number := range partitions {
		if f.members[number] == nil {
			states = append(states, f.Session.Partition(number))
		}
	}
	for _, state := range states {
		if standby := warm[state.Number]; standby != nil {
			state.TakeStore(standby)
		}
		f.members[state.Number] = f.start(state)
	}
}

func (f *Feed) start(state *recovery.Partition) *member {
	if wrap := f.group.WrapCluster; wrap != nil {
		state.Cluster = wrap(f, state.Cluster)
	}
	config, options := &f.Session.Config, f.group.options
	options.Until, options.Shared = task.NoEnd, f.shared
	if f.ends != nil {
		options.Until = f.ends[state.Number]
	}
	if !options.Pinned {
		options.Confirm = func(ctx context.Context, again bool) error { return f.confirm(ctx, state.Number, again) }
	}
	ctx, cancel := context.WithCancelCause(f.group.tasksCtx)
	m := &member{Task: task.New(state, options), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		defer state.Share.Release()
		config.forgetStop(state.Number)
		if m.Run(ctx) != nil {
			stop := f.statusOf(m).Stop
			config.recordStop(state.Number, stop)
			state.Log.Error("partition stopped", "cause", stop.Cause, "detail", stop.Detail, "way_out", stop.WayOut)
		}
		select {
		case f.group.taskEnded <- struct{}{}:
		default:
		}
	}()
	return m
}

// revoke ends the partitions' tasks, all at once, and waits for them.
func (f *Feed) revoke(partitions []int32, lost bool) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	f.log.Info("giving up partitions", "partitions", units.FormatPartitions(partitions), "lost", lost)
	var cause error
	if lost {
		cause = task.ErrLost
	}
	leaving := f.membersNow()
	maps.DeleteFunc(leaving, func(number int32, _ *member) bool { return !slices.Contains(partitions, number) })
	for _, m := range leaving {
		m.revoked.Store(true)
		m.cancel(cause)
	}
	for number, m := range leaving {
		<-m.done
		f.mutex.Lock()
		f.retired.Add(m.Status().Counts)
		delete(f.members, number)
		f.mutex.Unlock()
	}
}

func (f *Feed) awaitTasks() {
	for _, m := range f.membersNow() {
		<-m.done
	}
}

func (f *Feed) membersNow() map[int32]*member {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return maps.Clone(f.members)
}

// member returns nil if the process does not own the partition.
func (f *Feed) member(number int32) *member {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.members[number]
}

// Statuses returns the status of each task, in the order of their partitions, and the
// sum of all that this process has committed. It leaves out a task that has ended
// because it was revoked, since that looks like one that has reached the input's end.
func (f *Feed) Statuses() (statuses []task.Status, total stage.Counts) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	total = f.retired
	for _, number := range slices.Sorted(maps.Keys(f.members)) {
		status := f.statusOf(f.members[number])
		total.Add(status.Counts)
		if status.State != task.Finished || !f.members[number].revoked.Load() {
			statuses = append(statuses, status)
		}
	}
	return statuses, total
}

// statusOf is the only way by which a stop leaves its task, so the log, the status
// page and the state directory all get the command line's advice.
func (f *Feed) statusOf(m *member) task.Status {
	status := m.Status()
	if advise := f.Session.Config.CommandLine.Advise; advise != nil {
		advise(f.Session.Config.OwnTopic(), &status)
	}
	return status
}

// owned returns the partitions that have a task, in order.
func (f *Feed) owned() (numbers []int32) {
	statuses, _ := f.Statuses()
	for _, status := range statuses {
		numbers = append(numbers, status.Partition)
	}
	return numbers
}

// RunningStore gives access to the store of a partition's task.
func (f *Feed) RunningStore(number int32) StoreAccess {
	if m := f.member(number); m != nil {
		return m.WithStore
	}
	return func(context.Context, func(*store.Store) error) error {
		return errors.New("the running worker does not own this partition")
	}
}
