package main

import (
	"context"
	"fmt"
)

func latency(ctx context.Context, b *bench) ([]*table, error) {
	return b.steadyTraffic(ctx, "latency", b.storeLineup(), 48)
}

func wideLatency(ctx context.Context, b *bench) ([]*table, error) {
	return b.steadyTraffic(ctx, "latency-wide", b.storeLineup(), 512)
}

func farLatency(ctx context.Context, b *bench) ([]*table, error) {
	return b.steadyTraffic(ctx, "latency-far", fromAfar(b.storeLineup()), 4)
}

// steadyTraffic answers with one table for the span that is watched, and one for the process's whole life.
func (b *bench) steadyTraffic(ctx context.Context, name string, contenders []contender, partitions int32) ([]*table, error) {
	for i := range contenders {
		contenders[i].counted = true
	}
	w := tinyBacklog(partitions)
	w.Private = true
	results, err := b.trials(ctx, contenders, w, watchLatency)
	if err != nil {
		return nil, err
	}
	shape := fmt.Sprintf("%s records/s on %d partitions", formatNumber(liveRecordsPerSecond, 0), partitions)
	method := fmt.Sprintf("Latency is from the producer's send call until a read_committed reader has the record from the output. "+
		"Records are sent evenly, to the partitions in turn. They are watched for %v, after a backlog of %s records and %v of this traffic, "+
		"once all that has been read and no partition is more than %v behind. Memory, threads and sockets are medians over that time. "+
		"The broker's CPU includes serving the benchmark's producer and reader.",
		b.watch, formatNumber(float64(w.Records), 0), b.warmUpTime, caughtUpLag)
	if contenders[0].far {
		shape, method = shape+", with a far broker", method+farMethod()
	}
	for _, r := range results {
		for i, round := range r.rounds {
			if round.Extra[stillBehind] > 0 {
				method += fmt.Sprintf(" **%s had not caught up in round %d**, and was watched after %v more.", r.Contender, i+1, catchUpLimit)
			}
		}
	}
	return []*table{
		roundsTable(name, shape, method, results,
			measure{"median ms", 1, extra(medianMs)}, measure{"p99 ms", 1, extra(p99Ms)}, measure{"worst ms", 0, extra(maxMs)},
			measure{"cores", 3, extra(spanCores)}, measure{"RSS MiB", 0, extra(steadyRSS)},
			measure{"threads", 0, extra(steadyThreads)}, measure{"sockets", 0, extra(steadySockets)},
			measure{"broker cores", 3, extra(spanBrokerCores)}),
		roundsTable(name+"-start", "Start and peaks: "+shape,
			fmt.Sprintf("All figures count from the start of the process. A partition has committed when its offset has passed a record. "+
				"Kafka Streams creates its changelog topic in that time. Peak RSS is the kernel's; threads and sockets are sampled every %v, "+
				"and every %v while latency is watched.", quickCensus, slowCensus), results,
			measure{"seconds until all partitions had committed", 1, func(r *result) float64 { return r.AllCommittedSeconds }},
			measure{"peak RSS MiB", 0, extra(peakRSS)}, measure{"peak threads", 0, extra(peakThreads)}, measure{"peak sockets", 0, extra(peakSockets)}),
	}, nil
}
