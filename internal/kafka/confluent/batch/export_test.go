package batch

// HoldsRoom reports whether the source has a buffer for reads.
func (s *Source) HoldsRoom() bool { return s.room != nil }
