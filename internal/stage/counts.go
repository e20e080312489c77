package stage

// Counts says what became of records.
type Counts struct {
	In, Out, Duplicates, DeadLetters int64
	// Late counts records that came after their time, and Incomplete the
	// messages that went out without all their parts or their value.
	Late, Incomplete int64
	// Bad counts those without a usable id, and Reason is the latest one's.
	Bad    int64
	Reason error
	// Doubts counts the records of a changelog that passed in doubt, by reason.
	Doubts [DoubtReasons]int64
	// Tombstones counts the tombstones that were dropped as duplicates, or passed
	// for want of an id, by a pipeline that does not take them for a changelog's.
	Tombstones int64
	// Stale counts the records that passed although their own timestamp was more
	// than a window behind the clock, so that their id may have been forgotten.
	Stale int64
	// Lacking counts the records that were dropped as unchanged, and lack one of the compared fields.
	Lacking int64
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.In += other.In
	c.Out += other.Out
	c.Duplicates += other.Duplicates
	c.DeadLetters += other.DeadLetters
	c.Late += other.Late
	c.Incomplete += other.Incomplete
	c.Bad += other.Bad
	c.Tombstones += other.Tombstones
	c.Stale += other.Stale
	c.Lacking += other.Lacking
	for reason, count := range other.Doubts {
		c.Doubts[reason] += count
	}
	if other.Reason != nil {
		c.Reason = other.Reason
	}
}
