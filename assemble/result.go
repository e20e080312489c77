package assemble

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// The values of the status header.
const (
	statusComplete   = "complete"
	statusIncomplete = "incomplete"
	statusFailed     = "failed"
	statusLate       = "late"
)

const missingHeader = "dedup-missing"

var completeHeaders = []stream.Header{stage.TextHeader(stage.StatusHeader, statusComplete)}

// finish sends a message, whole or not, and frees it.
func (s *assembler) finish(step *step, m *message) error {
	record, failure, err := s.merge(step, m)
	if err != nil {
		return err
	}
	result := finished{id: m.id, total: m.total, decided: step.out.Next - 1, atMs: s.tick(step, m), partial: !m.complete()}
	s.came = s.came[:0]
	for i := 0; result.partial && i < len(m.parts); i++ {
		s.came = append(s.came, m.parts[i].index)
	}
	s.note = result.appendNote(s.note[:0], s.came)
	headers := completeHeaders
	if result.partial || failure != "" {
		headers = s.errorHeaders(step, m, failure)
		step.out.Counts.Incomplete++
	}
	step.out.Release(&record, result.partial, s.note, headers...)
	s.dropParts()
	s.pending.remove(m)
	s.remember(&result, s.came)
	return nil
}

// tick moves the partition clock, never past the wall clock, and returns the
// time at which the message counts as finished.
func (s *assembler) tick(step *step, m *message) (atMs int64) {
	newestMs, believedMs := m.newestMs, step.WallMs+stage.MaxFutureMs
	if newestMs < 0 {
		newestMs = step.WallMs
	}
	if newestMs <= believedMs {
		step.out.Tick(min(newestMs, step.WallMs))
	}
	if atMs = max(step.out.Clock, min(newestMs, believedMs)); !m.complete() {
		return max(atMs, step.WallMs)
	}
	return atMs
}

// merge returns the message's record, and the reason if its value could not be merged.
func (s *assembler) merge(step *step, m *message) (record stream.Record, failure string, err error) {
	count := len(m.parts)
	if m.bytes > s.options.MaxBytes {
		failure = fmt.Sprintf("its parts have %d bytes, and the limit of a message is %d", m.bytes, s.options.MaxBytes)
	}
	refusal := step.out.Refusal(m.first)
	if refusal != "" && failure == "" {
		failure = "it cannot be written: " + refusal
	}
	if failure != "" {
		count = 1
	}
	if fit, err := s.loadParts(m, count); err != nil {
		return record, "", err
	} else if !fit {
		failure = cmp.Or(failure, "the keys and headers of its parts take more than "+units.FormatSize(largestMaxBytes))
	}
	record = s.parts[0].Record
	if record.Offset, record.Value = m.first, nil; refusal != "" {
		record.TimestampMs = step.WallMs // Its own may be what was wrong.
	}
	if failure == "" {
		record.Value, failure = s.mergeValues(step, Message{Parts: s.parts, Total: int(m.total)}, m.first)
	}
	if refusal != "" || !m.complete() && s.options.IncompleteTopic != "" {
		return record, failure, nil
	}
	if foreseen := step.out.Refuses(&record); foreseen != "" {
		record.Value, record.TimestampMs, failure = nil, step.WallMs, "it cannot be written: "+foreseen
	}
	return record, failure, nil
}

// loadParts brings a message's first parts into s.parts. MaxBytes bounds only
// their values, so it gives up if the rest of them is too large.
func (s *assembler) loadParts(m *message, count int) (fit bool, err error) {
	s.parts = slices.Grow(s.parts[:0], count)[:count]
	besides := 0
	for i := range s.parts {
		loaded := &s.parts[i]
		loaded.Number = int(m.parts[i].index + s.labels.firstNumber)
		if loaded.Record, err = s.pending.record(m.parts[i], loaded.Headers); err != nil {
			return false, err
		}
		if besides += len(loaded.Key) + stage.HeaderBytes(loaded.Headers); besides > largestMaxBytes {
			return false, nil
		}
	}
	return true, nil
}

// mergeValues calls Merge. If that fails, it concatenates the values and says why.
// A panic counts as a failure, or the same message would end the process at every start.
func (s *assembler) mergeValues(step *step, message Message, offset int64) (value []byte, failure string) {
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("Merge panicked on the message that begins at input offset %d: %.1000s\n%.8000s", offset, fmt.Sprint(cause), debug.Stack())
			// Counting it as a bad record puts the stack in the log.
			step.out.Counts.Bad, step.out.Counts.Reason = step.out.Counts.Bad+1, err
			value, failure = concat(message), err.Error()
		}
	}()
	value, err := s.options.Merge(message)
	if err != nil {
		return concat(message), fmt.Sprintf("its parts cannot be merged: %.1000s", err)
	}
	return value, ""
}

// dropParts lets the last message's records be freed, and keeps the slices.
func (s *assembler) dropParts() {
	for i := range s.parts {
		clear(s.parts[i].Headers)
		s.parts[i].Key, s.parts[i].Value = nil, nil
	}
}

func (s *assembler) errorHeaders(step *step, m *message, failure string) []stream.Header {
	headers := []stream.Header{stage.TextHeader(stage.StatusHeader, statusFailed)}
	if !m.complete() {
		headers = []stream.Header{stage.TextHeader(stage.StatusHeader, statusIncomplete), {Name: []byte(missingHeader), Value: s.missing(m)}}
	}
	if failure != "" {
		headers = append(headers, stage.TextHeader(stage.ErrorHeader, failure))
	}
	if m.complete() || s.options.IncompleteTopic == "" { // A side record has its source anyway.
		headers = append(headers, step.out.Source(m.first))
	}
	return headers
}

// missing lists the numbers of the parts that have not come, as in "2,4".
func (s *assembler) missing(m *message) (list []byte) {
	for index := range m.total {
		if _, came := m.position(index); !came {
			list = append(strconv.AppendInt(list, index+s.labels.firstNumber, 10), ',')
		}
	}
	return list[:len(list)-1]
}
