package verify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

// Under the other ways to judge, the order of an id's records matters. A repartition keeps only
// that of each input partition. So an id whose records all come from one is judged as if there
// were no repartition. Any other is *unordered*: its passes are judged in the order of the
// output, and each of its absent records against all of them.

// maxPassesKept is how many passes of an unordered id are kept apart. The rest are bounded together.
const maxPassesKept = 64

// orderRouted prepares the events for the history of each id.
func (a *audit) orderRouted(ctx context.Context) error {
	disturbed := a.disturbedClock()
	if a.unseen = nothingUnseen; disturbed != never {
		a.unseen.passesBelow = disturbed + 1 // The order of an unordered event is its clock.
	}
	if len(a.gaps) > 0 {
		a.unseen.recordsBelow = math.MaxInt64 // Input that is not judged may have duplicates of any id.
	}
	if err := a.boundClocks(ctx); err != nil {
		return err
	}
	unordered := newSorter(a.spareBytes/5, (*digest).less)
	defer unordered.close()
	if err := a.findUnordered(ctx, unordered, disturbed); err != nil {
		return err
	}
	ids := unordered.sorted(ctx)
	err := a.resort(ctx, eventLess, func(e *event) bool {
		for ids.peek() != nil && ids.peek().less(&e.digest) {
			ids.pop()
		}
		if e.unordered = ids.peek() != nil && *ids.peek() == e.digest; !e.unordered {
			if e.order = e.source.offset; e.role == absent {
				e.role = dropped
			}
		}
		return true
	})
	return cmp.Or(err, unordered.failure())
}

// disturbedClock is the latest at which a record may be absent from amid the output although it was not dropped, or never.
func (a *audit) disturbedClock() int64 {
	clock := int64(never)
	for _, g := range a.generations {
		if g.holes.below > 0 {
			clock = max(clock, g.holes.clock)
		}
		if g.unreadable {
			clock = max(clock, g.Clock)
		}
		for _, resolution := range g.Resolved {
			if !resolution.Skipped.Empty() {
				clock = max(clock, resolution.WallMs+skewMs)
			}
		}
	}
	return clock
}

// findUnordered also counts an id that an edit may have changed, since that has no place in the input.
func (a *audit) findUnordered(ctx context.Context, unordered *sorter[digest], disturbed int64) error {
	var first event
	var edits entries
	found, logged := false, a.logged.sorted(ctx)
	return a.events.each(ctx, func(e *event) {
		if e.role == elsewhere {
			return
		}
		if e.digest != first.digest {
			if e.digest.Digest != first.digest.Digest {
				edits.seek(logged, e.digest.Digest)
			}
			first, found = *e, false
		}
		if !found && (e.source.topic == 0 || e.source.shard() != first.source.shard() || e.now.low <= disturbed || len(edits) > 0 || a.editsGone.reach(e)) {
			found = true
			unordered.add(e.digest)
		}
	})
}

// lane is the records that one input partition has routed to one output partition. They keep their order.
type lane struct {
	from shard
	to   int32
}

func (a *audit) laneOf(e *event) lane {
	return lane{e.source.shard(), repartition.Route(e.digest.Digest, a.Routers[0].Spec.RouteCount)}
}

// boundClocks bounds the clock of each record that has not passed by the passes around it in its lane.
func (a *audit) boundClocks(ctx context.Context) error {
	inLane := func(direction int) func(x, y *event) bool {
		return func(x, y *event) bool {
			p, q := a.laneOf(x), a.laneOf(y)
			return cmp.Or(p.from.at(0).compare(q.from.at(0)), cmp.Compare(p.to, q.to), direction*cmp.Compare(x.source.offset, y.source.offset)) < 0
		}
	}
	// along calls visit with the nearest pass so far, or nil.
	along := func(visit func(e, pass *event, g *generation)) func(*event) bool {
		var pass event
		return func(e *event) bool {
			lane := a.laneOf(e)
			i := slices.IndexFunc(a.generations, func(g *generation) bool { return g.partition == lane.to })
			switch {
			case e.source.topic == 0 || e.role == elsewhere || e.role == keyBreak || i < 0:
			case e.order < math.MaxInt64-1: // It is in the output.
				if e.at.partition == lane.to {
					pass = *e
				}
			case a.laneOf(&pass) == lane:
				visit(e, &pass, a.generations[i])
			default:
				visit(e, nil, a.generations[i])
			}
			return true
		}
	}
	if err := a.resort(ctx, inLane(-1), func(*event) bool { return true }); err != nil {
		return err
	}
	err := a.resort(ctx, inLane(1), along(func(e, next *event, g *generation) {
		if e.now.high = g.Clock; next != nil {
			e.now.high = next.now.high
		}
	}))
	if err != nil {
		return err
	}
	return a.resort(ctx, eventLess, along(a.timeAbsent))
}

