package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/recovery"
)

var standbyReaches = []string{
	"standby caught up", "standby failed", "standby's store taken open", "standby's store taken in a pass",
	"standby's store closed", "standby killed", "standby caught up while a marker was missing",
}

var standbyFaults = []fault{
	{"standby paused", 8, onStandby(func(w *world, s *standby) { s.pausedSteps = w.random.IntN(pick(w, 20, 150)) })},
	{"standby crash", 3, onStandby((*world).killStandby)},
}

// The histories with standbys all have these.
var standbyEvents = []fault{
	{"standby pass", 90, beginPass},
	{"owner killed beside a standby", 5, killOwner},
}

// writes are the calls that change Kafka, or give the means to.
var writes = []string{"Fence", "FenceShared", "Ensure", "Trim"}

// standby follows the partition on a machine that runs no task. It is not one of the world's
// processes until it is promoted.
type standby struct {
	*process
	state  *recovery.Partition
	passes chan struct{}
	busy   bool
	// keepsOpen says that a task is to take its store.
	keepsOpen bool
}

// withStandbys gives a workload's histories standbys, on whose machines most tasks start.
func withStandbys(newWorkload func(*world) workload) func(*world) workload {
	return func(w *world) workload {
		maps.Copy(w.rates, drawRates(w, standbyFaults))
		for _, event := range standbyEvents {
			w.rates[event.name] = event.rate
		}
		return newWorkload(w)
	}
}

func (w *world) standbys() (all []*standby) {
	for _, m := range w.machines {
		if m.standby != nil {
			all = append(all, m.standby)
		}
	}
	return all
}

func onStandby(inject func(*world, *standby)) func(*world) bool {
	return func(w *world) bool {
		all := w.standbys()
		if len(all) > 0 {
			inject(w, pick(w, all...))
		}
		return len(all) > 0
	}
}

// beginPass starts a standby first, if the machine has none. Its settings need not be the owner's.
func beginPass(w *world) bool {
	m := pick(w, w.machines[0], w.machines[1], w.machines[1])
	if m.process != nil || m.standby != nil && m.standby.busy {
		return false
	}
	if m.standby == nil {
		p := &process{machine: m, follows: true}
		s := &standby{process: p, state: w.newPartition(p), passes: make(chan struct{}, 1)}
		if m.standby = s; w.state != nil {
			w.state.equipPartition(p, s.state)
		}
		p.ctx, p.cancel = context.WithCancelCause(context.Background())
		w.running.Go(s.run)
	}
	m.standby.busy = true
	m.standby.passes <- struct{}{}
	return true
}

func (s *standby) run() {
	for range s.passes {
		_, err := s.state.KeepUp(s.ctx)
		if !s.isDead() {
			s.notePass(err)
			s.busy = false
		}
	}
	if !s.keepsOpen {
		_ = s.state.Close() // The disk is then as after a crash.
	}
	s.ended = true
}

func (s *standby) notePass(err error) {
	notes := s.world.notes
	if err != nil {
		notes.count("standby failed")
		notes.trace("%s has failed to catch up: %v", s.name, err)
		return
	}
	if notes.count("standby caught up"); s.world.history.skipped {
		notes.count("standby caught up while a marker was missing")
	}
	if ids := s.state.Store(); ids != nil && notes.tracing {
		notes.trace("%s has caught up to %v", s.name, ids.Mark())
	}
}

// checkReadsOnly fails the history at a call that no standby may make.
func (p *process) checkReadsOnly(call string) {
	if p.follows && slices.Contains(writes, call) {
		p.world.fail(fmt.Errorf("%s is a standby, and calls %s", p.name, call))
	}
}

// end cuts the pass short, and returns once the standby has ended.
func (s *standby) end() {
	w := s.world
	s.machine.standby, s.pausedSteps = nil, 0
	s.cancel(nil)
	close(s.passes)
	for synctest.Wait(); !s.ended; synctest.Wait() {
		if len(s.calls) > 0 {
			s.calls[0].resume(w.verdict())
		} else if !w.loads.open() {
			w.sleeps.Add(1)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (w *world) killStandby(s *standby) {
	w.notes.reach("standby killed")
	s.dead, s.machine.disk = true, s.machine.disk.clone()
	s.end()
}

// promote ends the machine's standby, if any, and returns the process that runs a task there next.
func (w *world) promote(m *machine) *process {
	s := m.standby
	switch {
	case s == nil:
	case w.oneIn(6):
		w.killStandby(s)
	case w.oneIn(6):
		w.notes.reach("standby's store closed")
		s.end()
	default:
		if w.notes.reach("standby's store taken open"); s.busy {
			w.notes.count("standby's store taken in a pass")
		}
		s.keepsOpen = true
		s.end()
		s.warm, s.follows, s.ended = s.state, false, false
		return s.process // The open store makes its calls through this one.
	}
	return &process{machine: m}
}

func killOwner(w *world) bool {
	if len(w.standbys()) == 0 || len(w.processes) == 0 {
		return false
	}
	w.crash(pick(w, w.processes...))
	return w.startProcess()
}

// endStandbys often leaves the last task with a standby's store, which the end of a history probes.
func (w *world) endStandbys() {
	if len(w.standbys()) > 0 && !w.oneIn(4) {
		killOwner(w)
	}
	for _, s := range w.standbys() {
		w.killStandby(s)
	}
}
