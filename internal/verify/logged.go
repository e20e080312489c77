package verify

import (
	"cmp"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
)

// logged is what an entry of the state topic says of one id.
type logged struct {
	id store.Digest
	// input is the offset of the record that passed, or of the first that was judged after an
	// edit. output is where the output ended at that edit. Both are none for an earlier topic.
	input, output int64
	clock         int64
	// commandMs names an edit, on all its partitions.
	commandMs int64
	sequence  int64
	kind      loggedKind
	preloaded bool
}

type loggedKind uint8

const (
	loggedForget loggedKind = iota
	// loggedAdd was preloaded or taken in.
	loggedAdd
	// loggedSometime has passed, perhaps from an earlier input.
	loggedSometime
	// loggedClock had its clock just before the record at input.
	loggedClock
	loggedPass
)

func compareIDs(a, b store.Digest) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

func loggedLess(a, b *logged) bool {
	switch {
	case a.id != b.id:
		return compareIDs(a.id, b.id) < 0
	case a.input != b.input:
		return a.input < b.input
	case (a.kind == loggedPass) != (b.kind == loggedPass):
		return b.kind == loggedPass
	}
	return a.sequence < b.sequence
}

// wholeChain says what follows if the state topic has no entry for an id. It is zero if nothing does.
type wholeChain struct {
	// The entries have each id that was added, and with passes each that passed, if its clock is above horizon.
	adds, passes bool
	horizon      int64
	// That holds for what the partition remembered from this input offset on.
	from int64
}

// wholeChain takes the mark from which on the entries were read.
func (g *generation) wholeChain(first *mark.Mark, withPasses bool) wholeChain {
	chain := wholeChain{adds: true, passes: withPasses, horizon: g.Horizon(), from: first.Input}
	// Only an edit or a decision makes a partition lose an id before it expires.
	if first.Unstarted || first.Edits.Count == 0 && len(g.Resolved) == 0 && !g.markWasLost() {
		chain.from = none
	}
	return chain
}

// entries are those of one id that lie ahead in its history.
type entries []logged

// seek replaces them with those of an id. Ids are sought in their order.
func (ahead *entries) seek(all *merger[logged], id store.Digest) {
	for *ahead = (*ahead)[:0]; all.peek() != nil && compareIDs(all.peek().id, id) <= 0; all.pop() {
		if all.peek().id == id {
			*ahead = append(*ahead, *all.peek())
		}
	}
}

// nextForget names the next command that forgets the id, or is 0.
func (ahead entries) nextForget() int64 {
	if i := slices.IndexFunc(ahead, func(l logged) bool { return l.kind == loggedForget }); i >= 0 {
		return ahead[i].commandMs
	}
	return 0
}

// passOf returns the entry which says that an event's own record passed, or nil.
func (ahead entries) passOf(e *event) *logged {
	if len(ahead) > 0 && ahead[0].kind == loggedPass && ahead[0].input == e.order {
		return &ahead[0]
	}
	return nil
}

// catchUp applies the entries that come before an event, and returns the rest.
func (a *audit) catchUp(m *memory, ahead entries, e *event) entries {
	for ; len(ahead) > 0 && a.precedes(&ahead[0], e); ahead = ahead[1:] {
		switch l := &ahead[0]; {
		case l.kind == loggedForget:
			m.forgottenBy, m.order, m.lost = l.commandMs, l.input, false
		case l.kind == loggedAdd:
			*m = memory{clock: exactly(l.clock), order: l.input, added: true, kept: a.ways.added(l.preloaded)}
		case l.kind == loggedSometime:
			m.mayHavePassed(l.clock)
			m.kept = anything
		case l.kind == loggedClock:
			m.hadClock(l.clock)
		case m.at.topic == 0 || m.order != l.input: // Otherwise the output has shown it.
			left := anything
			if m.order == l.input && !m.fresh && !m.added {
				left = m.kept // The input has shown it.
			}
			*m = memory{clock: exactly(l.clock), order: l.input, source: place{l.input, a.generations[0].partition, inputTopic}, lost: m.lost && m.order == l.input, kept: left}
		}
	}
	return ahead
}

func (a *audit) precedes(l *logged, e *event) bool {
	switch {
	case l.kind == loggedPass:
		return l.input < e.order
	case l.kind != loggedSometime && e.at.topic == outputTopic && e.role != absent && (a.isRouted() || e.order == none):
		return l.output <= e.at.offset // The event's order is no input offset.
	}
	return a.isRouted() || l.input <= e.order
}
