package main

import "context"

func throughput(ctx context.Context, b *bench) ([]*table, error) {
	results, err := b.baselines(ctx, b.backlogLineup()...)
	if err != nil {
		return nil, err
	}
	return []*table{backlogTable("throughput", "Throughput", results)}, nil
}

func singlePartition(ctx context.Context, b *bench) ([]*table, error) {
	w := b.standard()
	w.Partitions, w.Active = 1, 1
	results, err := b.trials(ctx, b.backlogLineup(), w)
	if err != nil {
		return nil, err
	}
	return []*table{backlogTable("single", "Throughput", results)}, nil
}

func farThroughput(ctx context.Context, b *bench) ([]*table, error) {
	results, err := b.trials(ctx, fromAfar(b.backlogLineup()), b.standard())
	if err != nil {
		return nil, err
	}
	t := backlogTable("far", "Throughput with a far broker", results)
	t.Method += farMethod()
	return []*table{t}, nil
}

func backlogTable(name, title string, results []*result) *table {
	return roundsTable(name, titled(title, results[0].Workload), rateMethod, results,
		measure{"records/s", 0, (*result).rate},
		measure{"with start-up", 0, (*result).overallRate},
		measure{"CPU µs/record", 2, func(r *result) float64 { return r.perRecord(r.Usage.CPUSeconds * 1e6) }},
		measure{"peak RSS MiB", 0, func(r *result) float64 { return mebibytes(r.Usage.PeakRSSBytes) }},
		measure{"broker bytes/record", 1, func(r *result) float64 { return r.perRecord(float64(r.BrokerBytes)) }},
		measure{"state MiB", 1, func(r *result) float64 { return mebibytes(r.StateBytes) }},
	)
}
