package main

import "context"

// shapes compares dedup with the bare copy on each unusual input. The sizes give
// each trial several seconds of work.
func shapes(ctx context.Context, b *bench) (tables []*table, err error) {
	big, repetitive, hot := b.standard(), b.standard(), b.wide()
	big.Records, big.ValueBytes = b.records/50, 10_000
	repetitive.Records, repetitive.RepeatsInTen = b.records/2, 9
	hot.Records, hot.Active = b.records/5, 1
	for _, shape := range []struct {
		name, title string
		workload    workload
	}{
		{"shapes-10kb", "Values of 10 KB", big},
		{"shapes-repeats", "Nine repeats in ten", repetitive},
		{"shapes-hot", "One hot partition among idle ones", hot},
	} {
		results, err := b.trials(ctx, []contender{dedup(), bareCopy()}, shape.workload)
		if err != nil {
			return tables, err
		}
		tables = append(tables, rateTable(shape.name, titled(shape.title, shape.workload), results, results[1]))
	}
	return tables, nil
}
