package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/wait"
)

// This file asks the brokers what the tasks cannot tell. A process may have no tasks,
// a stopped task asks nothing, and to a running task a silent leader looks like an
// idle input. The answers are only shown; no decision depends on them.

// spareAfter is how long a member with no partitions waits before it counts as a
// spare. A new member first gets an empty assignment, while the others give theirs up.
const spareAfter = 15 * time.Second

// ObserveEvery is 5 s, unless a test has shortened stall.Patience.
func ObserveEvery() time.Duration { return stall.Patience() / 12 }

// spare is what is known of whether the consumer group has nothing for this process.
type spare struct {
	// assignedMs is when the first assignment came, even an empty one, or zero.
	assignedMs atomic.Int64
	// confirmed says that the brokers have said so since the process last had a task.
	confirmed atomic.Bool
	checked   time.Time
}

// IsSpare reports whether the process is in the consumer group but is not needed.
func (g *Group) IsSpare() bool {
	assignedMs := g.spare.assignedMs.Load()
	return g.spare.confirmed.Load() && assignedMs != 0 && time.Since(time.UnixMilli(assignedMs)) >= spareAfter
}

// groupWaits are those of a stage as a whole, and feedWaits those of one input. Each task has its own.
type (
	groupWaits struct{ fault, group, others stall.Watch }
	feedWaits  struct{ fault, backup, trim, stateTrim stall.Watch }
)

// Stalls returns a fault of the stage or of an input at once, and other waits once they have lasted.
func (g *Group) Stalls() (reports []stall.Report) {
	add := func(topic string, fault *stall.Watch, others ...*stall.Watch) (faulty bool) {
		report := stall.Report{Stage: g.Session.Config.StageName(), Topic: topic}
		if lasted := fault.Lasted(0); lasted != nil {
			report.Stall = *lasted
			reports = append(reports, report)
			return true
		}
		for _, watch := range others {
			if lasted := watch.Lasted(stall.Patience()); lasted != nil {
				report.Stall = *lasted
				reports = append(reports, report)
			}
		}
		return false
	}
	if add("", &g.waits.fault, &g.waits.group, &g.waits.others) {
		return reports
	}
	for _, f := range g.Feeds() {
		add(f.Session.Config.Feed, &f.waits.fault, &f.waits.backup, &f.waits.trim, &f.waits.stateTrim)
	}
	return reports
}

func (g *Group) observePeriodically(ctx context.Context) {
	for pause := min(time.Second, ObserveEvery()); wait.Sleep(ctx, pause); pause = ObserveEvery() {
		var ofAll atomic.Pointer[stall.Stall]
		g.eachFeed(func(f *Feed) {
			if fault := f.observe(ctx); fault != nil {
				ofAll.Store(fault)
			}
		})
		switch fault := ofAll.Load(); {
		case ctx.Err() != nil:
		case fault != nil:
			g.waits.fault.Note(fault.Cause, fault.Detail)
			g.spare.confirmed.Store(false)
		default:
			g.waits.fault.Clear()
			g.observeMembership(ctx)
			g.observeExit()
		}
	}
}

// observe returns a fault that holds up the whole stage, or nil.
func (f *Feed) observe(ctx context.Context) *stall.Stall {
	fault := f.Session.FindFault(ctx)
	switch {
	case ctx.Err() != nil:
		return nil
	case fault == nil:
		f.waits.fault.Clear()
		f.observePartitions(ctx)
		f.observeBackups()
		f.observeTrims()
		return nil
	}
	for _, m := range f.membersNow() {
		m.ObserveFailure(fault.Cause, fault.Detail)
	}
	if fault.Cause == stall.Brokers || f.Session.Config.Feed == "" {
		return fault
	}
	f.waits.fault.Note(fault.Cause, fault.Detail)
	return nil
}

// edges asks for one kind of offset of the input partitions that are the keys of a map.
func edges[Value any](ctx context.Context, s *Session, of map[int32]Value, edge confluent.Edge) (map[int32]confluent.Answer, error) {
	return s.Client.Edges(ctx, s.Config.Input, slices.Collect(maps.Keys(of)), edge)
}

