package mark

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"example.com/kafka-dedup/offsets"
)

// State says what the state topic holds of a partition's ids. It is zero while the
// partition has no state topic.
//
// The topic holds a chain of entries. An entry counts only if a committed mark, or an
// entry that counts, follows on from it. How its own transaction ended does not matter.
type State struct {
	// Topic is the state topic, and ID its id.
	Topic string `json:"topic"`
	ID    string `json:"id,omitempty"`
	// Chain is the epoch at which the chain began. It is 0 while a new one has to be begun.
	Chain int64 `json:"chain,omitempty"`
	// Epoch rises with each recovery, and tells one owner's entries from another's.
	Epoch int64 `json:"epoch,omitempty"`
	// Last is the last entry that counts. It lies before offset End, and any later one after it.
	Last Link  `json:"last,omitzero"`
	End  int64 `json:"end,omitempty"`
	// Written is the size in bytes of the chain's entries so far.
	Written int64 `json:"written,omitempty"`

	// Base is the point below which no entry is needed. If Whole, the entries from there on
	// give all live ids. Otherwise they only serve a store that has the earlier ones.
	Base  Point `json:"base,omitzero"`
	Whole bool  `json:"whole,omitempty"`
	// Steps are later points, each of which becomes the base once its clock has expired.
	Steps []Point `json:"steps,omitempty"`
	// Rewrite is nil unless the live ids are being written again.
	Rewrite *Rewrite `json:"rewrite,omitempty"`
	// Damaged is the offset below which a reader has found the chain broken.
	Damaged int64 `json:"damaged,omitempty"`

	// Behind is nil if the entries have the ids of all input before the mark's position.
	Behind *Behind `json:"behind,omitempty"`
	// Guard, unless empty, promises that each later transaction with output is announced in
	// the state topic. It says why the output cannot be relied on to show such a transaction.
	Guard Guard `json:"guard,omitempty"`
	// Partial marks a store that is being loaded from the base, and may lack older ids.
	Partial bool `json:"partial,omitempty"`
}

// Guard is why the output may not show all that still matters.
type Guard string

// The reasons for a guard.
const (
	AgainstCompaction Guard = "compaction"
	AgainstRetention  Guard = "retention"
	// ForRenewals is for a stage whose repeats change ids. No output shows those.
	ForRenewals Guard = "renewal"
)

// Link names an entry. An entry with the same number from a later epoch replaces it.
type Link struct {
	Epoch  int64 `json:"epoch"`
	Number int64 `json:"n"`
	// Parts is how many records it has.
	Parts int64 `json:"parts"`
}

// Point is a place between two entries: the State's End, Last.Number and Written at that
// time. No id before it has a clock above Clock.
type Point struct{ End, Number, Written, Clock int64 }

// Rewrite is the progress of writing the live ids again. Once that is done, From is the base.
type Rewrite struct {
	From Point `json:"from"`
	// Cursor is that of the store's walk.
	Cursor uint64 `json:"cursor"`
}

// Behind is the earlier place up to which the entries have the ids.
type Behind struct {
	offsets.Position
	Marker bool  `json:"marker,omitempty"`
	Clock  int64 `json:"clock"`
}

// On reports whether the partition has a state topic.
func (s *State) On() bool { return s.Topic != "" }

// Chained reports whether batches write entries.
func (s *State) Chained() bool { return s.Chain != 0 }

// After reports whether s comes from a later commit than other, as far as the chain shows.
func (s *State) After(other *State) bool {
	return cmp.Or(cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Last.Number, other.Last.Number)) > 0
}

// NextEpoch begins an epoch. The wall clock keeps it rising even if a mark is lost.
func (s *State) NextEpoch(wallMs int64) { s.Epoch = max(s.Epoch+1, wallMs) }

// DropChain gives the entries up. The partition keeps its state topic, and begins another chain.
func (s *State) DropChain() { *s = State{Topic: s.Topic, Epoch: s.Epoch} }