// timeAbsent completes an event whose now.high is the highest possible partition clock.
func (a *audit) timeAbsent(e, previous *event, g *generation) {
	settled := g.isSettled(g.Origin.Input)
	if e.now.low = offsets.NoClock; previous != nil {
		e.now.low, settled = min(previous.now.low, e.now.high), previous.counts
	}
	e.now = judgedAt(e.ownMs, e.now, g.wall(a.WallMs()))
	g.setWindow(e, g.Input)
	if e.counts, e.inStep = settled, true; !settled {
		e.horizon, e.windowUnsure = span{never, e.now.high}, true
	}
	if a.ways.Time == nil {
		e.horizon.high = e.horizon.low // As for any id, a drop is right unless the window was surely over.
	}
}

// isSettled reports whether the records from an offset on were all judged by the last window, and their renewals count.
func (g *generation) isSettled(offset int64) bool {
	return offset >= g.Windows[len(g.Windows)-1].From && g.renewalsCount(offset)
}

// mayBeDeleted reports whether a record that is absent may have passed, and been deleted from the output.
func (a *audit) mayBeDeleted(e *event, m *memory) bool {
	return a.isRouted() && e.at.topic == 0 && a.hiddenClock != never && a.hiddenClock >= e.now.low && (e.unordered || m.fresh)
}

// passesOfID are those of an unordered id, in the order of the output.
type passesOfID []passOfID

// passOfID is what a pass has left. source is zero if its place in the output is not known.
type passOfID struct {
	kept
	clock  span
	source place
}

func (p *passesOfID) add(w *ways, e *event, left kept) {
	switch last := len(*p) - 1; {
	case last+1 == maxPassesKept:
		(*p)[last] = passOfID{kept: w.either((*p)[last].kept, left), clock: (*p)[last].clock.with(e.now)}
	case e.role == perhapsJudged:
		*p = append(*p, passOfID{kept: left, clock: e.now})
	default:
		*p = append(*p, passOfID{left, e.now, e.source})
	}
}

// around returns the passes that may have been the last before a record. Those from its own
// partition bound them. follows says that one has surely come before it.
func (p passesOfID) around(record place) (_ passesOfID, follows bool) {
	start := 0
	for i := range p {
		switch from := p[i].source; {
		case from.shard() != record.shard():
		case from.offset < record.offset:
			start, follows = i, true
		case !slices.ContainsFunc(p[i:], func(later passOfID) bool { return later.source.topic == 0 }):
			return p[start:i], follows
		}
	}
	return p[start:], follows
}

// judgeUnordered takes an absent record. edited says that an edit has changed its id at some time.
func (a *audit) judgeUnordered(e *event, m *memory, passes passesOfID, edited bool) {
	passes, follows := passes.around(e.source)
	some, all, held := no, yes, no
	for _, p := range passes {
		if a.ways.Renew {
			p.clock.high, p.last.high, p.latest.high = endOfTime, endOfTime, endOfTime
		}
		live := answerOf(p.clock.low > e.horizon.high, p.clock.high > e.horizon.low)
		alike := min(a.ways.alike(e, &p.kept), live)
		if a.ways.Newer != nil && !follows && e.value != p.low {
			alike = min(alike, maybe) // It may have come before the higher version.
		}
		some, all, held = max(some, alike), min(all, alike), max(held, live)
	}
	hidden := a.hiddenClock != never && (a.ways.Renew || a.hiddenClock > e.horizon.low)
	if edited || a.editsGone.reach(e) || hidden && some == no {
		some, all = max(some, min(a.ways.alike(e, &anything), maybe)), no
	}
	switch {
	case m.lost && a.ways.alike(e, &m.kept) != no:
	case some == no && !a.mayBeDeleted(e, m):
		a.judgeDrop(e, m, knowledge{forgotten: true, held: held})
	case some != yes && a.mayBeDeleted(e, m):
		a.cannotJudge(e.source, whyWinnerGone)
	case min(some, all) != yes:
		a.cannotJudge(e.source, whyOrderUnknown)
	}
}
