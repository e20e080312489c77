package store

import (
	"math/bits"
	"slices"
	"sort"
)

// A walk visits a store's live ids in pieces. It divides the digests into cells of a few
// ids, and takes the cells in the order of their reversed bits. So each piece is spread
// evenly over all digests, as tables and runs need it to be when they take it in.

const (
	idsPerCell = 32
	// A cursor has the number of bits in a cell's number in its low bits, and above
	// them how many cells are done.
	cursorBits = 6
)

// Piece is part of a walk.
type Piece struct {
	// IDs has the newest entry of each, in no order.
	IDs []Entry
	// Next is the cursor of the next piece. Done is the part of the walk that is then over, up to 1.
	Next uint64
	Done float64
}

// Count returns a number of ids that the store does not exceed.
func (s *Store) Count() int64 {
	count := int64(len(s.table.entries))
	for _, r := range s.runs {
		count += int64(r.Count)
	}
	return count
}

// PieceSize is how many ids to add at once, within the store's share of the memory.
func (s *Store) PieceSize() int { return min(s.tableLimit, 1<<16) }

// Walk returns a piece of about size ids that are remembered and have a clock above the
// horizon. The first cursor is 0. A cursor stays valid while the store changes, and in
// any other store of the partition. Each digest is in exactly one piece.
func (s *Store) Walk(cursor uint64, size int, horizon int64) (Piece, error) {
	piece, err := s.walkAll(cursor, size)
	piece.IDs = slices.DeleteFunc(piece.IDs, func(entry Entry) bool {
		live := entry.Clock > horizon && entry.Offset != Forgotten //rule:walk-live-only
		return !live
	})
	return piece, err
}

// walkAll is Walk that leaves no id out.
func (s *Store) walkAll(cursor uint64, size int) (Piece, error) {
	count := uint64(s.Count())
	c := cells{bits: int(cursor & (1<<cursorBits - 1)), from: cursor >> cursorBits}
	if cursor == 0 {
		c.bits = bits.Len64(count / idsPerCell)
	}
	total := uint64(1) << c.bits
	c.to = min(total, c.from+max(1, uint64(float64(total)*float64(size)/float64(max(count, 1)))))
	found := table{slots: make([]uint32, minSlots)}
	for _, r := range s.runs {
		if err := c.gather(s.db, r, &found); err != nil {
			return Piece{}, err
		}
	}
	for number := range s.table.entries {
		if c.has(s.table.entries[number].Digest) {
			found.add(s.table.entry(number))
		}
	}
	piece := Piece{Next: c.to<<cursorBits | uint64(c.bits), Done: float64(c.to) / float64(total)}
	for number, entry := range found.entries {
		if newest := int(*found.probe(entry.Digest)&found.numberMask() - 1); newest == number {
			piece.IDs = append(piece.IDs, found.entry(number))
		}
	}
	return piece, nil
}

// cells is those that come from one place in a walk up to another.
type cells struct {
	bits     int
	from, to uint64
}

func (c cells) has(digest Digest) bool {
	place := bits.Reverse64(digest.Hi) & (1<<c.bits - 1)
	return c.from <= place && place < c.to
}

// gather adds a run's entries in the cells. It reads a small run whole.
func (c cells) gather(db DB, r *run, found *table) error {
	var p page
	if c.bits == 0 || c.to-c.from >= r.Pages {
		// Pages are taken in the cells' order too, or the table would get one crowded end.
		for place, width := uint64(0), bits.Len64(r.Pages-1); place < 1<<width; place++ {
			number := bits.Reverse64(place) >> (64 - width)
			if number >= r.Pages {
				continue
			}
			if err := p.load(db, r, number); err != nil {
				return err
			}
			for i := range p.count {
				if c.has(p.digest(i)) {
					found.add(p.entry(i))
				}
			}
		}
		return nil
	}
	for place := c.from; place < c.to; place++ {
		first := Digest{Hi: bits.Reverse64(place)}
		last := Digest{Hi: first.Hi | (1<<(64-c.bits) - 1)}
		for number := first.bucket(r.Pages); number <= last.bucket(r.Pages); number++ {
			if err := p.load(db, r, number); err != nil {
				return err
			}
			for i := sort.Search(p.count, func(i int) bool { return p.digest(i).Hi >= first.Hi }); i < p.count && p.digest(i).Hi <= last.Hi; i++ {
				found.add(p.entry(i))
			}
		}
	}
	return nil
}
