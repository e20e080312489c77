package verify

import (
	"cmp"
	"context"
)

// event is one thing that happened to an id.
type event struct {
	digest digest
	order  int64
	// source is the input record and at its copy, where there are such.
	source, at place
	// now is the clock when it was judged. Ids at or below horizon had expired by then.
	now, horizon span
	// windowMs and writer are for comparing it with other partitions and pipelines, and with edits.
	windowMs  int64
	writer    writer
	excuse    excuse
	role      role
	tombstone bool
	// rules, doubted and key are for a changelog. A doubted record may pass again.
	rules   rules
	doubted bool
	key     uint64
	// unsure says that a judged record may have passed although it was a repeat.
	unsure bool
	// renamed says that an earlier release may have found another id in the record, or none.
	// hasFormer says that the record has such a former id, and former that digest is that id.
	renamed, hasFormer, former bool
}

type role uint8

const (
	// emitted is in the output as the first of its id.
	emitted role = iota
	// inherited was emitted under an earlier rule or input, or by another id.
	inherited
	// judged has no copy to go by: it was learned, or its copy is deleted or altered. It
	// passed unless it was a duplicate. perhapsJudged may not have been processed at all.
	judged
	perhapsJudged
	// dropped is in no destination, or is marked as a duplicate.
	dropped
	// removable is in no destination, but compaction may have removed it from the output.
	removable
	// absent is dropped in a repartitioned pipeline, where any one record of an id may
	// be the one that passes.
	absent
	// foreign was written by another producer.
	foreign
	// elsewhere was emitted by another pipeline, or before a reset.
	elsewhere
	// deleted is a delete, in the history of its key's tombstones. If now.low
	// is never, it may not have passed.
	deleted
)

func eventLess(a, b *event) bool {
	switch {
	case a.digest != b.digest:
		return a.digest.less(&b.digest)
	case a.order != b.order:
		return a.order < b.order
	}
	return a.at.compare(b.at) < 0 || a.at == b.at && a.source.compare(b.source) < 0
}

// memory is what the pipeline must have remembered of one id.
type memory struct {
	// clock is when it last passed. A bound of never allows that it did not.
	clock span
	// source and at locate that record, as far as they are known.
	source, at place
	// lost says that it should have passed then, and has been reported.
	lost bool
	// rules and renamed are those of its event.
	rules   rules
	renamed bool
	// order is that of the last event or entry that has set it.
	order int64
	// fresh says that none has, so the id may have passed before all that the topics show.
	fresh bool
	// added says that it was preloaded or taken in.
	added bool
	// forgottenBy names the command that has forgotten it since, or is 0.
	forgottenBy int64
}

// mayHavePassed allows for a pass at a clock.
func (m *memory) mayHavePassed(clock int64) {
	if m.forgottenBy != 0 {
		m.clock, m.forgottenBy = span{never, never}, 0
	}
	m.clock.high = max(m.clock.high, clock)
}

// knowledge is what can be said of an id at one event. If neither of the first two holds, nothing is sure.
type knowledge struct {
	remembered, forgotten bool
	// mayBeForgotten and mayBeAdded say that one of those would hold, but for edits whose ids are not known.
	mayBeForgotten, mayBeAdded bool
	// pass is the entry which says that the event's record passed, or nil. allLogged says that
	// there would be one if it had.
	pass      *logged
	allLogged bool
}

// judgeIDs goes through the history of each id.
func (a *audit) judgeIDs(ctx context.Context) error {
	var id digest
	var m memory
	// lastDelete is the clock of the latest delete, in a history of tombstones.
	var lastDelete span
	var all, ahead entries
	sorted := a.logged.sorted(ctx)
	compared := a.hasOthers || !a.isRouted() && len(a.Partitions) > 1
	return a.events.each(ctx, func(e *event) {
		if e.digest != id {
			if e.digest.Digest != id.Digest {
				all.seek(sorted, e.digest.Digest)
			}
			id, ahead, m, lastDelete = e.digest, all, memory{clock: span{never, never}, fresh: true}, span{never, a.hiddenClock}
		}
		switch {
		case e.role == deleted:
			lastDelete = m.delete(e.now, lastDelete)
			return
		case e.tombstone:
			// A tombstone is remembered only as long as the delete before it.
			e.now = span{min(e.now.low, lastDelete.low), min(e.now.high, lastDelete.high)}
		case e.role == elsewhere:
			a.shared.addPass(e, passContext{})
			return
		default:
			ahead = a.catchUp(&m, ahead, e)
		}
		k, gone := a.know(e, &m, ahead), &a.editsGone
		// The repeat of an id that was taken in is reported here, and so not across partitions too.
		if compared && e.role == emitted && !e.doubted && !e.tombstone && (!m.added || !k.remembered) {
			a.shared.addPass(e, passContext{m.forgottenBy, ahead.nextForget(), a.generations[0].growthAt(e), gone.forgets && gone.clock > e.horizon.low})
		}
		a.judgeEvent(e, &m, k)
	})
}

