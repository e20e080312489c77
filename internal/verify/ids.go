package verify

import (
	"cmp"
	"context"
)

// event is one thing that happened to an id.
type event struct {
	digest [2]uint64
	order  int64
	// source is the input record and at its copy, where there are such.
	source, at place
	// now is the clock when it was judged. Ids at or below horizon had expired by then.
	now, horizon span
	// windowMs and writer are for comparing it with other partitions and pipelines.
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
	case a.digest[0] != b.digest[0]:
		return a.digest[0] < b.digest[0]
	case a.digest[1] != b.digest[1]:
		return a.digest[1] < b.digest[1]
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
}

// judgeIDs goes through the history of each id.
func (a *audit) judgeIDs(ctx context.Context) error {
	var digest [2]uint64
	var m memory
	// lastDelete is the clock of the latest delete, in a history of tombstones.
	var lastDelete span
	compared := a.hasOthers || a.Router == nil && len(a.Partitions) > 1
	return a.events.each(ctx, func(e *event) {
		if e.digest != digest {
			lastDelete = span{never, a.hiddenClock}
			digest, m = e.digest, memory{clock: lastDelete}
		}
		switch {
		case e.role == deleted:
			lastDelete = m.delete(e.now, lastDelete)
			return
		case e.tombstone:
			// A tombstone is remembered only as long as the delete before it.
			e.now = span{min(e.now.low, lastDelete.low), min(e.now.high, lastDelete.high)}
		case compared && !e.doubted && (e.role == emitted || e.role == elsewhere):
			a.shared.addPass(e)
		}
		a.judgeEvent(e, &m)
	})
}

func (a *audit) judgeEvent(e *event, m *memory) {
	remembered, forgotten := m.clock.low > e.horizon.high, m.clock.high <= e.horizon.low
	if e.rules == changelogRules && (e.role == emitted || e.role == dropped && !forgotten) && m.at.topic != 0 && m.source.topic != 0 {
		a.steps.add(step{
			kind: linkStep, key: e.key, offset: e.source.offset,
			original: m.source.offset, at: m.at.offset, clock: m.clock.low, rules: m.rules, expired: !remembered || m.renamed,
		})
	}
	switch e.role {
	case emitted:
		switch {
		case !remembered || e.doubted:
		case m.source == e.source: // Pairing has reported the second copy.
		case e.renamed || m.renamed:
			a.acceptRecord(e.at, repeatedByFormerID)
		default:
			a.faults.add(fault{e.source, e.at, m.winner(), passedTwice})
		}
		fallthrough
	case inherited:
		*m = memory{clock: e.now, source: e.source, at: e.at, rules: e.rules, renamed: e.renamed}
	case foreign:
		if remembered {
			a.faults.add(fault{at: e.at, other: m.winner(), cause: foreignRepeat})
		}
	case judged, perhapsJudged:
		if forgotten && e.role == judged {
			*m = memory{clock: e.now, source: e.source, renamed: e.renamed}
		} else if !remembered || e.unsure {
			m.clock.high = max(m.clock.high, e.now.high)
		}
	case absent:
		if m.clock.low == never {
			a.judgeDrop(e, m, forgotten)
		}
	case dropped:
		if !remembered {
			a.judgeDrop(e, m, forgotten)
		}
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
func (a *audit) judgeDrop(e *event, m *memory, forgotten bool) {
	switch {
	case forgotten && e.rules == eitherRules && e.tombstone:
		a.cannotJudge(e.source, whyEitherRules)
	case forgotten && e.hasFormer:
		a.acceptRecord(e.source, droppedByFormerID)
	case e.former && !forgotten: // It is judged in the history of its current id.
	case forgotten:
		f := fault{e.source, e.at, m.winner(), lostWithID}
		if e.at.topic != 0 {
			f.cause = lostAsDuplicate
		} else if m.clock.low != never {
			f.cause = lostAfterWindow
		}
		a.faults.add(f)
		// Later duplicates of the lost record are not reported too.
		*m = memory{clock: span{never, e.now.high}, lost: true}
	case m.lost:
	case m.clock.low == never:
		a.cannotJudge(e.source, whyWinnerGone)
	default:
		a.cannotJudge(e.source, whyWindowEdge)
	}
}
