package pipeline

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
)

// Group is this process's part in the consumer group of one stage. However many inputs
// there are, it has one connection, one membership and one set of shared producers.
// It implements confluent.Member.
type Group struct {
	// Session is that of the only input, or else of the whole set.
	Session *Session
	// WrapCluster lets an Observer see what the tasks read. It may be nil.
	WrapCluster func(*Feed, kafka.Cluster) kafka.Cluster

	log *slog.Logger
	// options are those that all tasks have in common.
	options task.Options
	// stopTasks ends tasksCtx, and so every task.
	tasksCtx  context.Context
	stopTasks context.CancelFunc
	// taskEnded has a value after a task has ended.
	taskEnded chan struct{}
	// draining says that the stage only finishes what the router has sent.
	draining atomic.Bool
	spare    spare
	waits    groupWaits
	// backingUp is held during a backup. One at a time bounds their cost.
	backingUp *semaphore.Weighted

	// assigning is held while tasks start or are given up. It guards assigned, which has
	// what the consumer group has given to this process, and running.
	assigning sync.Mutex
	assigned  map[string][]int32
	// running ends when the group does. It is nil until the group runs.
	running context.Context

	mutex sync.Mutex
	// feeds is in the order of their inputs, which topics lists. Both are replaced, never changed.
	feeds  []*Feed
	topics []string
	// retired is the sum of the counts of the feeds that were removed.
	retired stage.Counts
}

func newGroup(ctx context.Context, s *Session) *Group {
	g := &Group{
		Session: s, log: s.Config.Log, taskEnded: make(chan struct{}, 1), backingUp: semaphore.NewWeighted(1),
		assigned: map[string][]int32{},
		options: task.Options{
			Owner: processName(), Pinned: len(s.Config.Partitions) > 0, CommitInterval: s.Config.CommitInterval,
			Rebuilds: rebuildQueue{semaphore.NewWeighted(RebuildsAtOnce)}, Epoch: time.Now(), Dozes: s.Config.HasManyInputs(),
		},
	}
	if s.Config.SharesTransactions() {
		g.options.AcquireTurns, g.options.Shared = task.NewAcquireTurns(acquiresAtOnce), g.share()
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

// Feeds returns them in the order of their inputs. The caller must not change the result.
func (g *Group) Feeds() []*Feed {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.feeds
}

// Topics implements confluent.Member.
func (g *Group) Topics() []string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.topics
}

// feed returns that of an input, or nil.
func (g *Group) feed(input string) *Feed {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if at, found := slices.BinarySearch(g.topics, input); found {
		return g.feeds[at]
	}
	return nil
}

// add makes the group ask for the feed's partitions.
func (g *Group) add(f *Feed) {
	g.assigning.Lock()
	defer g.assigning.Unlock()
	input := f.Session.Config.Input
	g.mutex.Lock()
	at, _ := slices.BinarySearch(g.topics, input)
	g.feeds, g.topics = slices.Insert(slices.Clip(g.feeds), at, f), slices.Insert(slices.Clip(g.topics), at, input)
	g.mutex.Unlock()
	if g.running != nil {
		f.begin(g.running)
	}
}

// remove ends the tasks before the group hears of it. Once no member has a topic, its
// offsets can be deleted, and a shared producer counts on their staying.
func (g *Group) remove(input string) {
	g.assigning.Lock()
	defer g.assigning.Unlock()
	f := g.feed(input)
	if f == nil {
		return
	}
	f.forgetInherited(f.inheritedNow())
	f.revoke(slices.Collect(maps.Keys(f.membersNow())), false) //rule:revoke-before-unsubscribing
	f.stopJobs()
	f.closeStandbys()
	_, total := f.Statuses()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	at, _ := slices.BinarySearch(g.topics, input)
	g.feeds, g.topics = slices.Delete(slices.Clone(g.feeds), at, at+1), slices.Delete(slices.Clone(g.topics), at, at+1)
	g.retired.Add(total)
}

// Assign starts a task for each partition. If this is the whole assignment, it
// also gives up the inherited partitions that are not in it.
func (g *Group) Assign(partitions []kafka.Address, whole bool) {
	g.assigning.Lock()
	defer g.assigning.Unlock()
	gained := byTopic(partitions)
	for topic, numbers := range gained {
		g.assigned[topic] = slices.Compact(slices.Sorted(slices.Values(append(g.assigned[topic], numbers...))))
	}
	g.eachFeed(func(f *Feed) {
		if f.forgetInherited(gained[f.Session.Config.Input]); whole {
			f.revokeInherited(f.inheritedNow())
		}
	})
	for _, f := range g.Feeds() {
		f.take(gained[f.Session.Config.Input])
	}
	g.spare.assignedMs.CompareAndSwap(0, time.Now().UnixMilli())
}

// Revoke ends the partitions' tasks, all at once, and waits for them.
func (g *Group) Revoke(partitions []kafka.Address, lost bool) {
	g.assigning.Lock()
	defer g.assigning.Unlock()
	revoked := byTopic(partitions)
	for topic, numbers := range revoked {
		g.assigned[topic] = slices.DeleteFunc(g.assigned[topic], func(number int32) bool { return slices.Contains(numbers, number) })
	}
	g.eachFeed(func(f *Feed) { f.revoke(revoked[f.Session.Config.Input], lost) })
}

func byTopic(partitions []kafka.Address) map[string][]int32 {
	numbers := map[string][]int32{}
	for _, at := range partitions {
		numbers[at.Topic] = append(numbers[at.Topic], at.Partition)
	}
	return numbers
}

// eachFeed calls do for all of them at once, so that their requests to the brokers are merged.
func (g *Group) eachFeed(do func(*Feed)) {
	var calls sync.WaitGroup
	for _, f := range g.Feeds() {
		calls.Go(func() { do(f) })
	}
	calls.Wait()
}

// Statuses returns those of all feeds, and the sum of all that this process has committed.
func (g *Group) Statuses() (statuses []task.Status, total stage.Counts) {
	g.mutex.Lock()
	feeds, total := g.feeds, g.retired
	g.mutex.Unlock()
	for _, f := range feeds {
		some, counts := f.Statuses()
		statuses = append(statuses, some...)
		total.Add(counts)
	}
	return statuses, total
}

// Retired is the part of the total that is in none of the feeds.
func (g *Group) Retired() stage.Counts {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.retired
}

// Every returns how often to do what a pipeline with few inputs does at an interval, if that
// goes through all tasks. With hundreds of inputs it is up to five times as long.
func (g *Group) Every(interval time.Duration) time.Duration {
	return interval * time.Duration(min(1+len(g.Feeds())/50, 5))
}

func (g *Group) hasTasks() bool {
	return slices.ContainsFunc(g.Feeds(), func(f *Feed) bool { return len(f.membersNow()) > 0 })
}
