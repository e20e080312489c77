package verify

import "math"

// unseen bounds the records that no topic shows any more. Under the other ways to judge, any
// of them may have changed what is remembered of an id, even inside its window.
type unseen struct {
	// Records with an order below passesBelow may have passed, and those below recordsBelow may have been duplicates.
	passesBelow, recordsBelow int64
}

var nothingUnseen = unseen{never, never}

// findUnseen is called once the judged range is known.
func (d *direct) findUnseen() {
	g, s := d.generation, d.source
	input, output := int64(never), int64(never)
	if s.bounds.Start > g.Origin.Input || !g.Learned.Empty() && s.bounds.Start > g.Learned.Start {
		input = s.bounds.Start
	}
	if g.ruleChanged() || g.keptIDsOfEarlierOutput() || !g.resolutionsComplete() {
		input = max(input, s.Judged.Start)
	}
	if s.compacted {
		input = math.MaxInt64
	}
	if g.hasHoles() {
		output = g.holes.below
	}
	if g.outputDeleted || !g.Learned.Empty() {
		output = max(output, s.Judged.Start)
	}
	d.unseen = unseen{min(input, output), input}
}

// allowForUnseen widens a memory by what may have happened between two events of its id.
// since is the order of the first, or never if there is none.
func (a *audit) allowForUnseen(e *event, m *memory, since int64, ahead entries) {
	if a.ways.isPlain() {
		return
	}
	// Behind a repartition, a record that is absent may be one of the deleted output.
	hidden := a.hiddenClock != never && (since == never || m.fresh && a.isRouted())
	passed := since < a.unseen.passesBelow && (e.unordered || !a.isRouted()) && !a.showsLastPass(e, m, ahead)
	if gone := &a.editsGone; hidden || passed || gone.adds && gone.reach(e) && since < gone.until {
		m.kept = anything
	}
	if passed && !m.fresh {
		m.clock.high = max(m.clock.high, min(e.now.high, max(a.hiddenClock, a.holeClock)))
	}
	exists := m.clock.high != never && m.forgottenBy == 0 || m.kept.anyValue
	if a.ways.Renew && exists && (since < a.unseen.recordsBelow || e.unordered) {
		m.mayHavePassed(e.now.high)
		m.kept.last.high, m.kept.latest.high = endOfTime, endOfTime
	}
}

// showsLastPass reports whether a memory has its id's last pass, although the topics lack records.
func (a *audit) showsLastPass(e *event, m *memory, ahead entries) bool {
	if a.isRouted() {
		return false
	}
	if chain := &a.chain; chain.passes && len(ahead) == 0 && e.order >= chain.from && m.clock.low > chain.horizon {
		return true
	}
	// Compaction takes the earlier records of a key first, and leaves the last.
	return a.Spec.IDs.String() == "key" && e.role == dropped && e.at.topic == 0 && m.at.topic == outputTopic && m.source.topic != 0
}
