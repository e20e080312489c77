package main

import (
	"context"
	"fmt"
)

// builds shows what a change has cost or gained. Without -against it compares a
// build with itself, which shows the noise.
func builds(ctx context.Context, b *bench) ([]*table, error) {
	var tables []*table
	for _, w := range []workload{b.standard(), b.wide()} {
		results, err := b.trials(ctx, []contender{dedup(), otherBuild()}, w)
		if err != nil {
			return nil, err
		}
		tables = append(tables, rateTable(fmt.Sprint("builds-", w.Partitions), titled("Two builds", w), results, results[1]))
	}
	return tables, nil
}
