package check

import (
	"bytes"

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
	// first is what a compared field first held, and varies says that it has held something else.
	first  []byte
	varies bool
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
		w.misses.add(s.place(at), record, err, func() field.Explanation { return s.explainer.ExplainBeside(s.Spec.IDs, w.field, record) })
	}
	if w.setting == setting.Changed && !w.varies {
		if value, err := w.field.AppendCompared(nil, record); err == nil && w.first == nil {
			w.first = value
		} else if err == nil {
			w.varies = !bytes.Equal(value, w.first)
		}
	}
	if err == errLacks { //nolint:errorlint // It is never wrapped.
		return nil
	}
	return err
}

// isConstant reports whether a compared field has missed every update. For one id, that is what content-except is for.
func (w *watch) isConstant(s *Sample) bool {
	return w.first != nil && !w.varies && s.hasUpdates && (s.IDs > 1 || w.field.IgnoredPaths() == nil)
}

func (r *Report) checkWatch(s *Sample, w *watch, stops bool) {
	subject, name, m := string(w.setting), printable(w.field.Text()), &w.misses
	lacking := m.reasons[errLacks.Error()]
	switch {
	case w.tried == 0:
	case m.count == 0 && w.setting == setting.Time:
		r.checkOwnTimes(&s.times, "every record has "+name)
	case m.count == 0 && w.isConstant(s):
		r.add(Warning, subject, "if it should vary, look for a misspelled path in it; a larger sample may also show a change",
			"%s has the same value in every record, although records of one id differ, so it would let no update through", name).about(w.setting)
	case m.count == 0:
		r.add(OK, subject, "", "every record has %s", name)
	case m.count == w.tried && lacking > 0:
		m.blame(r.add(Fault, subject, "", "no record has %s, so it never changes, and every update of it would be dropped", name), s, w.setting)
	case m.count == lacking:
		r.add(OK, subject, "", "%s %s, which counts as one more value", share(lacking, w.tried, "lack"), name)
	default:
		finding := r.add(Warning, subject, "", "%s no usable %s, the first at %v: %v", share(m.count, w.tried, "have"), name, m.first, m)
		if m.count == w.tried {
			m.blame(finding, s, w.setting)
		} else {
			m.excuse(finding, stops)
		}
		if w.setting == setting.Time && s.times.read > 0 {
			r.checkOwnTimes(&s.times, "the other records have "+name)
		}
	}
}
