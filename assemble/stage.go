package assemble

import (
	"fmt"
	"math"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// skipLimit bounds the finished messages that one step skips on the way to
// the oldest that waits.
const skipLimit = 4096

// assembler assembles one partition. A result covers every part of its id that had
// been read, and only results move the partition clock.
type assembler struct {
	options Options
	labels  labelRule
	pending *pending

	id, note []byte
	came     []int64
	parts    []Part
}

// step is the arguments of one Process.
type step struct {
	*stage.Input
	out *stage.Effects
}

func (s *assembler) Process(in *stage.Input, out *stage.Effects) error {
	s.pending.copies.Reset()
	s.pending.store.Unreserve()
	step := &step{in, out}
	if err := s.expire(step); err != nil || out.Unfinished {
		return err
	}
	for i := range in.Records {
		if out.Unfinished = out.Full(); out.Unfinished {
			return nil
		}
		record := &in.Records[i]
		out.Next = record.Offset + 1
		if err := s.takeOrReject(step, record); err != nil {
			out.Next = record.Offset
			return err
		}
		if out.Unfinished {
			out.Next = record.Offset // It waits for room.
			return nil
		}
		out.Counts.In++
	}
	if err := s.pending.store.Spill(); err != nil {
		return err
	}
	_, err := s.pending.skipFinished(skipLimit)
	return err
}

// expire sends the messages whose time is up, the oldest first.
func (s *assembler) expire(step *step) error {
	for {
		settled, err := s.pending.skipFinished(skipLimit)
		if step.out.Unfinished = !settled || step.out.Full(); err != nil || step.out.Unfinished || s.dueMs(&step.Mark) > step.CaughtUpMs {
			return err
		}
		m, _, err := s.pending.find(s.pending.oldest().id)
		if err != nil {
			return err
		}
		if m == nil {
			return fmt.Errorf("%w: the oldest message that waits has no entry", store.ErrDamaged)
		}
		if !s.makeRoom(step, m.bytes) {
			return nil
		}
		if err := s.finish(step, m); err != nil {
			return err
		}
	}
}

func (s *assembler) takeOrReject(step *step, record *stream.Record) error {
	switch err := s.take(step, record); {
	case err == nil || !field.IsUnusable(err):
		return err
	case step.Replay:
		return nil
	default:
		return step.out.Reject(record, stage.Policy(s.options.OnBadRecord), err)
	}
}

func (s *assembler) take(step *step, record *stream.Record) error {
	l, err := s.labels.read(record, &s.id)
	if err != nil {
		return err
	}
	m, last, err := s.pending.find(l.id)
	switch {
	case err != nil:
		return err
	case m == nil && last.covers(record.Offset, record.TimestampMs, &step.out.Time):
		return s.takeAfterRelease(step, record, l, &last)
	case m == nil:
		m = &message{id: l.id, total: l.total, first: record.Offset, clock: step.out.Clock, newestMs: stream.NoTimestamp}
		m.parts = make([]part, 0, min(l.total, usualParts))
	}
	if err := l.checkTotal(m.total); err != nil {
		return err
	}
	if _, repeated := m.position(l.index); repeated {
		step.out.Counts.Duplicates++
		return nil
	}
	finishes := int64(len(m.parts))+1 == m.total && !step.Replay
	if finishes && !s.makeRoom(step, m.bytes+int64(len(record.Value))) {
		return nil
	}
	if s.pending.add(m, l.index, record); finishes {
		return s.finish(step, m)
	}
	return nil
}

// makeRoom reports whether a message of this size can go out in this step, and
// otherwise asks for another.
func (s *assembler) makeRoom(step *step, bytes int64) bool {
	step.out.Unfinished = bytes <= s.options.MaxBytes && !s.pending.store.Reserve(bytes)
	return !step.out.Unfinished
}

// takeAfterRelease handles a part of a message that has already been released.
func (s *assembler) takeAfterRelease(step *step, record *stream.Record, l label, last *finished) error {
	if err := l.checkTotal(last.total); err != nil || step.Replay {
		return err
	}
	if last.partial {
		entry := last.partEntry(l.index)
		if seen, err := s.pending.lookUp(entry.Digest); err != nil {
			return err
		} else if seen.Offset == store.NotFound {
			return s.passLate(step, record, entry)
		}
	}
	step.out.Counts.Duplicates++
	return nil
}

func (s *assembler) passLate(step *step, record *stream.Record, entry store.Entry) error {
	passed, err := step.out.Pass(record, statusLate)
	if passed {
		s.pending.store.Add(entry)
		step.out.Counts.Late++
	}
	return err
}

func (s *assembler) Remember(record *stream.Record, header *offsets.Provenance) error {
	note, released := mark.Released(header)
	if !released {
		return s.rememberLate(record)
	}
	result, came, err := parseNote(note, header.Offset)
	if err != nil {
		return mark.Unreadable(fmt.Sprintf("the result of input offset %d", header.Offset), err)
	}
	m, last, err := s.pending.find(result.id)
	if err != nil || m != nil && m.first > result.decided || last.total > 0 && last.decided >= result.decided {
		return err // The store knows this result, and what came after it.
	}
	if m != nil {
		s.pending.remove(m)
	}
	s.remember(&result, came)
	_, err = s.pending.skipFinished(math.MaxInt)
	return err
}

func (s *assembler) remember(result *finished, came []int64) {
	s.pending.store.Add(result.entry())
	s.pending.Latest = max(s.pending.Latest, result.atMs)
	for _, index := range came {
		s.pending.store.Add(result.partEntry(index))
	}
}

func (s *assembler) rememberLate(record *stream.Record) error {
	if string(record.Header(stage.StatusHeader)) != statusLate {
		return nil
	}
	l, err := s.labels.read(record, &s.id)
	if err != nil {
		if field.IsUnusable(err) {
			return nil
		}
		return err
	}
	_, last, err := s.pending.find(l.id)
	if last.partial {
		s.pending.store.Add(last.partEntry(l.index))
	}
	return err
}

func (s *assembler) Holding(at mark.Mark) (mark.Held, int64) {
	held := mark.Held{From: at.Input, Clock: at.Clock, Latest: s.pending.Latest, Records: s.pending.Records}
	if oldest := s.pending.oldest(); oldest != nil {
		held.From, held.Clock = oldest.first, oldest.clock
	}
	return held, s.dueMs(&at)
}

func (s *assembler) dueMs(m *mark.Mark) int64 {
	if oldest := s.pending.oldest(); oldest != nil {
		return m.ReadBy(oldest.first) + s.options.Timeout.Milliseconds()
	}
	return mark.Never
}
