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
	windowMs int64
	traits
	broken broken
	renewal
	// windowUnsure says that windowMs may not be the window of that time.
	windowUnsure bool
	// notesLatest says that its header has a stage.LatestNote, and oldReport that at may be from an earlier generation.
	notesLatest, oldReport bool
	// unordered says that the order of its id's records is not known. See routed.go.
	unordered bool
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
	// calledLate has a copy which says that it was late.
	calledLate
	// setAside has not passed, but may have renewed its id.
	setAside
	// keyBreak is in the history of no id. See breaks.go.
	keyBreak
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
	kept        kept
	// renewed says that a duplicate has come since it passed. renewedAt is the clock then, if no time was ahead of the wall clock.
	renewed   bool
	renewedAt int64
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
	// remembered says that the record is a duplicate, and forgotten that it is none.
	remembered, forgotten bool
	// held says whether the id is remembered, and alike whether the record is a duplicate if so.
	held, alike answer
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
	var passes passesOfID
	// since is the order of the id's previous event.
	var since int64
	sorted := a.logged.sorted(ctx)
	compared := a.hasOthers || !a.isRouted() && len(a.Partitions) > 1
	return a.events.each(ctx, func(e *event) {
		if e.digest != id {
			if e.digest.Digest != id.Digest {
				all.seek(sorted, e.digest.Digest)
			}
			id, ahead, m, lastDelete = e.digest, all, memory{clock: span{never, never}, fresh: true}, span{never, a.hiddenClock}
			passes, since = passes[:0], never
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
		case e.role == calledLate:
			if a.late(e) == no {
				a.faults.add(fault{source: e.source, at: e.at, cause: lostAsLate})
			}
			return
		default:
			ahead = a.catchUp(&m, ahead, e)
		}
		a.allowForUnseen(e, &m, since, ahead)
		since = e.order
		k, gone := a.know(e, &m, ahead), &a.editsGone
		// The repeat of an id that was taken in is reported here, and so not across partitions too.
		if compared && e.role == emitted && !e.doubted && !e.tombstone && (!m.added || !k.remembered) {
			a.shared.addPass(e, passContext{m.forgottenBy, ahead.nextForget(), a.generations[0].growthAt(e), gone.forgets && gone.clock > e.horizon.low})
		}
		if e.unordered && e.role == absent {
			a.judgeUnordered(e, &m, passes, len(all) > 0)
			return
		}
		if e.unordered && (e.role == emitted || e.role == inherited || e.role == perhapsJudged) {
			passes.add(&a.ways, e, a.ways.after(e, &m.kept, k.held))
		}
		a.judgeEvent(e, &m, k)
	})
}

// know says whether an event's record is a duplicate.
func (a *audit) know(e *event, m *memory, ahead entries) knowledge {
	k := a.knowID(e, m, ahead)
	k.held, k.alike = answerOf(k.remembered, !k.forgotten), a.ways.alike(e, &m.kept)
	if k.alike == no && a.mayBeDeleted(e, m) {
		k.alike = maybe
	}
	k.remembered, k.mayBeForgotten = k.remembered && k.alike == yes, k.mayBeForgotten && k.alike == yes
	k.forgotten = k.forgotten || k.alike == no
	return k
}

// knowID is know for the id alone. It adds to a memory what the topics may no longer show.
func (a *audit) knowID(e *event, m *memory, ahead entries) (k knowledge) {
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
		*m = memory{clock: e.now, source: e.source, at: e.at, rules: e.rules, renamed: e.renamed, order: e.order, kept: a.ways.after(e, &m.kept, k.held)}
	case foreign:
		if k.remembered && !m.added {
			a.faults.add(fault{at: e.at, other: m.winner(), cause: foreignRepeat})
		}
	case judged, perhapsJudged:
		if k.forgotten && e.role == judged && a.late(e) == no || k.pass != nil && !a.ways.isPlain() {
			a.takePass(e, m, k)
		} else {
			a.allowForPass(e, m, k)
		}
	case setAside:
		a.renew(e, m, k, false)
	case removable:
		a.judgeRemovable(e, m, k)
	case absent:
		if m.clock.low == never {
			a.judgeDrop(e, m, k)
		}
	case dropped:
		if k.pass != nil && e.at.topic == 0 {
			a.faults.add(fault{source: e.source, cause: lostAfterPassing})
		} else {
			a.takeDrop(e, m, k)
		}
	}
}

// takePass is for a record that has passed, although the output does not show it.
func (a *audit) takePass(e *event, m *memory, k knowledge) {
	*m = memory{clock: e.now, source: e.source, renamed: e.renamed, order: e.order, kept: a.ways.after(e, &m.kept, k.held)}
}

