package admin

import (
	"slices"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

func planFor(request EditRequest, marks ...*mark.Mark) *Edit {
	e := &Edit{Kind: request.Kind, request: request, Partitions: make([]PartitionEdit, len(marks))}
	e.config.Name, e.config.WindowMs = "orders", 7
	e.takeMarks(marks)
	return e
}

func markWith(change func(*mark.Mark)) *mark.Mark {
	m := mark.New(mark.Identity{}, offsets.Position{}, 30)
	change(&m)
	return &m
}

func TestAPlanFollowsTheMarks(t *testing.T) {
	plain := markWith(func(*mark.Mark) {})
	preloaded := markWith(func(m *mark.Mark) { m.Unstarted, m.State.Topic = true, "kept" })
	kept := markWith(func(m *mark.Mark) { m.State.Topic = "kept" })
	for name, c := range map[string]struct {
		kind     mark.EditKind
		marks    []*mark.Mark
		neverRun bool
		turnsOn  string
		windowMs int64
	}{
		"new":                       {mark.Remember, []*mark.Mark{nil}, true, "orders-state", 7},
		"only preloaded":            {mark.Remember, []*mark.Mark{preloaded}, true, "", 7},
		"one lacks a state topic":   {mark.Forget, []*mark.Mark{kept, plain}, false, "orders-state", 30},
		"one has nothing to forget": {mark.Forget, []*mark.Mark{kept, nil}, false, "", 30},
	} {
		if e := planFor(EditRequest{Kind: c.kind}, c.marks...); e.NeverRun != c.neverRun || e.TurnsOn != c.turnsOn || e.WindowMs != c.windowMs {
			t.Errorf("%s: never run %v, turns on %q, window %d", name, e.NeverRun, e.TurnsOn, e.WindowMs)
		}
	}
}

func TestASpanHasItsStartButNotItsEnd(t *testing.T) {
	m := markWith(func(m *mark.Mark) { m.Tick(10) })
	e := planFor(EditRequest{Kind: mark.Forget, Since: time.UnixMilli(10), Until: time.UnixMilli(20)}, m)
	for id, want := range map[store.Entry]bool{
		{Clock: 10}: true, {Clock: 19}: true, {Clock: 20}: false,
		{Clock: offsets.NoClock}:             true, // It is dated by the first clock.
		{Clock: 15, Offset: store.TakenIn}:   true,
		{Clock: 15, Offset: store.Preloaded}: false,
	} {
		if e.passedInSpan(id, m) != want {
			t.Errorf("%+v: want %v", id, want)
		}
	}
}

// Without the trace of a tombstone, an id that had passed before the span would look unchanged.
func TestASpanLeavesTheTracesOfTombstones(t *testing.T) {
	m := markWith(func(m *mark.Mark) { m.Tick(10) })
	e := planFor(EditRequest{Kind: mark.Forget, Since: time.UnixMilli(10), Until: time.UnixMilli(20)}, m)
	e.config.Judging.Changed = new(field.Compared)
	if e.passedInSpan(store.Entry{Clock: 15}, m) || !e.passedInSpan(store.Entry{Clock: 15, Value: "digest"}, m) {
		t.Error("a span must take just the entries that have a value")
	}
}

func TestASpanWithNoEndReachesAClockThatIsAhead(t *testing.T) {
	ahead := time.Now().Add(time.Hour).UnixMilli()
	m := markWith(func(m *mark.Mark) { m.Tick(ahead) })
	e := planFor(EditRequest{Kind: mark.Forget}, m)
	if !e.passedInSpan(store.Entry{Clock: ahead}, m) || e.passedInSpan(store.Entry{Clock: ahead + 1}, m) {
		t.Errorf("the span ends at %d, want just after %d", e.Until.UnixMilli(), ahead)
	}
}

func TestTheListsPiecesHaveEachWantedIDOnce(t *testing.T) {
	list, err := NewIDList(&pipeline.Config{StateDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer list.Close()
	var want, got []store.Entry
	wanted := func(id store.Digest) bool { return id.Hi%3 != 0 }
	for i := range uint64(10_000) {
		id := store.Digest{Hi: i, Lo: ^i}
		if err := list.Add(id); err != nil {
			t.Fatal(err)
		}
		if wanted(id) {
			want = append(want, store.Entry{Digest: id, Clock: 5})
		}
	}
	err = list.flush()
	for piece := (store.Piece{}); piece.Done < 1 && err == nil; got = append(got, piece.IDs...) {
		if piece, err = list.piece(piece.Next, 101, store.Entry{Clock: 5}, wanted); len(piece.IDs) > 101 {
			t.Fatalf("a piece has %d ids", len(piece.IDs))
		}
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d ids, want %d: %v", len(got), len(want), err)
	}
}
