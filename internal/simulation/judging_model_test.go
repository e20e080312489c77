package simulation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/judgetest"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// judgingModel compares each record's fate with the verdict of a judgetest.Model. In a loose
// history any record may pass, and one may be dropped only if the output has all that it says.
type judgingModel struct {
	*dedupModel
	workload *judgingWorkload
	rules    *judgetest.Model
	// seen has the records so far, and skipped says how many of them are from before the origin.
	seen    []judgetest.Facts
	skipped int
	// preloaded are the ids that `dedup remember` was ever given.
	preloaded map[string]bool
	// observed are the ids of the records that were forwarded without passing. inDoubt are those
	// that the model cannot follow into another way of judging.
	observed []string
	inDoubt  map[string]bool
	// earlier are the ways before the present one.
	earlier []judgetest.Way
	// hidden says that the fate of some record has depended on more than the input.
	hidden bool
}

func (j *judgingWorkload) check(h *history) error {
	if len(h.marks) == 0 {
		return errors.New("nothing was ever committed")
	} else if h.origin() == nil {
		return nil // Only an edit has had the partition, and judgeEnd has excused the stop.
	}
	m := &judgingModel{dedupModel: j.newModel(), workload: j, preloaded: map[string]bool{}, inDoubt: map[string]bool{}}
	first := j.used[0]
	policies := j.ever(func(o dedup.Options) bool {
		return o.OnLate != first.OnLate || (o.OnBadRecord == dedup.Pass) != (first.OnBadRecord == dedup.Pass)
	})
	// Input that is judged again does not show the wall clock of its time, and only the mark has its policies.
	m.loose = m.loose || policies && h.markLost && h.replayed.Load() || h.compacted && j.soon > 0
	m.hidden = policies || h.markLost
	m.withdrawOldSides(h)
	end, err := m.gather(h)
	if err != nil {
		return err
	}
	return m.walk(h, end)
}

// withdrawOldSides leaves out what an earlier way had sent to a side topic ahead of its offset.
// The new way judges those records again.
func (m *judgingModel) withdrawOldSides(h *history) {
	fates := map[int64]int{}
	for _, record := range slices.Concat(h.records[outputTopic], h.records[duplicatesTopic], h.records[deadLetterTopic]) {
		source, _, _ := provenance(record)
		fates[source]++
	}
	for _, topic := range []string{duplicatesTopic, deadLetterTopic} {
		h.records[topic] = slices.DeleteFunc(h.records[topic], func(record stream.Record) bool {
			source, _, _ := provenance(record)
			hash, overtaken, otherWay := strings.Split(string(record.Header(offsets.HeaderName)), ";")[2], false, false
			for _, at := range h.marks {
				if r, ok := m.workload.resolutions[at]; ok && at.Input <= source && record.Offset < r.read[topic] {
					overtaken = overtaken || at.Hash() != hash
				}
				if at.Input <= source {
					otherWay = at.Hash() != hash
				}
			}
			// After a return to its way, it may count again.
			withdrawn := overtaken && (otherWay || fates[source] > 1)
			if withdrawn {
				fates[source]--
			}
			return withdrawn
		})
	}
}

func (m *judgingModel) walk(h *history, end int64) error {
	origin, marks, judged := h.origin(), m.beginEdits(h), int64(0)
	m.rules = judgetest.NewModel(m.workload.first, origin.Windows[0].LengthMs)
	for _, at := range h.marks {
		if at.Unstarted {
			m.follow(at)
		}
	}
	m.rules.SetWindow(origin.Windows[0].LengthMs)
	for _, record := range h.records[inputTopic] {
		var err error
		for ; record.Offset >= origin.Input && len(marks) > 0 && marks[0].Input <= record.Offset; marks = marks[1:] {
			m.follow(marks[0])
		}
		facts := m.workload.source.Facts(record)
		if record.Offset < origin.Input {
			err = m.skip(record, facts, origin)
		} else if record.Offset < end {
			judged++
			err = m.judge(record, facts)
			delete(m.fates, record.Offset)
		} else {
			m.hidden = m.hidden || m.fates[record.Offset].topic != ""
			delete(m.fates, record.Offset)
		}
		if m.seen = append(m.seen, facts); err != nil {
			return fmt.Errorf("input offset %d: %w (%v, %+v)", record.Offset, err, m.rules.Way(), facts)
		}
	}
	if len(m.fates) > 0 {
		return fmt.Errorf("input offsets %v were sent, but are no committed input from the origin on", slices.Sorted(maps.Keys(m.fates)))
	}
	if stop := m.workload.noReplay; stop != nil && !m.hidden && !m.loose && len(m.unsure)+len(m.workload.resolutions) == 0 {
		return fmt.Errorf("a process stopped without need: %w", stop)
	}
	m.notes.count(map[bool]string{false: "judged exactly", true: "judged loosely"}[m.loose])
	return m.checkCounts(h, judged)
}