// allowForPass is for a record that may have passed, unless it was a duplicate.
func (a *audit) allowForPass(e *event, m *memory, k knowledge) {
	left := a.ways.after(e, &m.kept, k.held)
	if a.renew(e, m, k, false); k.remembered && !e.unsure {
		return
	}
	m.mayHavePassed(e.now.high)
	if m.kept = a.ways.either(m.kept, left); e.role != perhapsJudged && a.late(e) == no {
		a.ways.settle(e, &m.kept)
	}
}

// takeDrop judges a record that has not passed, and takes what that shows of its id.
func (a *audit) takeDrop(e *event, m *memory, k knowledge) {
	renewed := k.alike == yes && !k.forgotten && e.inStep && m.isRenewed(e)
	if !k.remembered && !renewed {
		a.judgeDrop(e, m, k)
	}
	wasDuplicate := k.remembered || !k.forgotten && a.late(e) == no
	if a.renew(e, m, k, wasDuplicate); wasDuplicate {
		a.ways.settle(e, &m.kept)
	}
}

func (a *audit) judgePass(e *event, m *memory, k knowledge) {
	switch {
	case e.doubted || k.forgotten:
	case m.source == e.source: // Pairing has reported the second copy.
	case !k.remembered && !k.mayBeForgotten:
		if k.held == yes || m.isRenewed(e) || e.unordered && a.ways.Renew && m.clock.low != never {
			a.cannotJudge(e.source, whyMaybeRepeat)
		}
	case k.mayBeForgotten:
		a.cannotJudge(e.source, whyMaybeForgotten)
	case m.added:
		a.faults.add(fault{source: e.source, at: e.at, cause: passedThoughAdded})
	case e.renamed || m.renamed:
		a.acceptRecord(cmp.Or(e.at, e.source), repeatedByFormerID)
	default:
		a.faults.add(fault{e.source, e.at, m.winner(), a.repeatCause(m)})
	}
}

func (a *audit) repeatCause(m *memory) cause {
	switch {
	case a.ways.Changed != nil:
		return passedUnchanged
	case a.ways.Newer != nil:
		return passedStale
	case m.renewed:
		return passedRenewed
	}
	return passedTwice
}

// unlikeCause is for a lost record that is not alike.
func (a *audit) unlikeCause(e *event, m *memory) cause {
	switch {
	case a.ways.Newer != nil:
		return lostVersion
	case a.ways.Changed != nil && (a.ways.Time == nil || a.ways.sameValue(e, &m.kept) == no):
		return lostChange
	}
	return lostOwnTime
}

// judgeRemovable goes by the state topic, as far as that says whether the record passed.
func (a *audit) judgeRemovable(e *event, m *memory, k knowledge) {
	switch tally := a.sources[e.source.shard()]; {
	case k.pass != nil:
		if tally.Passed++; a.late(e) == yes {
			tally.Late++
		}
		a.judgePass(e, m, k)
		a.takePass(e, m, k)
	case k.allLogged:
		tally.Duplicates++
		a.takeDrop(e, m, k)
	default:
		a.cannotJudge(e.source, whyMaybeCompacted)
		a.allowForPass(e, m, k)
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
	case forgotten && a.excuseAsLate(e):
	case forgotten && e.hasFormer:
		a.acceptRecord(e.source, droppedByFormerID)
	case e.former && !forgotten: // It is judged in the history of its current id.
	case forgotten:
		f := fault{e.source, e.at, m.winner(), lostWithID}
		if e.at.topic != 0 {
			f.cause = lostAsDuplicate
		} else if m.forgottenBy != 0 {
			f.cause = lostAfterForget
		} else if k.held != no {
			f.cause = a.unlikeCause(e, m)
		} else if m.clock.low != never && (!e.unordered || m.clock.high <= e.horizon.low) {
			f.cause = lostAfterWindow
		}
		a.faults.add(f)
		// Later duplicates of the lost record are not reported too.
		*m = memory{clock: span{never, e.now.high}, lost: true, order: e.order, kept: a.ways.after(e, &m.kept, min(k.held, maybe))}
	case m.lost:
	case k.mayBeAdded:
		a.cannotJudge(e.source, whyMaybeAdded)
	case k.mayBeForgotten: // It is right unless it was, which the gap for such edits says.
	case k.held == yes:
		a.cannotJudge(e.source, whyMaybeAlike)
	case m.clock.low == never || m.forgottenBy != 0 || m.clock.high <= e.horizon.low:
		a.cannotJudge(e.source, whyWinnerGone)
	default:
		a.cannotJudge(e.source, whyWindowEdge)
	}
}
