package mark

// StateSummary is what an operator is shown of a partition's state topic. It is zero if there is none.
type StateSummary struct {
	Name string
	// Whole says that the topic alone can give every live id.
	Whole bool
	// Bytes is the size of the entries that are still needed.
	Bytes int64
	// Edits are the latest, oldest first. Do not change them.
	Edits []Edit
}

// Filling reports whether the partition's ids are still being written to its state topic.
func (s *State) Filling() bool { return s.Chained() && !s.Whole }

// SummarizeState goes by the mark alone, and so takes the topic to be undamaged.
func (m *Mark) SummarizeState() StateSummary {
	s := &m.State
	if !s.On() {
		return StateSummary{}
	}
	return StateSummary{Name: s.Topic, Whole: s.Whole, Bytes: s.Written - s.Base.Written, Edits: m.Edits.Latest}
}
