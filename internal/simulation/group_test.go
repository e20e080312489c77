package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// session is how long the coordinator waits for a silent member.
	session = 6 * time.Second
	// trust is how long a member relies on the coordinator's last answer.
	trust = time.Second
)

var groupReaches = []string{
	"partition revoked", "commit after a revoke", "partition moved back to a stale store", "short pause evicted nobody",
	"killed member evicted", "evicted with an open batch", "evicted during a recovery", "evicted just before a fence",
	"evicted member fenced the owner", "evicted member was refused", "evicted member learned of its loss", "answer trusted",
	"partition inherited", "inherited partition assigned", "inherited partition given up",
}

// group is the coordinator of the consumer group, which has one partition to give.
type group struct {
	world *world
	// members includes those that are dead but not yet evicted, and those that are
	// evicted but have not yet joined again.
	members []*member
	// owner has the partition, and next is to get it. Either may be nil.
	owner, next *member
	// sharing is how many of two members use shared producers, and joins how many ids were given.
	sharing, joins int
}

// member is a worker in the group. Each assignment starts a new process on its machine.
type member struct {
	machine *machine
	// id is new each time that it joins.
	id     string
	shares bool
	// process is nil while the member runs no task, and last is its latest.
	process, last *process
	// heard is its last heartbeat. confirmed is the last answer that its task had, and
	// listed the last that its shared producer had.
	heard, confirmed, listed time.Time
	// inherited says that it runs the task of a killed predecessor, without an assignment.
	inherited             bool
	paused, revoked, dead bool

	evicted bool
	// pausedAt are the calls that it was about to make when it was evicted, until it has made one.
	pausedAt []string
	// learns is when it hears of its eviction. It is zero until it wakes.
	learns time.Time
}

func (m *member) active() bool { return !m.dead && !m.evicted }

// join starts a member on a free machine, and reports whether there was one. The
// partition may move to it.
func (g *group) join() bool {
	w := g.world
	machine := w.freeMachine(func(at *machine) bool {
		return !slices.ContainsFunc(g.members, func(m *member) bool { return m.machine == at && !m.dead })
	})
	if machine == nil {
		return false
	}
	m := &member{machine: machine, id: g.newID(), shares: w.random.IntN(2) < g.sharing, heard: time.Now()}
	if g.members = append(g.members, m); g.next == nil || !g.next.active() || w.oneIn(2) {
		g.next = m
	}
	killed, last := machine.killed, w.history.lastMark()
	machine.killed = nil
	if killed != nil && last != nil && w.history.hasMark() && strings.HasPrefix(last.Owner, killed.name+"/") {
		w.notes.reach("partition inherited")
		m.inherited = true
		w.startOn(machine, m)
	}
	return true
}

func (g *group) newID() string {
	g.joins++
	return fmt.Sprint("member-", g.joins)
}

// empty pauses all members until they are evicted. It reports false if a marker was
// skipped meanwhile.
func (g *group) empty() bool {
	w := g.world
	for _, p := range w.processes {
		p.pause(1 + w.random.IntN(pick(w, 30, 150)))
	}
	w.pass(session + time.Millisecond)
	for _, m := range slices.Clone(g.members) {
		if !m.evicted {
			g.evict(m)
		}
	}
	w.notes.reach("group emptied")
	return !w.history.skipped
}

// rebalance gives the partition to any member, perhaps a new one.
func rebalance(w *world) bool {
	g := w.group
	if g == nil || len(g.members) == 0 {
		return false
	}
	if len(g.members) == 1 || w.oneIn(4) {
		g.join()
	}
	if m := pick(w, g.members...); m.active() {
		g.next = m
	}
	return true
}

// pauseMember stops a member at whichever call it is about to make. The long pauses
// mostly outlast its session.
func pauseMember(w *world) bool {
	if w.group == nil || len(w.processes) == 0 {
		return false
	}
	pick(w, w.processes...).pause(1 + w.random.IntN(pick(w, 8, 60, 150)))
	return true
}

// advance does what the coordinator and the members' consumers would have done by now.
func (g *group) advance() {
	for _, m := range slices.Clone(g.members) {
		silent := m.dead || m.process != nil && m.process.pausedSteps > 0
		switch {
		case m.evicted && !silent:
			g.tellOfEviction(m)
		case m.evicted:
		case (silent || m.paused) && time.Since(m.heard) > session:
			g.evict(m)
		case !silent:
			if m.paused {
				g.world.notes.reach("short pause evicted nobody")
			}
			m.heard, m.paused = time.Now(), false
		}
	}
	if g.next == nil || !g.next.active() {
		g.next = nil
		if i := slices.IndexFunc(g.members, (*member).active); i >= 0 {
			g.next = g.members[i]
		} else if g.join(); g.next == nil {
			return
		}
	}
	switch {
	case g.owner == nil && !g.next.paused && !g.next.revoked:
		g.assign(g.next)
	case g.owner != nil && g.owner != g.next && !g.owner.paused && g.owner.process != nil && !g.owner.revoked:
		g.world.notes.reach("partition revoked")
		g.revoke(g.owner)
	}
}

