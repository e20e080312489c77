package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	pipelineName = "job"
	inputTopic   = "in"
	outputTopic  = "out"

	transactionTimeoutMs = 10_000
	// settleSteps is how long a pipeline may take to catch up without faults. It outlasts
	// the five seconds after which a scan asks what holds it back.
	settleSteps = 20_000
)

// world is one history. Each process waits before every call to Kafka, its disk
// or the backups, and the world lets one call happen at a time. What a process
// does between two calls touches nothing of another's, and its own goroutines take
// turns, so the seed decides it all.
type world struct {
	random   *rand.Rand
	notes    *notebook
	log      *memlog.Log
	workload workload
	history  *history
	// rates says how often each fault happens in 1,000 steps.
	rates map[string]int
	// Processes are pinned, or members of a group, or else started and ended at will.
	pinned bool
	group  *group
	healed bool
	// state is nil unless the pipeline may have a state topic.
	state *stateTopic
	// naming is nil unless processes differ in their own transactional ids.
	naming *naming
	// leaderless is how many more markers may be skipped in this burst.
	leaderless int

	machines  [3]*machine
	processes []*process
	started   int
	running   sync.WaitGroup
	backups   []*backup
	held      []heldEnd
	source    kafka.Producer
	loads     turnstile
	woken     line
	// producers are the shared ones.
	producers []*sharedProducer
	// sleeps orders all that the world did before it slept ahead of what a process does
	// when a timer wakes it. The race detector sees no order in virtual time.
	sleeps atomic.Int64

	failure error
}

func wallMs() int64 { return time.Now().UnixMilli() }

func newWorld(seed uint64, notes *notebook, newWorkload func(*world) workload) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), notes: notes, log: memlog.New(wallMs)}
	w.pinned, w.rates = w.oneIn(3), drawRates(w, faults)
	if !w.pinned && !w.oneIn(3) {
		w.group = &group{world: w, sharing: pick(w, 0, 1, 2, 2)}
		w.woken.backwards = w.oneIn(2)
	}
	notes.trace("pinned: %v, group: %v, faults: %v", w.pinned, w.group != nil, w.rates)
	for i := range w.machines {
		w.machines[i] = &machine{disk: newDisk()}
	}
	w.workload = newWorkload(w)
	topics := w.workload.topics()
	topics[inputTopic] = nil
	if w.state != nil {
		maps.Copy(topics[outputTopic], w.state.outputConfig())
	}
	names := slices.Sorted(maps.Keys(topics))
	for _, name := range names {
		w.log.CreateTopic(name, 1, topics[name])
	}
	w.history = newHistory(w, names)
	w.log.SkipMarkers(w.skipsMarker)
	var err error
	w.source, err = w.log.Client("source", inputTopic).Fence(context.Background(), 0)
	w.fail(err)
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// fail keeps the history's first failure.
func (w *world) fail(err error) {
	if w.failure == nil && err != nil {
		w.failure = err
		w.notes.trace("FAILURE: %v", err)
	}
}

func (w *world) run() error {
	w.feed(w.random.IntN(30))
	for range 100 + w.random.IntN(600) {
		w.restart()
		if w.oneIn(14) {
			w.feed(1 + w.random.IntN(8))
		}
		w.injectFaults()
		w.step()
	}
	finished := w.heal()
	for len(w.processes) > 0 {
		w.crash(w.processes[0])
	}
	w.drain()
	w.history.observe()
	w.fail(w.workload.check(w.history))
	if finished {
		w.notes.reach("finished")
	}
	return w.failure
}

// feed appends input: plainly, in a transaction, or in one that aborts.
func (w *world) feed(count int) {
	records := make([]stream.Record, count)
	for i := range records {
		records[i] = w.workload.record()
	}
	ctx := context.Background()
	switch w.random.IntN(10) {
	case 0:
		w.fail(errors.Join(w.source.Send(ctx, inputTopic, records), w.source.Commit(ctx)))
	case 1:
		w.fail(errors.Join(w.source.Send(ctx, inputTopic, records), w.source.Flush(ctx)))
		w.source, _ = w.log.Client("source", inputTopic).Fence(ctx, 0)
	default:
		_, err := w.log.Append(inputTopic, 0, records...)
		w.fail(err)
	}
	w.history.observe()
}

