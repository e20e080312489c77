// Package pipeline is one named job: its settings, topics, state directory and
// backups, its consumer group, and a task for each partition that the group assigns.
//
// A Config describes a pipeline. A Session connects one of its stages to Kafka,
// which is all that most commands need. A Group runs that stage, with a Feed for each
// input, which has the tasks. A Pipeline has one Group, or two if it is repartitioned.
package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/wait"
)

// trimEvery is how often the intermediate topic is trimmed.
const trimEvery = 30 * time.Second

// Pipeline is a pipeline that is ready to run, or running.
type Pipeline struct {
	// Router is the first stage of a repartitioned pipeline, or nil.
	Router *Group
	// Main is the stage that writes the output.
	Main *Group

	config Config
	steps  Steps
	// lister finds the inputs, if there are many.
	lister  *Session
	trouble inputTrouble
	// atStart has the cluster's topics as Open found them.
	atStart map[string]int32
	// beganMs is when an earlier process first ran from this state directory, or 0.
	beganMs int64
}

// Observer is called for each group before its first task starts. The function
// that it returns is called after the last task has ended.
type Observer func(context.Context, *Group) (finish func())

// Groups returns the groups in the order in which records pass through them.
func (p *Pipeline) Groups() []*Group {
	return slices.DeleteFunc([]*Group{p.Router, p.Main}, func(g *Group) bool { return g == nil })
}

// Close releases what Open took. Run must have returned.
func (p *Pipeline) Close() {
	for _, g := range p.Groups() {
		g.close()
	}
	if p.config.Merges && p.lister != nil {
		p.lister.Close()
	}
}

// HeapBytes is the Go heap's part of the memory budget.
func (p *Pipeline) HeapBytes() int64 {
	if p.Router != nil {
		return p.Main.budget().heapBytes() + p.Router.budget().heapBytes()/2
	}
	return p.Main.budget().heapBytes()
}

// Run works until ctx ends, the input is done under ExitAtEnd, or every partition
// has stopped. In the last two cases its error holds an *offsets.Stop for each
// partition that has stopped. It calls changed after inputs have come or gone.
func (p *Pipeline) Run(ctx context.Context, observe Observer, changed func()) error {
	if p.lister != nil && !p.config.ExitAtEnd {
		defer wait.Go(ctx, func(ctx context.Context) { p.discoverPeriodically(ctx, changed) })()
	}
	err := p.runStages(ctx, observe)
	for _, f := range p.Main.Feeds() {
		f.backUpAtEnd(ctx)
	}
	if p.config.ExitAtEnd {
		return errors.Join(err, joinFaults(p.trouble.faults()))
	}
	return err
}

func (p *Pipeline) runStages(ctx context.Context, observe Observer) error {
	if p.Router == nil {
		return p.Main.run(ctx, observe)
	}
	both, stop := context.WithCancel(ctx)
	var routerErr error
	var jobs sync.WaitGroup
	jobs.Go(func() {
		defer stop()
		// If the router ends by itself, the main stage first finishes what was routed.
		if routerErr = p.Router.run(both, observe); !kafka.IsDenied(routerErr) {
			for _, f := range p.Main.Feeds() {
				routerErr = errors.Join(routerErr, f.drain(both))
			}
		}
	})
	jobs.Go(func() {
		for both.Err() == nil {
			wait.Sleep(both, trimEvery)
			for _, f := range p.Main.Feeds() {
				f.trim(ctx)
			}
		}
	})
	err := p.Main.run(both, observe)
	stop()
	jobs.Wait()
	return errors.Join(routerErr, err)
}

// drain waits until each partition of the intermediate topic is done or has
// stopped, and returns the stops.
func (f *Feed) drain(ctx context.Context) error {
	s := f.Session
	var ends map[int32]int64
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if ends == nil {
			ends, _ = s.inputEnds(ctx) // The next round asks again.
			continue
		}
		statuses, _ := f.Statuses()
		for _, status := range statuses {
			if status.State == task.Stopped {
				delete(ends, status.Partition)
			}
		}
		commits, _ := s.Client.LastCommits(ctx) // The next round asks again.
		done := true
		for number, end := range ends {
			m := commits[number].Mark()
			done = done && m != nil && m.Oldest() >= end && m.Rule == s.Config.RuleHash() && s.Config.stateIsReady(m)
		}
		if done {
			return f.stopsOf(statuses)
		}
		f.group.draining.Store(true)
	}
	return nil
}

// trim deletes the records of the intermediate topic that this feed's tasks no longer need.
func (f *Feed) trim(ctx context.Context) {
	s := f.Session
	commits, err := s.Client.LastCommits(ctx)
	for number, committed := range commits {
		if m := committed.Mark(); m != nil && f.member(number) != nil && repartition.Trimmable(m) > 0 {
			err = errors.Join(err, s.Client.Trim(ctx, s.Config.Input, number, repartition.Trimmable(m)))
		}
	}
	if err == nil {
		f.waits.trim.Clear()
	} else if ctx.Err() == nil {
		f.log.Warn("the intermediate topic cannot be trimmed, so it grows", "error", err)
		f.waits.trim.Note(stall.Trim, err.Error())
	}
}
