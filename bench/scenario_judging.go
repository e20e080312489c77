package main

import (
	"context"
	"fmt"
	"strings"
)

// judging compares the other ways to judge with plain deduplication, on one input. Each way stands
// beside a plain pipeline that writes the very same output, since writing is most of the cost.
func judging(ctx context.Context, b *bench) ([]*table, error) {
	w := b.standard()
	w.Records, w.Devices, w.RecentOnly = b.records, b.records/10, true
	w.ValueBytes += 40
	by := func(id string, flags ...string) contender {
		return dedupBy(id, flags...).named(strings.Join(append([]string{"--id", id}, flags...), " "))
	}
	firstOnly, renew := by("json:device"), by("json:device", "--renew")
	firstOnly.oncePerDevice, renew.oncePerDevice = true, true
	results, err := b.trials(ctx, []contender{
		by("json:id"), by("json:device", "--changed", "json:version"), by("json:device", "--newer", "json:version"), by("cel:value.id"), firstOnly, renew,
	}, w)
	if err != nil {
		return nil, err
	}
	method := fmt.Sprintf("%s The records are updates of %s devices in turn, and one in ten repeats a recent one. The first four rows write the same output, "+
		"and so do the last two. The state is sampled a hundred times.", rateMethod, formatNumber(float64(w.Devices), 0))
	measures := []measure{
		{"records/s", 0, (*result).rate},
		{"CPU µs/record", 2, func(r *result) float64 { return r.perRecord(r.Usage.CPUSeconds * 1e6) }},
		{"peak RSS MiB", 0, func(r *result) float64 { return mebibytes(r.Usage.PeakRSSBytes) }},
		{"peak state MiB, first half", 1, func(r *result) float64 { return peakState(r, 0, w.Records/2) }},
		{"second half", 1, func(r *result) float64 { return peakState(r, w.Records/2, w.Records) }},
	}
	t := roundsTable("judging", titled("Other ways to judge", w), method, results, measures...)
	t.Ratios = nil
	for _, pair := range [][2]int{{1, 0}, {2, 0}, {3, 0}, {5, 0}, {5, 4}} {
		t.Ratios = append(t.Ratios, ratioRow(results[pair[0]], results[pair[1]], measures))
	}
	return []*table{t}, nil
}

// peakState is the largest state directory between two numbers of records, in MiB.
func peakState(r *result, from, to int64) float64 {
	var bytes int64
	for _, s := range r.Progress {
		if from < s.Records && s.Records <= to {
			bytes = max(bytes, s.StateBytes)
		}
	}
	return mebibytes(bytes)
}
