package verify

import (
	"slices"

	"example.com/kafka-dedup/internal/stage"
)

// The policy for late records may change between runs, and a mark has only the last. So whatever a policy
// does with an earlier late record is no fault. It is a gap unless the present one does it.

// late says whether a record was late, given that it was no duplicate.
func (a *audit) late(e *event) answer {
	switch {
	case e.ownMs < 0 || e.now.high <= e.ownMs || a.followsChanges:
		return no
	case e.windowUnsure:
		return maybe
	}
	return answerOf(e.now.low-e.ownMs > e.windowMs, e.now.high-e.ownMs > e.windowMs)
}

// passedLate takes the copy of a late record that has passed.
func (p *pairing) passedLate(w *written) {
	if p.Late++; p.ways.OnLate != stage.Pass {
		p.cannotJudge(w.source, whyLatePassed)
	}
}

// checkLate takes a copy whose note says that it was late.
func (p *pairing) checkLate(e event, usable bool, w *written) {
	if w.verdict == lateLetter {
		p.DeadLetters++
	} else {
		p.LateDropped++
	}
	p.Late++
	switch {
	case !usable:
		p.faults.add(fault{source: w.source, at: w.at, cause: lostAsLate})
	case p.ways.Time != nil || !p.isRouted(): // Otherwise its time was that of routing.
		e.role, e.at = calledLate, w.at
		p.events.add(e)
	}
}

// latePassesAt reports whether the marks show that the policy was to pass a late record.
func (a *audit) latePassesAt(e *event) bool {
	return !slices.ContainsFunc(a.generations, func(g *generation) bool {
		since := g.Replayable.Input
		if a.isRouted() && since > g.Origin.Input {
			return true // Its offsets are those of the intermediate topic.
		}
		return !g.committed || g.markWasLost() || g.Withheld.Late || !a.isRouted() && e.source.offset < since
	})
}

// excuseAsLate takes a missing record that was no duplicate. It reports whether it may have been late.
func (a *audit) excuseAsLate(e *event) bool {
	late := a.late(e)
	switch {
	case late == no || e.at.topic != 0 && !e.oldReport || a.latePassesAt(e):
		return false
	case e.former:
	case late == maybe:
		a.cannotJudge(e.source, whyMaybeLate)
	case a.ways.OnLate != stage.Drop:
		a.cannotJudge(e.source, whyLateMissing)
		fallthrough
	default:
		tally := a.sources[e.source.shard()]
		tally.Duplicates, tally.Late, tally.LateDropped = tally.Duplicates-1, tally.Late+1, tally.LateDropped+1
	}
	return true
}
