package reorder_test

import (
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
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
	mark := mark.Mark{Windows: []mark.Window{{}}}
	mark.Holding.On = true
	st, out := spec.New(held).(stage.Holder), stage.NewEffects(spec, 0, &mark, nil)
	must(st.Load())
	step := func(in stage.Input) []stream.Record {
		out.Reset(0)
		must(st.Process(in, &mark, out))
		return out.Records[stage.Output]
	}
	// Each pair becomes a run on disk, and the runs interleave.
	for offset, timeMs := range []int64{1, 4, 2, 5, 3, 6} {
		step(stage.Input{Records: []stream.Record{{Offset: int64(offset), TimestampMs: timeMs, Value: make([]byte, 3<<19)}}, WallMs: 10})
		must(held.Apply(mark))
	}
	mark.NoteRead(10)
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
