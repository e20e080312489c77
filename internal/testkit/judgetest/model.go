package judgetest

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Verdict is what a record is, before any policy is applied.
type Verdict string

// The verdicts.
const (
	New       Verdict = "new"
	Duplicate Verdict = "duplicate"
	Late      Verdict = "late"
	Bad       Verdict = "bad"
)

const (
	noClock     = -1
	maxFutureMs = 3_600_000
)

// Model is one partition. Tell it of each record that passes, and of each duplicate.
type Model struct {
	way             Way
	windowMs, clock int64
	// firstClock stands in for the clock of what passed before there was one.
	firstClock int64
	// floor is the clock up to which a shorter window has forgotten what passed.
	floor int64
	// ids has what is remembered of each, and breaks the last record without an id under each key.
	ids, breaks map[string]entry
	passes      []pass
}

// pass is a record of the output.
type pass struct {
	Facts
	clock, latestMs int64
}

type entry struct {
	pass
	// order is the place of the pass among all.
	order  int
	lastMs int64
	// unequal says that no record is a duplicate of it, and preloaded that each is.
	unequal, preloaded bool
}

// NewModel returns that of a partition which has seen nothing.
func NewModel(way Way, windowMs int64) *Model {
	return &Model{way: way, windowMs: windowMs, clock: noClock, firstClock: noClock, floor: noClock, ids: map[string]entry{}, breaks: map[string]entry{}}
}

// Way returns the present way of judging.
func (m *Model) Way() Way { return m.way }

// Own returns a record's own time, which is negative if it has none.
func (m *Model) Own(f Facts) int64 {
	if m.way.Time {
		return f.AtMs
	}
	return f.TimestampMs
}

// Now returns when a record is judged, if the wall clock reads wallMs.
func (m *Model) Now(f Facts, wallMs int64) int64 {
	if own := m.Own(f); own <= wallMs+maxFutureMs && (!m.way.Time || !m.IsBad(f)) {
		return max(m.clock, min(own, wallMs))
	}
	return m.clock
}

// IsBad reports whether a record lacks something that the way of judging needs.
func (m *Model) IsBad(f Facts) bool {
	if m.way.Changed && f.Tombstone {
		return f.ID == ""
	}
	return f.ID == "" || m.way.Changed && f.Unreadable || m.way.Newer && f.Version.Rank == 0 || m.way.Time && f.AtMs < 0
}

// Judge changes nothing.
func (m *Model) Judge(f Facts, now int64) Verdict {
	e, known := m.continues(f, now)
	own := m.Own(f)
	switch {
	case m.IsBad(f):
		return Bad
	case known && (e.preloaded || !m.way.Time || m.way.Newer || m.near(own, e.lastMs) || m.near(own, e.latestMs)):
		return Duplicate
	case own >= 0 && now-own > m.windowMs:
		return Late
	}
	return New
}

func (m *Model) near(a, b int64) bool { return max(a-b, b-a) < m.windowMs }

func (m *Model) remembers(e entry, now int64) bool {
	if e.clock == noClock {
		return m.firstClock == noClock || m.firstClock > m.floor && now-m.firstClock < m.windowMs
	}
	return now-e.clock < m.windowMs
}

// continues returns the entry of a record's id, and whether it is remembered and the record adds nothing to it.
func (m *Model) continues(f Facts, now int64) (entry, bool) {
	e, ok := m.ids[f.ID]
	if broken, has := m.breaks[f.Key]; has && broken.order > e.order && m.remembers(broken, now) {
		return e, false
	}
	return e, ok && m.remembers(e, now) && (e.preloaded || !e.unequal && m.Repeats(f, e.Facts))
}

// Repeats reports whether a record says no more than an earlier one of its id, at whatever times.
func (m *Model) Repeats(f, earlier Facts) bool {
	switch {
	case m.IsBad(f) || m.IsBad(earlier) || f.ID != earlier.ID:
		return false
	case m.way.Changed:
		return !f.Tombstone && !earlier.Tombstone && f.State == earlier.State
	case m.way.Newer:
		return f.Version.IsTime == earlier.Version.IsTime && f.Version.Rank <= earlier.Version.Rank
	}
	return true
}

