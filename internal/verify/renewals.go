package verify

// With renewals a duplicate moves its id's clock, and no header says how far. The input bounds
// that clock, and the state topic narrows the bounds where it still has the entry.

// renewal is what is known of a record that may have renewed its id.
type renewal struct {
	// counts says that no later decision can have given the renewal up.
	counts bool
	// inStep says that nothing shows its time to have been ahead of the wall clock.
	inStep bool
}

// renew takes a record that may have been a duplicate. dropped says that it was one, unless it was lost.
func (a *audit) renew(e *event, m *memory, k knowledge, dropped bool) {
	if !a.ways.Renew || k.forgotten {
		return
	}
	// The renewal of an entry that may not exist proves nothing.
	sure := dropped && e.counts && m.clock.low != never && m.forgottenBy == 0
	if m.mayHavePassed(e.now.high); sure {
		m.clock.low = max(m.clock.low, e.now.low)
	}
	if dropped && e.inStep {
		m.renewed, m.renewedAt = true, e.now.high
	}
	m.kept.renewTimes(e, sure)
}

// isRenewed reports whether an id was still remembered at an event, if no time was ahead of the wall clock.
func (m *memory) isRenewed(e *event) bool {
	return m.renewed && m.forgottenBy == 0 && m.renewedAt > e.horizon.high
}

// hadClock takes the clock that the state topic gives an id at this point.
func (m *memory) hadClock(clock int64) {
	if !m.kept.set || m.added || m.forgottenBy != 0 {
		m.kept, m.added = anything, false // It has passed unseen.
	}
	m.mayHavePassed(clock)
	m.clock.low = max(m.clock.low, clock)
}
