package store

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Digest represents an id: the first 128 bits of its SHA-256.
type Digest struct{ Hi, Lo uint64 }

// Sum returns the digest of an id.
func Sum(id []byte) Digest {
	sum := sha256.Sum256(id)
	return Digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

func (d Digest) less(other Digest) bool {
	return d.Hi < other.Hi || d.Hi == other.Hi && d.Lo < other.Lo
}

// bucket spreads digests evenly over n buckets, keeping their order.
func (d Digest) bucket(n uint64) uint64 {
	bucket, _ := bits.Mul64(d.Hi, n)
	return bucket
}

// Entry is a remembered id: the input offset that let it through, and the
// partition clock at that moment.
type Entry struct {
	Digest
	Offset int64
	Clock  int64
	// Value is whatever else the stage remembers of the id. An empty one takes no room.
	Value string
}

// MaxValueBytes bounds an entry's Value.
const MaxValueBytes = 40 << 10

// NotFound is the Offset of the entry for an id that the store does not hold.
const NotFound int64 = -1

// These stand for the Offset of an id that no record of the partition has let through. They are stored.
const (
	// Preloaded is an id that an operator has given, and TakenIn one that passed on another partition.
	Preloaded int64 = -2
	TakenIn   int64 = -3
	// Forgotten hides an id's earlier entries, and has the clock of the last of them.
	Forgotten int64 = -4
)

// HasExpired reports whether an entry is too old to count.
func (e *Entry) HasExpired(by mark.Horizons) bool {
	if e.Offset < NotFound && e.Clock != offsets.NoClock { //rule:edits-expire-by-own-clock
		return e.Clock <= by.Edited
	}
	return e.Clock <= by.Passed
}
