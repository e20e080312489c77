// Package runner runs a pipeline in one process: it prepares the topics and the
// state directory, and keeps a worker on each partition that it owns.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// Process is a pipeline that is ready to run, or running.
type Process struct {
	*pipeline.Session
	fleet       *fleet
	stopWorkers context.CancelFunc
	unlock      func()
	lookout     *lookout
	backups     backupLog
	// router is the first stage under --repartition, or nil.
	router *Process
}

// Open locks the state directory, connects and prepares the topics.
func Open(ctx context.Context, config pipeline.Config) (*Process, error) {
	if err := config.Complete(); err != nil {
		return nil, err
	}
	if !config.Routes {
		announce(&config)
		config.LogRemarks(ctx)
	}
	unlock, err := config.Lock()
	if err != nil {
		return nil, err
	}
	lookout, err := newLookout(config)
	if err != nil {
		unlock()
		return nil, err
	}
	ctx = lookout.starting(ctx)
	router, session, err := openStages(ctx, config)
	if err != nil {
		lookout.close()
		unlock()
		return nil, err
	}
	session.IDSample = &stage.IDSample{}
	workers, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	p := &Process{Session: session, fleet: newFleet(workers, session), stopWorkers: stopWorkers, unlock: unlock, lookout: lookout, router: router}
	lookout.watch(p)
	if err := p.prepare(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// announce writes the first line of the log, with what a slip would get wrong.
func announce(config *pipeline.Config) {
	window := "none"
	if config.WindowMs > 0 {
		window = units.FormatDuration(stage.Window(config.WindowMs))
	}
	log := config.Log.With("pipeline", config.Name, "input", config.Input, "output", config.Output,
		"window", window, "rule", config.Rule, "changelog", config.Changelog)
	if config.Holds() {
		log = log.With("hold", units.FormatDuration(stage.Window(config.HoldMs)))
	}
	log.Info("starting")
}

// prepare waits out an outage: the brokers have just answered, so the address
// is right.
func (p *Process) prepare(ctx context.Context) error {
	// A router has no window, and the second stage speaks for both.
	for confirmed := p.Routes; ; time.Sleep(200 * time.Millisecond) {
		var err error
		if !confirmed {
			err = p.ConfirmChanges(ctx)
			confirmed = err == nil
		}
		if err == nil {
			err = p.PrepareTopics(ctx)
		}
		if err == nil && p.ExitAtEnd {
			p.fleet.ends, err = p.inputEnds(ctx)
		}
		if !confluent.IsOutage(err) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		p.Log.Warn("waiting for the brokers", "error", err)
		stall.Of(ctx).Note(stall.Brokers, err.Error())
	}
}

// Close releases what Open took. Run must have returned.
func (p *Process) Close() {
	p.stopWorkers()
	p.Session.Close()
	if p.router != nil {
		p.router.Close()
	}
	p.lookout.close()
	p.unlock()
}

// Run works until ctx ends, the input is done under ExitAtEnd, or every
// partition has stopped. In the last two cases its error holds a *offsets.Stop
// for each that has.
func (p *Process) Run(ctx context.Context) error {
	defer p.backUpAtEnd(ctx)
	if p.router != nil {
		return p.runBoth(ctx)
	}
	return p.runStage(ctx)
}

func (p *Process) runStage(ctx context.Context) error {
	p.Log.Info("connected", "brokers", p.Brokers, "input", p.Input, "partitions", p.InputPartitions)
	p.WarnOfShortMemory()
	defer p.attend(ctx)()
	defer p.warnOfRisks(ctx)()
	// The group is left only after the workers have finished, or the next
	// owner would fence their last batches.
	membership, leave := context.WithCancel(context.WithoutCancel(ctx))
	var groupErr error
	left := make(chan struct{})
	go func() {
		defer close(left)
		if p.fleet.options.Pinned {
			p.fleet.take(p.Chosen())
			<-membership.Done()
		} else {
			p.inherit(ctx)
			groupErr = p.Client.Join(membership, p.fleet)
		}
	}()
	reporter := newReporter(p)
	err := p.watch(ctx, left, reporter)
	p.stopWorkers()
	p.fleet.wait()
	leave()
	<-left
	p.fleet.wait()
	p.disown()
	reporter.finish()
	return errors.Join(groupErr, err)
}

func (p *Process) watch(ctx context.Context, left <-chan struct{}, reporter *reporter) error {
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	sweeper, began := newSweeper(p), time.Now()
	for {
		select {
		case <-ctx.Done():
			p.Log.Info("stopping")
			return nil
		case <-left:
			return nil
		case <-tick.C:
			reporter.tick()
			sweeper.tick(ctx, time.Now())
			statuses, _ := p.fleet.statuses()
			if err := p.CheckFiles(len(statuses)); err != nil {
				return err
			}
		case <-p.fleet.changed:
		}
		if err := p.deniedAtStart(began); err != nil {
			return err
		}
		if over, stops := p.outcome(ctx); over {
			return stops
		}
	}
}

// outcome reports whether the process has nothing left to do.
func (p *Process) outcome(ctx context.Context) (over bool, err error) {
	statuses, _ := p.fleet.statuses()
	var stops []error
	for _, status := range statuses {
		switch status.State {
		case task.Stopped:
			stops = append(stops, stopError(status))
		case task.Finished:
		default:
			return false, nil
		}
	}
	return len(stops) > 0 || p.ExitAtEnd && p.othersAreDone(ctx, statuses), errors.Join(stops...)
}

func stopError(status task.Status) error {
	return fmt.Errorf("partition %d stopped: %w", status.Partition, status.Stop)
}

// othersAreDone reports whether the partitions that the process does not own
// are at their ends. If not, the group may yet hand them over.
func (p *Process) othersAreDone(ctx context.Context, own []task.Status) bool {
	for number, end := range p.fleet.ends {
		if slices.ContainsFunc(own, func(s task.Status) bool { return s.Partition == number }) {
			continue
		}
		if mark, err := p.CommittedMark(ctx, number); err != nil || mark == nil || mark.Oldest() < end || mark.Rule != p.RuleHash() {
			return false
		}
	}
	return true
}

func (p *Process) inputEnds(ctx context.Context) (map[int32]int64, error) {
	ends := map[int32]int64{}
	for _, number := range p.Chosen() {
		bounds, err := p.Client.Bounds(ctx, p.Input, number)
		if err != nil {
			return nil, err
		}
		ends[number] = bounds.End
	}
	return ends, nil
}