// assign also ends the task of any other member that has inherited the partition.
func (g *group) assign(m *member) {
	w := g.world
	g.owner, m.confirmed = m, time.Now()
	for _, other := range slices.Clone(g.members) {
		if other != m && other.inherited && !other.paused {
			g.revoke(other)
		}
	}
	if m.inherited {
		w.notes.reach("inherited partition assigned")
		m.inherited = false
		return
	}
	if last := w.history.lastMark(); m.last != nil && last != nil && m.last.task.Status().Position >= 0 && m.last.task.Status().Position < last.Input {
		w.notes.reach("partition moved back to a stale store")
	}
	w.startOn(m.machine, m)
}

// revoke lets the task finish its batch. The partition is free once the task has ended.
func (g *group) revoke(m *member) {
	m.revoked = true
	m.process.cancel(nil)
	g.world.quiesce()
}

func (g *group) evict(m *member) {
	notes := g.world.notes
	if m.evicted = true; g.owner == m {
		g.owner = nil
	}
	if m.dead {
		notes.reach("killed member evicted")
		g.remove(m)
		return
	}
	p := m.process
	if p == nil {
		return
	}
	notes.trace("%s is evicted before %q", p.name, p.callNames())
	switch m.pausedAt = p.callNames(); {
	case slices.Contains(m.pausedAt, "Fence"):
		notes.reach("evicted just before a fence")
	case !p.claimed:
		notes.reach("evicted during a recovery")
	case p.batchOpen:
		notes.reach("evicted with an open batch")
	}
}

// tellOfEviction ends the task of a member that is awake again, after a delay. The
// member then joins anew.
func (g *group) tellOfEviction(m *member) {
	w := g.world
	if m.paused = false; m.learns.IsZero() {
		m.learns = time.Now().Add(pick(w, 0, time.Second/2, 5*time.Second, 20*time.Second))
	}
	switch {
	case time.Now().Before(m.learns):
	case m.process == nil:
		*m = member{machine: m.machine, id: g.newID(), shares: m.shares, last: m.last, heard: time.Now()}
	case m.process.ctx.Err() != nil:
	case m.inherited:
		g.revoke(m)
	default:
		w.notes.reach("evicted member learned of its loss")
		m.process.lose()
		w.quiesce()
	}
}

// ended takes a member whose task is over. Unless the group had asked for that, the
// member leaves. If it was killed, the coordinator waits for its session to end.
func (g *group) ended(m *member) {
	p, asked := m.process, m.revoked || m.evicted
	m.process, m.last, m.inherited, m.revoked = nil, p, false, false
	if p.dead {
		if m.dead, m.machine.killed = true, p; m.evicted {
			g.remove(m)
		}
		return
	}
	if g.owner == m {
		g.owner = nil
	}
	if !asked || p.stop != nil {
		g.remove(m)
	}
}

func (g *group) remove(m *member) {
	if g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m }); g.next == m {
		g.next = nil
	}
}

// settled reports whether a process has the partition and is to keep it.
func (g *group) settled(p *process) bool {
	return g.owner == p.member && g.next == p.member && p.ctx.Err() == nil
}

// confirm is a member's task.Options.Confirm.
func (p *process) confirm(ctx context.Context, again bool) error {
	m, notes := p.member, p.world.notes
	switch {
	case p.isDead():
		return errInjected
	case m.inherited && again:
		notes.reach("inherited partition given up")
		m.revoked = true
		p.cancel(nil)
		return errors.New("the inherited partition is left to the group")
	case m.inherited:
		return nil
	case time.Since(m.confirmed) < trust:
		notes.count("answer trusted")
		return nil
	}
	return p.do(ctx, "Confirm", func() error {
		if m.evicted {
			notes.reach("evicted member was refused")
			return errors.New("the group has evicted this process")
		}
		m.confirmed = time.Now()
		return nil
	})
}

// checkMayTake fails the history if an evicted member fences the partition or claims
// it. No question to the group can prevent the one call at which it was paused.
func (p *process) checkMayTake(call, what string) {
	m, w := p.member, p.world
	if m == nil || !m.evicted || m.inherited {
		return
	}
	if !slices.Contains(m.pausedAt, call) {
		w.fail(fmt.Errorf("%s has %s the partition after its eviction", p.name, what))
	}
	if m.pausedAt = nil; call == "Fence" && w.group.owner != nil {
		w.notes.reach("evicted member fenced the owner")
	}
}
