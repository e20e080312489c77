package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// fate is a record in a destination.
type fate struct {
	stream.Record
	topic string
	clock int64
	note  string
}

// provenance splits the last header, without the code that wrote it.
func provenance(record stream.Record) (source, clock int64, note string) {
	fields := append(strings.Split(string(record.Header(offsets.HeaderName)), ";"), make([]string, 8)...)
	source, _ = strconv.ParseInt(fields[5], 10, 64)
	clock, _ = strconv.ParseInt(fields[6], 10, 64)
	return source, clock, fields[7]
}

func noteOf(record stream.Record) string {
	_, _, note := provenance(record)
	return note
}

// dedupModel is the promise of docs/guarantee.md, one record at a time. Of the
// marks it believes only where the pipeline began and when a window took over.
type dedupModel struct {
	*dedupWorkload
	fates map[int64]fate
	// loose says that the history has lost the record of its windows or of what
	// it learned. An id must then still not pass twice within the shortest
	// window, and only an id that came before may be dropped.
	loose bool
	// guessed says that input may have replaced deleted output under a window
	// or a first clock other than its own, which only the lost mark knew. An id may then repeat.
	guessed bool

	windowMs, clock int64
	// passedAt is the clock when each remembered id passed, or -1.
	passedAt map[string]int64
	// learned are the ids before the origin, and passed those in the output.
	learned, passed map[string]bool
	// unsure are the ids of edits that may not have lasted. They may pass or not.
	unsure map[string]bool
}

func (d *dedupWorkload) check(h *history) error {
	if len(h.marks) == 0 {
		return errors.New("nothing was ever committed")
	} else if h.origin() == nil {
		return nil // Only an edit has had the partition, and judgeEnd has excused the stop.
	}
	m := d.newModel()
	d.notes.count(map[bool]string{false: "judged exactly", true: "judged loosely"}[m.loose])
	end, err := m.gather(h)
	if err != nil {
		return err
	}
	return m.walk(h, end)
}

func (d *dedupWorkload) newModel() *dedupModel {
	h := d.history
	m := &dedupModel{
		dedupWorkload: d, fates: map[int64]fate{}, clock: -1,
		passedAt: map[string]int64{}, learned: map[string]bool{}, passed: map[string]bool{},
	}
	windows := d.ever(func(o dedup.Options) bool { return o.Window != d.used[0].Window })
	m.loose = h.markLost && windows || d.begin.Learn && (h.markLost || windows || h.starts[inputTopic] > 0)
	m.guessed = h.markLost && (windows || d.begin.Learn) && h.outputLost()
	// The input replaces all of a compacted output, and shows neither the wall
	// clock nor the policy of its time.
	if h.compacted && (h.hasEarlyTimestamp() || d.ever(func(o dedup.Options) bool { return o.OnBadRecord != d.used[0].OnBadRecord })) {
		m.loose, m.guessed = true, true
	}
	return m
}

// gather finds each record's destination, and the offset below which every
// record must have been dealt with.
func (m *dedupModel) gather(h *history) (end int64, err error) {
	for _, topic := range []string{duplicatesTopic, deadLetterTopic, outputTopic} {
		// Only the marks name a side topic that is no longer in the settings.
		forgettable := h.markLost && m.changesRoutes()
		for _, record := range h.records[topic] {
			source, clock, note := provenance(record)
			earlier, again := m.fates[source]
			// A report that no mark has passed is judged again.
			if again && earlier.topic == duplicatesTopic && (h.sideTorn || h.markLost) && !strings.HasPrefix(note, "duplicate") {
				m.notes.count("report withdrawn")
			} else if again && (earlier.topic == outputTopic || !forgettable) {
				return 0, fmt.Errorf("input offset %d is at %s@%d and again at %s@%d", source, earlier.topic, earlier.Offset, topic, record.Offset)
			}
			m.fates[source] = fate{record, topic, clock, note}
			if topic == outputTopic {
				if source < end {
					return 0, fmt.Errorf("input offset %d follows %d in the output", source, end-1)
				}
				end = source + 1
			}
		}
	}
	return max(end, h.lastMark().Input), nil
}

