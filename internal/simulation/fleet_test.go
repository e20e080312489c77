package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

const (
	fleetPartitions = 3
	fleetInterval   = 100 * time.Millisecond
)

// fleet is several partitions on processes that share producers. Unlike those of a world,
// its goroutines run freely: wire_test.go keeps them apart in time. The test is the group.
type fleet struct {
	// unwritable makes every write to a partition 0 fail.
	unwritable atomic.Bool
	t          *testing.T
	log        *memlog.Log
	seed       uint64
	// stages has two entries for a repartitioned pipeline.
	stages []stage.Spec
	nodes  []*node
	// fed is the input of each partition.
	fed [fleetPartitions][]stream.Record
	// deleted is what the output has lost.
	deleted [fleetPartitions][]stream.Record
	notes   *notebook
	// faulty says that calls fail and commit requests come late.
	faulty atomic.Bool
	// noIDs hides the topics' ids, and noLimits their settings.
	noIDs, noLimits bool
	running         sync.WaitGroup
}

// slot is one partition of one stage.
type slot struct {
	stage     int
	partition int32
}

// node is a process, and one member of the group.
type node struct {
	fleet *fleet
	name  string
	// pools and fences have one entry for each stage. A pool is nil if the node does not share.
	pools  []*shared.Pool
	fences []recovery.Fences
	disks  map[slot]*memdb.Dir
	tasks  map[slot]*runner

	dead, evicted atomic.Bool
	// before, unless nil, comes ahead of each call to Kafka, and may fail or delay it.
	before atomic.Pointer[func(c wireCall) error]
	// confirmedNs is when the group last listed it.
	confirmedNs atomic.Int64
	denials     atomic.Int32
}

// runner is a task that has been started.
type runner struct {
	*task.Task
	cancel context.CancelCauseFunc
	ended  atomic.Bool
	// failures counts the errors that it has recovered from.
	failures atomic.Int32
}

func playFleet(t *testing.T, script func(f *fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, log: memlog.New(wallMs), notes: newNotebook(false)}
		f.use(dedup.Options{DeadLetterTopic: deadLetterTopic})
		for _, topic := range []string{inputTopic, outputTopic, deadLetterTopic, duplicatesTopic} {
			f.log.CreateTopic(topic, fleetPartitions, nil)
		}
		defer f.close()
		script(f)
	})
}

func (f *fleet) use(options dedup.Options) {
	definition := stage.Unseal(dedup.New(dedup.Fields("key"), options))
	f.stages = []stage.Spec{{Name: pipelineName, Input: inputTopic, Output: outputTopic, Definition: definition}}
}

func (f *fleet) close() {
	for _, n := range f.nodes {
		n.kill()
	}
	f.running.Wait()
	for _, n := range f.nodes {
		for _, pool := range n.pools {
			if pool != nil {
				pool.Wait()
			}
		}
	}
	time.Sleep(time.Minute)
}

func (f *fleet) newNode(shares bool) *node {
	n := &node{
		fleet: f, name: fmt.Sprint("n", len(f.nodes)), pools: make([]*shared.Pool, len(f.stages)), fences: make([]recovery.Fences, len(f.stages)),
		disks: map[slot]*memdb.Dir{}, tasks: map[slot]*runner{},
	}
	f.nodes = append(f.nodes, n)
	for i := 0; shares && i < len(f.stages); i++ {
		spec, names := &f.stages[i], 0
		w := n.wire(slot{i, noPartition})
		n.pools[i] = shared.NewPool(shared.Options{
			Cluster: w.cluster(), Group: w, Input: spec.Input, Output: spec.Output, CommitInterval: fleetInterval,
			Producers: 1, QueueBytes: 1 << 20, OnDenied: func() { n.denials.Add(1) },
			AfterWait: func(who string) { time.Sleep(time.Duration(1 + w.draw(who, 1000))) },
			NewName: func() string {
				names++
				return fmt.Sprint(n.name, "-", names)
			},
		})
	}
	return n
}

// run starts the first stage's tasks for some partitions.
func (n *node) run(partitions ...int32) *node {
	for _, partition := range partitions {
		n.start(slot{0, partition})
	}
	return n
}

func (n *node) start(at slot) {
	if n.disks[at] == nil {
		n.disks[at] = &memdb.Dir{}
	}
	w, r := n.wire(at), &runner{}
	state := &recovery.Partition{
		Cluster: w.cluster(), Spec: new(n.fleet.stages[at.stage]), Number: at.partition, Disk: n.disks[at], Fences: &n.fences[at.stage],
		Share: store.NewMemory(0, 1<<20).Share(), WallMs: wallMs, Log: slog.New(runnerLog{r, n}),
	}
	state.StateTopics = w
	r.Task = task.New(state, task.Options{
		Owner: n.name, CommitInterval: fleetInterval, Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1),
		Shared: n.pools[at.stage], Epoch: time.Now().Truncate(time.Hour), RewriteBytes: 4000,
		Confirm: func(ctx context.Context, _ bool) error { return w.ConfirmMember(ctx, n.name) },
		Jitter:  func(limit time.Duration) time.Duration { return time.Duration(w.draw("jitter", uint64(limit))) },
	})
	ctx, cancel := context.WithCancelCause(context.Background())
	r.cancel, n.tasks[at] = cancel, r
	n.fleet.running.Go(func() {
		_ = r.Run(ctx) // The status has the stop.
		r.ended.Store(true)
	})
}

func (n *node) task(partition int32) *runner { return n.tasks[slot{0, partition}] }

// revoke returns once the task has ended.
func (n *node) revoke(at slot) {
	r := n.tasks[at]
	r.cancel(nil)
	n.fleet.await("a revoked task to end", r.ended.Load)
	delete(n.tasks, at)
}

