package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
)

// Group is this process's share of one stage: a task for each partition that it
// owns. It implements kafka.Member, through which the consumer group moves them.
type Group struct {
	Session *Session
	// WrapCluster lets an Observer see what the tasks read. It may be nil.
	WrapCluster func(kafka.Cluster) kafka.Cluster

	log     *slog.Logger
	options task.Options
	// stopTasks ends tasksCtx, and so every task.
	tasksCtx  context.Context
	stopTasks context.CancelFunc
	// taskEnded has a value after a task has ended.
	taskEnded chan struct{}
	// ends is the input offset at which each partition is done, under ExitAtEnd.
	ends map[int32]int64
	// draining says that the stage only finishes what the router has sent.
	draining atomic.Bool
	spare    spare
	waits    waits
	backups  backupLog

	// assigning is held during an assignment, and while inherited partitions are given up.
	assigning sync.Mutex

	mutex   sync.Mutex
	members map[int32]*member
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

func newGroup(ctx context.Context, s *Session) *Group {
	g := &Group{
		Session: s, log: s.Config.Log, members: map[int32]*member{}, taskEnded: make(chan struct{}, 1),
		backups: backupLog{running: semaphore.NewWeighted(1), statuses: map[int32]BackupStatus{}},
		options: task.Options{
			Owner: processName(), Pinned: len(s.Config.Partitions) > 0, CommitInterval: s.Config.CommitInterval,
			Rebuilds: rebuildQueue{semaphore.NewWeighted(RebuildsAtOnce)}, Epoch: time.Now(),
		},
	}
	if s.Config.SharesTransactions() {
		g.share()
	}
	g.tasksCtx, g.stopTasks = context.WithCancel(context.WithoutCancel(ctx))
	// Allow three open batches for every two cores, since each also waits for fetches.
	// With a long commit interval, batches grow large without this limit.
	if s.Config.CommitInterval <= time.Second/2 {
		g.options.Turns = semaphore.NewWeighted((3*int64(runtime.GOMAXPROCS(0)) + 1) / 2)
	}
	if s.Config.Settings["group.protocol"] == "consumer" {
		// This protocol sends no assignment to a member that gets no partitions.
		g.spare.assignedMs.Store(time.Now().UnixMilli())
	}
	return g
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

// Assign starts a task for each partition. If this is the whole assignment, it
// also gives up the inherited partitions that are not in it.
func (g *Group) Assign(partitions []int32, whole bool) {
	g.assigning.Lock()
	defer g.assigning.Unlock()
	g.forgetInherited(partitions)
	if whole {
		g.revokeInherited(g.inheritedNow())
	}
	g.take(partitions)
	g.spare.assignedMs.CompareAndSwap(0, time.Now().UnixMilli())
}

func (g *Group) take(partitions []int32) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	g.log.Info("taking partitions", "partitions", units.FormatPartitions(partitions))
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.spare.confirmed.Store(false)
	// All claim their share of memory before any opens its store.
	var states []*recovery.Partition
	for _, number := range partitions {
		if g.members[number] == nil {
			states = append(states, g.Session.Partition(number))
		}
	}
	for _, state := range states {
		g.members[state.Number] = g.start(state)
	}
}

func (g *Group) start(state *recovery.Partition) *member {
	if g.WrapCluster != nil {
		state.Cluster = g.WrapCluster(state.Cluster)
	}
	config, options := &g.Session.Config, g.options
	options.Until = task.NoEnd
	if g.ends != nil {
		options.Until = g.ends[state.Number]
	}
	if !options.Pinned {
		options.Confirm = func(ctx context.Context, again bool) error { return g.confirm(ctx, state.Number, again) }
	}
	ctx, cancel := context.WithCancelCause(g.tasksCtx)
	m := &member{Task: task.New(state, options), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		defer state.Share.Release()
		config.forgetStop(state.Number)
		if m.Run(ctx) != nil {
			stop := g.statusOf(m).Stop
			config.recordStop(state.Number, stop)
			state.Log.Error("partition stopped", "cause", stop.Cause, "detail", stop.Detail, "way_out", stop.WayOut)
		}
		select {
		case g.taskEnded <- struct{}{}:
		default:
		}
	}()
	return m
}

// Revoke ends the partitions' tasks, all at once, and waits for them.
func (g *Group) Revoke(partitions []int32, lost bool) {
	if len(partitions) == 0 {
		return
	}
	slices.Sort(partitions)
	g.log.Info("giving up partitions", "partitions", units.FormatPartitions(partitions), "lost", lost)
	var cause error
	if lost {
		cause = task.ErrLost
	}
	leaving := g.membersNow()
	maps.DeleteFunc(leaving, func(number int32, _ *member) bool { return !slices.Contains(partitions, number) })
	for _, m := range leaving {
		m.revoked.Store(true)
		m.cancel(cause)
	}
	for number, m := range leaving {
		<-m.done
		g.mutex.Lock()
		g.retired.Add(m.Status().Counts)
		delete(g.members, number)
		g.mutex.Unlock()
	}
}

func (g *Group) awaitTasks() {
	for _, m := range g.membersNow() {
		<-m.done
	}
}

func (g *Group) membersNow() map[int32]*member {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return maps.Clone(g.members)
}

// member returns nil if the process does not own the partition.
func (g *Group) member(number int32) *member {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.members[number]
}

// Statuses returns the status of each task, in the order of their partitions, and the
// sum of all that this process has committed. It leaves out a task that has ended
// because it was revoked, since that looks like one that has reached the input's end.
func (g *Group) Statuses() (statuses []task.Status, total stage.Counts) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	total = g.retired
	for _, number := range slices.Sorted(maps.Keys(g.members)) {
		status := g.statusOf(g.members[number])
		total.Add(status.Counts)
		if status.State != task.Finished || !g.members[number].revoked.Load() {
			statuses = append(statuses, status)
		}
	}
	return statuses, total
}

// statusOf is the only way by which a stop leaves its task, so the log, the status
// page and the state directory all get the command line's advice.
func (g *Group) statusOf(m *member) task.Status {
	status := m.Status()
	if advise := g.Session.Config.CommandLine.Advise; advise != nil {
		advise(&status)
	}
	return status
}

// owned returns the partitions that have a task, in order.
func (g *Group) owned() (numbers []int32) {
	statuses, _ := g.Statuses()
	for _, status := range statuses {
		numbers = append(numbers, status.Partition)
	}
	return numbers
}

// RunningStore gives access to the store of a partition's task.
func (g *Group) RunningStore(number int32) StoreAccess {
	if m := g.member(number); m != nil {
		return m.WithStore
	}
	return func(context.Context, func(*store.Store) error) error {
		return errors.New("the running worker does not own this partition")
	}
}
