package main

import (
	"context"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

const (
	idleCores = "idle_cores"
	// settleTime lets the compactions that a backlog caused come to an end.
	settleTime = 3 * time.Second
)

func manyPartitions(ctx context.Context, b *bench) ([]*table, error) {
	results, err := b.trials(ctx, []contender{dedup(), bareCopy(), kafkaStreams()}, b.wide(), watchIdle)
	if err != nil {
		return nil, err
	}
	ours, copied, peer := results[0], results[1], results[2]
	idle := &table{
		Name: "partitions-idle", Title: "Idle on 48 partitions", Columns: []column{{"% of a core", 1}, {"× " + peer.Contender, 2}},
		Method: fmt.Sprintf("CPU over %v, from %v after the last commit.", b.watch, settleTime),
	}
	for _, r := range []*result{ours, peer} {
		idle.add(r.Contender, 100*r.Extra[idleCores], r.Extra[idleCores]/peer.Extra[idleCores])
	}
	return []*table{rateTable("partitions", titled("Throughput", b.wide()), results, peer, copied), idle}, nil
}

func watchIdle(ctx context.Context, p *pipeline) (err error) {
	var readings [2]usage
	for i, pause := range []time.Duration{settleTime, p.bench.watch} {
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
		if readings[i], err = p.process.usage(); err != nil {
			return err
		}
	}
	p.result.Extra[idleCores] = (readings[1].CPUSeconds - readings[0].CPUSeconds) / p.bench.watch.Seconds()
	return nil
}
