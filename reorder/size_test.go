package reorder_test

import (
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

func TestLargeRecordsWaitForRoomAndKeepTheirOrder(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	memory := store.NewMemory(0, 0).WithRoom(12 << 20)
	open := func() *store.Store {
		db, err := (&memdb.Dir{}).Open()
		must(err)
		opened, err := store.Open(db, memory.Share())
		must(err)
		t.Cleanup(opened.Close)
		return opened
	}
	held, rival := open(), open()
	spec := &stage.Spec{Definition: stage.Unseal(reorder.New(reorder.Options{}))}
	m := mark.New(mark.Identity{}, offsets.Position{}, 0)
	m.HoldNothing()
	sorter, err := spec.New(held)
	must(err)
	out := stage.NewEffects(spec, 0, &m)
	step := func(in stage.Input) []stream.Record {
		in.Mark = m
		must(stage.Step(sorter, &in, out))
		m.Advance(&out.Progress)
		return out.Records[stage.Output]
	}
	// Each pair becomes a run on disk, and the runs interleave.
	for offset, timeMs := range []int64{1, 4, 2, 5, 3, 6} {
		step(stage.Input{Records: []stream.Record{{Offset: int64(offset), TimestampMs: timeMs, Value: make([]byte, 3<<19)}}, WallMs: 10})
		must(held.Apply(m))
	}
	m.NoteRead(10)
	due := stage.Input{CaughtUpMs: 2 * delay.Milliseconds()}
	if !rival.Reserve(12 << 20) {
		t.Fatal("holding records should take no room")
	}
	if sent := step(due); len(sent) > 0 || !out.Unfinished {
		t.Fatalf("%d records went out without room", len(sent))
	}
	rival.Unreserve()
	for timeMs := int64(1); timeMs <= 6; timeMs++ {
		if sent := step(due); len(sent) != 1 || sent[0].TimestampMs != timeMs || len(sent[0].Value) != 3<<19 {
			t.Fatalf("the step for time %d sent %d records, or the wrong one", timeMs, len(sent))
		}
	}
}
