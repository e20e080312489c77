package store_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// commitIdly applies the store's mark again, a minute later.
func commitIdly(t *testing.T, s *store.Store) {
	time.Sleep(time.Minute)
	again := *s.Mark()
	again.CommittedMs += time.Minute.Milliseconds()
	must(t, s.Apply(again))
}

func TestIdleCommitsAreSavedOnceAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		puts := 0
		s := open(t, watched{put: func() { puts++ }, finish: func() {}}, roomy())
		must(t, steady{10, mark.Forever}.save(s))
		puts = 0
		for range 59 {
			commitIdly(t, s)
		}
		if must(t, s.SaveChanges()); puts > 0 {
			t.Errorf("%d saves within the hour", puts)
		}
		for range 6 {
			commitIdly(t, s)
		}
		if puts != 1 {
			t.Errorf("%d saves after the hour", puts)
		}
		commitIdly(t, s)
		if must(t, s.Save()); s.Saved() != s.Mark() {
			t.Error("Save left an idle commit out")
		}
	})
}

func TestEveryOtherChangeIsSaved(t *testing.T) {
	for name, change := range map[string]func(*store.Store, *mark.Mark){
		"an id":        func(s *store.Store, _ *mark.Mark) { s.Add(steadyEntry(99)) },
		"held records": func(s *store.Store, _ *mark.Mark) { s.Touch() },
		"the input":    func(_ *store.Store, m *mark.Mark) { m.Input++ },
		"the marker":   func(_ *store.Store, m *mark.Mark) { m.Marker = true },
		"the state":    func(_ *store.Store, m *mark.Mark) { m.State = mark.State{Topic: "state"} },
	} {
		s := open(t, &memdb.Dir{}, roomy())
		must(t, steady{10, mark.Forever}.save(s))
		next := *s.Mark()
		change(s, &next)
		must(t, s.Apply(next))
		if must(t, s.SaveChanges()); s.Saved() != s.Mark() {
			t.Errorf("a change of %s was not saved", name)
		}
	}
}

func TestAQuietStoreFreesWhatABurstHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, burst, trickle := open(t, &memdb.Dir{}, roomy()), steady{20_000, mark.Forever}, int64(10)
		must(t, burst.save(s))
		end := burst.batch + trickle
		for n := burst.batch; n < end; n++ {
			s.Add(steadyEntry(n))
		}
		must(t, s.Apply(markAt(end, end-1, mark.Forever)))
		must(t, burst.verify(s, end))
		if commitIdly(t, s); s.Shape().Room > 100 {
			t.Errorf("there is still room for %d ids", s.Shape().Room)
		}
		must(t, burst.verify(s, end))
	})
}

func TestAReleasedShareLeavesItsMemoryToTheOthers(t *testing.T) {
	memory, load := store.NewMemory(plenty, 6000), steady{2500, mark.Forever}
	share, other := memory.Share(), memory.Share()
	s, second := open(t, &memdb.Dir{}, share), open(t, &memdb.Dir{}, other)
	must(t, load.save(second))
	if must(t, load.save(s)); !s.Shape().Folded {
		t.Error("the filter exceeds its share")
	}
	other.Release()
	other.Release()
	must(t, second.Save())
	if must(t, s.Save()); s.Shape().Folded {
		t.Error("the filter is still folded")
	}
	memory.Share()
	if must(t, s.Save()); !s.Shape().Folded {
		t.Error("the filter leaves no room for a new share")
	}
}
