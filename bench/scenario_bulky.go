package main

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/wait"
)

// bulky has a fixed size, since it is about the size of single records.
func bulky(ctx context.Context, b *bench) ([]*table, error) {
	const budgetMiB = 256
	t := &table{
		Name: "bulky", Title: "Large records and messages with --memory 256MiB", Columns: []column{{"peak RSS MiB", 0}, {"× budget", 2}},
		Method: "The peak is read when all that is due has gone out.",
	}
	assemble := []string{"assemble", "--id", "key", "--part", "header:part", "--total", "header:total", "--timeout"}
	for _, shape := range []struct {
		name       string
		partitions int32
		records    int64
		valueBytes int
		holding    holding
		command    []string
		steps      []step
	}{
		{"assemble: 24 messages of 14 MB", 1, 24 * parts, 3_500_000, holding{Stage: "assemble", Held: 36}, append(assemble, "1h"), nil},
		{"assemble: the same on 8 partitions", 8, 24 * parts, 3_500_000, holding{Stage: "assemble", Held: 5}, append(assemble, "1h"), nil},
		{
			"assemble: 3,000 lone parts of 10,000", 1, 3000, 200, holding{Stage: "assemble", Total: 10_000},
			append(assemble, "1s"), []step{awaitNothingHeld},
		},
		{"sort: 500 records of 2 MB", 1, 500, 2_000_000, holding{Stage: "sort"}, []string{"sort", "--delay", "3s"}, []step{awaitNothingHeld}},
		{"run: 24 records of 14 MB on 8 partitions", 8, 24, 14_000_000, holding{}, []string{"run", "--id", "key"}, nil},
	} {
		w := workload{Records: shape.records, Partitions: shape.partitions, Active: shape.partitions, ValueBytes: shape.valueBytes, Holding: shape.holding}
		c := contender{name: shape.name, deduplicates: true, command: func(p *pipeline) []string {
			return slices.Concat(p.dedupCommand(shape.command[0]), shape.command[1:], memoryFlag(budgetMiB))
		}}
		r, err := b.trial(ctx, c, w, shape.steps...)
		if err = errors.Join(err, b.dropInputs(ctx)); err != nil {
			return []*table{t}, err
		}
		peak := mebibytes(r.Usage.PeakRSSBytes)
		t.add(r.Contender, peak, peak/budgetMiB)
	}
	return []*table{t}, nil
}

// awaitNothingHeld measures again once the group's offset, which is that of the
// oldest held record, has reached the end of the first partition.
func awaitNothingHeld(ctx context.Context, p *pipeline) error {
	for wait.Sleep(ctx, pollInterval) {
		entries, err := p.bench.admin.FetchOffsets(ctx, p.name)
		if err != nil {
			return err
		}
		if p.result.Usage, err = p.process.usage(); err != nil || entries[p.input.topic][0].At >= p.input.end {
			return err
		}
	}
	return ctx.Err()
}
