package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
)

var errInjected = errors.New("injected fault")

// verdict is how a call goes.
type verdict int

const (
	succeed verdict = iota
	failBefore
	failAfter
)

// machine runs at most one process, and keeps its disk from one to the next.
type machine struct {
	disk    *disk
	process *process
	// killed is the group member's process that last ran here, if it crashed.
	killed *process
	// standby is nil while it has a process.
	standby *standby
}

// call waits for the world's verdict.
type call struct {
	process *process
	name    string
	verdict chan verdict
}

// process is one run of a task.
type process struct {
	world    *world
	name     string
	machine  *machine
	task     *task.Task
	windowMs int64
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// member is nil unless the history has a group.
	member *member
	// edit is nil unless the process only changes ids.
	edit *command
	// follows says that it is a standby, and warm has the store of one that it has been.
	follows bool
	warm    *recovery.Partition
	// byTopic says that its pipeline has many inputs.
	byTopic bool
	// exposed says that the state topic could not do it all, at some time since its last fence.
	exposed bool
	// names is how many its shared producers have had.
	names int
	// claimed says that its producer has sent a mark, and batchOpen that it has sent
	// records since its last commit.
	claimed, batchOpen bool

	// calls are those that its goroutines wait to make.
	calls       []*call
	pausedSteps int
	// dead says that it has crashed. It runs out, but nothing that it does has
	// any effect.
	dead  bool
	ended bool
	stop  *offsets.Stop
}

// startProcess reports whether a machine was free.
func (w *world) startProcess() bool {
	if w.group != nil {
		return w.group.join()
	}
	m := w.freeMachine(func(m *machine) bool { return m.process == nil })
	if m != nil {
		w.startOn(m, nil)
	}
	return m != nil
}

// restart starts a process if none runs. A group may first wait for a session to end.
func (w *world) restart() {
	if len(w.processes) == 0 && (w.group == nil || !slices.ContainsFunc(w.group.members, (*member).active)) {
		w.startProcess()
	}
}

// freeMachine prefers one with a standby, or else the first. It returns nil if the one that it draws is in use.
func (w *world) freeMachine(free func(*machine) bool) *machine {
	m := w.machines[0]
	if standbys := w.standbys(); len(standbys) > 0 {
		m = pick(w, standbys...).machine
	}
	if !free(m) || w.oneIn(3) {
		m = pick(w, w.machines[:]...)
	}
	if !free(m) {
		return nil
	}
	return m
}

func (w *world) startOn(m *machine, member *member) {
	p := w.promote(m)
	p.member = member
	w.launch(p)
}

// newPartition also names the process.
func (w *world) newPartition(p *process) *recovery.Partition {
	w.started++
	m := p.machine
	p.world, p.name = w, fmt.Sprint("p", w.started)
	w.notes.trace("%s starts on machine %d", p.name, slices.Index(w.machines[:], m))
	spec := &stage.Spec{Name: pipelineName, Input: inputTopic, Output: outputTopic, Start: w.workload.start(), Definition: stage.Unseal(w.workload.settings(w.healed))}
	w.fail(spec.Err)
	state := &recovery.Partition{
		Cluster: network{p, w.newClient(p)}, Spec: spec, Disk: drive{p, m.disk},
		Share: store.NewMemory(0, pick[int64](w, 0, 1<<20)).Share(), WallMs: wallMs, Log: slog.New(logHandler{p}),
	}
	if w.rates[takeBackup] > 0 {
		state.Backups = bucket{p, m.disk}
	}
	return state
}

