package store_test

import (
	"errors"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// hoard is a keeper that is full whenever it holds an item.
type hoard struct {
	store    *store.Store
	item     []byte
	Segments []store.Segment
}

func openHoard(t *testing.T, dir *memdb.Dir) *hoard {
	h := &hoard{store: open(t, dir, store.NewMemory(0, 0).Share())}
	must(t, store.Attach(h.store, h, h))
	return h
}

func (h *hoard) MemoryBytes() int64 { return int64(len(h.item)) * h.store.KeeperBytes() }

func (h *hoard) Keep() error {
	if h.item == nil {
		return nil
	}
	segment, err := h.store.WriteSegment(func(w *store.LogWriter) { w.Add(h.item) })
	h.Segments, h.item = append(h.Segments, segment), nil
	return err
}

// step holds one more item, and commits.
func (h *hoard) step(t *testing.T) {
	n := position(h.store)
	h.store.Touch()
	h.item = []byte{byte(n)}
	must(t, h.store.Spill())
	must(t, h.store.Apply(markAt(n+1, n, mark.Forever)))
}

func TestSpillsAreSavedTogetherOrLostTogether(t *testing.T) {
	const perSave = 9
	dir := &memdb.Dir{}
	h := openHoard(t, dir)
	for n := 1; n <= 3*perSave; n++ {
		h.step(t)
		saved, crashed := n-n%perSave, openHoard(t, dir.Clone())
		if len(h.Segments) != n || len(crashed.Segments) != saved || position(crashed.store) != int64(saved) {
			t.Fatalf("after %d steps: %d segments, and %d at position %d after a crash", n, len(h.Segments), len(crashed.Segments), position(crashed.store))
		}
		for i, segment := range h.Segments {
			item, _, err := crashed.store.LogReader(1).Read(segment.Start)
			if i < saved && (err != nil || item[0] != byte(i)) || i >= saved && !errors.Is(err, store.ErrDamaged) {
				t.Fatalf("after %d steps and a crash, segment %d gives %v, %v", n, i, item, err)
			}
		}
	}
}

func TestTheManifestOfAMergeNamesNoSpill(t *testing.T) {
	dir := &memdb.Dir{}
	h := openHoard(t, dir)
	for range 4 {
		must(t, steady{2, mark.Forever}.save(h.store))
	}
	h.store.AwaitMerges()
	h.step(t)
	crashed := openHoard(t, dir.Clone())
	if _, _, err := crashed.store.LogReader(1).Read(h.Segments[0].Start); crashed.store.Shape().Runs != 1 || err == nil {
		t.Errorf("%+v, and reading the spill gave %v", crashed.store.Shape(), err)
	}
}

func TestNothingSpillsOutsideABatch(t *testing.T) {
	h := openHoard(t, &memdb.Dir{})
	h.item = []byte{1}
	if must(t, h.store.Spill()); len(h.Segments) > 0 {
		t.Error("it spilled, so a Save could roll its entries back")
	}
}
