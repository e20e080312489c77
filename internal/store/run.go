package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
)

const (
	idsPerPage = 128
	// maxPages is as many as a key can number.
	maxPages = 1 << 32
)

// span is the least and the greatest of some numbers.
type span struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

var emptySpan = span{math.MaxInt64, math.MinInt64}

func (s span) join(other span) span { return span{min(s.Min, other.Min), max(s.Max, other.Max)} }

func (s span) bytes() int { return (bits.Len64(uint64(s.Max-s.Min)) + 7) / 8 }

// run is an immutable set of entries. Its exported fields are stored in the
// manifest, and they determine the layout of its pages.
type run struct {
	ID uint64 `json:"id"`
	// Level counts the merges that led to the run.
	Level   int    `json:"level"`
	Count   uint64 `json:"count"`
	Pages   uint64 `json:"pages"`
	Offsets span   `json:"offsets"`
	Clocks  span   `json:"clocks"`
	// Values says that its pages have a value for each entry.
	Values bool `json:"values,omitempty"`

	filter  []block
	fold    uint
	merging bool
	// cached has pages by their number, with their padding. Only lookups use it.
	cached      map[uint64][]byte
	cachedBytes int64
}

// A run's keys are 'r', its id, a page number and a kind. Every page is
// written, even an empty one, so a missing key always means damage.
const (
	pageKind   = 0
	filterKind = 1
)

func runPrefix(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 14), 'r'), id)
}

func (r *run) key(page uint64, kind byte) []byte {
	return append(binary.BigEndian.AppendUint32(runPrefix(r.ID), uint32(page)), kind)
}

func (r *run) read(db DB, dst []byte, page uint64, kind byte) ([]byte, error) {
	value, found, err := db.Get(dst, r.key(page, kind))
	if err == nil && !found {
		err = fmt.Errorf("%w: run %d lacks page %d", ErrDamaged, r.ID, page)
	}
	return value, err
}
