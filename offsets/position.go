package offsets

import "fmt"

// Range is the offsets from Start up to, but not including, End.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Empty reports whether the range holds no offset.
func (r Range) Empty() bool { return r.Start >= r.End }

// Len is the number of offsets in the range.
func (r Range) Len() int64 { return max(r.End-r.Start, 0) }

func (r Range) String() string { return fmt.Sprintf("%d to %d", r.Start, r.End-1) }

// Position is how far a partition has come. The input before Input has been processed,
// and all its results are in the output before Output.
type Position struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
}
