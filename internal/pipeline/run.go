package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// startSpan is long enough for a consumer group to hand out its partitions.
const startSpan = 2 * time.Minute

// openGroup connects a stage and takes the steps that prepare it. If the brokers
// have answered this state directory before, it waits for them without a limit.
func openGroup(ctx context.Context, config Config, steps ...Step) (*Group, error) {
	reached, _ := os.ReadFile(config.reachedFile()) // Without it, the address is unproven.
	s, err := connect(ctx, config, string(reached) == config.Brokers)
	if err != nil {
		return nil, err
	}
	_ = os.WriteFile(config.reachedFile(), []byte(config.Brokers), 0o600) // A full disk shows elsewhere.
	g := newGroup(ctx, s)
	if g.options.Pinned {
		err = s.FileShortage()
	}
	for _, step := range append(steps, g.findEnds) {
		if err == nil {
			err = s.retryOutages(ctx, step)
		}
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// retryOutages never gives up: the brokers have just answered, so the address is right.
func (s *Session) retryOutages(ctx context.Context, step Step) error {
	for ; ; time.Sleep(200 * time.Millisecond) {
		err := step(ctx, s)
		if !confluent.IsOutage(err) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		s.Config.Log.Warn("waiting for the brokers", "error", err)
		stall.Of(ctx).Note(stall.Brokers, err.Error())
	}
}

func (g *Group) findEnds(ctx context.Context, s *Session) (err error) {
	if s.Config.ExitAtEnd {
		g.ends, err = s.inputEnds(ctx)
	}
	return err
}

func (s *Session) inputEnds(ctx context.Context) (map[int32]int64, error) {
	ends := map[int32]int64{}
	for _, number := range s.Chosen() {
		bounds, err := s.Client.Bounds(ctx, s.Config.Input, number)
		if err != nil {
			return nil, err
		}
		ends[number] = bounds.End
	}
	return ends, nil
}

func (g *Group) close() {
	g.stopTasks()
	if g.options.Shared != nil {
		g.options.Shared.Wait()
	}
	g.Session.Close()
}

// run is Pipeline.Run for one stage.
func (g *Group) run(ctx context.Context, observe Observer) error {
	s := g.Session
	g.log.Info("connected", "brokers", s.Config.Brokers, "input", s.Config.Input, "partitions", s.InputPartitions)
	s.warnOfShortMemory()
	s.Config.clearScratch()
	defer g.startBackgroundJobs(ctx)()
	defer observe(ctx, g)()
	// Leave the consumer group only after the tasks have finished. Otherwise the
	// next owner would fence their last batches.
	membership, leave := context.WithCancel(context.WithoutCancel(ctx))
	var groupErr error
	left := make(chan struct{})
	go func() {
		defer close(left)
		if g.options.Pinned {
			g.take(s.Chosen())
			<-membership.Done()
		} else {
			g.inherit(ctx)
			groupErr = s.Client.Join(membership, g)
		}
	}()
	err := g.awaitEnd(ctx, left)
	g.stopTasks()
	g.awaitTasks()
	leave()
	<-left
	g.awaitTasks()
	g.disown()
	return errors.Join(groupErr, err)
}

// startBackgroundJobs starts the backups and the search for stalls.
func (g *Group) startBackgroundJobs(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	if g.Session.Config.Backup.Target != nil {
		go g.backUpPeriodically(ctx)
	}
	var observing sync.WaitGroup
	observing.Go(func() { g.observePeriodically(ctx) })
	return func() {
		cancel()
		observing.Wait()
		g.awaitBackup()
	}
}

// awaitEnd returns when the stage should end.
func (g *Group) awaitEnd(ctx context.Context, left <-chan struct{}) error {
	cleaner, began := newCleaner(g), time.Now()
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			g.log.Info("stopping")
			return nil
		case <-left:
			return nil
		case <-ticks:
			cleaner.tick(ctx, time.Now())
			if err := g.Session.checkFiles(len(g.owned())); err != nil {
				return err
			}
		case <-g.taskEnded:
		}
		statuses, _ := g.Statuses()
		busy := false
		for _, status := range statuses {
			// A missing permission ends a new process. Later on, tasks wait for it.
			if status.Commits == 0 && kafka.IsDenied(status.Err) && time.Since(began) <= startSpan {
				return status.Err
			}
			busy = busy || status.State != task.Stopped && status.State != task.Finished
		}
		if stops := stopsOf(statuses); !busy && (stops != nil || g.Session.Config.ExitAtEnd && g.othersAreDone(ctx, statuses)) {
			return stops
		}
	}
}

// stopsOf joins the stops of the tasks that have stopped.
func stopsOf(statuses []task.Status) error {
	var stops []error
	for _, status := range statuses {
		if status.State == task.Stopped {
			stops = append(stops, fmt.Errorf("partition %d stopped: %w", status.Partition, status.Stop))
		}
	}
	return errors.Join(stops...)
}

// othersAreDone reports whether the partitions of other processes have reached
// their ends. Until they have, the consumer group may still move them here.
func (g *Group) othersAreDone(ctx context.Context, own []task.Status) bool {
	for number, end := range g.ends {
		if slices.ContainsFunc(own, func(s task.Status) bool { return s.Partition == number }) {
			continue
		}
		if m := g.Session.committedMark(ctx, number); m == nil || m.Oldest() < end || m.Rule != g.Session.Config.RuleHash() {
			return false
		}
	}
	return true
}
