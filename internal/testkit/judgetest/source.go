package judgetest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/stream"
)

const serialHeader = "serial"

// states has the spellings of each value. The first is an absent member.
var states = [][]string{
	{""}, {`{"a":1,"b":[2]}`, `{ "b": [ 2 ], "a": 1 }`}, {`7`}, {`"7"`}, {`null`}, {`""`},
}

// Source makes records, and knows what each says.
type Source struct {
	// ID is the place of the id.
	ID string
	// InHeaders says that the version and the time are, so that a tombstone has them too.
	InHeaders bool

	random *rand.Rand
	// Each of these is one in how many records, or 0 for none.
	tombstone, garbled, noVersion, otherKind, otherKey int
	states                                             int
	facts                                              []Facts
}

// Facts is what a record says.
type Facts struct {
	// ID is empty if the record has none.
	ID, Key string
	// Tombstone says that the value is null under a key, and Unreadable that it is otherwise no JSON.
	Tombstone, Unreadable bool
	// State is equal for equal values.
	State   int
	Version Version
	// AtMs is the time in the field. Either is negative if the record has none.
	AtMs, TimestampMs int64
}

// Version has the rank 0 if it is missing.
type Version struct {
	Rank   int
	IsTime bool
}

// NewSource draws the form of the records, and how often they are odd.
func NewSource(random *rand.Rand) *Source {
	return &Source{
		ID: pick(random, InKey, InKey, InKey, InValue, InValue, ByExpression), InHeaders: random.IntN(3) == 0, random: random,
		tombstone: pick(random, 0, 4, 12), garbled: pick(random, 0, 0, 12), noVersion: pick(random, 0, 12),
		otherKind: pick(random, 0, 0, 6), otherKey: pick(random, 0, 6), states: pick(random, 1, 2, 2, 3, len(states)),
	}
}

// KeepValues makes every later value readable, and none null.
func (s *Source) KeepValues() { s.tombstone, s.garbled = 0, 0 }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *Source) sometimes(n int) bool { return n > 0 && s.random.IntN(n) == 0 }

// Record returns a record of an id, or of none. Its value has at least padding bytes, unless it is null.
func (s *Source) Record(id string, timestampMs, atMs int64, padding int) stream.Record {
	serial := len(s.facts)
	f := Facts{ID: id, Key: s.keyOf(id), State: (1 + s.random.IntN(s.states)) % len(states), AtMs: atMs, TimestampMs: timestampMs}
	if !s.sometimes(s.noVersion) {
		f.Version = Version{1 + serial/16 + s.random.IntN(4), s.sometimes(s.otherKind)}
	}
	record := stream.Record{TimestampMs: timestampMs, Headers: []stream.Header{{Name: []byte(serialHeader), Value: fmt.Append(nil, serial)}}}
	if f.Key != "" {
		record.Key = []byte(f.Key)
	}
	members := []string{fmt.Sprintf(`"serial":%d`, serial), fmt.Sprintf(`"padding":"%*s"`, padding, "")}
	for _, field := range [][2]string{{"id", s.spellID(id)}, {"state", pick(s.random, states[f.State]...)}, {"version", s.spellVersion(f.Version)}, {"at", s.spellTime(atMs)}} {
		switch name, text := field[0], field[1]; {
		case text == "":
		case s.InHeaders && (name == "version" || name == "at"):
			record.Headers = append(record.Headers, stream.Header{Name: []byte(name), Value: []byte(strings.Trim(text, `"`))})
		default:
			members = append(members, fmt.Sprintf("%q:%s", name, text))
		}
	}
	switch {
	case f.Key != "" && s.sometimes(s.tombstone):
		f.Tombstone = true
	case s.sometimes(s.garbled):
		f.Unreadable, record.Value = true, fmt.Append(nil, "record ", serial)
	default:
		record.Value = []byte("{" + strings.Join(members, ",") + "}")
	}
	if f.Tombstone || f.Unreadable {
		s.loseValue(&f)
	}
	s.facts = append(s.facts, f)
	return record
}

func (s *Source) loseValue(f *Facts) {
	if s.ID != InKey {
		f.ID = ""
	}
	if !s.InHeaders {
		f.Version, f.AtMs = Version{}, stream.NoTimestamp
	}
}

// keyOf lets several ids of the value share a key.
func (s *Source) keyOf(id string) string {
	if s.ID == InKey || id == "" && s.random.IntN(2) == 0 {
		return id
	} else if id == "" || s.sometimes(s.otherKey) {
		return fmt.Sprint("key-", s.random.IntN(3))
	}
	return fmt.Sprint("key-", id[len(id)-1]%3)
}

func (s *Source) spellID(id string) string {
	if id == "" {
		return ""
	} else if s.ID == ByExpression && s.random.IntN(2) == 0 {
		id = strings.ToUpper(id)
	}
	return strconv.Quote(id)
}

// spellVersion gives numbers that no float tells apart, and times that differ by nanoseconds.
func (s *Source) spellVersion(v Version) string {
	switch {
	case v.Rank == 0:
		return pick(s.random, "", `"soon"`)
	case v.IsTime:
		return s.spellInstant(time.Unix(1_700_000_000, int64(v.Rank)))
	}
	return fmt.Sprintf(pick(s.random, `1%024d`, `"1%024d"`, `1%024d.0`), v.Rank)
}

func (s *Source) spellTime(ms int64) string {
	if ms < 0 {
		return pick(s.random, "", `"soon"`)
	}
	return pick(s.random, fmt.Sprint(ms), s.spellInstant(time.UnixMilli(ms)))
}

func (s *Source) spellInstant(at time.Time) string {
	return strconv.Quote(at.In(time.FixedZone("", pick(s.random, 0, 3600, -7200))).Format(time.RFC3339Nano))
}

// Serial returns the number of a record that a source has made, or of a copy of one.
func Serial(record stream.Record) int {
	serial, _ := strconv.Atoi(string(record.Header(serialHeader)))
	return serial
}

// Facts returns those of a record that the source has made, or of a copy of one.
func (s *Source) Facts(record stream.Record) Facts { return s.facts[Serial(record)] }