// know adds to a memory what the topics may no longer show.
func (a *audit) know(e *event, m *memory, ahead entries) (k knowledge) {
	clock, hidden, gone := m.clock, a.holeClock, &a.editsGone
	if m.forgottenBy != 0 {
		clock = span{never, never}
	} else if m.fresh {
		hidden = max(hidden, a.hiddenClock)
	}
	added := gone.clock
	// A later entry may have taken the place of an earlier one.
	if chain := &a.chain; len(ahead) == 0 && e.order >= chain.from && !e.tombstone && !a.isRouted() {
		if chain.adds {
			added = min(added, chain.horizon)
		}
		if chain.passes {
			hidden, k.allLogged = min(hidden, chain.horizon), e.now.low > chain.horizon
		}
	}
	k.remembered, k.forgotten = clock.low > e.horizon.high, max(clock.high, hidden) <= e.horizon.low
	if m.added && clock.low >= 0 && e.windowMs > 0 && e.now.high-clock.low >= e.windowMs {
		k.remembered = false // It does not wait for the partition's first clock.
	}
	if !e.tombstone {
		k.pass = ahead.passOf(e)
	}
	if !gone.reach(e) {
		return k
	}
	if e.source.topic != 0 && e.role != judged && e.role != perhapsJudged {
		a.extendGap(e.source, whyEditsGone)
	}
	if m.fresh || m.order < gone.until {
		k.mayBeForgotten = k.remembered && gone.forgets && clock.low <= gone.clock
		k.mayBeAdded = k.forgotten && gone.adds && added > e.horizon.low
		k.remembered, k.forgotten = k.remembered && !k.mayBeForgotten, k.forgotten && !k.mayBeAdded
	}
	return k
}

func (a *audit) judgeEvent(e *event, m *memory, k knowledge) {
	if e.rules == changelogRules && (e.role == emitted || e.role == dropped && !k.forgotten) && m.at.topic != 0 && m.source.topic != 0 {
		a.steps.add(step{
			kind: linkStep, key: e.key, offset: e.source.offset,
			original: m.source.offset, at: m.at.offset, clock: m.clock.low, rules: m.rules, expired: !k.remembered || m.renamed,
		})
	}
	switch e.role {
	case emitted:
		a.judgePass(e, m, k)
		fallthrough
	case inherited:
		*m = memory{clock: e.now, source: e.source, at: e.at, rules: e.rules, renamed: e.renamed, order: e.order}
	case foreign:
		if k.remembered && !m.added {
			a.faults.add(fault{at: e.at, other: m.winner(), cause: foreignRepeat})
		}
	case judged, perhapsJudged:
		if k.forgotten && e.role == judged {
			*m = memory{clock: e.now, source: e.source, renamed: e.renamed, order: e.order}
		} else if !k.remembered || e.unsure {
			m.mayHavePassed(e.now.high)
		}
	case removable:
		a.judgeRemovable(e, m, k)
	case absent:
		if m.clock.low == never {
			a.judgeDrop(e, m, k)
		}
	case dropped:
		if k.pass != nil && e.at.topic == 0 {
			a.faults.add(fault{source: e.source, cause: lostAfterPassing})
		} else if !k.remembered {
			a.judgeDrop(e, m, k)
		}
	}
}

func (a *audit) judgePass(e *event, m *memory, k knowledge) {
	switch {
	case e.doubted || !k.remembered && !k.mayBeForgotten:
	case m.source == e.source: // Pairing has reported the second copy.
	case k.mayBeForgotten:
		a.cannotJudge(e.source, whyMaybeForgotten)
	case m.added:
		a.faults.add(fault{source: e.source, at: e.at, cause: passedThoughAdded})
	case e.renamed || m.renamed:
		a.acceptRecord(cmp.Or(e.at, e.source), repeatedByFormerID)
	default:
		a.faults.add(fault{e.source, e.at, m.winner(), passedTwice})
	}
}

// judgeRemovable goes by the state topic, as far as that says whether the record passed.
func (a *audit) judgeRemovable(e *event, m *memory, k knowledge) {
	switch tally := a.sources[e.source.shard()]; {
	case k.pass != nil:
		tally.Passed++
		a.judgePass(e, m, k)
	case k.allLogged:
		if tally.Duplicates++; !k.remembered {
			a.judgeDrop(e, m, k)
		}
	default:
		a.cannotJudge(e.source, whyMaybeCompacted)
		m.mayHavePassed(e.now.high)
	}
}

// delete lets the next tombstone pass, and returns the latest delete's clock.
func (m *memory) delete(now, earlier span) span {
	if now.low == never {
		m.clock.low = never
		return span{never, max(earlier.high, now.high)}
	}
	*m = memory{clock: span{never, never}}
	return now
}

// winner locates the record that passed last: its copy if that is known, else its source.
func (m *memory) winner() place { return cmp.Or(m.at, m.source) }

// judgeDrop judges a dropped record whose id the pipeline may not have remembered.
func (a *audit) judgeDrop(e *event, m *memory, k knowledge) {
	switch forgotten := k.forgotten; {
	case forgotten && e.rules == eitherRules && e.tombstone:
		a.cannotJudge(e.source, whyEitherRules)
	case forgotten && e.hasFormer:
		a.acceptRecord(e.source, droppedByFormerID)
	case e.former && !forgotten: // It is judged in the history of its current id.
	case forgotten:
		f := fault{e.source, e.at, m.winner(), lostWithID}
		if e.at.topic != 0 {
			f.cause = lostAsDuplicate
		} else if m.forgottenBy != 0 {
			f.cause = lostAfterForget
		} else if m.clock.low != never {
			f.cause = lostAfterWindow
		}
		a.faults.add(f)
		// Later duplicates of the lost record are not reported too.
		*m = memory{clock: span{never, e.now.high}, lost: true, order: e.order}
	case m.lost:
	case k.mayBeAdded:
		a.cannotJudge(e.source, whyMaybeAdded)
	case k.mayBeForgotten: // It is right unless it was, which the gap for such edits says.
	case m.clock.low == never || m.forgottenBy != 0 || m.clock.high <= e.horizon.low:
		a.cannotJudge(e.source, whyWinnerGone)
	default:
		a.cannotJudge(e.source, whyWindowEdge)
	}
}