// follow takes from a mark its window, and what the operator has done with that commit.
func (m *judgingModel) follow(at *mark.Mark) {
	windowMs := at.Window(at.Input).LengthMs
	if m.rules.SetWindow(windowMs); windowMs != at.Windows[0].LengthMs {
		m.notes.count("window changed")
	}
	if r, ok := m.workload.resolutions[at]; ok {
		if r.way != m.rules.Way() {
			m.notes.count("way changed")
			// A store from its earlier time may still serve, with the edits and renewals that it had.
			m.loose = m.loose || slices.Contains(m.earlier, r.way) && (r.way.Renew || len(m.unsure) > 0)
			m.earlier = append(m.earlier, m.rules.Way())
			unsure := m.rules.SetWay(r.way)
			if r.way.Changed {
				unsure = append(unsure, m.observed...)
			}
			for _, id := range unsure {
				m.inDoubt[id] = true
			}
		}
		if r.unrenewed {
			m.notes.count("renewals given up")
			m.loose = true
		}
	}
	if m.state == nil || m.state.pieces[at] == nil {
		return
	}
	p := m.state.pieces[at]
	for _, id := range p.ids {
		if p.kind == mark.Forget {
			m.rules.Forget(id)
		} else {
			m.rules.Preload(id, p.clock)
			m.preloaded[id] = true
		}
	}
}

// skip takes a record before the origin.
func (m *judgingModel) skip(record stream.Record, facts judgetest.Facts, origin *mark.Mark) error {
	if !m.begin.Latest && (m.begin.TimeMs == 0 || record.TimestampMs >= m.begin.TimeMs) {
		return fmt.Errorf("the pipeline began after it, at input offset %d", origin.Input)
	}
	if !m.begin.Learn {
		return nil
	}
	if m.skipped++; record.Offset < origin.Learned.Start || origin.Learned.Empty() {
		return nil
	}
	now, options := m.rules.Now(facts, origin.Learned.WallMs), m.used[0]
	switch verdict := m.rules.Judge(facts, now); {
	case verdict == judgetest.Duplicate:
		m.rules.Repeat(facts, now)
	case verdict == judgetest.Late && options.OnLate != dedup.Pass, verdict == judgetest.Bad && options.OnBadRecord != dedup.Pass:
	default:
		m.rules.Pass(facts, now, m.rules.Latest(facts, now))
	}
	return nil
}

func (m *judgingModel) judge(record stream.Record, facts judgetest.Facts) error {
	f, sent := m.fates[record.Offset]
	if sent && !carries(f, record) {
		return fmt.Errorf("it was changed on its way to %s@%d", f.topic, f.Offset)
	}
	// The wall clock stood somewhere between the record's writing and now.
	earliest, latest := m.rules.Now(facts, m.history.writtenMs[record.Offset]), m.rules.Now(facts, wallMs())
	verdict, unsure := m.rules.Judge(facts, earliest), m.loose || m.unsure[facts.ID] || m.inDoubt[facts.ID]
	note, _, _ := strings.Cut(f.note, "=")
	how := map[string]string{outputTopic: "observed", duplicatesTopic: "reported", deadLetterTopic: "dead-lettered", "": "dropped"}[f.topic]
	if f.topic == outputTopic && note != "" && note != "latest" {
		m.observed = append(m.observed, facts.ID)
	}
	// Such a record may be judged otherwise under a later wall clock.
	m.hidden = m.hidden || (m.rules.Way().Renew || m.rules.Way().Newer) && m.rules.Own(facts) > m.history.writtenMs[record.Offset]
	switch {
	case f.topic == outputTopic && (note == "" || note == "latest"):
		if !m.loose && (f.clock < earliest || f.clock > latest) || f.clock > m.history.seenMs[f.Offset] {
			return fmt.Errorf("it passed at clock %d, not between %d and %d", f.clock, earliest, latest)
		}
		return m.judgePass(facts, f, unsure)
	case f.topic == deadLetterTopic && refusable(record) && (note == stage.RefusedNote || f.Header(stage.OmittedHeader) != nil && note != "late"):
		m.notes.count("refused record dead-lettered")
		m.hidden = true
	case f.topic == deadLetterTopic && note != "late":
		if m.notes.count("bad " + how); verdict != judgetest.Bad {
			return fmt.Errorf("LOST: it is %s, but was dead-lettered with the note %q", verdict, f.note)
		}
	case note == "late" || !sent && verdict == judgetest.Late && !unsure:
		m.notes.count("late " + how)
		m.hidden = true
		return m.judgeLate(facts, f, verdict, unsure)
	case !sent && unsure && m.rules.Own(facts) >= 0 && verdict != judgetest.Bad && m.everDropsLate(f):
		// It may have been late, or a duplicate that has moved the clock.
		m.loose = m.loose || m.rules.Way().Renew
	case f.topic == duplicatesTopic && verdict == judgetest.Late && !unsure && (m.history.sideTorn || m.history.markLost) &&
		m.ever(func(o dedup.Options) bool { return o.OnLate == dedup.Drop }):
		// It was reported ahead of its offset, and was late when it was judged again.
		m.hidden = true
	default:
		m.notes.count("duplicate " + how)
		return m.judgeDuplicate(facts, f, earliest, unsure)
	}
	return nil
}

