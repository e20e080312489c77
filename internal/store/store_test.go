package store_test

import (
	"math"
	"math/bits"
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
)

func TestEntriesAtTheEdgesOfPagesAndNumbersSurvive(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, fresh func() directory) {
		for _, pages := range []uint64{1, 3, 255, 256, 257} {
			var entries []store.Entry
			for page := range pages {
				edge, _ := bits.Div64(page, 0, pages)
				for _, d := range []store.Digest{{Hi: edge - 1, Lo: math.MaxUint64}, {Hi: edge}, {Hi: edge, Lo: 1}, {Hi: edge + 1}} {
					entries = append(entries, store.Entry{Digest: d, Offset: math.MaxInt64 - 1, Clock: offsets.NoClock})
				}
			}
			for n := int64(0); uint64(len(entries)) < (pages-1)*128; n++ {
				entries = append(entries, steadyEntry(n))
			}
			s := open(t, fresh(), roomy())
			digests, found := make([]store.Digest, len(entries)), make([]store.Entry, len(entries))
			for i, entry := range entries {
				s.Add(entry)
				digests[i] = entry.Digest
			}
			must(t, s.Apply(markAt(math.MaxInt64, 1<<40, mark.Forever)))
			must(t, s.Save())
			must(t, s.Lookup(digests, found))
			if !slices.Equal(found, entries) {
				t.Errorf("a run of %d pages changed its entries", pages)
			}
		}
	})
}

func TestFiltersFoldToTheirShareAndUnfoldAgain(t *testing.T) {
	const budget, ids = 16_000, 10_000
	load, memory := steady{2500, mark.Forever}, store.NewMemory(plenty, budget)
	share := memory.Share()
	s := open(t, &memdb.Dir{}, share)
	must(t, load.fill(s, ids))
	expect := func(folded bool, limit int64) {
		t.Helper()
		must(t, s.Save())
		if shape := s.Shape(); shape.Folded != folded || shape.FilterBytes > limit {
			t.Errorf("%+v, want folded: %t within %d bytes", shape, folded, limit)
		}
		must(t, load.verify(s, 2*ids))
	}
	expect(false, budget)
	others := []*store.Share{memory.Share(), memory.Share(), memory.Share()}
	expect(true, budget/4)
	for _, released := range append(others, share) {
		released.Release()
	}
	expect(false, budget)
}

func TestAFullTableIsSavedByApply(t *testing.T) {
	dir := &memdb.Dir{}
	s := open(t, dir, store.NewMemory(0, 0).Share())
	var n int64
	for ; !s.Full(); n++ {
		s.Add(steadyEntry(n))
	}
	must(t, s.Apply(markAt(n, n-1, mark.Forever)))
	crashed := open(t, dir.Clone(), roomy())
	if s.Full() || position(crashed) != n {
		t.Errorf("full: %t; saved %d of %d", s.Full(), position(crashed), n)
	}
	must(t, steady{n, mark.Forever}.verify(crashed, n+1))
}

// counting counts reads.
type counting struct {
	store.DB
	reads int
}

func (c *counting) Get(dst, key []byte) ([]byte, bool, error) {
	c.reads++
	return c.DB.Get(dst, key)
}

func TestFewNewIDsCostARead(t *testing.T) {
	const ids = 20_000
	db, err := filled(t, ids).Open()
	must(t, err)
	counter := &counting{DB: db}
	s, err := store.Open(counter, roomy())
	must(t, err)
	defer s.Close()
	for n := range int64(ids) {
		must(t, s.Lookup([]store.Digest{digest(ids + n)}, make([]store.Entry, 1)))
	}
	if counter.reads > ids/120 {
		t.Errorf("%d new ids cost %d reads", ids, counter.reads)
	}
}