// BeginChain begins a chain at the end of a topic. It is whole once its rewrite is done.
func (m *Mark) BeginChain(topic, id string, end, wallMs int64) {
	m.State = State{Topic: topic, ID: id, Epoch: m.State.Epoch, End: end}
	m.State.NextEpoch(wallMs)
	m.State.Chain = m.State.Epoch
	m.State.Base = m.point()
	m.BeginRewrite()
}

func (m *Mark) point() Point {
	p := Point{m.State.End, m.State.Last.Number, m.State.Written, m.Clock}
	if m.Edits.Count > 0 {
		p.Clock = max(p.Clock, m.Edits.Clock) //rule:step-covers-edits
	}
	return p
}

// BeginRewrite says that the live ids are written again from here on.
func (m *Mark) BeginRewrite() { m.State.Rewrite = &Rewrite{From: m.point()} }

// FinishRewrite says that the next commit has the rewrite's last piece.
func (s *State) FinishRewrite() {
	s.moveBase(s.Rewrite.From)
	s.Whole, s.Rewrite = true, nil
}

// A step is taken every quarter of the window, so the topic holds a window and a quarter.
const stepsPerWindow, maxSteps = 4, 6

// Expire takes a step if one is due, and moves the base to the last one that has expired.
// The mark must be as committed.
func (m *Mark) Expire() {
	s, now, horizon := &m.State, m.point(), m.Horizon()
	for _, step := range s.Steps {
		if step.Clock <= horizon { //rule:base-follows-clock
			s.moveBase(step)
		}
	}
	last, windowMs := s.Base, m.Window(m.Input).LengthMs
	if len(s.Steps) > 0 {
		last = s.Steps[len(s.Steps)-1]
	}
	due := len(s.Steps) == 0 || now.Clock-last.Clock > windowMs/stepsPerWindow
	if due && now.End > last.End && len(s.Steps) < maxSteps && windowMs != Forever {
		s.Steps = append(slices.Clone(s.Steps), now)
	}
}

func (s *State) moveBase(to Point) {
	if to.End > s.Base.End {
		s.Base = to
	}
	s.Steps = slices.DeleteFunc(slices.Clone(s.Steps), func(step Point) bool { return step.End <= s.Base.End })
}

// FallBehind is called before the position moves past ids that no entry has.
func (m *Mark) FallBehind() {
	if m.State.Chained() && m.State.Behind == nil { //rule:fall-behind
		m.State.Behind = m.AsBehind()
	}
}

// AsBehind returns the mark's own place.
func (m *Mark) AsBehind() *Behind { return &Behind{m.Position, m.Marker, m.Clock} }

// Logged returns the mark of a store that holds exactly what the entries give.
func (m *Mark) Logged() Mark {
	logged := *m
	if behind := m.State.Behind; behind != nil {
		logged.Position, logged.Marker, logged.Clock, logged.State.Behind = behind.Position, behind.Marker, behind.Clock, nil
		logged.ClearSent()
		logged.Sides = nil // Those of the later position say nothing about this one.
	}
	return logged
}

// MarshalText packs the numbers, since a commit has little room.
func (p Point) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, appendNumbers(nil, p.End, p.Number, p.Written, p.Clock)), nil
}

// UnmarshalText reverses MarshalText.
func (p *Point) UnmarshalText(text []byte) error {
	packed, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || !readNumbers(packed, &p.End, &p.Number, &p.Written, &p.Clock) {
		return errors.New("a point in its state topic cannot be read")
	}
	return nil
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		dst = binary.AppendVarint(dst, number)
	}
	return dst
}

func readNumbers(packed []byte, numbers ...*int64) bool {
	for _, number := range numbers {
		var size int
		if *number, size = binary.Varint(packed); size <= 0 {
			return false
		}
		packed = packed[size:]
	}
	return true
}
