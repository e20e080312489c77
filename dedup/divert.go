package dedup

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// diverter deals with the records that do not simply pass.
type diverter struct {
	options Options
	note    []byte
}

// duplicate changes neither the store nor the clock, even when observing.
func (s *diverter) duplicate(step *step, record *stream.Record, winner int64) *offsets.Stop {
	if s.options.Observe || s.options.DuplicatesTopic != "" {
		s.note = strconv.AppendInt(append(s.note[:0], duplicateNote...), winner, 10)
	}
	switch {
	case step.out.Reported[record.Offset]:
	case s.options.Observe:
		if reason := step.out.Refuses(record); reason != "" {
			return s.refused(step, record, reason)
		}
		step.out.Emit(record, step.out.Clock, s.note)
	case s.options.DuplicatesTopic != "":
		step.out.Report(record, step.out.Clock, s.note, stream.Header{Name: winnerHeader, Value: strconv.AppendInt(nil, winner, 10)})
	}
	step.out.Counts.Duplicates++
	return nil
}

// badRecord is one that cannot be judged.
type badRecord struct {
	why error
	// hasID says that some other field is at fault.
	hasID bool
	// If it passes, it moves the clock to timeMs and gets the note.
	timeMs int64
	note   string
}

// withoutID applies the policy for bad records.
func (s *diverter) withoutID(step *step, record *stream.Record, bad badRecord) *offsets.Stop {
	why, note, letterNote, lack := bad.why, bad.note, stage.NoIDNote, "no usable id"
	if bad.hasID {
		lack = "no usable field to judge it by"
	}
	if errors.Is(why, field.ErrUnknownSchema) {
		letterNote, note = stage.UnknownSchemaNote, strings.TrimSuffix(stage.UnknownSchemaNote+";"+note, ";")
	}
	switch reason := step.out.Refuses(record); {
	case step.Replay && s.options.OnBadRecord != Pass:
	case s.options.OnBadRecord == Stop:
		return &offsets.Stop{
			Cause:  offsets.BadRecord,
			Detail: fmt.Sprintf("the record at input offset %d has %s: %v", record.Offset, lack, why),
			WayOut: stage.BadRecordWayOut,
		}
	case s.options.OnBadRecord == DeadLetter:
		step.out.DeadLetter(record, step.out.Clock, []byte(letterNote), lack+": "+why.Error())
	case reason != "":
		return s.refused(step, record, reason)
	default:
		step.out.Tick(judgedAt(bad.timeMs, step.out.Clock, step.WallMs))
		s.note = append(s.note[:0], note...)
		step.out.Emit(record, step.out.Clock, s.note)
	}
	step.out.Counts.Bad++
	step.out.Counts.Reason = why
	return nil
}

// refused does not remember the id: a later record that has it may fit.
func (s *diverter) refused(step *step, record *stream.Record, reason string) *offsets.Stop {
	if s.options.DeadLetterTopic == "" || s.options.OnBadRecord == Stop {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("the record at input offset %d cannot be written: %s", record.Offset, reason),
			WayOut: "change that setting, or set a dead-letter topic, and start again; or run `dedup resolve` to skip that record",
		}
	}
	step.out.Replayable = record.Offset + 1
	step.out.DeadLetter(record, step.out.Clock, []byte(stage.RefusedNote), reason)
	return nil
}

// late keeps a record from passing, under a policy other than Pass. It changes neither the store nor the clock.
func (s *diverter) late(step *step, record *stream.Record, timeMs, nowMs int64) *offsets.Stop {
	why := func() string {
		return fmt.Sprintf("late: its time, %s, is more than a window before the partition's clock, %s", units.FormatTime(timeMs), units.FormatTime(nowMs))
	}
	switch {
	case s.options.OnLate == DeadLetter:
		step.out.DeadLetter(record, step.out.Clock, lateNote, why())
	case s.options.Observe:
		if reason := step.out.Refuses(record); reason != "" {
			return s.refused(step, record, reason)
		}
		step.out.Emit(record, step.out.Clock, lateNote)
	case s.options.DuplicatesTopic != "" && !step.out.Reported[record.Offset]:
		step.out.Report(record, step.out.Clock, lateNote, stage.TextHeader(stage.ErrorHeader, why()))
	}
	return nil
}
