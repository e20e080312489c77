package verify

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/stream"
)

// This file reads what a record is judged by besides its id. likeness.go compares that.

// traits are what a record has for the other ways to judge.
type traits struct {
	// value is zero unless values or versions are compared, and for a record that equals no other.
	value value
	// ownMs is the time that the window runs on, or negative if there is none or it is not known.
	ownMs int64
}

// value is a digest of the compared fields, or a version. See versions.keep.
type value [24]byte

// ownTime goes by the field, if the window runs on one. Its errors are left to readTraits.
func (a *audit) ownTime(record *stream.Record) int64 {
	ownMs, _ := a.takeTime(record)
	return ownMs
}

func (a *audit) takeTime(record *stream.Record) (int64, error) {
	switch {
	case a.ways.Time != nil:
		ownMs, err := a.ways.Time.Take(record)
		if err != nil {
			return stream.NoTimestamp, err
		}
		return ownMs, nil
	case a.isRouted():
		return stream.NoTimestamp, nil // It was the time of routing.
	}
	return record.TimestampMs, nil
}

// readTraits fails as field.Identifier does.
func (a *audit) readTraits(record *stream.Record) (t traits, err error) {
	t.ownMs, err = a.takeTime(record)
	isTombstone := record.Value == nil && len(record.Key) > 0
	switch {
	case a.ways.Changed != nil && isTombstone && field.IsUnusable(err):
		return t, nil
	case err != nil:
	case a.ways.Changed != nil && !isTombstone:
		if a.text, err = a.ways.Changed.Append(a.text[:0], record); err == nil {
			sum := sha256.Sum256(a.text)
			t.value = value(sum[:len(value{})])
		}
	case a.ways.Newer != nil:
		if a.text, err = a.ways.Newer.Append(a.text[:0], record); err == nil {
			t.value = a.ways.versions.keep(a.text)
		}
	}
	return t, err
}

// addBad takes the event of a bad record, after identify. If changes are what passes, one
// that has passed is a change: of its id, or else of every id under its key.
func (a *audit) addBad(record *stream.Record, e event) {
	if a.ways.Changed == nil || e.role == foreign {
		return
	}
	sure := e.role == emitted || e.role == inherited
	e.traits, e.key, e.role, e.unsure = traits{ownMs: stream.NoTimestamp}, a.keyOf(record), inherited, !sure
	switch hasID := e.digest != (digest{}); {
	case !hasID && e.key == 0:
		return
	case !hasID:
		e.role, a.hasBreaks = keyBreak, true
	case !sure:
		e.role = perhapsJudged
	}
	a.events.add(e)
}

// addUnreadable is addBad for a record that passed while the registry lacked one of its
// schemas. If the id has a schema, nothing shows whether it was that one.
func (a *audit) addUnreadable(record *stream.Record, e event) error {
	if a.ways.Changed == nil {
		return nil
	}
	switch err := a.Spec.IDs.Identify(record, &a.id); {
	case err == nil && a.id.Registry:
		e.role = perhapsJudged
		a.addBad(record, e)
		fallthrough
	case err == nil:
		e.digest = digestOf(a.id.Bytes)
	case !field.IsUnusable(err) && !lacksSchema(err):
		return fmt.Errorf("taking the id of %s: %w", a.locate(e.at), err)
	}
	a.addBad(record, e)
	return nil
}

// versions makes values of versions, which may have any length. It keeps the long ones in a temporary file.
type versions struct{ long sorter[byte] }

// The first byte of a version's value is its length, or isLong. A long one has its
// length, its offset in the file and a hash of it at these indexes.
const (
	isLong                     = 255
	lengthAt, offsetAt, hashAt = 4, 8, 16
)

func (v *versions) keep(version []byte) (kept value) {
	if len(version) < len(kept) {
		kept[0] = byte(copy(kept[1:], version))
		return kept
	}
	kept[0] = isLong
	binary.BigEndian.PutUint32(kept[lengthAt:], uint32(len(version)))
	binary.BigEndian.PutUint64(kept[offsetAt:], uint64(v.long.written))
	sum := sha256.Sum256(version)
	copy(kept[hashAt:], sum[:])
	v.long.write(version)
	return kept
}

func (v *versions) text(kept *value) string {
	if kept[0] != isLong {
		return string(kept[1 : 1+kept[0]])
	}
	version := make([]byte, binary.BigEndian.Uint32(kept[lengthAt:]))
	if v.long.err == nil {
		_, v.long.err = v.long.file.ReadAt(version, int64(binary.BigEndian.Uint64(kept[offsetAt:])))
	}
	return string(version)
}

// compare is field.CompareVersions for values.
func (v *versions) compare(a, b *value) (order int, ok bool) {
	return field.CompareVersions(v.text(a), v.text(b))
}

// hashOfVersion is the same in every audit.
func hashOfVersion(kept *value) int64 {
	hash := kept[hashAt:]
	if kept[0] != isLong {
		sum := sha256.Sum256(kept[:])
		hash = sum[:]
	}
	return int64(binary.BigEndian.Uint64(hash))
}
