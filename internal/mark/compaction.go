package mark

import "slices"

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
func (m *Mark) Tally(records int64) {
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

// talliesFrom returns those of the resume point that a replay of the output can
// check, as they stand where it begins.
func (f *Facts) talliesFrom(from, stored, resume *Mark) (tallies []Tally) {
	for _, tally := range resume.Tallies {
		if tally.From >= max(from.Output, f.Output.Start) {
			tallies = append(tallies, Tally{From: tally.From, Clock: tally.Clock})
		} else if stored != nil && stored.SameGeneration(resume) && from.NextOutput() >= f.Output.Start {
			if i := slices.IndexFunc(stored.Tallies, func(t Tally) bool { return t.From == tally.From }); i >= 0 {
				tallies = append(tallies, stored.Tallies[i])
			}
		}
	}
	return tallies
}

// Missing returns how many fewer records a replay has counted than the mark says
// there are.
func (m *Mark) Missing(counted []Tally) (missing int64) {
	for _, tally := range m.Tallies {
		if i := slices.IndexFunc(counted, func(t Tally) bool { return t.From == tally.From }); i >= 0 {
			missing = max(missing, tally.Records-counted[i].Records)
		}
	}
	return missing
}

// NoteOutputCompacted says that the output may have holes below an offset.
func (m *Mark) NoteOutputCompacted(output int64) {
	m.Compacted, m.Tallies = max(m.Compacted, output), nil
}

// trusted returns the facts as a rebuild must see them: what may have holes is
// as good as deleted. Once the holes are forgiven, what is left is of use again.
func (f *Facts) trusted(m *Mark) *Facts {
	seen := *f
	if m.Compacted > max(m.Forgotten, f.Output.Start) {
		seen.Output.Start, seen.outputHasHoles = min(m.Compacted, f.Output.End), true
	}
	if !f.InputCompacted && m.InputCompacted > f.Input.Start {
		seen.Input.Start, seen.inputHasHoles = min(m.InputCompacted, m.Input), true
	}
	return &seen
}

// gone says what has become of the records before a topic's start.
func gone(hasHoles bool) string {
	if hasHoles {
		return "compacted or deleted"
	}
	return "deleted"
}
