package store_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

func TestDiskFollowsTheIDsAndNotTheirUpdates(t *testing.T) {
	const ids, batch, updates = 3000, 1000, 40 * 3000
	for name, c := range map[string]struct{ windowMs, drift int64 }{
		"the same ids":            {mark.Forever, 0},
		"a short window":          {updates / 4, 0},
		"ids that come and leave": {updates / 10, 20},
	} {
		random, s, most := rand.New(rand.NewPCG(1, 0)), open(t, &memdb.Dir{}, roomy()), int64(0)
		for n := int64(0); n < updates; n++ {
			id := random.Int64N(ids) + n*c.drift/100
			s.Add(store.Entry{Digest: digest(id), Offset: n, Clock: n, Value: fmt.Sprint(n)})
			if n%batch < batch-1 {
				continue
			}
			must(t, s.Apply(markAt(n+1, n, c.windowMs)))
			must(t, s.Save())
			for s.AwaitMerges() {
				must(t, s.Maintain())
			}
			most = max(most, s.Count())
		}
		live := ids + min(c.windowMs, updates)*c.drift/100
		if most > live*5/2 {
			t.Errorf("%s: the store has had %d entries for %d ids", name, most, live)
		}
	}
}

func TestPagesAreCachedOnlyWhereIDsAreUpdatedAndWithinTheShare(t *testing.T) {
	const ids = 20_000
	for name, c := range map[string]struct {
		// Of ten lookups, known are for an id that the store has.
		known, memory int64
		cached        bool
	}{"updates": {9, plenty, true}, "few repeats": {1, plenty, false}, "no room": {9, 40_000, false}} {
		db, err := filled(t, ids).Open()
		must(t, err)
		counter := &counting{DB: db}
		s, err := store.Open(counter, store.NewMemory(plenty, c.memory).Share())
		must(t, err)
		for range 3 {
			must(t, s.Save())
			counter.reads = 0
			for n := range int64(ids) {
				id, found := n+ids*min(n%10/c.known, 1), make([]store.Entry, 1)
				if must(t, s.Lookup([]store.Digest{digest(id)}, found)); id < ids && found[0] != steadyEntry(id) {
					t.Fatalf("%s: id %d gives %+v", name, id, found[0])
				}
			}
		}
		if s.Close(); (counter.reads < ids/20) != c.cached {
			t.Errorf("%s: %d lookups cost %d reads", name, ids, counter.reads)
		}
	}
}
