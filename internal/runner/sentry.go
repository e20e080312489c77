package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/wait"
)

// lookEvery is 5 s, and checkSpareEvery 30 s, since that takes a new connection.
func lookEvery() time.Duration       { return stall.Patience() / 12 }
func checkSpareEvery() time.Duration { return stall.Patience() / 2 }

// waits are the watches of a stage as a whole.
type waits struct {
	fault, group, others, backup, trim stall.Watch
	// draining says that the stage only finishes what the router has sent.
	draining atomic.Bool
}

// stalls returns a fault at once, and the other waits when they have lasted.
func (w *waits) stalls(stage string) (reports []stall.Report) {
	if fault := w.fault.Lasted(0); fault != nil {
		return []stall.Report{{Stage: stage, Stall: *fault}}
	}
	for _, watch := range []*stall.Watch{&w.group, &w.others, &w.backup, &w.trim} {
		if lasted := watch.Lasted(stall.Patience()); lasted != nil {
			reports = append(reports, stall.Report{Stage: stage, Stall: *lasted})
		}
	}
	return reports
}

// sentry asks the brokers what the workers cannot tell: a process may have no
// workers, a stopped one asks nothing, and to a running one a silent leader
// looks like an idle input. It only observes; no decision rests on it.
type sentry struct {
	process      *Process
	waits        *waits
	spareChecked time.Time
}

func newSentry(p *Process) *sentry { return &sentry{process: p, waits: &p.fleet.waits} }

func (s *sentry) run(ctx context.Context) {
	for pause := min(time.Second, lookEvery()); wait.Sleep(ctx, pause); pause = lookEvery() {
		s.look(ctx)
	}
}

func (s *sentry) look(ctx context.Context) {
	fault := s.process.FindFault(ctx)
	if ctx.Err() != nil {
		return
	}
	if fault != nil {
		s.waits.fault.Note(fault.Cause, fault.Detail)
		s.process.fleet.spare.Store(false)
		for _, m := range s.process.fleet.snapshot() {
			m.ObserveFailure(fault.Cause, fault.Detail)
		}
		return
	}
	s.waits.fault.Clear()
	s.lookAtPartitions(ctx)
	s.lookAtGroup(ctx)
	s.lookAtJobs()
}

func (s *sentry) lookAtPartitions(ctx context.Context) {
	p := s.process
	workers, still, stopped := map[int32]*member{}, map[int32]int64{}, map[int32]int64{}
	for _, m := range p.fleet.snapshot() {
		workers[m.Status().Partition] = m
	}
	ends, err := p.Client.Edges(ctx, p.Input, slices.Collect(maps.Keys(workers)), confluent.HighWatermark)
	if ctx.Err() != nil {
		return
	}
	for number, m := range workers {
		switch end := ends[number]; {
		case err != nil || end.Err != nil:
			m.ObserveFailure(stall.Leader, cmp.Or(err, end.Err).Error())
		case m.Status().State == task.Stopped:
			stopped[number] = end.Offset
		case m.Observe(end.Offset):
			still[number] = end.Offset
		}
	}
	s.findOpenTransactions(ctx, workers, still)
	s.followStopped(ctx, workers, stopped)
}

// findOpenTransactions takes the input's end for each worker that stands still.
func (s *sentry) findOpenTransactions(ctx context.Context, workers map[int32]*member, ends map[int32]int64) {
	p := s.process
	stable, _ := p.Client.Edges(ctx, p.Input, slices.Collect(maps.Keys(ends)), confluent.StableEnd) // Without them the stall has no better cause.
	for number, answer := range stable {
		if answer.Err == nil && answer.Offset < ends[number] && answer.Offset <= workers[number].Status().Position {
			workers[number].Explain(stall.OpenTransaction, stall.HeldBack(p.Input, answer.Offset).Detail)
		}
	}
}

// followStopped takes the input's end for each stopped worker. With no commit,
// as after the input was recreated, all the input is lag.
func (s *sentry) followStopped(ctx context.Context, workers map[int32]*member, ends map[int32]int64) {
	if len(ends) == 0 {
		return
	}
	p := s.process
	commits, commitsErr := p.Client.LastCommits(ctx)
	starts, startsErr := p.Client.Edges(ctx, p.Input, slices.Collect(maps.Keys(ends)), confluent.LogStart)
	for number, end := range ends {
		if err := cmp.Or(commitsErr, startsErr, starts[number].Err); err != nil {
			workers[number].ObserveFailure(stall.Error, err.Error())
			continue
		}
		position := starts[number].Offset
		if committed, ok := commits[number]; ok {
			position = committed.Offset
			if mark, err := mark.Parse(committed.Metadata); err == nil {
				position = mark.Input
			}
		}
		workers[number].ObserveStopped(position, end)
	}
}

// lookAtGroup tells a spare from a member that the group has forgotten.
func (s *sentry) lookAtGroup(ctx context.Context) {
	f := s.process.fleet
	if f.options.Pinned || len(f.snapshot()) > 0 {
		f.spare.Store(false)
		s.waits.group.Clear()
		return
	}
	if f.spare.Load() && time.Since(s.spareChecked) < checkSpareEvery() {
		return
	}
	err := s.process.Client.CheckSpare(ctx)
	s.spareChecked = time.Now()
	if f.spare.Store(err == nil); err == nil {
		s.waits.group.Clear()
	} else {
		s.waits.group.Note(stall.Group, err.Error())
	}
}

// lookAtJobs covers the waits that ask nothing of Kafka.
func (s *sentry) lookAtJobs() {
	p := s.process
	statuses, _ := p.fleet.statuses()
	draining := s.waits.draining.Load()
	busy := slices.ContainsFunc(statuses, func(status task.Status) bool {
		return status.State == task.Recovering || status.State == task.Running && (!draining || status.Lag() > 0)
	})
	if (p.ExitAtEnd || draining) && !busy && (len(statuses) > 0 || p.fleet.spare.Load()) {
		s.waits.others.Note(stall.OtherInstances, "this process has done its part, and exits once the other instances have finished their partitions")
	} else {
		s.waits.others.Clear()
	}
	for number, backup := range p.backupStatuses() {
		if backup.Err != nil {
			s.waits.backup.Note(stall.Backup, fmt.Sprintf("partition %d cannot be backed up: %v", number, backup.Err))
			return
		}
	}
	s.waits.backup.Clear()
}
