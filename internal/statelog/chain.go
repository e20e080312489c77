package statelog

import (
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// Sink takes the entries of a chain in order. Each Begin is followed by any number of
// Add, and then by Confirm or Discard.
type Sink interface {
	// Begin gets the mark that was committed before the entry, and the offset of its head.
	Begin(kind Kind, before *mark.Mark, offset int64)
	// Add gets ids that are valid during the call.
	Add(ids []store.Entry)
	// Confirm says that the entry counts. after is a committed mark that ends with it.
	Confirm(after *mark.Mark) error
	// Discard says that the entry's batch was never committed.
	Discard()
}

// ErrOtherBranch says that the chain has replaced the entry after which the reading began.
// That happens if the mark which committed that entry was lost.
var ErrOtherBranch = errors.New("the state topic goes on from an earlier entry than the store's last")

// Gap is the error for a chain that lacks records.
type Gap struct {
	// Offset is where that showed, and Number the entry that is missing or incomplete.
	Offset, Number int64
}

func (g Gap) Error() string {
	return fmt.Sprintf("entry %d is missing or incomplete before offset %d", g.Number, g.Offset)
}

// Follower picks the entries that count from the records of a state topic. It must get
// those of aborted transactions too: a skipped marker can abort what was committed.
type Follower struct {
	sink Sink
	// target is the committed mark at which the chain ends.
	target *mark.Mark
	// last is the last entry that counts, or only its number if the reading began at the base.
	last     mark.Link
	fromBase bool
	// open is the entry that is being read, if its Parts are above 0.
	open  mark.Link
	epoch int64
	ids   []store.Entry
}

// Follow is for the offsets from after.End to target.State.End.
func Follow(after *mark.State, target *mark.Mark, sink Sink) *Follower {
	return &Follower{sink: sink, target: target, last: after.Last, epoch: after.Last.Epoch}
}

// FollowFromBase is for the offsets from target.State.Base.End to target.State.End.
func FollowFromBase(target *mark.Mark, sink Sink) *Follower {
	return &Follower{sink: sink, target: target, last: mark.Link{Number: target.State.Base.Number}, fromBase: true}
}

// Take reads the next record. It passes over those of other writers and other chains.
// Its error is a Gap, ErrOtherBranch, a stop, or that of the sink.
func (f *Follower) Take(record *stream.Record) error {
	part, err := Parse(record)
	switch {
	case errors.Is(err, ErrForeign):
		return nil
	case err != nil:
		return unreadable(f.target, record, err)
	case part.IsHead():
		before, err := part.Mark()
		if err != nil {
			return unreadable(f.target, record, err)
		}
		// A shared producer that nobody could fence may write after its successor.
		stale := part.Epoch < f.epoch //rule:ignore-stale-epoch
		if stale || before.State.Chain != f.target.State.Chain || f.fromBase && before.State.Last.Number < f.last.Number {
			return nil
		}
		if err := f.settle(before, record.Offset); err != nil {
			return err
		}
		f.open, f.epoch = mark.Link{Epoch: part.Epoch, Number: part.Number}, part.Epoch
		f.sink.Begin(part.Kind, before, record.Offset)
	case f.open != mark.Link{Epoch: part.Epoch, Number: part.Number, Parts: part.Index}:
		return nil
	}
	if f.ids, err = part.AppendIDs(f.ids[:0]); err != nil {
		return unreadable(f.target, record, err)
	}
	f.open.Parts++
	f.sink.Add(f.ids)
	return nil
}

// Finish follows the last record.
func (f *Follower) Finish() error { return f.settle(f.target, f.target.State.End) }

// settle decides the open entry by a mark that was committed after it was written.
func (f *Follower) settle(committed *mark.Mark, offset int64) error {
	open, wanted := f.open, committed.State.Last
	f.open = mark.Link{}
	if open.Parts > 0 && wanted == open { //rule:entry-needs-mark
		f.last, f.fromBase = open, false
		return f.sink.Confirm(committed)
	}
	if open.Parts > 0 {
		f.sink.Discard() //rule:discard-entry
	}
	switch {
	case wanted == f.last || f.fromBase && wanted.Number == f.last.Number:
		return nil
	case wanted.Number <= f.last.Number && open.Parts == 0 && !f.fromBase:
		return ErrOtherBranch
	}
	return Gap{offset, wanted.Number} //rule:chain-has-no-gap
}

func unreadable(of *mark.Mark, record *stream.Record, err error) error {
	return mark.Unreadable(fmt.Sprintf("offset %d of topic %s", record.Offset, of.State.Topic), err)
}
