package simulation

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

var assembleReaches = slices.Concat(holdingReaches, []string{
	"complete", "incomplete", "failed", "late part", "invalid part", "repeat of a held part", "repeat of a sent part", "id used again",
})

type assembleWorkload struct {
	holdingWorkload
	options assemble.Options
	// windows are those that any process has had, in milliseconds.
	windows []int64
}

func newAssembleWorkload(w *world) workload {
	return &assembleWorkload{holdingWorkload: newHoldingWorkload(w)}
}

func (a *assembleWorkload) record() stream.Record {
	record, total := a.dedupWorkload.record(), 3
	if len(record.Key) > 0 {
		total = 1 + int(record.Key[len(record.Key)-1])%4
	}
	if a.oneIn(30) {
		total++
	}
	record.Value = append(record.Value, ';')
	record.Headers = append(record.Headers,
		stage.TextHeader("part", strconv.Itoa(1+a.random.IntN(total))), stage.TextHeader("total", strconv.Itoa(total)))
	return record
}

func (a *assembleWorkload) settings(final bool) stream.Stage {
	if a.drawRoutes(final) {
		a.options = assemble.Options{
			ID: []string{"key"}, Part: "header:part", Total: "header:total", Timeout: a.hold,
			Window:          pick(a.world, assemble.NoWindow, 500*time.Millisecond, 2*time.Second, time.Minute),
			IncompleteTopic: pick(a.world, "", incompleteTopic, deadLetterTopic),
		}
		a.windows = append(a.windows, max(a.options.Window.Milliseconds(), 0))
	}
	a.options.OnBadRecord, a.options.DeadLetterTopic = a.policy, a.deadLetter
	a.notes.trace("  with %+v", a.options)
	return assemble.New(a.options)
}

// joined is a message in the model.
type joined struct {
	first, newestMs int64
	total           int
	parts           map[int]stream.Record
	// sent is nil while it waits.
	sent *result
}

// assembleModel follows docs/stages.md, one record at a time. The results tell it
// only when each message was sent, and where each began.
type assembleModel struct {
	*assembleWorkload
	messages map[string]*joined
	singles  map[int64]*result
	results  []*result
	firsts   map[*result]int64
	clock    int64
}

func (a *assembleWorkload) check(h *history) error {
	m := &assembleModel{assembleWorkload: a, messages: map[string]*joined{}, singles: map[int64]*result{}, firsts: map[*result]int64{}}
	for _, r := range slices.Concat(h.results(outputTopic), h.results(deadLetterTopic), h.results(incompleteTopic)) {
		if earlier := m.singles[r.position]; r.released {
			m.results = append(m.results, r)
		} else if m.singles[r.position] = r; earlier != nil {
			return fmt.Errorf("REPEATED: input offset %d is at %v and again at %v", r.position, earlier, r)
		}
	}
	slices.SortStableFunc(m.results, func(a, b *result) int { return cmp.Compare(a.position, b.position) })
	end := h.done()
	if len(m.results) > 0 {
		end = max(end, m.results[len(m.results)-1].position+1)
	}
	for _, record := range h.records[inputTopic] {
		if err := m.sendBefore(record.Offset); err != nil || record.Offset >= end {
			return cmp.Or(err, m.checkLeft())
		}
		if err := m.take(record); err != nil {
			return fmt.Errorf("input offset %d (key %q, timestamp %d): %w", record.Offset, record.Key, record.TimestampMs, err)
		}
	}
	return cmp.Or(m.sendBefore(end), m.checkLeft())
}

func (m *assembleModel) checkLeft() error {
	for _, id := range slices.Sorted(maps.Keys(m.messages)) {
		if j := m.messages[id]; j.sent == nil && j.first < m.history.done() {
			return fmt.Errorf("LOST: the message that input offset %d began was never sent", j.first)
		}
	}
	return nil
}

func headerNumber(record stream.Record, name string) int {
	n, _ := strconv.Atoi(string(record.Header(name)))
	return n
}

func (m *assembleModel) take(record stream.Record) error {
	id, part, total := string(record.Key), headerNumber(record, "part"), headerNumber(record, "total")
	j := m.messages[id]
	if j != nil && j.sent != nil && m.unsettled(record) {
		return nil
	}
	if single := m.singles[record.Offset]; single != nil {
		return cmp.Or(checkSingle(single, record), m.judgeSingle(record, single, j))
	}
	if record.Key == nil {
		return errors.New("LOST: it has no id and is in no destination")
	}
	if j == nil || j.sent != nil && m.begins(record) {
		if j != nil {
			if m.notes.count("id used again"); max(m.clock, record.TimestampMs)-min(j.newestMs, m.history.writtenMs[j.first]+hourMs) < slices.Min(m.windows) && slices.Min(m.windows) > 0 {
				return fmt.Errorf("REPEATED: it began a message within the window of %v", j.sent)
			}
		}
		j = &joined{first: record.Offset, total: total, parts: map[int]stream.Record{}}
		m.messages[id] = j
	}
	_, repeated := j.parts[part]
	switch {
	case total != j.total:
		return errors.New("LOST: its total disagrees, and it is in no destination")
	case j.sent != nil && (!repeated || !m.mayCover(j, record)):
		return fmt.Errorf("LOST: it is no repeat of a part of %v", j.sent)
	case j.sent != nil:
		m.notes.count("repeat of a sent part")
	case repeated:
		m.notes.count("repeat of a held part")
	default:
		j.parts[part], j.newestMs = record, max(j.newestMs, record.TimestampMs)
	}
	return nil
}