// Covered reports whether a reader of the output misses nothing without a record, however
// long the window is. Under Changed, only the last that has passed counts.
func (m *Model) Covered(f Facts) bool {
	for _, p := range slices.Backward(m.passes) {
		if m.Repeats(f, p.Facts) {
			return true
		} else if m.way.Changed && (p.ID == f.ID || p.ID == "" && p.Key != "" && p.Key == f.Key && !m.way.Renew) {
			return false
		}
	}
	return false
}

func (m *Model) tick(now int64) {
	if m.clock = max(m.clock, now); m.firstClock == noClock {
		m.firstClock = m.clock
	}
}

// Latest returns the latest time that a record would leave for its id by passing.
func (m *Model) Latest(f Facts, now int64) int64 {
	e, known := m.continues(f, now)
	if _, has := m.ids[f.ID]; m.way.Newer {
		known = has && m.remembers(e, now)
	}
	if known && m.way.Time && !m.IsBad(f) {
		return max(f.AtMs, e.latestMs)
	}
	return f.AtMs
}

// NotedLatest returns the latest time according to the notes in the header of a record that has passed.
func NotedLatest(f Facts, notes string) int64 {
	for note := range strings.SplitSeq(notes, ";") {
		if text, ok := strings.CutPrefix(note, "latest="); ok {
			ms, _ := strconv.ParseInt(text, 10, 64)
			return ms
		}
	}
	return f.AtMs
}

// Pass takes a record that has passed, be it new, late or bad.
func (m *Model) Pass(f Facts, now, latestMs int64) {
	m.tick(now)
	m.passes = append(m.passes, pass{f, now, latestMs})
	m.remember(len(m.passes) - 1)
}

func (m *Model) remember(order int) {
	p := m.passes[order]
	switch e := (entry{pass: p, order: order, lastMs: p.AtMs, unequal: m.IsBad(p.Facts)}); {
	case e.unequal && !m.way.Changed:
	case p.ID != "":
		m.ids[p.ID] = e
	case p.Key != "":
		m.breaks[p.Key] = e
	}
}

// Repeat takes a duplicate.
func (m *Model) Repeat(f Facts, now int64) {
	if !m.way.Renew {
		return
	}
	m.tick(now)
	if e, ok := m.ids[f.ID]; ok {
		for _, ms := range []*int64{&e.lastMs, &e.latestMs} {
			if m.near(*ms, f.AtMs) {
				*ms = max(*ms, f.AtMs)
			}
		}
		e.clock = max(e.clock, now) // That of a preloaded id may be ahead.
		m.ids[f.ID] = e
	}
}

// SetWindow brings back nothing that has expired.
func (m *Model) SetWindow(windowMs int64) {
	if windowMs != m.windowMs && m.clock != noClock {
		m.floor = max(m.floor, m.clock-m.windowMs)
		m.dropExpired()
	}
	m.windowMs = windowMs
}

func (m *Model) dropExpired() {
	expired := func(_ string, e entry) bool { return e.clock != noClock && e.clock <= m.floor }
	maps.DeleteFunc(m.ids, expired)
	maps.DeleteFunc(m.breaks, expired)
}

// SetWay takes what is remembered from the output again. It keeps the clock. It returns the ids
// whose highest version is not their last, since that one counts only while it has not expired.
func (m *Model) SetWay(way Way) (unsure []string) {
	m.way = way
	clear(m.ids)
	clear(m.breaks)
	for order, p := range m.passes {
		if e, ok := m.ids[p.ID]; ok && way.Newer && (way.Time || m.Repeats(p.Facts, e.Facts)) {
			unsure = append(unsure, p.ID)
		}
		m.passes[order].latestMs = p.AtMs
		m.remember(order)
	}
	m.dropExpired()
	return unsure
}

// Forget is `dedup forget`.
func (m *Model) Forget(id string) { delete(m.ids, id) }

// Preload is `dedup remember`, with the clock that the id gets.
func (m *Model) Preload(id string, clock int64) {
	if e, ok := m.ids[id]; !ok || !m.remembers(e, max(m.clock, clock)) {
		m.ids[id] = entry{pass: pass{clock: clock}, preloaded: true}
	}
}
