package task

import (
	"context"
	"maps"
	"time"

	"example.com/kafka-dedup/internal/stage"
)

func (e *epoch) commitOpen(ctx context.Context) error {
	if e.opened.IsZero() {
		return nil
	}
	return e.commit(ctx)
}

// commit ends the open batch. The store comes last: it may be any distance
// behind the output, but one id ahead of it would lose a record.
func (e *epoch) commit(ctx context.Context) error {
	if err := e.publish(ctx); err != nil {
		return err
	}
	return e.state.Apply(e.mark)
}

// publish commits the mark. The offset joins the transaction only once every
// record has been accepted, so a late commit can publish records without their
// offset, which recovery sees, but never the offset without its records.
func (e *epoch) publish(ctx context.Context) error {
	e.passTurn()
	began, producer := time.Now(), e.sender.producer
	if e.sender.sentAny() {
		if err := e.flush(ctx); err != nil {
			return err
		}
		if err := e.noteEnds(ctx); err != nil {
			return err
		}
	}
	if !e.opened.IsZero() {
		if err := e.checkTopics(ctx); err != nil {
			return err
		}
	}
	if err := e.checkEntry(ctx); err != nil {
		return err
	}
	e.noteInputCompaction()
	e.mark.CommittedMs = e.state.WallMs()
	if e.holder != nil {
		e.mark.NoteRead(e.mark.CommittedMs)
		e.mark.MoveBase()
	}
	entry := e.mark.Commit()
	if err := producer.SendOffset(ctx, entry); err != nil {
		return err
	}
	if err := producer.Commit(ctx); err != nil {
		return err
	}
	e.worker.update(func(s *Status) {
		s.Position, s.WindowMs = e.mark.Input, e.mark.Window(e.mark.Input).LengthMs
		s.countCommit(time.Since(began))
		s.Held, s.Oldest = e.mark.Holding.Records, e.mark.Oldest()
		s.Counts.Add(e.counts)
	})
	maps.DeleteFunc(e.worker.refusals, func(at stage.Address, _ string) bool { return at.Offset < e.mark.Oldest() })
	e.passNamed(e.mark.Input)
	e.opened, e.committed, e.counts, e.sender.sent = time.Time{}, began, stage.Counts{}, [stage.Destinations]bool{}
	e.topics.entry = entry
	return e.state.AwaitCommit(ctx, entry)
}

// noteEnds puts the end of each destination that was written to in the mark.
func (e *epoch) noteEnds(ctx context.Context) error {
	e.passNamed(e.mark.Input)
	for destination := range stage.Destinations {
		if !e.sender.sent[destination] {
			continue
		}
		topic := e.state.Spec.Topic(destination)
		end, err := e.sender.producer.End(ctx, topic)
		if err != nil {
			return err
		}
		e.mark.NoteSent(topic, end)
		switch {
		case destination == stage.Output:
			if e.holder == nil && end > e.mark.Output {
				e.mark.Tally(e.sender.outputs)
			}
			// A late commit may have written the marker already, and then the next
			// offset is the first record of the next batch.
			e.mark.Output, e.mark.Marker = end, end == e.sender.outputEnd
		case len(e.named) == 0: // Else the next recovery must find what is named ahead.
			e.mark.Side(topic).End = end
		}
	}
	return nil
}