func (w *world) launch(p *process) {
	m, member, state := p.machine, p.member, w.newPartition(p)
	if p.warm != nil {
		state.TakeStore(p.warm)
	}
	jitter := time.Duration(w.random.IntN(100))
	options := task.Options{
		Owner: p.name, Pinned: w.pinned, Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1),
		CommitInterval: pick(w, time.Millisecond, 100*time.Millisecond, time.Second),
		Jitter:         func(limit time.Duration) time.Duration { return limit * jitter / 100 },
	}
	if w.state != nil {
		w.state.equip(p, state, &options)
	}
	if member != nil {
		member.process, options.Confirm = p, p.confirm
		if member.shares {
			options.Shared = p.newPool(state.Cluster, options.CommitInterval)
		}
	}
	p.windowMs, p.task = state.Spec.WindowMs, task.New(state, options)
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	m.process, w.processes = p, append(w.processes, p)
	w.running.Go(func() {
		if p.edit != nil {
			p.stop = p.runEdit(state)
		} else {
			p.stop = p.task.Run(p.ctx)
		}
		if options.Shared != nil {
			options.Shared.Wait()
		}
		w.sleeps.Load()
		p.ended = true
	})
	w.quiesce()
}

// pause keeps a process from its next call for some steps. A member sends no heartbeat meanwhile.
func (p *process) pause(steps int) {
	if p.pausedSteps = steps; p.member != nil && !p.member.paused {
		p.member.paused, p.member.heard = true, time.Now()
	}
}

// appendReady counts one step of a pause, and adds the calls that may happen now.
func (p *process) appendReady(ready []*call) []*call {
	if p.pausedSteps = max(p.pausedSteps-1, 0); p.pausedSteps > 0 {
		return ready
	}
	return append(ready, p.calls...)
}

// lose tells the task that the partition may have another owner already.
func (p *process) lose() { p.cancel(task.ErrLost) }

// crash is kill -9. The disk stays as it is at this moment.
func (w *world) crash(p *process) {
	for _, c := range p.calls {
		if !w.healed {
			w.notes.reach("crash before " + c.name)
		}
	}
	w.notes.trace("%s is killed", p.name)
	p.dead, p.machine.disk = true, p.machine.disk.clone()
	w.retire(p)
	for len(p.calls) > 0 {
		p.calls[0].resume(failBefore)
	}
	w.quiesce()
}

func (w *world) retire(p *process) {
	p.lose()
	if p.machine.process = nil; p.member != nil {
		w.group.ended(p.member)
	}
	w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
	w.history.counted.Add(p.task.Status().Counts)
}

// isDead is the first look at the world of a process that a timer may have woken.
func (p *process) isDead() bool {
	p.world.sleeps.Load()
	return p.dead
}

func (c *call) resume(v verdict) {
	c.process.calls = slices.DeleteFunc(c.process.calls, func(other *call) bool { return other == c })
	c.verdict <- v
}

func (p *process) callNames() (names []string) {
	for _, c := range p.calls {
		names = append(names, c.name)
	}
	return names
}

// afterWait holds a goroutine that another has woken, so that the two never run at once.
func (p *process) afterWait(who string) {
	if !p.isDead() {
		p.world.woken.wait(p.name + " " + who)
	}
}

// do makes a call when the world says so, and with the outcome that it says.
func (p *process) do(ctx context.Context, name string, effect func() error) error {
	if p.isDead() {
		return errInjected
	}
	p.checkReadsOnly(name)
	c := &call{p, name, make(chan verdict)}
	p.calls = append(p.calls, c)
	v, notes := <-c.verdict, p.world.notes
	switch {
	case p.dead:
		return errInjected
	case ctx.Err() != nil:
		return ctx.Err()
	case v == failBefore:
		notes.reach("error before " + name)
		return errInjected
	}
	err := effect()
	if notes.tracing {
		notes.trace("%s %s: %v", p.name, name, err)
	}
	if v == failAfter && err == nil {
		notes.reach("error after " + name)
		return errInjected
	}
	return err
}

// ask is do for a call with a result.
func ask[T any](ctx context.Context, p *process, call string, effect func() (T, error)) (T, error) {
	var result, none T
	err := p.do(ctx, call, func() (err error) {
		result, err = effect()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}
