package mark

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"example.com/kafka-dedup/offsets"
)

// maxReads bounds Holding.Reads, for the sake of the commit's metadata.
const maxReads = 31

// SeenEveryMs is how often, by the partition clock, a stage that holds records behind a router
// repeats Mark.Seen in the header of an output record, as long as it sends any.
const SeenEveryMs = 10_000

// Never is later than any time, with room to add a duration.
const Never int64 = math.MaxInt64 / 2

// Held says what a stage holds back.
type Held struct {
	// From is an input offset below which nothing is held, and Clock the
	// partition clock from which a replay that begins there starts.
	From  int64 `json:"from"`
	Clock int64 `json:"clock"`
	// Latest is the greatest clock that a remembered id has had.
	Latest  int64 `json:"latest"`
	Records int64 `json:"records"`
}

// Holding is the part of a mark that only stages that hold records have. What
// they hold is the input from From on that no record of a destination covers yet.
type Holding struct {
	On bool `json:"on"`
	Held
	// Reads pairs input offsets with a wall time by which all before them had
	// been read. It lets deadlines outlast a restart.
	Reads [][2]int64 `json:"reads,omitempty"`
	// Base is where a lost store's rebuild starts to read the destinations.
	// Next is a later commit, which becomes the base once nothing before it is needed.
	Base Base `json:"base"`
	Next Base `json:"next"`
	// Partial marks a store in the middle of a rebuild, which is of no use.
	Partial bool `json:"partial,omitempty"`
}

// Base is an earlier commit: its position, and its Held.Latest.
type Base struct {
	offsets.Position
	Latest int64 `json:"latest"`
}

// HoldNothing makes the mark that of a stage that has yet to hold a record.
func (m *Mark) HoldNothing() {
	base := Base{Position: m.Position}
	m.Holding = Holding{On: true, Held: Held{From: m.Input, Clock: m.Clock}, Base: base, Next: base}
}

// Oldest is the first input offset that may still be on its way to a
// destination. It is the offset that the group commits.
func (m *Mark) Oldest() int64 {
	if m.Holding.On {
		return m.Holding.From //rule:offset-is-oldest
	}
	return m.Input
}

// Hold notes what a stage holds at the mark's position.
func (m *Mark) Hold(held Held) {
	h := &m.Holding
	if !h.On {
		return
	}
	if held.From >= h.From {
		h.From, h.Clock = held.From, held.Clock
	}
	h.Latest, h.Records = max(h.Latest, held.Latest), held.Records
}

// HoldAfterRebuild is Hold that may also move From back. Resolving deleted input
// moves From past it, but the store may still hold some of those records. With
// From left there, they would get no deadline, and the store would look outdated.
func (m *Mark) HoldAfterRebuild(held Held) {
	skipped := func(r Resolution) bool { return r.Cause == offsets.InputDeleted && held.From < r.Skipped.End }
	if h := &m.Holding; held.From >= h.Base.Input && slices.ContainsFunc(m.Resolved, skipped) {
		h.From = min(h.From, held.From)
	}
	m.Hold(held)
}

// Disposable is the clock at or below which a store may delete ids. A stage
// that holds records keeps all that a replay from the oldest of them consults.
func (m *Mark) Disposable() int64 {
	if h := &m.Holding; h.On {
		return min(m.HorizonAt(h.From, h.Clock), h.Clock-1)
	}
	disposable := m.Horizon()
	for _, shadow := range m.Edits.Shadows {
		if shadow.Until > m.Horizon() { //rule:keep-shadow
			disposable = min(disposable, shadow.From-1)
		}
	}
	return disposable
}

// ReadBy returns a wall time by which an input offset had been read, or Never
// if no commit has passed it.
func (m *Mark) ReadBy(offset int64) int64 {
	for _, read := range m.Holding.Reads {
		if offset < read[0] {
			return read[1]
		}
	}
	return Never
}

