package mark

import (
	"slices"

	"example.com/kafka-dedup/offsets"
)

// Coverage says which parts of the two topics a rebuild can rely on.
type Coverage struct {
	// Replayable is the position from which judging the input again gives the
	// ids that the output holds.
	Replayable offsets.Position `json:"faithful,omitzero"`
	// Withheld is what the policies have been from Replayable on.
	Withheld Withheld `json:"withheld,omitzero"`
	// Forgotten is the output offset below which an operator has given up the ids
	// of deleted records.
	Forgotten int64 `json:"forgiven,omitempty"`
	// Unrenewed is the input offset below which no repeat needs to have renewed its id: the
	// rule had no renewals there, or an operator has given them up.
	Unrenewed int64 `json:"unrenewed,omitempty"`
	// Compacted and InputCompacted are the offsets below which the output and the
	// input may have holes, since they were compacted for a time.
	Compacted      int64 `json:"compacted,omitempty"`
	InputCompacted int64 `json:"inputCompacted,omitempty"`
	// Tallies let a rebuild notice compaction that happened while no task ran.
	Tallies []Tally `json:"tallies,omitempty"`
}

// Withheld says which records a policy keeps from passing, of those that would change the store.
type Withheld struct {
	Late bool `json:"late,omitempty"`
	Bad  bool `json:"bad,omitempty"`
}

// Withhold sets the policies from the mark's position on. Under other ones, the input before it would give other ids.
func (m *Mark) Withhold(now Withheld) {
	if m.Withheld != now {
		m.Withheld, m.Replayable.Input = now, max(m.Replayable.Input, m.Input)
	}
}

// maxTallies are kept. They begin a quarter of the window apart, so they reach
// back further than any id that matters.
const maxTallies = 6

// Tally says that the partition has at least Records in the output from offset
// From on, which it reached at Clock.
type Tally struct {
	From    int64 `json:"from"`
	Clock   int64 `json:"at"`
	Records int64 `json:"n"`
}

// Tally counts records that are sent to the output from the mark's position on.
// A stage that holds records keeps no tallies, since its rebuild does not count.
func (m *Mark) Tally(records int64) {
	if m.Holding.On {
		return
	}
	m.Tallies = slices.Clone(m.Tallies)
	if last := len(m.Tallies) - 1; last < 0 || m.Clock-m.Tallies[last].Clock > m.Window(m.Input).LengthMs/4 {
		m.Tallies = append(m.Tallies[max(0, last+2-maxTallies):], Tally{From: m.Output, Clock: m.Clock})
	}
	Count(m.Tallies, m.Output, records)
}

// Count adds records at an output offset to a list of tallies, in place.
func Count(tallies []Tally, offset, records int64) {
	for i := range tallies {
		if offset >= tallies[i].From {
			tallies[i].Records += records
		}
	}
}

// Missing returns how many fewer records a rebuild has counted than there should be.
func (c *Coverage) Missing(counted []Tally) (missing int64) {
	for _, tally := range c.Tallies {
		if i := slices.IndexFunc(counted, func(t Tally) bool { return t.From == tally.From }); i >= 0 {
			missing = max(missing, tally.Records-counted[i].Records)
		}
	}
	return missing
}

// NoteOutputCompacted says that the output may have holes below an offset.
func (c *Coverage) NoteOutputCompacted(below int64) {
	c.Compacted, c.Tallies = max(c.Compacted, below), nil
}

// NoteExpiredSkipped notes that a rebuild has skipped ids because they will have
// expired at the resume point. Input before that point was judged by those ids,
// so it cannot be judged again from this store.
func (c *Coverage) NoteExpiredSkipped(resume *Mark) {
	c.Replayable.Input = max(c.Replayable.Input, resume.Input)
}
