package check

import (
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// This file checks the fields that a way of judging reads besides the id.

// errLacks is no fault of a record: to a comparison, absent is a value like any other.
const errLacks field.Unusable = "the field is absent"

// watch follows one such field through a sample.
type watch struct {
	// setting gives the field, and is the subject of its finding.
	setting setting.Name
	field   field.Field
	// read returns a field.Unusable if the record has nothing in the field that the stage can use.
	read func(*stream.Record) error
	// sparesTombstones says that a tombstone need not have the field.
	sparesTombstones bool

	tried  int64
	misses misses
}

func watchesOf(j *stage.Judging) (all []*watch) {
	add := func(name setting.Name, f field.Field, read func(*stream.Record) error) {
		all = append(all, &watch{setting: name, field: f, read: read, sparesTombstones: j.Changed != nil, misses: newMisses()})
	}
	if j.Changed != nil {
		for _, f := range j.Changed.Fields() {
			add(setting.Changed, f, func(record *stream.Record) error {
				present, err := f.IsPresent(record)
				if err == nil && !present {
					return errLacks
				}
				return err
			})
		}
	}
	if j.Newer != nil {
		add(setting.Newer, j.Newer.Field, func(record *stream.Record) error {
			_, err := j.Newer.Append(nil, record)
			return err
		})
	}
	if j.Time != nil {
		add(setting.Time, j.Time.Field, func(record *stream.Record) error {
			_, err := j.Time.Take(record)
			return err
		})
	}
	return all
}

// watch returns why the field makes the record a bad one, or nil.
func (s *sampler) watch(w *watch, at spot, record *stream.Record) error {
	if w.sparesTombstones && record.Value == nil {
		return nil
	}
	w.tried++
	err := w.read(record)
	if err != nil {
		w.misses.add(s.place(at), record, err, func() field.Explanation { return s.explainer.Explain(w.field, record) })
	}
	if err == errLacks { //nolint:errorlint // It is never wrapped.
		return nil
	}
	return err
}

func (r *Report) checkWatch(s *Sample, w *watch, stops bool) {
	subject, name, m := string(w.setting), printable(w.field.Text()), &w.misses
	lacking := m.reasons[errLacks.Error()]
	switch {
	case w.tried == 0:
	case m.count == 0:
		r.add(OK, subject, "", "every record has %s", name)
	case m.count == w.tried && lacking > 0:
		m.blame(r.add(Fault, subject, "", "no record has %s, so it never changes, and every update of it would be dropped", name), s, w.setting)
	case m.count == lacking:
		r.add(OK, subject, "", "%s lack %s, which counts as one more value", share(lacking, w.tried), name)
	default:
		finding := r.add(Warning, subject, "", "%s have no usable %s, the first at %v: %v", share(m.count, w.tried), name, m.first, m)
		if m.count == w.tried {
			m.blame(finding, s, w.setting)
		} else {
			m.excuse(finding, stops)
		}
	}
}

func (r *Report) checkLate(s *Sample, spec *stage.Spec) {
	j := &spec.Judging
	switch asked := j.Time != nil || j.OnLate == stage.Drop || j.OnLate == stage.DeadLetter; {
	case !asked && (s.Late == 0 || s.counts.Stale > 0): // CheckChangeStream reports the stale ones.
	case s.Late == 0:
		r.add(OK, "late", "", "no record is more than the window of %s behind", formatMs(spec.WindowMs))
	default:
		fate := "pass, though they may be repeats"
		switch j.OnLate {
		case stage.Drop:
			fate = "are dropped, though they may be new"
		case stage.DeadLetter:
			fate = "go to the dead-letter topic"
		}
		r.add(Warning, "late", "lengthen the window, look for a producer whose time is wrong, or choose where they go",
			"%s are more than the window of %s behind, the first at %v; they %s", share(s.Late, s.Records), formatMs(spec.WindowMs), s.firstLate, fate).about(setting.Window, setting.OnLate)
	}
}
