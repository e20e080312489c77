package store

// AwaitMerges waits for the merges under way, and reports whether there were any.
func (s *Store) AwaitMerges() bool {
	for _, m := range s.merges {
		<-m.done
	}
	return len(s.merges) > 0
}

// Shape is what tests need to prove that they reached merges and folds.
type Shape struct {
	Runs, TopLevel int
	Folded         bool
	FilterBytes    int64
	// Room is how many ids the table and the scratch space of lookups have room for.
	Room int
}

func (s *Store) Shape() Shape {
	shape := Shape{Runs: len(s.runs), Room: cap(s.table.entries) + len(s.table.slots)/2 + cap(s.lookup.open)}
	for _, r := range s.runs {
		shape.TopLevel = max(shape.TopLevel, r.Level)
		shape.Folded = shape.Folded || r.fold > 0
		shape.FilterBytes += int64(len(r.filter)) * blockBytes
	}
	return shape
}