func (m *judgingModel) judgePass(facts judgetest.Facts, f fate, unsure bool) error {
	verdict, noted := m.rules.Judge(facts, f.clock), judgetest.NotedLatest(facts, f.note)
	if m.notes.count(string(verdict) + " passed"); noted != facts.AtMs {
		m.notes.count("latest time noted")
	}
	way := m.rules.Way()
	m.hidden = m.hidden || verdict == judgetest.Late && (way.Changed || way.Newer) || verdict == judgetest.Bad && way.Changed
	switch latest := m.rules.Latest(facts, f.clock); {
	case verdict == judgetest.Bad && !m.ever(func(o dedup.Options) bool { return o.OnBadRecord == dedup.Pass }):
		return errors.New("it passed, although it is a bad record")
	case unsure:
	case verdict == judgetest.Duplicate:
		return fmt.Errorf("REPEATED: it passed at clock %d", f.clock)
	case verdict == judgetest.Late && !m.ever(func(o dedup.Options) bool { return o.OnLate == dedup.Pass }):
		return fmt.Errorf("it passed at clock %d, although it is late", f.clock)
	case noted != latest:
		return fmt.Errorf("it passed with the note %q, but its id's latest time is %d", f.note, latest)
	}
	m.rules.Pass(facts, f.clock, noted)
	return nil
}

// everDropsLate reports whether some process would have given a late record a fate.
func (m *judgingModel) everDropsLate(f fate) bool {
	return m.ever(func(o dedup.Options) bool {
		switch {
		case o.OnLate != dedup.Drop:
			return o.OnLate == dedup.DeadLetter && f.topic == deadLetterTopic
		case o.Observe:
			return f.topic == outputTopic
		}
		return f.topic == o.DuplicatesTopic
	})
}

func (m *judgingModel) judgeLate(facts judgetest.Facts, f fate, verdict judgetest.Verdict, unsure bool) error {
	// A side record is final, even if the records before it were judged again, with other settings or after an edit.
	changes := m.changes.routes || m.changes.window || len(m.workload.resolutions)+len(m.unsure) > 0
	torn := changes && f.topic != outputTopic && f.topic != "" && (m.history.sideTorn || m.history.markLost)
	if verdict != judgetest.Late && !unsure && !torn && m.rules.Judge(facts, m.rules.Now(facts, wallMs())) != judgetest.Late {
		return fmt.Errorf("LOST: it is %s, but went to %q as late", verdict, f.topic)
	} else if !m.everDropsLate(f) {
		return fmt.Errorf("LOST: it is late, and went to %q against every policy", f.topic)
	}
	return nil
}

func (m *judgingModel) judgeDuplicate(facts judgetest.Facts, f fate, now int64, unsure bool) error {
	verdict := m.rules.Judge(facts, now)
	if verdict != judgetest.Duplicate && (!unsure || !m.mayRepeat(facts)) {
		return fmt.Errorf("LOST: it is %s at clock %d, but went to %q", verdict, now, f.topic)
	}
	if f.topic == "" && !m.ever(func(o dedup.Options) bool { return !o.Observe && o.DuplicatesTopic == "" }) {
		return errors.New("LOST: the duplicate is in no destination")
	}
	if !unsure {
		m.notes.count(fmt.Sprint("duplicate by ", m.rules.Way()))
	}
	if m.skipped > 0 && !slices.ContainsFunc(m.seen[m.skipped:], func(earlier judgetest.Facts) bool { return earlier.ID == facts.ID }) {
		m.notes.count("duplicate of a learned id")
	}
	m.rules.Repeat(facts, now)
	return nil
}

// mayRepeat reports whether a record is a duplicate under some window.
func (m *judgingModel) mayRepeat(facts judgetest.Facts) bool {
	earlier := m.seen[:m.skipped]
	if m.guessed {
		earlier = m.seen
	}
	return m.rules.Covered(facts) || m.preloaded[facts.ID] ||
		slices.ContainsFunc(earlier, func(other judgetest.Facts) bool { return m.rules.Repeats(facts, other) })
}
