package recovery

import (
	"errors"
	"log/slog"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

func TestAnAddedPartitionIsReadFromItsBeginning(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log := memlog.New(nil)
	spec := stage.Spec{Name: "p", Input: "in", Output: "out", Start: stage.Start{Latest: true}, Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{}))}
	partition := func(number int32) *Partition {
		return &Partition{
			Cluster: log.Client(spec.Name, spec.Input), Spec: &spec, Number: number, Disk: &memdb.Dir{}, Share: store.NewMemory(0, 1<<20).Share(),
			WallMs: func() int64 { return 1 }, Log: slog.New(slog.DiscardHandler),
		}
	}
	commit := func(entry mark.Commit) { log.SetOffset(spec.Name, spec.Input, 0, entry) }
	log.CreateTopic(spec.Input, 2, nil)
	log.CreateTopic(spec.Output, 4, nil)
	plan, err := partition(0).Plan(t.Context())
	must(err)
	commit(plan.Resume.Commit())

	for _, count := range []int32{3, 4} {
		must(log.Grow(spec.Input, count))
		facts, err := partition(0).Facts(t.Context())
		must(err)
		remedy, err := Settle(t.Context(), facts, partition(0).Answer, decide.Resolve)
		must(err)
		commit(remedy.Commit)
	}
	for number, want := range map[int32]int64{1: 1, 2: 0, 3: 0} {
		_, failure := log.Append(spec.Input, number, stream.Record{Key: []byte("a")})
		plan, err := partition(number).Plan(t.Context())
		if must(errors.Join(failure, err)); plan.Resume.Input != want {
			t.Errorf("partition %d starts at offset %d, not %d", number, plan.Resume.Input, want)
		}
		editor := partition(number)
		editor.Editing = true
		plan, err = editor.Plan(t.Context())
		must(err)
		log.SetOffset(spec.Name, spec.Input, number, plan.Resume.Commit())
		plan, err = partition(number).Plan(t.Context())
		if must(err); plan.Resume.Input != want {
			t.Errorf("after an edit, partition %d starts at offset %d, not %d", number, plan.Resume.Input, want)
		}
	}
}
