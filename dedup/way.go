package dedup

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

var latestNote = []byte(stage.LatestNote)

// way tells whether a record repeats what is remembered of its id. It changes no store.
type way struct {
	stage.Judging
	text []byte
}

// reading is what a way takes from a record.
type reading struct {
	// timeMs is the time that the window runs on, or negative if there is none.
	timeMs int64
	// content is as in stage.Memory. Under Changed it is empty for a record that equals no other.
	content string
	// lacksField says that one of the compared fields is absent.
	lacksField bool
}

// read fails as field.Identifier does.
func (w *way) read(record *stream.Record) (r reading, err error) {
	if r.timeMs = record.TimestampMs; w.Time != nil {
		if r.timeMs, err = w.Time.Take(record); err != nil {
			r.timeMs = stream.NoTimestamp
		}
	}
	switch {
	case w.Changed != nil && isTombstone(record) && (err == nil || field.IsUnusable(err)): //rule:tombstone-is-change
		return r, nil
	case err != nil:
	case w.Changed != nil:
		w.text, err = w.Changed.Append(w.text[:0], record)
		var packed [16]byte
		digest := store.Sum(w.text)
		binary.BigEndian.PutUint64(packed[:], digest.Hi)
		binary.BigEndian.PutUint64(packed[8:], digest.Lo)
		r.content, r.lacksField = string(packed[:]), field.LacksField(w.text)
	case w.Newer != nil:
		w.text, err = w.Newer.Append(w.text[:0], record)
		r.content = string(w.text)
	}
	return r, err
}

// repeats takes the value of an entry that is in the window.
func (w *way) repeats(r *reading, value string, windowMs int64) bool {
	known, has := w.Unpack(value)
	if w.Newer != nil {
		order, ok := field.CompareVersions(r.content, known.Content)
		return ok && order <= 0 //rule:only-higher-passes
	}
	if w.Changed != nil && (r.content == "" || r.content != known.Content) { //rule:change-passes
		return false
	}
	return w.Time == nil || !has || isNear(r.timeMs, known.LastMs, windowMs) || isNear(r.timeMs, known.LatestMs, windowMs) //rule:own-times-are-near
}

func isNear(a, b, windowMs int64) bool { return max(a-b, b-a) < windowMs }

// latest returns stage.Memory.LatestMs for a record that passes. value is "" unless its id is remembered.
// Without it, one old record would make the id's recent ones look new.
func (w *way) latest(r *reading, value string) int64 {
	if w.Time == nil {
		return r.timeMs
	}
	if known, has := w.Unpack(value); has && (w.Changed == nil || known.Content == r.content) { //rule:keep-latest-time
		return max(r.timeMs, known.LatestMs)
	}
	return r.timeMs
}

// value returns what to remember of a record that passes.
func (w *way) value(r *reading, latestMs int64) string {
	if w.Changed != nil && r.content == "" {
		return ""
	}
	return w.Pack(stage.Memory{LastMs: r.timeMs, LatestMs: latestMs, Content: r.content})
}

// renewed returns what to remember after a repeat.
func (w *way) renewed(r *reading, value string, windowMs int64) string {
	known, has := w.Unpack(value)
	if w.Time == nil || !has {
		return value
	}
	for _, timeMs := range [...]*int64{&known.LastMs, &known.LatestMs} {
		if isNear(r.timeMs, *timeMs, windowMs) {
			*timeMs = max(*timeMs, r.timeMs)
		}
	}
	return w.Pack(known)
}

// appendLatest appends the note from which Remember learns what the record itself does not show.
func appendLatest(dst []byte, r *reading, latestMs int64) []byte {
	if latestMs == r.timeMs {
		return dst
	}
	return strconv.AppendInt(append(dst, latestNote...), latestMs, 10)
}

// notedLatest reverses appendLatest.
func notedLatest(note []byte, r *reading) int64 {
	text, has := bytes.CutPrefix(note, latestNote)
	if !has {
		return r.timeMs
	}
	text, _, _ = bytes.Cut(text, []byte(";"))
	latestMs, _ := strconv.ParseInt(string(text), 10, 64)
	return max(latestMs, r.timeMs)
}

// A record that passes without an id, such as a tombstone, still replaces its key's value in a sink.
// Under Changed it therefore leaves a break of that key in the store, which is a change for each id
// that has passed before it. The break of no key says that the partition has any.

// breakOf returns a digest that no id has, since no id begins with an empty part.
func (w *way) breakOf(key []byte) store.Digest {
	w.text = append(append(w.text[:0], "\x00\x05break"...), key...)
	return store.Sum(w.text)
}

// breaks reports whether a break came after an entry and before a record. Renewing an entry moves its
// clock, so the offsets count too. A new input starts those afresh, but also moves the clock on.
func breaks(keyBreak, entry *store.Entry, offset int64) bool {
	return keyBreak.Clock > entry.Clock || entry.Offset < keyBreak.Offset && (keyBreak.Clock == entry.Clock || keyBreak.Offset < offset)
}