// NoteRead records that the input before the mark has been read by now. When
// the list is full, the two nearest times become the later one, so a deadline
// can only get later.
func (m *Mark) NoteRead(wallMs int64) {
	if !m.Holding.On {
		return
	}
	reads := slices.DeleteFunc(slices.Clone(m.Holding.Reads), func(read [2]int64) bool { return read[0] <= m.Holding.From })
	if m.Input > m.Holding.From && m.ReadBy(m.Input-1) == Never {
		reads = append(reads, [2]int64{m.Input, wallMs}) //rule:note-reads
	}
	if len(reads) > maxReads {
		nearest := 1
		for i := 2; i < maxReads; i++ {
			if reads[i+1][1]-reads[i-1][1] < reads[nearest+1][1]-reads[nearest-1][1] {
				nearest = i
			}
		}
		reads = slices.Delete(reads, nearest, nearest+1) //rule:thinning-delays
	}
	m.Holding.Reads = reads
}

// MoveBase moves the base on as far as is safe. The mark must be one that is
// about to be committed, with the ends of all its destinations.
func (m *Mark) MoveBase() {
	h := &m.Holding
	for range 2 {
		idsNeeded := m.Remembers() && h.Next.Latest > m.Disposable() //rule:base-waits-for-ids
		stillHeld := h.Next.Input > h.From                           //rule:base-waits-for-held
		if !h.On || stillHeld || idsNeeded {
			return
		}
		h.Base, h.Next = h.Next, Base{m.Position, h.Latest}
		if m.Sent == nil || m.Sent.Empty() {
			h.Next.Output = m.NextOutput()
		}
		m.Sides = slices.Clone(m.Sides)
		for i, side := range m.Sides {
			m.Sides[i].Base, m.Sides[i].Next = side.Next, side.End
		}
	}
}

// RestartSide says that nothing before an offset of a side topic counts.
func (m *Mark) RestartSide(side *Side, offset int64) {
	side.End = offset
	if m.Holding.On {
		side.Base, side.Next = offset, offset
	}
}

// RebuildReads reports whether a side topic has records from after the base.
func (m *Mark) RebuildReads(side Side) bool { return m.Holding.On && side.Base < side.End }

// Remembers reports whether what is held can depend on results from before it.
func (m *Mark) Remembers() bool { return m.Window(m.Holding.From).LengthMs > 0 }

// The note of a stage that holds records reads "held=FROM@CLOCK". If the record
// was held, ",released=" and the stage's own words follow, and the header's
// offset is the last that had been read when it was released. Other parts of the
// note may come before and after, set off by semicolons.
const (
	heldNote     = "held="
	releasedNote = ",released="
)

// SupersededNote follows the note of a duplicate in a side topic. A held record's input offset comes after it.
const SupersededNote = ";superseded="

// AppendNote appends the start of a provenance note to dst.
func (h *Held) AppendNote(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, heldNote...), h.From, 10)
	return strconv.AppendInt(append(dst, '@'), h.Clock, 10)
}

// AppendReleased appends what a stage says of a record that it had held.
func AppendReleased(dst, words []byte) []byte { return append(append(dst, releasedNote...), words...) }

// Released returns what the stage said of a record that it had held. Any other
// record covers only the input record at the header's offset.
func Released(p *offsets.Provenance) (words []byte, released bool) {
	_, words, released = bytes.Cut(p.Note, []byte(releasedNote))
	words, _, _ = bytes.Cut(words, []byte(";"))
	return words, released
}

// SourceOf returns the input offset of a record that a stage which supersedes records has
// sent, or Never if the note is malformed.
func SourceOf(p *offsets.Provenance) int64 {
	words, held := Released(p)
	if !held {
		if _, words, held = bytes.Cut(p.Note, []byte(SupersededNote)); !held {
			return p.Offset
		}
	}
	words, _, _ = bytes.Cut(words, []byte("/"))
	offset, err := strconv.ParseInt(string(words), 10, 64)
	if err != nil || offset < 0 {
		return Never
	}
	return offset
}

// HeldBefore returns what the stage held before it sent the record.
func HeldBefore(p *offsets.Provenance) (held Held, ok bool) {
	text := p.Note
	if _, superseded := p.DuplicateOf(); superseded {
		_, text, _ = bytes.Cut(text, []byte(";"))
	}
	if end := bytes.IndexAny(text, ",;"); end >= 0 {
		text = text[:end]
	}
	text, ok = bytes.CutPrefix(text, []byte(heldNote))
	from, clock, _ := bytes.Cut(text, []byte("@"))
	var fromErr, clockErr error
	held.From, fromErr = strconv.ParseInt(string(from), 10, 64)
	held.Clock, clockErr = strconv.ParseInt(string(clock), 10, 64)
	return held, ok && fromErr == nil && clockErr == nil
}
