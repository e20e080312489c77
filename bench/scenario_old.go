package main

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

const oldRate, oldCPU = "old_records_per_second", "old_cpu_us_per_record"

func oldIDs(ctx context.Context, b *bench) ([]*table, error) {
	const budgetMiB = 256
	w := b.standard()
	w.Private = true
	results, err := b.trials(ctx, b.storeLineup(memoryFlag(budgetMiB)...), w, repeatOldIDs)
	if err != nil {
		return nil, err
	}
	title := fmt.Sprintf("%s old ids again, after %s records, in %dMiB",
		formatNumber(float64(oldRecords(w.Records)), 0), formatNumber(float64(w.Records), 0), budgetMiB)
	method := "After the standard backlog, the same process gets records that each repeat an id drawn evenly from all of its partition's. " +
		"They are loaded in one transaction, and timed from its commit to the commit of their last offset. The rate for new ids is that of the backlog. " +
		"Only dedup has the budget: Kafka Streams keeps its usual heap and cache. The stores' files may be in the page cache."
	return []*table{roundsTable("old-ids", title, method, results,
		measure{"share of the rate for new ids", 2, func(r *result) float64 { return r.Extra[oldRate] / r.rate() }},
		measure{"old ids, records/s", 0, extra(oldRate)}, measure{"new ids, records/s", 0, (*result).rate},
		measure{"CPU µs/old record", 2, extra(oldCPU)}, measure{"peak RSS MiB", 0, extra(peakRSS)},
	)}, nil
}

func oldRecords(backlog int64) int64 { return backlog * 3 / 10 }

// repeatOldIDs keeps the repeats hidden until all are loaded, so that the contender
// neither waits for the producer nor shares the cores with it. It must be the last
// step that adds to its input.
func repeatOldIDs(ctx context.Context, p *pipeline) error {
	in := p.input
	count := oldRecords(in.end)
	in.oldFrom, in.oldTo = in.end, in.end+count
	var before usage
	var started time.Time
	err := in.extendAtOnce(ctx, count, func() (err error) {
		syscall.Sync() // Or the contender would pay for writing them to disk.
		before, err = p.process.usage()
		started = time.Now()
		return err
	})
	if err != nil {
		return err
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	records, figures := float64(count*int64(in.Active)), p.result.Extra
	figures[oldRate] = records / time.Since(started).Seconds()
	after, err := p.process.usage()
	figures[oldCPU], figures[peakRSS] = (after.CPUSeconds-before.CPUSeconds)*1e6/records, mebibytes(after.PeakRSSBytes)
	return err
}
