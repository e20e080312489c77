// Package stage is the contract between a task and the logic that it runs:
// records and time go in, and effects come out. The stages themselves are the
// packages dedup, assemble, reorder and debounce, and repartition below this one.
package stage

import (
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Stage is the logic of one partition. It is deterministic, with no Kafka,
// goroutines or clock of its own. It adds to its store, and the task applies
// that after the commit or rolls it back. It sees only copies of the mark.
type Stage interface {
	// Process takes the next records of the input, perhaps none, and says in out
	// where each goes and how far the clock moves.
	//
	// A stage takes all the records unless it says otherwise. It can set
	// out.Unfinished, and gets the rest from out.Next on in another step. Or it
	// can return an *offsets.Stop, with out.Next at the record that it cannot
	// handle; what came before is committed. Any other error aborts the batch.
	Process(in *Input, out *Effects) error

	// Remember takes a record that the stage once sent, without its provenance
	// header, as a fact. It is how a store catches up. A stage that holds records
	// gets each at the very position at which it was released. For any other stage, the
	// header's Hash is empty if the record is from an earlier input or rule.
	Remember(record *stream.Record, header *offsets.Provenance) error

	// Holding says what the stage holds back at a mark, and the Input.CaughtUpMs
	// at which it would release something, or mark.Never.
	Holding(at mark.Mark) (held mark.Held, dueMs int64)
}

// HoldsNothing is embedded by a stage that decides each record as it arrives.
type HoldsNothing struct{}

// Holding implements Stage.
func (HoldsNothing) Holding(at mark.Mark) (mark.Held, int64) {
	return mark.Held{From: at.Input, Clock: at.Clock}, mark.Never
}

// Input is one step's worth of a partition. It is the stage's to change, and
// valid until the next step.
type Input struct {
	// Mark is a copy of the partition's mark before the step.
	Mark    mark.Mark
	Records []stream.Record
	// AlreadySent is the records that a side topic holds already, from a batch that
	// was published in part. They are not in Records, and must not be sent anywhere.
	AlreadySent []stream.Record
	// WallMs is the wall clock.
	WallMs int64
	// CaughtUpMs says that all input written before that time had been taken,
	// and committed, before this step. It is often 0.
	CaughtUpMs int64
	// End is the latest end of the input that the task knows, or zero. Committed says that
	// the mark's position is that of the last commit.
	End       End
	Committed bool
	// Tags is nil, or has bytes for each of Records. A stage that holds the record keeps
	// them, and gives them to Effects.Tag when it sends it.
	Tags [][]byte
	// Replay says that the records were dealt with before, or are only being
	// learned. Nothing is sent, and no record is cause for a stop. A stage that
	// holds records then only holds them, and Remember tells it what was released.
	Replay bool
}

// Step lets a stage process one input. The records that out had become invalid.
// The caller then applies out.Progress to its mark.
func Step(s Stage, in *Input, out *Effects) error {
	out.reset(in)
	return s.Process(in, out)
}
