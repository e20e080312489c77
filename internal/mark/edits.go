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
	// Shadow, unless nil, is the partition's clock when an id with a later clock was forgotten.
	// That id may pass and expire before its old entry does, which must stay hidden.
	Shadow *int64 `json:"shadow,omitempty"`
	// Latest lists the last MaxEdits commands.
	Latest []Edit `json:"latest,omitempty"`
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
			e.Clock, e.Shadow = clock, nil
		}
		if e.Count == 0 {
			e.FirstInput = m.Input
		}
		if edit.Kind == Forget && clock > m.Clock && e.Shadow == nil {
			e.Shadow = new(m.Clock)
		}
		e.Count, e.Clock = e.Count+1, max(e.Clock, clock)
	}
	e.Latest, edit.Input = slices.Clone(e.Latest), m.Input
	if last := len(e.Latest) - 1; last >= 0 && e.Latest[last].Kind == edit.Kind && e.Latest[last].WallMs == edit.WallMs {
		e.Latest[last].IDs, e.Latest[last].Unfinished = e.Latest[last].IDs+edit.IDs, edit.Unfinished
	} else if edit.IDs > 0 {
		e.Latest = append(e.Latest[max(0, last+2-MaxEdits):], edit)
	}
}

// GiveUpEdits lets the partition go on from a store that lacks its edits.
func (m *Mark) GiveUpEdits() { m.Edits.Clock, m.Edits.Shadow = NoHorizon, nil }
