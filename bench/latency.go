package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/wait"
)

const (
	// A contender has caught up when all of the warm-up has been read and no partition is further
	// behind than caughtUpLag. One that has not within catchUpLimit is watched all the same, and the
	// table says so.
	caughtUpLag, catchUpLimit = 2 * time.Second, 30 * time.Second

	medianMs, p99Ms, maxMs = "latency_p50_ms", "latency_p99_ms", "latency_max_ms"
	stillBehind            = "still_behind"
)

// watchLatency measures a pipeline under steady traffic. It needs a census and an input of its own.
func watchLatency(ctx context.Context, p *pipeline) error {
	t := newTraffic(p)
	group, running := errgroup.WithContext(ctx)
	reading, stopReading := context.WithCancel(running)
	defer stopReading()
	var end int64
	group.Go(func() (err error) {
		end, err = t.send(running)
		return err
	})
	group.Go(func() error {
		if err := t.receive(reading); reading.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		if err := t.watch(running); err != nil {
			return err
		}
		t.ending.Store(true)
		stopReading()
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	p.input.end = end
	return p.catchUp(ctx)
}

// watch returns only when the last record of its span has been read, so that all
// of them are timed under traffic.
func (t *traffic) watch(ctx context.Context) error {
	if !wait.Sleep(ctx, t.bench.warmUpTime) {
		return ctx.Err()
	}
	figures, warmed := t.result.Extra, time.Now()
	caughtUp := func() bool { return t.readUpTo(warmed) && t.readUpTo(time.Now().Add(-caughtUpLag)) }
	if err := t.await(ctx, func() bool { return caughtUp() || time.Since(warmed) > catchUpLimit }); err != nil {
		return err
	}
	if time.Since(warmed) > catchUpLimit {
		figures[stillBehind] = 1
	}
	t.census.slowDown()
	s, err := t.watchSpan(ctx)
	if err != nil {
		return err
	}
	if err := t.await(ctx, func() bool { return t.readUpTo(s.to) }); err != nil {
		return err
	}
	latencies := t.latenciesMs(s)
	if len(latencies) == 0 {
		return errors.New("no record was sent in the span that was watched")
	}
	slices.Sort(latencies)
	for name, percent := range map[string]int{medianMs: 50, p99Ms: 99, maxMs: 100} {
		figures[name] = latencies[(len(latencies)-1)*percent/100]
	}
	figures["timed_records_per_second"] = float64(len(latencies)) / s.to.Sub(s.from).Seconds()
	used, err := t.process.usage()
	figures[peakRSS] = mebibytes(used.PeakRSSBytes)
	return errors.Join(err, t.census.report(s, figures))
}

func (t *traffic) await(ctx context.Context, done func() bool) error {
	for since := time.Now(); !done(); {
		switch {
		case !wait.Sleep(ctx, pollInterval):
			return ctx.Err()
		case !t.process.running():
			return t.process.failure("ended early: " + t.process.command.ProcessState.String())
		case time.Since(since) > stallLimit:
			return t.process.failure("is behind by more than " + stallLimit.String())
		}
	}
	return nil
}