// kill returns the disks as they are at this moment.
func (n *node) kill() map[slot]*memdb.Dir {
	synctest.Wait()
	disks := map[slot]*memdb.Dir{}
	for at, disk := range n.disks {
		disks[at] = disk.Clone()
	}
	n.dead.Store(true)
	for _, r := range n.tasks {
		r.cancel(task.ErrLost)
	}
	return disks
}

func (n *node) hook(before func(c wireCall) error) { n.before.Store(&before) }

// pause is a stop of a whole process.
type pause struct{ began, ended atomic.Bool }

// pauseAt stops all of the node's calls, from the first that matches.
func (n *node) pauseAt(matches func(c wireCall) bool) *pause {
	p := &pause{}
	n.hook(func(c wireCall) error {
		if !p.began.Load() && matches(c) {
			p.began.Store(true)
		}
		for p.began.Load() && !p.ended.Load() && !n.dead.Load() {
			time.Sleep(fleetInterval)
		}
		return nil
	})
	return p
}

func anyCall(wireCall) bool { return true }

func named(name string) func(wireCall) bool { return func(c wireCall) bool { return c.name == name } }

// sleep also times transactions out.
func (f *fleet) sleep(duration time.Duration) {
	for ; duration > 0; duration -= time.Second {
		time.Sleep(min(duration, time.Second))
		f.log.TimeOut(transactionTimeoutMs)
	}
}

func (f *fleet) await(what string, done func() bool) {
	f.t.Helper()
	for began := time.Now(); !done(); f.sleep(fleetInterval / 10) {
		if time.Since(began) > 3*time.Minute {
			for _, n := range f.nodes {
				for at, r := range n.tasks {
					if status := r.Status(); !n.dead.Load() {
						f.t.Log(n.name, at, status.State, status.Position, status.Err, status.Stop)
					}
				}
			}
			f.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// awaitDone waits until some partitions are running and have committed all their input.
func (n *node) awaitDone(partitions ...int32) *node {
	f := n.fleet
	f.t.Helper()
	f.await(n.name+" to catch up", func() bool {
		return !slices.ContainsFunc(partitions, func(partition int32) bool {
			status := n.task(partition).Status()
			return status.State != task.Running || status.Position < int64(len(f.fed[partition]))
		})
	})
	return n
}

// feed appends a record with a new key to each of some partitions.
func (f *fleet) feed(partitions ...int32) {
	for _, partition := range partitions {
		f.append(partition, fmt.Append(nil, "key-", len(f.fed[partition])), 0)
	}
}

// append gives each record a value of its own.
func (f *fleet) append(partition int32, key []byte, padding int) {
	value := fmt.Append(nil, partition, "/", len(f.fed[partition]), strings.Repeat(" ", padding))
	record := stream.Record{Key: key, Value: value, TimestampMs: wallMs()}
	_, err := f.log.Append(inputTopic, partition, record)
	expect.NoError(f.t, err)
	f.fed[partition] = append(f.fed[partition], record)
}

// traffic feeds some partitions steadily.
func (f *fleet) traffic(duration time.Duration, partitions ...int32) {
	for range duration / (fleetInterval / 5) {
		f.feed(partitions...)
		f.sleep(fleetInterval / 5)
	}
}

func (f *fleet) committed(partition int32) mark.Commit {
	return f.log.Offset(pipelineName, inputTopic, partition)
}

func (f *fleet) records(topic string, partition int32) []stream.Record {
	records, err := f.log.Records(topic, partition)
	if expect.NoError(f.t, err); topic == outputTopic {
		return slices.Concat(f.deleted[partition], records)
	}
	return records
}

func valuesOf(records []stream.Record) (values []string) {
	for _, record := range records {
		values = append(values, strings.TrimSpace(string(record.Value)))
	}
	return values
}

// split is the model: the first record of each key passes, and so does each without one.
func split(records []stream.Record) (passed, repeats []stream.Record) {
	seen := map[string]bool{}
	for _, record := range records {
		if record.Key != nil && seen[string(record.Key)] {
			repeats = append(repeats, record)
		} else {
			passed, seen[string(record.Key)] = append(passed, record), true
		}
	}
	return passed, repeats
}

func (f *fleet) expectValues(topic string, partition int32, want []stream.Record) {
	f.t.Helper()
	if got := valuesOf(f.records(topic, partition)); !slices.Equal(got, valuesOf(want)) {
		f.t.Errorf("partition %d of topic %s has\n%v, not\n%v", partition, topic, got, valuesOf(want))
	}
}

func (f *fleet) expectExactlyOnce(partitions ...int32) {
	f.t.Helper()
	for _, partition := range partitions {
		passed, _ := split(f.fed[partition])
		f.expectValues(outputTopic, partition, passed)
	}
}

// runnerLog counts what a task logs.
type runnerLog struct {
	runner *runner
	node   *node
}

func (l runnerLog) Enabled(context.Context, slog.Level) bool { return !l.node.dead.Load() }
func (l runnerLog) WithAttrs([]slog.Attr) slog.Handler       { return l }
func (l runnerLog) WithGroup(string) slog.Handler            { return l }

func (l runnerLog) Handle(_ context.Context, record slog.Record) error {
	notes := l.node.fleet.notes
	if notes.count(record.Message); record.Message == "recovering after an error" {
		l.runner.failures.Add(1)
	}
	for attribute := range record.Attrs {
		if err, is := attribute.Value.Any().(error); is && errors.Is(err, kafka.ErrHanging) {
			notes.count("hang found")
		}
	}
	return nil
}
