package stage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
)

// Judging is what a repeat has in common with its original, besides the id. Under the
// zero value that is nothing. docs/duplicates.md has the rules.
type Judging struct {
	// At most one of Changed and Newer is set.
	Changed *field.Compared
	Newer   *field.Version
	// Time is nil if the window runs on timestamps.
	Time *field.Time
	// Renew says that repeats change the store, which the output does not show.
	Renew bool
	// The policies are no part of the rule.
	OnLate, OnBad Policy
}

// LateNote is the provenance note of a record that has not passed because it was late.
const LateNote = "late"

// LatestNote starts the provenance note of a record that passed after a later one of its
// id. That one's time follows.
const LatestNote = "latest="

// Compares reports whether the records of one id are expected to differ.
func (j *Judging) Compares() bool { return j.Changed != nil || j.Newer != nil }

// Withheld names the kinds of record that a policy keeps from passing, and that would change the store if they did.
func (j *Judging) Withheld() (w mark.Withheld) {
	return mark.Withheld{Late: j.OnLate == Drop || j.OnLate == DeadLetter, Bad: j.Changed != nil && j.OnBad != Pass}
}

// Merge returns what to remember of an id that has a value on each of two partitions. later has the later clock,
// which need not be the later pass. Under Changed that leaves nothing, since an older value would hide a change.
func (j *Judging) Merge(earlier, later string) string {
	a, hasA := j.Unpack(earlier)
	b, hasB := j.Unpack(later)
	if j.Changed != nil { //rule:take-in-voids-value
		return ""
	} else if !hasA || !hasB {
		return cmp.Or(later, earlier)
	}
	if order, ok := field.CompareVersions(a.Content, b.Content); ok && order > 0 {
		b.Content = a.Content
	}
	b.LatestMs = max(a.LatestMs, b.LatestMs)
	return j.Pack(b)
}

// CheckPreload says why ids cannot be taken as seen from a list, or returns nil.
func (j *Judging) CheckPreload() error {
	if !j.Compares() {
		return nil
	}
	return setting.About(errors.New("a list of ids has no values or versions, so this pipeline would pass their next records all the same; "+
		"let a new pipeline learn them from its input instead"), setting.Learn, setting.StartFrom)
}

// MayDrop reports whether an entry with this value can make a record a duplicate. One that cannot must
// not be forgotten: it may be the trace of a tombstone, which lets the ids under its key pass.
func (j *Judging) MayDrop(value string) bool { return j.Changed == nil || value != "" }

// IsByIDAlone reports whether no field but the id is read.
func (j *Judging) IsByIDAlone() bool { return !j.Compares() && j.Time == nil }

// String is what the way of judging adds to the name of the id rule. It must not change between releases.
func (j *Judging) String() string {
	var name strings.Builder
	if j.Changed != nil {
		name.WriteString("; changed " + j.Changed.String())
	}
	if j.Newer != nil {
		name.WriteString("; newer " + j.Newer.String())
	}
	if j.Renew {
		name.WriteString("; renew")
	}
	if j.Time != nil {
		name.WriteString("; time " + j.Time.String())
	}
	return name.String()
}

// Memory is the Value of an id's entry in the store.
type Memory struct {
	// LastMs is the own time of the id's last pass, and LatestMs the greatest one. Both are
	// kept only with Judging.Time.
	LastMs, LatestMs int64
	// Content is the digest of the compared fields, or the version.
	Content string
}

// Pack returns the stored form of a memory.
func (j *Judging) Pack(m Memory) string {
	if j.Time == nil {
		return m.Content
	}
	var times [2 * binary.MaxVarintLen64]byte
	return string(binary.AppendUvarint(binary.AppendUvarint(times[:0], uint64(m.LastMs)), uint64(m.LatestMs-m.LastMs))) + m.Content
}

// Unpack reverses Pack. It reports false for an entry that has no value.
func (j *Judging) Unpack(value string) (m Memory, known bool) {
	if j.Time == nil {
		return Memory{Content: value}, value != ""
	}
	var times [2 * binary.MaxVarintLen64]byte
	rest := times[:copy(times[:], value)]
	last, lastSize := binary.Uvarint(rest)
	ahead, aheadSize := binary.Uvarint(rest[max(lastSize, 0):])
	if lastSize <= 0 || aheadSize <= 0 {
		return Memory{}, false
	}
	return Memory{int64(last), int64(last + ahead), value[lastSize+aheadSize:]}, true
}