func (m *dedupModel) changesRoutes() bool {
	return m.ever(func(o dedup.Options) bool {
		return o.DeadLetterTopic != m.used[0].DeadLetterTopic || o.DuplicatesTopic != m.used[0].DuplicatesTopic
	})
}

func (m *dedupModel) walk(h *history, end int64) error {
	origin, marks, judged := h.origin(), m.beginEdits(h), int64(0)
	m.windowMs = origin.Windows[0].LengthMs
	if m.loose {
		for _, options := range m.used {
			m.windowMs = min(m.windowMs, stage.WindowMs(options.Window))
		}
	}
	for _, record := range h.records[inputTopic] {
		if record.Offset < origin.Input {
			if err := m.skip(record, origin); err != nil {
				return err
			}
			continue
		}
		for ; !m.loose && len(marks) > 0 && marks[0].Input <= record.Offset; marks = marks[1:] {
			m.setWindow(marks[0].Window(marks[0].Input).LengthMs)
			m.obey(marks[0])
		}
		if record.Offset < end {
			judged++
			if err := m.judge(record); err != nil {
				return fmt.Errorf("input offset %d (key %q, timestamp %d): %w", record.Offset, record.Key, record.TimestampMs, err)
			}
		}
		delete(m.fates, record.Offset)
	}
	if len(m.fates) > 0 {
		return fmt.Errorf("input offsets %v were sent, but are no committed input from the origin on", slices.Sorted(maps.Keys(m.fates)))
	}
	return m.checkCounts(h, judged)
}

// checkCounts allows for commits that no process saw succeed, and for records
// that are read again after the mark is lost.
func (m *dedupModel) checkCounts(h *history, judged int64) error {
	if m.rates[markerSkipped] > 0 {
		return nil // An abort can take back a commit that was counted.
	}
	if outputs := int64(len(h.records[outputTopic])); h.counted.Out > outputs || !h.markLost && h.counted.In > judged {
		return fmt.Errorf("the processes counted %+v, but %d were read and %d written", h.counted, judged, outputs)
	}
	// What a shared producer has committed ahead of an offset is not counted after a crash.
	if h.markLost || m.rates[callFails]+m.rates[lateEnd] > 0 || len(m.producers) > 0 {
		return nil
	}
	if m.notes.count("counts were exact"); h.counted.In != judged {
		return fmt.Errorf("the processes counted %d of %d records", h.counted.In, judged)
	}
	return nil
}

// skip takes a record before the origin.
func (m *dedupModel) skip(record stream.Record, origin *mark.Mark) error {
	if !m.begin.Latest && (m.begin.TimeMs == 0 || record.TimestampMs >= m.begin.TimeMs) {
		return fmt.Errorf("the pipeline began at input offset %d, after offset %d", origin.Input, record.Offset)
	}
	if !m.begin.Learn {
		return nil
	}
	m.learned[string(record.Key)] = true
	if m.loose || record.Offset < origin.Learned.Start || origin.Learned.Empty() {
		return nil
	}
	if now := m.now(record, origin.Learned.WallMs); record.Key == nil && m.used[0].OnBadRecord == dedup.Pass || record.Key != nil && !m.remembers(record, now) {
		m.pass(record, now)
	}
	return nil
}

func (m *dedupModel) setWindow(windowMs int64) {
	if windowMs != m.windowMs {
		m.notes.count("window changed")
		maps.DeleteFunc(m.passedAt, func(_ string, at int64) bool { return at >= 0 && m.clock-at >= m.windowMs })
		m.windowMs = windowMs
	}
}

// now is when a record is judged, if the wall clock reads wallMs.
func (m *dedupModel) now(record stream.Record, wallMs int64) int64 {
	if record.TimestampMs > wallMs+hourMs {
		return m.clock
	}
	return max(m.clock, min(record.TimestampMs, wallMs))
}

func (m *dedupModel) remembers(record stream.Record, now int64) bool {
	at, ok := m.passedAt[string(record.Key)]
	return ok && (at < 0 || now-at < m.windowMs)
}

