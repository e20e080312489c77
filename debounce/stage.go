package debounce

import (
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// settleLimit bounds the superseded records that one step skips on the way to
// the oldest that is held.
const settleLimit = 4096

// debouncer debounces one partition. The input alone says which record supersedes which,
// so a rebuild needs only the releases. Only those move the partition clock.
type debouncer struct {
	options Options
	ids     field.Identifier
	held    *bursts

	id      field.ID
	copies  store.Copies
	headers []stream.Header
	note    []byte
}

// step is the arguments of one Process.
type step struct {
	*stage.Input
	out *stage.Effects
}

func (s *debouncer) Process(in *stage.Input, out *stage.Effects) error {
	s.copies.Reset()
	s.held.store.Unreserve()
	clear(s.headers) // They would keep the last record alive.
	if out.JustIdle() {
		s.id, s.copies, s.held.scratch = field.ID{}, store.Copies{}, nil
	}
	step := &step{in, out}
	for i := range in.Records {
		record := &in.Records[i]
		// What was quiet before this record was written goes out first, or this might supersede it.
		if err := s.release(step, record.Offset); err != nil || out.Unfinished { //rule:release-before-next
			return err
		}
		if out.Unfinished = out.Full(); out.Unfinished {
			return s.held.store.Spill()
		}
		out.Next = record.Offset + 1
		if err := s.take(step, record, in.Tag(i)); err != nil || out.Unfinished {
			out.Next = record.Offset
			return err
		}
		out.Counts.In++
	}
	if err := s.release(step, out.Next); err != nil {
		return err
	}
	if err := s.held.store.Spill(); err != nil || out.Unfinished {
		return err
	}
	if in.Replay {
		return s.held.settleAll()
	}
	return s.settle(step)
}

// settle asks for another step if it has not got to the oldest record that is held.
func (s *debouncer) settle(step *step) error {
	settled, err := s.held.settle(settleLimit)
	step.out.Unfinished = !settled
	return err
}

// release sends the records that are due, once all input below position has been taken.
func (s *debouncer) release(step *step, position int64) error {
	if position < step.End.Offset { //rule:quiet-needs-end
		return nil
	}
	for {
		// Settling can only make the deadline later.
		if dueMs, _ := s.held.dueMs(); dueMs > step.End.TimeMs {
			return nil
		}
		if err := s.settle(step); err != nil || step.out.Unfinished {
			return err
		}
		dueMs, waited := s.held.dueMs()
		if dueMs > step.End.TimeMs {
			return nil
		}
		if step.out.Unfinished = step.out.Full(); step.out.Unfinished {
			return nil
		}
		b, err := s.held.next(waited)
		if err != nil {
			return err
		}
		if sent, err := s.send(step, b); err != nil || !sent {
			return err
		}
		if err := s.held.end(b); err != nil {
			return err
		}
	}
}

// send reports false if the burst's record has to wait for room, or for a commit.
func (s *debouncer) send(step *step, b *burst) (sent bool, _ error) {
	record, err := s.recordOf(step, b)
	if err != nil || step.out.Unfinished {
		return false, err
	}
	reason := step.out.Refuses(&record)
	committed := step.Committed && step.out.Next == step.Mark.Input //rule:refused-from-commit
	switch {
	case reason == "":
	case s.options.DeadLetterTopic == "":
		return false, step.out.Divert(&record, reason)
	case !committed:
		return false, nil
	}
	step.out.Tick(step.WallMs)
	if s.note = appendNote(s.note[:0], &b.last); reason != "" {
		step.out.ReleaseRefused(&record, s.note, reason)
	} else {
		step.out.Release(&record, false, s.note)
	}
	return true, nil
}

// recordOf returns a burst's record, valid until the next step. If there is no room for it,
// it asks for another step instead.
func (s *debouncer) recordOf(step *step, b *burst) (stream.Record, error) {
	if step.out.Unfinished = !s.held.store.Reserve(int64(len(b.item))); step.out.Unfinished {
		return stream.Record{}, nil
	}
	item := b.item
	if b.inLasts == nil {
		item = s.copies.Add(item)
	}
	record, tag, err := readRecord(item, s.headers)
	s.headers = record.Headers
	step.out.Tag(record.Offset, tag)
	return record, err
}

func (s *debouncer) take(step *step, record *stream.Record, tag []byte) error {
	if err := s.ids.Identify(record, &s.id); err != nil {
		return s.withoutID(step, record, err)
	}
	last := arrival{id: store.Sum(s.id.Bytes), offset: record.Offset, readMs: step.WallMs, clock: step.out.Clock}
	if step.Replay {
		last.readMs = min(last.readMs, step.Mark.ReadBy(record.Offset)) //rule:replay-keeps-deadline
	}
	b, err := s.held.find(last.id)
	if b != nil && err == nil && !step.Replay {
		err = s.supersede(step, b)
	}
	if err != nil || step.out.Unfinished {
		return err
	}
	step.out.Saw(last.id, record.Offset)
	s.held.hold(b, last, record, tag)
	return nil
}

// supersede sends a burst's record where such records go, if anywhere.
func (s *debouncer) supersede(step *step, b *burst) error {
	// A batch that was published in part may have sent it. That superseded the same
	// record, since nothing is released until the input is read beyond that batch.
	sentAlready := step.out.Reported[step.out.Next-1] //rule:superseded-once
	if !sentAlready && (s.options.Observe || s.options.DuplicatesTopic != "") {
		record, err := s.recordOf(step, b)
		if err != nil || step.out.Unfinished {
			return err
		}
		if err := step.out.Supersede(&record, s.options.Observe); err != nil {
			return err
		}
	}
	step.out.Counts.Duplicates++
	return nil
}

func (s *debouncer) withoutID(step *step, record *stream.Record, why error) error {
	// A replay does not get the records that were sent on arrival, unless a stop was accepted.
	excused := func(r mark.Resolution) bool {
		return r.Cause == offsets.OutputDeleted || r.Skipped.Start <= record.Offset && record.Offset < r.Skipped.End
	}
	switch {
	case !field.IsUnusable(why):
		return fmt.Errorf("taking the id of input offset %d: %w", record.Offset, why)
	case !step.Replay:
		return step.out.Reject(record, stage.Policy(s.options.OnBadRecord), why)
	case errors.Is(why, field.ErrUnknownSchema) && !slices.ContainsFunc(step.Mark.Resolved, excused):
		return setting.SchemaRegistry.Errorf("input offset %d had an id when it was read, but %w now; check the registry's address, or restore the schema", record.Offset, why)
	}
	return nil
}

func (s *debouncer) Remember(_ *stream.Record, header *offsets.Provenance) error {
	note, released := mark.Released(header)
	if _, superseded := header.DuplicateOf(); superseded || !released {
		return nil
	}
	offset, id, err := parseNote(note)
	if err != nil {
		return mark.Unreadable(fmt.Sprintf("a record that was released at input offset %d", header.Offset), err)
	}
	// A store that is behind may hold an earlier record, since a replay skips what no longer matters.
	b, err := s.held.find(id)
	if err != nil || b == nil || b.last.offset > offset { //rule:release-frees-earlier
		return err
	}
	if err := s.held.end(b); err != nil {
		return err
	}
	return s.held.settleAll()
}

func (s *debouncer) Holding(at mark.Mark) (mark.Held, int64) {
	held := mark.Held{From: at.Input, Clock: at.Clock, Records: s.held.Records}
	if oldest := s.held.oldest(); oldest != nil {
		held.From, held.Clock = oldest.offset, oldest.clock
	}
	dueMs, _ := s.held.dueMs()
	return held, dueMs
}
