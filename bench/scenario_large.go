package main

import (
	"context"
	"time"
)

const (
	coldRate      = "cold_records_per_second"
	coldReadBytes = "cold_read_bytes_per_record"
)

func large(ctx context.Context, b *bench) ([]*table, error) {
	standard, err := b.baseline(ctx)
	if err != nil {
		return nil, err
	}
	w := b.standard()
	w.Records = b.large
	r, err := b.trial(ctx, dedup("--memory", "1GiB").named("dedup, large"), w, restartAfterKill, repeatColdIDs, stopCleanly, loseDisk)
	if err != nil {
		return nil, err
	}
	disk := &table{
		Name: "large-disk", Title: titled("Disk for each id", w), Columns: []column{{"bytes", 1}, {"at the peak", 1}, {"ids", 0}},
		Method: "All files of the state directory after a clean stop, and at their largest while working, over the distinct ids.",
	}
	for _, r := range []*result{r, standard} {
		ids := float64(r.StateIDs)
		peakMiB, _ := stretch(r.Progress, 0, r.last().Records)
		disk.add(r.Contender, float64(r.StateBytes)/ids, max(peakMiB*(1<<20), float64(r.StateBytes))/ids, ids)
	}
	cold := &table{
		Name: "large-cold", Title: titled("Repeats of old ids from a cold disk", w),
		Columns: []column{{"records/s", 0}, {"× the backlog's rate", 2}, {"disk bytes read/record", 0}},
		Method: "After a restart, with the store's files evicted from the page cache, a burst in which every record repeats " +
			"an id of any age. The time includes producing it.",
	}
	cold.add(r.Contender, r.Extra[coldRate], r.Extra[coldRate]/r.rate(), r.Extra[coldReadBytes])
	return []*table{
		rateTable("large", titled("Throughput against the standard size", w), []*result{r, standard}, standard), disk,
		restartTable("large-recovery", titled("Recovery", w), "a full rebuild",
			restartRow{"dedup, large, kill -9", r.AfterKill, r.LostDisk},
			restartRow{"dedup, large, lost disk", r.LostDisk, r.LostDisk},
			restartRow{"dedup, standard size, kill -9", standard.AfterKill, standard.LostDisk}),
		cold,
	}, nil
}

// repeatColdIDs sends so few repeats that most find their page still unread.
// An input can take this step once.
func repeatColdIDs(ctx context.Context, p *pipeline) error {
	in := p.input
	count := max(in.end/500, 100)
	if err := evictFolder(p.stateDir()); err != nil {
		return err
	}
	readBefore, err := p.process.procNumber("io", "read_bytes:")
	if err != nil {
		return err
	}
	started := time.Now()
	in.oldFrom, in.oldTo = in.end, in.end+count
	if err := in.extend(ctx, count); err != nil {
		return err
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	records := float64(count * int64(in.Active))
	p.result.Extra[coldRate] = records / time.Since(started).Seconds()
	readAfter, err := p.process.procNumber("io", "read_bytes:")
	p.result.Extra[coldReadBytes] = float64(readAfter-readBefore) / records
	return err
}
