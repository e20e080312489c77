package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

// settleTime lets the compactions that a backlog caused come to an end.
const settleTime = 3 * time.Second

func idle(ctx context.Context, b *bench) ([]*table, error) {
	settle := max(settleTime, b.warmUpTime)
	results, err := b.trials(ctx, b.storeLineup(), tinyBacklog(48), watchIdle(settle))
	if err != nil {
		return nil, err
	}
	return []*table{b.idleTable("idle", results, settle)}, nil
}

func watchIdle(settle time.Duration) step {
	return func(ctx context.Context, p *pipeline) error {
		if !wait.Sleep(ctx, settle) {
			return ctx.Err()
		}
		_, err := p.watchSpan(ctx)
		return err
	}
}

func (b *bench) idleTable(name string, results []*result, settle time.Duration) *table {
	watched := slices.DeleteFunc(slices.Clone(results), func(r *result) bool { return r.Contender == copyName })
	percent := func(key string) func(*result) float64 {
		return func(r *result) float64 { return 100 * extra(key)(r) }
	}
	return roundsTable(name, titled("Idle after a backlog", results[0].Workload),
		fmt.Sprintf("CPU over %v, from %v after the last commit.", b.watch, settle), watched,
		measure{"% of a core", 1, percent(spanCores)}, measure{"broker, % of a core", 1, percent(spanBrokerCores)})
}
