package mark

import "slices"

// Edits sums up the changes to a partition's ids that no record of the output shows.
// Only the state topic has them, and the stores and backups that have read it.
type Edits struct {
	// Count rises with each commit that makes such a change.
	Count int64 `json:"n"`
	// Clock is the highest clock of an id that was changed, and FirstInput the input
	// offset at which the first change was made.
	Clock      int64 `json:"clock"`
	FirstInput int64 `json:"first"`
	// Shadows has at most maxShadows.
	Shadows []Shadow `json:"shadows,omitempty"`
	// Latest lists the last MaxEdits commands, in the order of their latest pieces.
	Latest []Edit `json:"latest,omitempty"`
}

// Shadow says that entries with a clock of From or more may hide older ones with a higher clock,
// up to Until. They must be kept until those have expired. So it is once an id is forgotten
// that was ahead of the partition's clock, since it may then pass at that clock.
type Shadow struct {
	From  int64 `json:"from"`
	Until int64 `json:"until"`
}

// With returns a shadow that covers both. s may be nil.
func (s *Shadow) With(other Shadow) *Shadow {
	if s != nil {
		other = Shadow{min(s.From, other.From), max(s.Until, other.Until)}
	}
	return &other
}

// Only the last shadow is ever widened, so that the one before it comes to an end.
const maxShadows = 2

// CastShadow adds a shadow, and drops those that have ended.
func (m *Mark) CastShadow(next Shadow) {
	kept := slices.DeleteFunc(slices.Clone(m.Edits.Shadows), func(s Shadow) bool { return s.Until <= m.Horizon() })
	if last := len(kept) - 1; len(kept) == maxShadows {
		kept, next = kept[:last], *kept[last].With(next)
	}
	m.Edits.Shadows = append(kept, next)
}

// MaxEdits bounds the list in a mark, which then drops the oldest.
const MaxEdits = 3

// Edit is what one command has done to one partition.
type Edit struct {
	Kind   EditKind `json:"kind"`
	WallMs int64    `json:"at"`
	// Input is the first input offset that was judged after it began.
	Input int64 `json:"input"`
	// IDs counts those that it has changed.
	IDs int64 `json:"ids"`
	// Unfinished says that the command has more to do, or was cut short.
	Unfinished bool `json:"unfinished,omitempty"`
}

// SameCommand reports whether both are the work of one command.
func (e Edit) SameCommand(other Edit) bool { return e.Kind == other.Kind && e.WallMs == other.WallMs }

// EditKind names a command that changes ids.
type EditKind string

// The kinds of edit. TakeIn follows the growth of the input.
const (
	Forget   EditKind = "forget"
	Remember EditKind = "remember"
	TakeIn   EditKind = "take-in"
)

// EditsMatter reports whether an id that an edit has changed is still in the window.
func (m *Mark) EditsMatter() bool { return m.Edits.Count > 0 && m.Edits.Clock > m.Horizon() }

// NoteEdit says that the next commit has a piece of an edit, in which the highest clock
// is clock. edit.IDs counts the ids of that piece.
func (m *Mark) NoteEdit(edit Edit, clock int64) {
	e := &m.Edits
	if edit.IDs > 0 {
		if !m.EditsMatter() {
			e.Clock = clock
		}
		if e.Count == 0 {
			e.FirstInput = m.Input
		}
		if edit.Kind == Forget && clock > m.Clock {
			m.CastShadow(Shadow{m.Clock, clock})
		}
		e.Count, e.Clock = e.Count+1, max(e.Clock, clock)
	}
	e.Latest, edit.Input = slices.Clone(e.Latest), m.Input
	if i := slices.IndexFunc(e.Latest, edit.SameCommand); i >= 0 {
		edit.Input, edit.IDs = e.Latest[i].Input, e.Latest[i].IDs+edit.IDs
		e.Latest = slices.Delete(e.Latest, i, i+1)
	}
	if edit.IDs > 0 {
		e.Latest = append(e.Latest[max(0, len(e.Latest)+1-MaxEdits):], edit)
	}
}

// GiveUpEdits lets the partition go on from a store that lacks its edits.
func (m *Mark) GiveUpEdits() { m.Edits.Clock = NoHorizon }