func (f *Feed) observePartitions(ctx context.Context) {
	// stuck and stopped hold the input's end for the tasks that are in that state.
	s, members, stuck, stopped := f.Session, f.membersNow(), map[int32]int64{}, map[int32]int64{}
	ends, err := edges(ctx, s, members, confluent.HighWatermark)
	if ctx.Err() != nil {
		return
	}
	for number, m := range members {
		switch end := ends[number]; {
		case err != nil || end.Err != nil:
			m.ObserveFailure(stall.Leader, cmp.Or(err, end.Err).Error())
		case m.Status().State == task.Stopped:
			stopped[number] = end.Offset
		case m.Observe(end.Offset):
			stuck[number] = end.Offset
		}
	}
	stable, _ := edges(ctx, s, stuck, confluent.StableEnd) // Without them the stall keeps its general cause.
	for number, answer := range stable {
		if answer.Err == nil && answer.Offset < stuck[number] && answer.Offset <= members[number].Status().Position {
			members[number].Explain(stall.OpenTransaction, stall.HeldBack(s.Config.Input, answer.Offset).Detail)
		}
	}
	if len(stopped) > 0 {
		f.observeStopped(ctx, members, stopped)
	}
}

// observeStopped keeps the lag of stopped tasks up to date. With no commit, as
// after the input was recreated, all the input counts as lag.
func (f *Feed) observeStopped(ctx context.Context, members map[int32]*member, ends map[int32]int64) {
	commits, commitsErr := f.Session.Client.LastCommits(ctx)
	starts, startsErr := edges(ctx, f.Session, ends, confluent.LogStart)
	for number, end := range ends {
		committed, hasCommit := commits[number]
		switch m, err := committed.Mark(), cmp.Or(commitsErr, startsErr, starts[number].Err); {
		case err != nil:
			members[number].ObserveFailure(stall.Error, err.Error())
		case m != nil:
			members[number].ObserveStopped(m.Input, end)
		case hasCommit:
			members[number].ObserveStopped(committed.Offset, end)
		default:
			members[number].ObserveStopped(starts[number].Offset, end)
		}
	}
}

// observeMembership tells a spare from a member that the consumer group has forgotten.
func (g *Group) observeMembership(ctx context.Context) {
	if g.options.Pinned || g.hasTasks() {
		g.spare.confirmed.Store(false)
		g.waits.group.Clear()
		return
	}
	// The question takes a new connection, so a spare asks only every 30 s.
	if g.spare.confirmed.Load() && time.Since(g.spare.checked) < stall.Patience()/2 {
		return
	}
	err := g.Session.Client.CheckSpare(ctx)
	g.spare.checked = time.Now()
	g.spare.confirmed.Store(err == nil)
	if err == nil {
		g.waits.group.Clear()
	} else {
		g.waits.group.Note(stall.Group, err.Error())
	}
}

// observeExit notes when only other processes keep this one from exiting.
func (g *Group) observeExit() {
	statuses, _ := g.Statuses()
	draining := g.draining.Load()
	busy := slices.ContainsFunc(statuses, func(status task.Status) bool {
		return status.State == task.Recovering || status.State == task.Running && (!draining || status.Lag() > 0)
	})
	if (g.Session.Config.ExitAtEnd || draining) && !busy && (len(statuses) > 0 || g.spare.confirmed.Load()) {
		g.waits.others.Note(stall.OtherInstances, "this process has done its part, and exits once the other instances have finished their partitions")
	} else {
		g.waits.others.Clear()
	}
}

func (f *Feed) observeBackups() {
	for _, number := range f.owned() {
		if backup := f.BackupStatus(number); backup != nil && backup.Err != nil {
			f.waits.backup.Note(stall.Backup, fmt.Sprintf("partition %d cannot be backed up: %v", number, backup.Err))
			return
		}
	}
	f.waits.backup.Clear()
}

func (f *Feed) observeTrims() {
	for number, m := range f.membersNow() {
		if err := f.Session.TrimStatus(number).Err; err != nil && m.Status().StateTopic.Name != "" {
			f.waits.stateTrim.Note(stall.Trim, "the state topic cannot be trimmed, so it grows: "+err.Error())
			return
		}
	}
	f.waits.stateTrim.Clear()
}
