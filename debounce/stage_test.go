package debounce_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// stepper takes single steps, as a task does that never sees its input fall silent.
type stepper struct {
	t     *testing.T
	spec  *stage.Spec
	store *store.Store
	stage stage.Stage
	mark  mark.Mark
	out   *stage.Effects
}

func newStepper(t *testing.T, memory *store.Memory, options debounce.Options) *stepper {
	s := &stepper{t: t, spec: &stage.Spec{Definition: stage.Unseal(byKey(options))}, mark: mark.New(mark.Identity{}, offsets.Position{}, 0)}
	db, err := (&memdb.Dir{}).Open()
	s.must(err)
	s.store, err = store.Open(db, memory.Share())
	s.must(err)
	t.Cleanup(s.store.Close)
	s.stage, err = s.spec.New(s.store)
	s.must(err)
	s.mark.HoldNothing()
	s.out = stage.NewEffects(s.spec, 0, &s.mark)
	return s
}

func (s *stepper) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// step gives the records their offsets, commits, and returns the output.
func (s *stepper) step(in stage.Input, records ...stream.Record) []stream.Record {
	s.t.Helper()
	for i := range records {
		records[i].Offset = s.mark.Input + int64(i)
	}
	in.Mark, in.Records = s.mark, records
	s.must(stage.Step(s.stage, &in, s.out))
	s.mark.Advance(&s.out.Progress)
	held, _ := s.stage.Holding(s.mark)
	s.mark.Hold(held)
	s.must(s.store.Apply(s.mark))
	return s.out.Records[stage.Output]
}

func named(name string) stream.Record {
	return stream.Record{Key: []byte(name[:1]), Value: []byte(name)}
}

func TestWhatIsDueGoesOutWhereTheInputEndedAtItsDeadline(t *testing.T) {
	s := newStepper(t, store.NewMemory(0, 0), debounce.Options{})
	s.step(stage.Input{WallMs: 1000}, named("A1"), named("B1"))
	due := stage.Input{WallMs: 7000, End: stage.End{Offset: 4, TimeMs: 6000}}
	expect(t, s.step(due, named("C1")), "")
	// B2 was written before the deadline, and A2 after it.
	expect(t, s.step(due, named("B2"), named("A2")), "A1")
}

func TestARefusedRecordWaitsForACommit(t *testing.T) {
	s := newStepper(t, store.NewMemory(0, 0), debounce.Options{DeadLetterTopic: "dead"})
	s.out.Refusals = stage.Refusals{{Destination: stage.Output}: "it is too large"}
	s.step(stage.Input{WallMs: 1000}, named("A1"))
	due := stage.Input{WallMs: 7000, End: stage.End{Offset: 2, TimeMs: 6000}, Committed: true}
	s.step(due, named("B1"))
	expect(t, s.out.Records[stage.DeadLetters], "")
	due.Committed = false
	s.step(due)
	expect(t, s.out.Records[stage.DeadLetters], "")
	due.Committed = true
	s.step(due)
	expect(t, s.out.Records[stage.DeadLetters], "A1")
}

func TestLargeRecordsWaitForRoom(t *testing.T) {
	memory := store.NewMemory(0, 0).WithRoom(12 << 20)
	s, rival := newStepper(t, memory, debounce.Options{Observe: true}), newStepper(t, memory, debounce.Options{})
	for _, key := range []string{"A", "B", "C"} {
		s.step(stage.Input{WallMs: 1000}, stream.Record{Key: []byte(key), Value: make([]byte, 3<<19)})
	}
	rival.store.Reserve(12 << 20)
	if sent := s.step(stage.Input{WallMs: 9000}, named("A2")); len(sent) > 0 || !s.out.Unfinished || s.mark.Input != 3 {
		t.Fatalf("without room it sent %d records, and stands at %d", len(sent), s.mark.Input)
	}
	rival.store.Unreserve()
	due := stage.Input{WallMs: 9000, End: stage.End{Offset: 4, TimeMs: 9000}}
	for i, records := range [][]stream.Record{{named("A2")}, nil, nil} {
		if sent := s.step(due, records...); len(sent) != 1 || sent[0].Offset != int64(i) || len(sent[0].Value) != 3<<19 {
			t.Fatalf("step %d sent %d records", i, len(sent))
		}
	}
}

func TestNeitherMemoryNorTheStoreGrowsWithTheIDs(t *testing.T) {
	const rounds, idsEach = 60, 1500
	s := newStepper(t, store.NewMemory(0, 1<<20), debounce.Options{Quiet: 10 * time.Second, MaxWait: time.Hour})
	records, released := make([]stream.Record, idsEach), 0
	for round := range int64(rounds) {
		for i := range records {
			records[i].Key = fmt.Append(nil, round, "/", i)
		}
		in := stage.Input{WallMs: 1000 * round, End: stage.End{Offset: s.mark.Input, TimeMs: 1000 * round}}
		if released += len(s.step(in, records...)); s.out.Unfinished || s.store.Keeper().MemoryBytes() > s.store.KeeperBytes() {
			t.Fatalf("round %d is unfinished, or has %d bytes in memory", round, s.store.Keeper().MemoryBytes())
		}
	}
	s.must(s.store.Save())
	if ids := s.store.Count(); released != (rounds-10)*idsEach || ids > rounds/2*idsEach {
		t.Errorf("it has released %d records, and the store has %d ids", released, ids)
	}
	for id, want := range map[string]bool{"0/0": false, "49/7": false, "50/7": true, "59/7": true, "60/0": false} {
		digest, err := s.spec.Digest([]string{id})
		s.must(err)
		record, err := s.spec.FindHeld(s.store, digest)
		if s.must(err); (record != nil) != want || want && record.Offset%idsEach != 7 {
			t.Errorf("of %s it holds %+v", id, record)
		}
	}
}
