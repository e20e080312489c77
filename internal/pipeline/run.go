package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/wait"
)

// startSpan is long enough for a consumer group to hand out its partitions.
const startSpan = 2 * time.Minute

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
	if s.Config.HasManyInputs() {
		g.log.Info("connected", "brokers", s.Config.Brokers, "inputs", len(g.Feeds()))
	} else {
		g.log.Info("connected", "brokers", s.Config.Brokers, "input", s.Config.Input, "partitions", s.InputPartitions)
	}
	s.warnOfShortMemory(g.budget())
	defer observe(ctx, g)()
	defer g.startBackgroundJobs(ctx)()
	// Leave the consumer group only after the tasks have finished. Otherwise the
	// next owner would fence their last batches.
	membership, leave := context.WithCancel(context.WithoutCancel(ctx))
	var groupErr error
	left := make(chan struct{})
	go func() {
		defer close(left)
		if g.options.Pinned {
			<-membership.Done()
		} else {
			g.inherit(ctx)
			groupErr = s.Client.Join(membership, g)
		}
	}()
	err := g.awaitEnd(ctx, left)
	g.stopTasks()
	g.eachFeed((*Feed).awaitTasks)
	leave()
	<-left
	g.eachFeed((*Feed).awaitTasks)
	g.disown()
	return errors.Join(groupErr, err)
}

// startBackgroundJobs starts those of the feeds, the standbys and the search for stalls.
func (g *Group) startBackgroundJobs(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	g.assigning.Lock()
	defer g.assigning.Unlock()
	g.running = ctx
	for _, f := range g.Feeds() {
		f.begin(ctx)
	}
	var jobs sync.WaitGroup
	jobs.Go(func() { g.observePeriodically(ctx) })
	if g.Session.Config.Standby {
		jobs.Go(func() { g.keepStandbys(ctx) })
	}
	return func() {
		cancel()
		g.assigning.Lock()
		g.running = nil
		g.assigning.Unlock()
		jobs.Wait()
		g.awaitBackup()
	}
}

// awaitEnd returns when the stage should end.
func (g *Group) awaitEnd(ctx context.Context, left <-chan struct{}) error {
	began, busyAt := time.Now(), time.Now()
	for {
		select {
		case <-ctx.Done():
			g.log.Info("stopping")
			return nil
		case <-left:
			return nil
		case <-time.After(g.Every(500 * time.Millisecond)):
			if err := g.tidy(ctx); err != nil {
				return err
			}
		case <-g.taskEnded:
			wait.Sleep(ctx, g.Every(time.Millisecond)*10) // Others may end with it.
		}
		busy, stops := false, error(nil)
		for _, f := range g.Feeds() {
			statuses, _ := f.Statuses()
			for _, status := range statuses {
				if time.Since(began) <= startSpan && g.endsAStart(&status) {
					return status.Err
				}
				busy = busy || status.State != task.Stopped && status.State != task.Finished
			}
			stops = errors.Join(stops, f.stopsOf(statuses))
		}
		config := &g.Session.Config
		switch {
		case busy:
			busyAt = time.Now()
		case config.ExitAtEnd && config.HasManyInputs():
			// Stops do not end it at once, since another input's partitions may be about to be assigned.
			if stops != nil && time.Since(busyAt) >= spareAfter || !slices.ContainsFunc(g.Feeds(), func(f *Feed) bool { return !f.othersAreDone(ctx) }) {
				return stops
			}
		case stops != nil && !g.awaitsInputs(), config.ExitAtEnd && g.Feeds()[0].othersAreDone(ctx):
			return stops
		}
	}
}

// awaitsInputs reports whether the group may get work although all its tasks have stopped.
func (g *Group) awaitsInputs() bool {
	c := &g.Session.Config
	return c.HasManyInputs() && (c.InputPattern != "" || len(g.Feeds()) < len(c.Inputs) ||
		slices.ContainsFunc(g.Feeds(), func(f *Feed) bool { return len(f.membersNow()) == 0 }))
}

// endsAStart reports whether a task lacks a permission. That ends a new process, unless it
// concerns only one of many inputs. Later on, tasks wait for it.
func (g *Group) endsAStart(status *task.Status) bool {
	ofOne := g.Session.Config.HasManyInputs() && kafka.IsDeniedOn(status.Err, kafka.TopicResource)
	return status.Commits == 0 && kafka.IsDenied(status.Err) && !ofOne
}

// tidy deletes old stores, and fails if the process can never have enough open files.
func (g *Group) tidy(ctx context.Context) error {
	owned, all := 0, 0
	for _, f := range g.Feeds() {
		f.cleaner.tick(ctx, time.Now())
		owned, all = owned+len(f.owned()), all+len(f.Session.Chosen())
	}
	return g.Session.checkFiles(owned, all)
}

// stopsOf joins the stops of the feed's tasks that have stopped.
func (f *Feed) stopsOf(statuses []task.Status) error {
	var stops []error
	for _, status := range statuses {
		if status.State != task.Stopped {
			continue
		}
		where := fmt.Sprint("partition ", status.Partition)
		if feed := f.Session.Config.Feed; feed != "" {
			where += " of " + feed
		}
		stops = append(stops, fmt.Errorf("%s stopped: %w", where, status.Stop))
	}
	return errors.Join(stops...)
}

// othersAreDone reports whether the partitions of other processes have reached
// their ends. Until they have, the consumer group may still move them here.
func (f *Feed) othersAreDone(ctx context.Context) bool {
	own, _ := f.Statuses()
	for number, end := range f.ends {
		at := slices.IndexFunc(own, func(s task.Status) bool { return s.Partition == number })
		if at >= 0 && (own[at].State == task.Stopped || own[at].State == task.Finished) {
			continue
		} else if at >= 0 {
			return false
		}
		m := f.Session.committedMark(ctx, number)
		if m == nil || m.Oldest() < end || m.Rule != f.Session.Config.RuleHash() {
			return false
		}
	}
	return true
}
