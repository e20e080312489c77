package task

import (
	"cmp"
	"context"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// This file is what a state topic adds to the guarantee of batch.go.
//
// A batch appends an entry with the ids that it has added to the store. The entry is
// accepted before the offset is sent, and counts only because that commit's mark names it.
// So an entry that a late commit has published without its offset is passed over, and one
// whose marker Kafka has skipped is not lost.
//
// Where the output may lose records, the entry's head is accepted before any output is
// sent, in the same transaction. So if no head was committed after the last mark, no output
// was either, and recovery needs nothing of the output.

// entry is the open batch's entry.
type entry struct {
	// kind is zero for an ordinary batch. Any other gets an entry even if it has no ids.
	kind statelog.Kind
	// copies are written in place of the ids that were added.
	copies []store.Entry
	// writer is nil until a record has been sent.
	writer *statelog.Writer
}

// announce comes before the batch's first output.
func (a *attempt) announce(ctx context.Context) error {
	if a.mark.State.Guard == "" || a.batch.entry.writer != nil { //rule:announce
		return nil
	}
	a.batch.entry.kind = statelog.Announced
	return a.writeEntry(nil, func(records []stream.Record) error {
		return a.transactions.sendFirst(ctx, a.mark.State.Topic, records) //rule:announce-first
	})
}

// sendEntry sends the rest of the batch's entry, and reports whether it has one.
func (a *attempt) sendEntry(ctx context.Context) (sent bool, _ error) {
	e := &a.batch.entry
	if !a.mark.State.Chained() {
		return false, nil
	}
	ids := e.copies
	if e.kind != statelog.Copy {
		ids = a.state.Store().Added() //rule:entry-has-ids
	}
	if len(ids) == 0 && e.kind == 0 && !a.batch.sentAny() {
		a.upkeep.sealed = a.upkeep.sealed && !a.batch.isOpen() //rule:seal-after-repeats
		return false, nil
	}
	a.upkeep.sealed = len(ids) == 0 && e.kind == statelog.Batch
	return true, a.writeEntry(ids, func(records []stream.Record) error { return a.producer.Send(ctx, a.mark.State.Topic, records) })
}

func (a *attempt) writeEntry(ids []store.Entry, send func([]stream.Record) error) error {
	e := &a.batch.entry
	if e.writer == nil {
		e.writer = statelog.NewWriter(a.state.Spec.Name, a.state.Number, &a.last.mark, cmp.Or(e.kind, statelog.Batch))
	}
	return e.writer.Write(ids, a.state.WallMs(), send)
}

// noteEntry puts the entry in the mark. Its records are accepted.
func (a *attempt) noteEntry(ctx context.Context) error {
	undecided, err := a.transactions.undecided(ctx, a.mark.State.Topic)
	if err != nil {
		return err
	}
	next := a.mark.State
	a.batch.entry.writer.Finish(&next, undecided.End)
	// Later entries would soon hide that the topic has lost its end.
	if next.End < a.mark.State.End+next.Last.Parts { //rule:entries-only-follow
		return a.state.GiveUpChain(&a.mark.State)
	}
	a.mark.State = next
	if a.mark.State.Guard == mark.AgainstCompaction { //rule:guard-notes-compaction
		a.mark.NoteOutputCompacted(a.mark.Output)
	}
	return nil
}

// seal appends an empty entry. Its head puts the last commit in the state topic, where
// recovery finds it if the group loses its offsets. No batch may be open.
func (a *attempt) seal(ctx context.Context) error {
	if !a.mark.State.Chained() || a.upkeep.sealed {
		return nil
	}
	a.batch.entry.kind = statelog.Batch
	return a.commit(ctx)
}

// commitSealed commits a change to the mark that the state topic must show before it is relied on.
func (a *attempt) commitSealed(ctx context.Context) error {
	if err := a.commit(ctx); err != nil {
		return err
	}
	a.upkeep.sealed = false
	return a.seal(ctx)
}

// journal implements recovery.Journal.
func (a *attempt) journal(ctx context.Context, m mark.Mark) (mark.State, error) {
	a.mark = m
	err := a.commitToKafka(ctx)
	return a.mark.State, err
}
