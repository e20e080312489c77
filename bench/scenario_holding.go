package main

import (
	"context"
	"fmt"
	"slices"
)

func assembleParts(ctx context.Context, b *bench) ([]*table, error) {
	return holdingRates(ctx, b, "assemble", "Messages of four parts")
}

func sortRecords(ctx context.Context, b *bench) ([]*table, error) {
	return holdingRates(ctx, b, "sort", "Shuffled timestamps")
}

// holdingRates holds 100k and then 1M records at the standard size.
func holdingRates(ctx context.Context, b *bench, command, title string) ([]*table, error) {
	reference, err := b.baseline(ctx)
	if err != nil {
		return nil, err
	}
	var results []*result
	for _, held := range []int64{b.records / 100, b.records / 10} {
		r, err := b.holdingTrial(ctx, b.standard(), command, held)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return []*table{rateTable(command, titled(title, b.standard()), append(results, reference), reference, results[0])}, nil
}

// holdTenTimes holds 1,400 MB at the standard size.
func holdTenTimes(ctx context.Context, b *bench) ([]*table, error) {
	w := b.standard()
	w.Records, w.ValueBytes = b.records*4/10, 1000
	budget := memoryFlag(128)
	reference, err := b.trial(ctx, dedup(budget...), w)
	if err != nil {
		return nil, err
	}
	var results []*result
	for _, command := range []string{"assemble", "sort"} {
		r, err := b.holdingTrial(ctx, w, command, b.records*14/100, budget...)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return []*table{rateTable("held", titled("Values of 1 KB with --memory 128MiB", w), append(results, reference), reference)}, nil
}

// holdingTrial has a stage hold about that many records in all.
func (b *bench) holdingTrial(ctx context.Context, w workload, command string, held int64, flags ...string) (*result, error) {
	w.RepeatsInTen, w.Holding = 0, holding{Stage: command, Held: held / int64(w.Active)}
	if command == "sort" {
		flags = append(flags, "--delay", fmt.Sprint(w.Holding.delayMs(), "ms"))
	} else {
		flags = append(flags, "--id", "key", "--part", "header:part", "--total", "header:total", "--timeout", "1h")
	}
	c := contender{name: fmt.Sprintf("%s, %s held", command, formatNumber(float64(held), 0)), command: func(p *pipeline) []string {
		return slices.Concat(p.dedupCommand(command), flags)
	}}
	r, err := b.trial(ctx, c, w)
	if err != nil {
		return nil, err
	}
	return r, b.dropInputs(ctx)
}
