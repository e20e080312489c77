package stage

import (
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Stage is the logic of one partition. It is deterministic, with no Kafka,
// goroutines or clock of its own. It adds to its store, and leaves it to the
// caller to apply or roll back.
type Stage interface {
	// Process takes the next records of the input, perhaps none, says in out
	// where each goes, and moves the mark's clock. The caller then moves the
	// mark's input position.
	//
	// With a *offsets.Stop it sets that position itself, to the record that it
	// cannot handle; the caller commits what came before. After any other
	// error the transaction is aborted.
	Process(in Input, mark *mark.Mark, out *Effects) error
	// Remember takes a record of the output, less its provenance header, as a
	// fact. It is how a store catches up.
	Remember(record *stream.Record, header *offsets.Provenance) error
}

// Input is one step's worth of a partition.
type Input struct {
	Records []stream.Record
	// AlreadySent is the records among them that a side topic holds already. They are
	// not in Records, and must not be sent anywhere.
	AlreadySent []stream.Record
	// WallMs is the wall clock.
	WallMs int64
	// CaughtUpMs tells a Holder that all input written before that time had
	// been taken, and committed, before this step. It is often 0.
	CaughtUpMs int64
	// Replay says that the records were dealt with before, or are only being
	// learned. The effects are discarded, and no record is cause for a stop.
	Replay bool
}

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
	for reason, count := range other.Doubts {
		c.Doubts[reason] += count
	}
	if other.Reason != nil {
		c.Reason = other.Reason
	}
}
