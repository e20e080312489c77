package dedup

import (
	"slices"

	"example.com/kafka-dedup/internal/store"
)

// subject is what a changelog's facts are about: a key, an id or the partition.
type subject store.Digest

// wholePartition is also the key of the records that have none.
var wholePartition subject

// fact is one thing that is known of a subject. Each is an entry in the store,
// which expires with the record that set it. The numbers are stored.
type fact uint64

// Unless it says otherwise, a fact's Offset is that of the record that set it.
const (
	// lastRecord is the last record to pass, and lastOrder has as its Offset the
	// last known field.Position.Order.
	lastRecord fact = iota + 1
	lastOrder
	lastDoubt
	lastDelete
	lastTombstone
	// lastObserved is the last duplicate that was forwarded, and observedOriginal
	// has the offset of the record that it repeats.
	lastObserved
	observedOriginal

	// anyDoubt is the last doubt about any key of the partition.
	anyDoubt
	// lastTruncate is the partition's, and truncateOrder has its order.
	lastTruncate
	truncateOrder
	// headOrder has the order of the partition's last change, or 0 if that is in doubt.
	headOrder

	// judged is the last record with a rule's id that passed under these rules.
	judged
	// anyObserved is the last duplicate of any key that was forwarded.
	anyObserved
)

// entry returns the digest under which the store holds a fact. The factors are
// odd and have no pattern, which spreads a subject's facts as a hash would.
func (s subject) entry(f fact) store.Digest {
	return store.Digest{Hi: s.Hi + uint64(f)*0x9e3779b97f4a7c15, Lo: s.Lo + uint64(f)*0xc2b2ae3d27d4eb4f}
}

// sighting is an entry that is in the window, or the zero value.
type sighting struct {
	found         bool
	offset, clock int64
}

// after reports whether s was set later than other. Offsets start afresh with a
// new input topic, so the clock decides first.
func (s sighting) after(other sighting) bool {
	return s.found && (!other.found || s.clock > other.clock || s.clock == other.clock && s.offset > other.offset)
}

// facts reads a store during one step.
type facts struct {
	store *store.Store
	// horizon is the clock at or below which entries have expired.
	horizon int64
	// err is the first failure of a read. Nothing counts after it.
	err     error
	fetched map[store.Digest]store.Entry
	found   []store.Entry
}

// begin starts a step, and reads in one batch what it is sure to need.
func (f *facts) begin(digests []store.Digest) {
	clear(f.fetched)
	f.fetch(digests)
}

func (f *facts) fetch(digests []store.Digest) {
	if f.err != nil {
		return
	}
	f.found = slices.Grow(f.found[:0], len(digests))[:len(digests)]
	f.err = f.store.Lookup(digests, f.found)
	for i, digest := range digests {
		f.fetched[digest] = f.found[i]
	}
}

func (f *facts) get(digest store.Digest) sighting {
	if digest == (store.Digest{}) {
		return sighting{}
	}
	entry, known := f.store.Recent(digest)
	if !known {
		entry, known = f.fetched[digest]
	}
	if !known {
		f.fetch([]store.Digest{digest})
		entry = f.fetched[digest]
	}
	if entry.Offset == store.NotFound || entry.Clock <= f.horizon {
		return sighting{}
	}
	return sighting{true, entry.Offset, entry.Clock}
}

func (f *facts) of(s subject, which fact) sighting { return f.get(s.entry(which)) }

func (f *facts) set(digest store.Digest, offset, clock int64) {
	if digest != (store.Digest{}) {
		f.store.Add(store.Entry{Digest: digest, Offset: offset, Clock: clock})
	}
}
