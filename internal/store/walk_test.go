package store_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// small saves after every 2,000 ids.
func small() *store.Share { return store.NewMemory(0, plenty).Share() }

func add(t *testing.T, s *store.Store, m mark.Mark, entries ...store.Entry) {
	t.Helper()
	for _, entry := range entries {
		s.Add(entry)
	}
	must(t, s.Apply(m))
}

// The store changes between pieces, as it does during a rewrite. What was walked, with
// those changes on top in their order, must be what the store holds.
func TestAWalkAndTheChangesMeanwhileGiveEveryLiveID(t *testing.T) {
	const horizon = 100
	for seed := range uint64(40) {
		random, s := rand.New(rand.NewPCG(seed, 0)), open(t, new(memdb.Dir), small())
		ids := []int64{1, 50, 3000, 20_000}[seed%4]
		held, copied := map[store.Digest]store.Entry{}, map[store.Digest]store.Entry{}
		change := func(count int64, logs ...map[store.Digest]store.Entry) {
			for range count {
				entry := store.Entry{Digest: digest(random.Int64N(ids)), Offset: max(store.Forgotten, random.Int64N(40)-10), Clock: random.Int64N(1000)}
				if entry.Offset == store.NotFound {
					continue
				}
				for _, log := range logs {
					log[entry.Digest] = entry
				}
				add(t, s, markAt(0, 0, mark.Forever), entry)
			}
		}
		change(2*ids, held)
		size, walked := 1+random.IntN(int(ids)), map[store.Digest]bool{}
		for piece := (store.Piece{}); piece.Done < 1; change(random.Int64N(ids/10+2), held, copied) {
			var err error
			piece, err = s.Walk(piece.Next, size, horizon)
			must(t, err)
			if len(piece.IDs) > 2*size+200 {
				t.Fatalf("seed %d: a piece has %d ids, want about %d", seed, len(piece.IDs), size)
			}
			for _, entry := range piece.IDs {
				if walked[entry.Digest] || entry != held[entry.Digest] || entry.Clock <= horizon || entry.Offset == store.Forgotten {
					t.Fatalf("seed %d: the walk gives %+v (again: %t), and the store has %+v", seed, entry, walked[entry.Digest], held[entry.Digest])
				}
				walked[entry.Digest], copied[entry.Digest] = true, entry
			}
		}
		for _, log := range []map[store.Digest]store.Entry{held, copied} {
			maps.DeleteFunc(log, func(_ store.Digest, e store.Entry) bool { return e.Clock <= horizon || e.Offset == store.Forgotten })
		}
		if !maps.Equal(held, copied) {
			t.Fatalf("seed %d: the copy has %d live ids, and the store %d", seed, len(copied), len(held))
		}
	}
}

func TestRevise(t *testing.T) {
	const horizon = 100
	id := digest(1)
	one := func(offset, clock int64) []store.Entry {
		return []store.Entry{{Digest: id, Offset: offset, Clock: clock}}
	}
	for name, c := range map[string]struct {
		before []store.Entry
		forget bool
		want   []store.Entry
	}{
		"forget a live id":        {one(7, 300), true, one(store.Forgotten, 300)},
		"forget an expired id":    {one(7, horizon), true, nil},
		"forget an unknown id":    {nil, true, nil},
		"forget twice":            {one(store.Forgotten, 300), true, nil},
		"preload an unknown id":   {nil, false, one(store.Preloaded, 200)},
		"preload a live id":       {one(7, 150), false, nil},
		"preload an expired id":   {one(7, horizon), false, one(store.Preloaded, 200)},
		"preload a forgotten one": {one(store.Forgotten, 300), false, one(store.Preloaded, 200)},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, new(memdb.Dir), small())
			add(t, s, markAt(0, 0, mark.Forever), c.before...)
			must(t, s.Save())
			given := store.Entry{Digest: id, Offset: store.Preloaded, Clock: 200}
			shadow, err := s.Revise([]store.Entry{given, given}, c.forget, mark.Horizons{Passed: horizon, Edited: horizon}, nil)
			must(t, err)
			falls := len(c.before) > 0 && len(c.want) > 0 && c.want[0].Clock < c.before[0].Clock
			if (shadow != nil) != falls || falls && *shadow != (mark.Shadow{From: 200, Until: 300}) {
				t.Errorf("the shadow is %+v", shadow)
			}
			if got := s.Added(); !slices.Equal(got, c.want) {
				t.Fatalf("added %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestAForgottenIDIsNotFound(t *testing.T) {
	s, id := open(t, new(memdb.Dir), small()), []store.Digest{digest(1)}
	found := make([]store.Entry, 1)
	for _, offset := range []int64{7, store.Forgotten} {
		must(t, s.Save())
		add(t, s, markAt(0, 0, mark.Forever), store.Entry{Digest: id[0], Offset: offset, Clock: 5})
	}
	if recent, _ := s.Recent(id[0]); recent.Offset != store.NotFound {
		t.Errorf("Recent gives %+v", recent)
	}
	must(t, s.Save())
	if must(t, s.Lookup(id, found)); found[0].Offset != store.NotFound {
		t.Errorf("Lookup gives %+v", found[0])
	}
	if must(t, s.Find(id, found)); found[0].Offset != store.Forgotten {
		t.Errorf("Find gives %+v", found[0])
	}
}

// Each piece of a rewrite has ids of the whole window. Left unmerged, every lookup would try all their runs.
func TestRunsThatSpanTheSameTimesMerge(t *testing.T) {
	const windowMs, pieces = 10_000, 16
	s, m := open(t, new(memdb.Dir), small()), markAt(0, windowMs, windowMs)
	for piece := range int64(pieces) {
		add(t, s, m, store.Entry{Digest: digest(2 * piece), Clock: 1 + piece}, store.Entry{Digest: digest(2*piece + 1), Clock: windowMs - piece})
		must(t, s.Save())
		for range 2 {
			s.AwaitMerges()
			must(t, s.Maintain())
		}
	}
	if runs := s.Shape().Runs; runs != 1 {
		t.Fatalf("%d pieces make %d runs, want 1", pieces, runs)
	}
}

func TestAnIDThatPassedLaterElsewhereIsTakenIn(t *testing.T) {
	s := open(t, new(memdb.Dir), small())
	at := func(clock int64) store.Entry {
		return store.Entry{Digest: digest(1), Offset: store.TakenIn, Clock: clock}
	}
	_, err := s.Revise([]store.Entry{at(200), at(150), at(300)}, false, mark.Horizons{Passed: 100, Edited: 100}, nil)
	must(t, err)
	if got, want := s.Added(), []store.Entry{at(200), at(300)}; !slices.Equal(got, want) {
		t.Fatalf("added %+v, want %+v", got, want)
	}
}

func TestAnIDThatIsTakenInMergesItsValue(t *testing.T) {
	s := open(t, new(memdb.Dir), small())
	s.Add(store.Entry{Digest: digest(1), Offset: 7, Clock: 300, Value: "on"})
	_, err := s.Revise([]store.Entry{{Digest: digest(1), Offset: store.TakenIn, Clock: 200, Value: "off"}}, false, mark.Horizons{Passed: 100, Edited: 100},
		func(earlier, later string) string { return earlier + "," + later })
	must(t, err)
	if got, _ := s.Recent(digest(1)); got != (store.Entry{Digest: digest(1), Offset: store.TakenIn, Clock: 300, Value: "off,on"}) {
		t.Fatalf("the entry is %+v", got)
	}
}