func (m *dedupModel) pass(record stream.Record, now int64) {
	if m.clock < 0 {
		for id, at := range m.passedAt {
			if at < 0 {
				m.passedAt[id] = now
			}
		}
	}
	if m.clock = now; record.Key != nil {
		m.passedAt[string(record.Key)] = now
	}
}

func (m *dedupModel) judge(record stream.Record) error {
	f, sent := m.fates[record.Offset]
	if sent && !carries(f, record) {
		return fmt.Errorf("it was changed on its way to %s@%d", f.topic, f.Offset)
	}
	// The wall clock stood somewhere between the record's writing and now.
	earliest, latest := m.now(record, m.history.writtenMs[record.Offset]), m.now(record, wallMs())
	switch {
	case f.topic == deadLetterTopic:
		return m.judgeDeadLetter(record, f)
	case f.topic == outputTopic && f.note == "":
		if f.clock < earliest || f.clock > latest && !m.loose || f.clock > m.history.seenMs[f.Offset] {
			return fmt.Errorf("it passed at clock %d, not between %d and %d", f.clock, earliest, latest)
		}
		if m.remembers(record, f.clock) && !m.guessed && !m.unsure[string(record.Key)] && (!m.loose || m.passedAt[string(record.Key)] >= 0) {
			return fmt.Errorf("REPEATED: it passed at clock %d, and its id at %d, with a window of %d", f.clock, m.passedAt[string(record.Key)], m.windowMs)
		}
		if record.Key != nil && m.passed[string(record.Key)] {
			m.notes.count("id passed again after the window")
		}
		m.passed[string(record.Key)] = true
		m.pass(record, f.clock)
		return nil
	}
	return m.judgeDuplicate(record, f, earliest)
}

func (m *dedupModel) judgeDuplicate(record stream.Record, f fate, now int64) error {
	id := string(record.Key)
	if record.Key == nil || !m.remembers(record, now) && !m.unsure[id] && (!m.loose || !m.passed[id] && !m.learned[id]) {
		return fmt.Errorf("LOST: it is no duplicate at clock %d with a window of %d (its id passed at %d), but went to %q", now, m.windowMs, m.passedAt[id], f.topic)
	}
	if !m.passed[id] {
		m.notes.count("duplicate of a learned id")
	}
	m.notes.count("duplicate " + map[string]string{outputTopic: "observed", duplicatesTopic: "reported", "": "dropped"}[f.topic])
	if f.topic == "" && !m.ever(func(o dedup.Options) bool { return !o.Observe && o.DuplicatesTopic == "" }) {
		return errors.New("LOST: the duplicate is in no destination")
	}
	return nil
}

func (m *dedupModel) judgeDeadLetter(record stream.Record, f fate) error {
	// The limit of the guarantee for learning: with no mark, only the dead letter shows that an id did not pass.
	if m.begin.Learn && m.history.markLost && m.ever(func(o dedup.Options) bool { return o.DeadLetterTopic == "" }) {
		m.learned[string(record.Key)] = true
	}
	switch {
	case f.Header(stage.OmittedHeader) != nil && refusable(record):
		m.notes.count("dead letter without its record")
	case f.note == stage.RefusedNote && refusable(record):
		m.notes.count("refused record dead-lettered")
	case f.note == stage.NoIDNote && record.Key == nil:
		m.notes.count("bad record dead-lettered")
	default:
		return errors.New("LOST: it was dead-lettered without cause")
	}
	return nil
}

// carries reports whether a destination holds the record as it should.
func carries(f fate, record stream.Record) bool {
	if f.Header(stage.OmittedHeader) != nil {
		return f.topic != outputTopic && refusable(record)
	}
	sameHeader := func(a, b stream.Header) bool { return bytes.Equal(a.Name, b.Name) && bytes.Equal(a.Value, b.Value) }
	return bytes.Equal(f.Key, record.Key) && bytes.Equal(f.Value, record.Value) && (f.topic != outputTopic ||
		f.TimestampMs == record.TimestampMs && slices.EqualFunc(f.Headers[:len(f.Headers)-1], record.Headers, sameHeader))
}
