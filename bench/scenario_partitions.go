package main

import "context"

func manyPartitions(ctx context.Context, b *bench) ([]*table, error) {
	results, err := b.trials(ctx, b.backlogLineup(), b.wide(), watchIdle(settleTime))
	if err != nil {
		return nil, err
	}
	return []*table{backlogTable("partitions", "Throughput", results), b.idleTable("partitions-idle", results, settleTime)}, nil
}
