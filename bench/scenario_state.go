package main

import (
	"context"
	"errors"
	"slices"
)

const bytesPerID = "state_topic_bytes_per_id"

// stateTopic compares dedup with and without a state topic, under a backlog and after a lost disk.
func stateTopic(ctx context.Context, b *bench) ([]*table, error) {
	compacted := withStateTopic().named("dedup, compacted output")
	compacted.outputSettings = []string{"cleanup.policy=compact"}
	return b.compareStateTopic(ctx, "state", b.standard(), compacted)
}

// bulkyStateTopic is the same for a tenth as many records, of 4 KB.
func bulkyStateTopic(ctx context.Context, b *bench) ([]*table, error) {
	w := b.standard()
	w.Records, w.ValueBytes = b.records/10, 4000
	return b.compareStateTopic(ctx, "state-4kb", w)
}

func (b *bench) compareStateTopic(ctx context.Context, name string, w workload, more ...contender) ([]*table, error) {
	results, err := b.trials(ctx, slices.Concat([]contender{withStateTopic()}, more, b.storeLineup()), w, weighStateTopic, stopCleanly, loseDisk)
	if err != nil {
		return nil, err
	}
	method := rateMethod + " The bytes are the state topic's size on the broker at the last commit. A lost disk counts from the start " +
		"of the process until every partition has committed new records, with no backup."
	return []*table{roundsTable(name, titled("The state topic", w), method, results,
		measure{"records/s", 0, (*result).rate},
		measure{"CPU µs/record", 2, func(r *result) float64 { return r.perRecord(r.Usage.CPUSeconds * 1e6) }},
		measure{"bytes/id", 1, extra(bytesPerID)},
		measure{"lost disk, s", 2, func(r *result) float64 { return r.LostDisk.Seconds }},
		measure{"ids restored/s", 0, func(r *result) float64 { return float64(r.StateIDs) / r.LostDisk.Seconds }},
		measure{"its peak RSS MiB", 0, func(r *result) float64 { return mebibytes(r.LostDisk.Usage.PeakRSSBytes) }},
	)}, nil
}

func withStateTopic() contender {
	return contender{name: "dedup, state topic", deduplicates: true, keepsState: true, command: func(p *pipeline) []string {
		return dedup("--state-topic", p.stateTopic()).command(p)
	}}
}

func (p *pipeline) stateTopic() string { return p.name + "-state" }

func weighStateTopic(ctx context.Context, p *pipeline) error {
	if !p.contender.keepsState {
		return nil
	}
	sizes, err := p.topicBytes(ctx)
	if err == nil && sizes[p.stateTopic()] == 0 {
		err = errors.New("the state topic is empty")
	}
	p.result.Extra[bytesPerID] = float64(sizes[p.stateTopic()]) / float64(p.input.idsBefore(p.input.end)*int64(p.input.Active))
	return err
}
