package runner

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// trimEvery is how often the intermediate topic is trimmed.
const trimEvery = 30 * time.Second

// openStages opens the router, if there is one, and connects the stage that
// writes the output.
func openStages(ctx context.Context, config pipeline.Config) (router *Process, session *pipeline.Session, err error) {
	if config.Repartition {
		if router, err = Open(ctx, config.FirstStage()); err != nil {
			return nil, nil, err
		}
	}
	if session, err = pipeline.ConnectWorker(ctx, config); err != nil && router != nil {
		router.Close()
	}
	return router, session, err
}

// HeapBytes is the Go heap's part of the memory budget.
func (p *Process) HeapBytes() int64 {
	if p.router != nil {
		return p.Session.HeapBytes() + p.router.HeapBytes()/2
	}
	return p.Session.HeapBytes()
}

// runBoth runs the two stages. Once the router has ended by itself, the second
// stage finishes what was routed.
func (p *Process) runBoth(ctx context.Context) error {
	both, stop := context.WithCancel(ctx)
	defer stop()
	var routerErr error
	routed, trimmed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(routed)
		if routerErr = p.router.Run(both); !kafka.IsDenied(routerErr) {
			routerErr = errors.Join(routerErr, p.drain(both))
		}
		stop()
	}()
	go func() {
		defer close(trimmed)
		for both.Err() == nil {
			select {
			case <-time.After(trimEvery):
			case <-both.Done():
			}
			p.trim(ctx)
		}
	}()
	err := p.runStage(both)
	stop()
	<-routed
	<-trimmed
	return errors.Join(routerErr, err)
}

// drain waits until each partition of the intermediate topic is done or has
// stopped, and returns the stops.
func (p *Process) drain(ctx context.Context) error {
	var ends map[int32]int64
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if ends == nil {
			ends, _ = p.inputEnds(ctx) // It is asked again.
			continue
		}
		statuses, _ := p.fleet.statuses()
		var stops []error
		for _, status := range statuses {
			if status.State == task.Stopped {
				stops = append(stops, stopError(status))
				delete(ends, status.Partition)
			}
		}
		commits, _ := p.Client.LastCommits(ctx) // They are asked for again.
		done := true
		for number, end := range ends {
			mark, err := mark.Parse(commits[number].Metadata)
			done = done && err == nil && mark.Input >= end && mark.Rule == p.RuleHash()
		}
		if done {
			return errors.Join(stops...)
		}
		p.fleet.waits.draining.Store(true)
	}
	return nil
}

// trim deletes what the partitions of this process no longer need.
func (p *Process) trim(ctx context.Context) {
	commits, err := p.Client.LastCommits(ctx)
	for number, committed := range commits {
		mark, noMark := mark.Parse(committed.Metadata)
		if noMark == nil && p.fleet.worker(number) != nil && repartition.Trimmable(mark) > 0 {
			err = errors.Join(err, p.Client.Trim(ctx, p.Input, number, repartition.Trimmable(mark)))
		}
	}
	if err == nil {
		p.fleet.waits.trim.Clear()
	} else if ctx.Err() == nil {
		p.Log.Warn("the intermediate topic cannot be trimmed, so it grows", "error", err)
		p.fleet.waits.trim.Note(stall.Trim, err.Error())
	}
}
