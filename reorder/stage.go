package reorder

import (
	"fmt"
	"strconv"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// sorter sorts one partition. A released record's header has its time, as the partition
// clock, and its input offset. Every held record that sorts before that pair has been
// released too, which is all that recovery needs to know.
type sorter struct {
	options Options
	times   timeRule
	queue   queue

	headers []stream.Header
	note    []byte
}

func (s *sorter) Process(in *stage.Input, out *stage.Effects) error {
	s.queue.copies.Reset()
	s.queue.store.Unreserve()
	clear(s.headers) // They would keep the last record alive.
	delayMs := s.options.Delay.Milliseconds()
	upToMs := s.queue.EventMs - delayMs
	if len(in.Records) == 0 && in.CaughtUpMs >= s.dueMs(&in.Mark) {
		// A record from the future waits for its time, or it would make the present late.
		upToMs = max(upToMs, in.CaughtUpMs)
	}
	for i := 0; ; i++ {
		if !in.Replay {
			if err := s.release(upToMs, out); err != nil {
				return err
			}
		}
		if i == len(in.Records) || out.Unfinished {
			return s.queue.store.Spill()
		}
		out.Next = in.Records[i].Offset
		if err := s.take(in, &in.Records[i], out); err != nil {
			return err
		}
		out.Next, upToMs = out.Next+1, s.queue.EventMs-delayMs
		out.Counts.In++
	}
}

func (s *sorter) take(in *stage.Input, record *stream.Record, out *stage.Effects) error {
	timeMs, err := s.times.take(record)
	unusable := err != nil && field.IsUnusable(err)
	switch {
	case err != nil && !unusable:
		return err
	case in.Replay && (unusable || timeMs < out.Clock):
	case unusable:
		return out.Reject(record, stage.Policy(s.options.OnBadRecord), err)
	case timeMs < out.Clock:
		return s.outOfOrder(record, "late", timeMs, out)
	case !in.Replay && timeMs > in.WallMs+stage.MaxFutureMs:
		return s.outOfOrder(record, "future", timeMs, out)
	default:
		s.queue.add(timeMs, record)
		s.queue.EventMs = max(s.queue.EventMs, min(timeMs, in.WallMs))
	}
	return nil
}

// outOfOrder sends a record on at once. It moves no clock.
func (s *sorter) outOfOrder(record *stream.Record, status string, timeMs int64, out *stage.Effects) error {
	if s.options.OnLate == dedup.DeadLetter {
		why := "is over an hour ahead"
		if timeMs < out.Clock {
			why = "is before that of a record already sent, " + units.FormatTime(out.Clock)
		}
		out.DeadLetter(record, out.Clock, nil, fmt.Sprintf("%s: its time, %s, %s", status, units.FormatTime(timeMs), why))
	} else if _, err := out.Pass(record, status); err != nil {
		return err
	}
	out.Counts.Late++
	return nil
}

func (s *sorter) release(upToMs int64, out *stage.Effects) error {
	for s.queue.Records > 0 {
		first := s.queue.first()
		if first.TimeMs > upToMs {
			break
		}
		if out.Unfinished = out.Full(); out.Unfinished {
			break
		}
		room, err := s.queue.reserveFirst()
		if out.Unfinished = !room; err != nil || !room {
			return err
		}
		record, err := s.queue.firstRecord(s.headers)
		if err != nil {
			return err
		}
		s.headers = record.Headers
		if reason := out.Refuses(&record); reason != "" {
			if err := out.Divert(&record, reason); err != nil {
				return err
			}
		} else {
			out.Tick(first.TimeMs)
			s.note = strconv.AppendInt(s.note[:0], first.Offset, 10)
			out.Release(&record, false, s.note)
		}
		if err := s.queue.dropFirst(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) Remember(record *stream.Record, header *offsets.Provenance) error {
	note, released := mark.Released(header)
	if !released {
		return nil
	}
	offset, err := strconv.ParseInt(string(note), 10, 64)
	if err != nil {
		return mark.Unreadable(fmt.Sprintf("output offset %d", record.Offset), err)
	}
	for last := (key{header.Clock, offset}); err == nil && s.queue.Records > 0 && !last.before(s.queue.first()); {
		err = s.queue.dropFirst()
	}
	return err
}

func (s *sorter) Holding(at mark.Mark) (mark.Held, int64) {
	held := mark.Held{From: at.Input, Clock: at.Clock, Records: s.queue.Records}
	if held.Records > 0 {
		held.From = s.queue.oldest()
	}
	return held, s.dueMs(&at)
}

func (s *sorter) dueMs(m *mark.Mark) int64 {
	if s.queue.Records == 0 {
		return mark.Never
	}
	return max(m.ReadBy(m.Input-1)+s.options.Delay.Milliseconds(), s.queue.first().TimeMs)
}