// step lets one call happen, or time pass if no process wants to make one.
func (w *world) step() {
	if w.group != nil {
		w.group.advance()
	}
	if w.state != nil {
		w.state.watch()
	}
	ready := make([]*call, 0, len(w.machines))
	for _, p := range w.processes {
		ready = p.appendReady(ready)
	}
	for _, s := range w.standbys() {
		ready = s.appendReady(ready)
	}
	if len(ready) == 0 {
		w.pass(pick(w, 20*time.Millisecond, 200*time.Millisecond, time.Second))
		return
	}
	if w.oneIn(16) {
		w.pass(10 * time.Millisecond)
	}
	pick(w, ready...).resume(w.verdict())
	w.quiesce()
}

// pass moves the clock, while processes stay before the calls that they are at.
func (w *world) pass(duration time.Duration) {
	w.sleeps.Add(1)
	time.Sleep(duration)
	w.quiesce()
	if w.log.TimeOut(transactionTimeoutMs) > 0 {
		w.notes.reach("transaction timed out")
	}
	if w.healed {
		w.abortOrphans()
	}
}

// quiesce returns when every goroutine waits for the world or for the clock.
func (w *world) quiesce() {
	for synctest.Wait(); w.loads.open() || w.woken.admit(); {
		synctest.Wait()
	}
	for i := len(w.processes) - 1; i >= 0; i-- {
		if p := w.processes[i]; p.ended {
			w.retire(p)
			w.history.judgeEnd(p)
		}
	}
}

// drain waits for the goroutines of crashed processes.
func (w *world) drain() {
	w.pass(time.Minute)
	w.running.Wait()
}

// heal ends the faults. The pipeline must then settle on one task, commit
// although it is idle, and get through more input, which probes its store. It
// reports false if the pipeline stopped instead.
func (w *world) heal() bool {
	w.endStandbys()
	w.notes.trace("the faults end")
	w.healed, w.held = true, nil
	for i, p := range w.processes {
		if p.pausedSteps = 0; !w.pinned && w.group == nil && i < len(w.processes)-1 {
			p.lose()
		}
	}
	w.quiesce()
	if !w.settle(time.Minute) {
		return false
	}
	w.feed(20)
	if !w.settle(0) {
		return false
	}
	if own, ok := w.workload.(interface{ probe() bool }); ok && !own.probe() {
		return false
	}
	if w.state != nil {
		return w.state.loseAllElse()
	}
	if w.oneIn(6) {
		pick(w, recreateInput, truncateOutput, (*world).compactOutput)(w)
	}
	return true
}

// settle runs until, after a wait, a lone task has committed all the input.
func (w *world) settle(wait time.Duration) bool {
	sinceMs := wallMs()
	w.pass(wait)
	w.history.halted = false
	for range settleSteps {
		// An edit would be fenced for ever by the tasks that start and stop.
		if w.history.halted && !slices.ContainsFunc(w.processes, func(p *process) bool { return p.edit == nil }) {
			return false
		}
		if w.restart(); w.caughtUp(sinceMs) {
			return true
		}
		if w.failure != nil {
			return false
		}
		w.step()
	}
	var statuses []task.Status
	for _, p := range w.processes {
		statuses = append(statuses, p.task.Status())
	}
	w.fail(fmt.Errorf("no progress without faults: %+v", statuses))
	return false
}

func (w *world) caughtUp(sinceMs int64) bool {
	if len(w.processes) != 1 || w.processes[0].edit != nil || w.group != nil && !w.group.settled(w.processes[0]) {
		return false
	}
	p, mark := w.processes[0], w.history.lastMark()
	return mark != nil && mark.CommittedMs >= sinceMs && w.history.committer == p &&
		mark.Oldest() == w.bounds(inputTopic).End && mark.Window(mark.Input).LengthMs == p.windowMs && w.history.hasMark() &&
		p.task.Status().State == task.Running && !w.hangs()
}

func (w *world) bounds(topic string) offsets.Range {
	bounds, err := w.log.Bounds(topic, 0)
	w.fail(err)
	return bounds
}