// mayCover reports whether a message can still have been remembered.
func (m *assembleModel) mayCover(j *joined, record stream.Record) bool {
	atMs := max(j.sent.clock, j.newestMs)
	if j.sent.status() == "incomplete" {
		atMs = max(atMs, j.sent.sentMs)
	}
	return slices.Max(m.windows) > 0 && max(m.clock, record.TimestampMs)-atMs < slices.Max(m.windows)
}

// begins reports whether a record is the first of a later result.
func (m *assembleModel) begins(record stream.Record) bool {
	return slices.ContainsFunc(m.results, func(r *result) bool { return r.position >= record.Offset && m.firstOf(r) == record.Offset })
}

// unsettled reports whether a record may belong to a message that was still held
// when the history stopped.
func (m *assembleModel) unsettled(record stream.Record) bool {
	return record.Offset >= m.history.done() && !m.begins(record) &&
		!slices.ContainsFunc(m.results, func(r *result) bool { return bytes.Equal(r.Key, record.Key) })
}

// firstOf returns the input offset that began a result's message.
func (m *assembleModel) firstOf(r *result) int64 {
	if _, known := m.firsts[r]; !known {
		m.firsts[r] = m.findFirst(r)
	}
	return m.firsts[r]
}

func (m *assembleModel) findFirst(r *result) int64 {
	if source := string(r.Header(stage.SourceHeader)); source != "" {
		first, _ := strconv.ParseInt(source[strings.LastIndex(source, "/")+1:], 10, 64)
		return first
	}
	values := bytes.SplitAfter(r.Value, []byte(";"))
	for _, record := range m.history.records[inputTopic] {
		if slices.ContainsFunc(values, func(value []byte) bool { return bytes.Equal(value, record.Value) }) {
			return record.Offset
		}
	}
	return -1
}

func (m *assembleModel) judgeSingle(record stream.Record, r *result, j *joined) error {
	part := headerNumber(record, "part")
	switch {
	case r.topic == deadLetterTopic && (m.history.sideTorn || m.history.markLost):
		// What it disagreed with may have been lost with its transaction.
	case r.status() != "late" && (record.Key == nil || j != nil && j.total != headerNumber(record, "total")):
		m.notes.count("invalid part")
	case j == nil || j.sent == nil || j.parts[part].Value != nil || !m.mayCover(j, record):
		return fmt.Errorf("it went to %v alone, without cause", r)
	case r.status() == "late":
		m.notes.count("late part")
		j.parts[part] = record
	case !refusable(record):
		return fmt.Errorf("it went to %v, although the output would take it", r)
	}
	return nil
}

func (m *assembleModel) sendBefore(offset int64) error {
	for ; len(m.results) > 0 && m.results[0].position < offset; m.results = m.results[1:] {
		r := m.results[0]
		if err := m.send(r); err != nil {
			return fmt.Errorf("%v (%s): %w", r, r.status(), err)
		}
		m.clock = max(m.clock, r.clock)
		m.notes.count(r.status())
	}
	return nil
}

func (m *assembleModel) send(r *result) error {
	var j *joined
	for _, waiting := range m.messages {
		if waiting.sent == nil && waiting.first == m.firstOf(r) {
			j = waiting
		}
	}
	if j == nil {
		return errors.New("REPEATED: no such message was waiting")
	}
	var value []byte
	var missing []string
	for number := 1; number <= j.total; number++ {
		if value = append(value, j.parts[number].Value...); j.parts[number].Value == nil {
			missing = append(missing, strconv.Itoa(number))
		}
	}
	j.sent = r
	switch valueless := r.Header(stage.ErrorHeader) != nil || r.Header(stage.OmittedHeader) != nil; {
	case string(r.Header("dedup-missing")) != strings.Join(missing, ","), (r.status() == "incomplete") != (len(missing) > 0):
		return fmt.Errorf("it should lack parts %v", missing)
	case valueless && len(value) < recordLimit && j.newestMs <= m.history.writtenMs[j.first]+hourMs:
		return errors.New("LOST: it has no value, without cause")
	case !valueless && !bytes.Equal(r.Value, value):
		return fmt.Errorf("its value is %.80q, not %.80q", r.Value, value)
	case len(missing) > 0:
		return m.checkTimeout(j, r)
	}
	return nil
}

// checkTimeout requires that all input written before the deadline had been read.
func (m *assembleModel) checkTimeout(j *joined, r *result) error {
	deadlineMs := m.history.writtenMs[j.first] + m.hold.Milliseconds()
	unread := slices.ContainsFunc(m.history.records[inputTopic], func(record stream.Record) bool {
		return record.Offset > r.position && m.history.writtenMs[record.Offset] < deadlineMs
	})
	if r.sentMs < deadlineMs || unread {
		return errors.New("it timed out early")
	}
	return nil
}
