package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
)

// This file gives each partition the ids that may have moved to it. These rules make it safe
// beside live tasks, and safe to run again after a kill at any point:
//
//  1. An old partition is fenced before its ids are read. Its task then meets the growth and
//     stops, and what it had sent without an offset is read too.
//  2. Only ids that have passed are moved, so no record is dropped for one that never comes.
//  3. Every partition has the known ids before any input is judged, since that makes them expire
//     where they passed. But it gets none that passed a window or more after its next unread record.
//  4. Unread input is judged one partition at a time, each with the ids of those before it.
//  5. A mark keeps the old partition count, which stops its task, until the commit of its last ids.
//  6. Partition 0 comes last, since a partition without a mark stops by that one's.

func nowMs() int64 { return time.Now().UnixMilli() }

// source is what a partition gives to the others.
type source struct {
	// mark is nil if the partition has never run.
	mark *mark.Mark
	ids  extents
}

// move is one attempt to carry a Growth out.
type move struct {
	*Growth
	file    *idFile
	sources []source
	// taken counts the ids that were new to each partition.
	taken     []int64
	report    func(string)
	reporting sync.Mutex
}

func (g *Growth) moveIDs(ctx context.Context, report func(string)) error {
	file, err := newIDFile(&g.session.Config)
	if err != nil {
		return err
	}
	defer file.Close()
	m := &move{Growth: g, file: file, sources: make([]source, g.To), taken: make([]int64, g.To), report: report}
	if err := m.each(ctx, pipeline.RebuildsAtOnce, g.only(g.isSource), m.readSource); err != nil {
		return err
	}
	if unread := g.only(func(n int32) bool { return !g.unread[n].judged.Empty() }); len(unread) > 0 {
		if err := m.each(ctx, pipeline.RebuildsAtOnce, g.only(g.isPending), m.giveKnown); err != nil {
			return err
		}
		if err := m.each(ctx, 1, unread, m.judgeUnread); err != nil {
			return err
		}
	}
	for _, turn := range inTurns(g.only(g.isPending)) {
		if err := m.each(ctx, pipeline.RebuildsAtOnce, turn, m.finish); err != nil {
			return err
		}
	}
	return nil
}

// inTurns splits ascending partitions into groups, each of which waits for those before it.
func inTurns(numbers []int32) [][]int32 {
	if len(numbers) > 0 && numbers[0] == 0 { //rule:partition-0-last
		return [][]int32{numbers[1:], numbers[:1]}
	}
	return [][]int32{numbers}
}

func (g *Growth) only(wanted func(int32) bool) []int32 {
	return slices.DeleteFunc(g.session.All(), func(number int32) bool { return !wanted(number) })
}

// each begins the partitions in their order, and none after an error.
func (g *Growth) each(ctx context.Context, limit int, numbers []int32, do func(context.Context, int32) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(limit)
	for _, number := range numbers {
		calls.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return inTopic(g.session, number, do(ctx, number))
		})
	}
	return calls.Wait()
}

func (m *move) say(number int32, format string, args ...any) {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.report(fmt.Sprintf("Partition %d: %s.", number, fmt.Sprintf(format, args...)))
}

// withDraft hides the growth from the draft. If it has no state topic yet, it gets that of the others.
func (g *Growth) withDraft(number int32, do func(*pipeline.Draft) error) error {
	return g.session.WithDraft(number, false, func(d *pipeline.Draft) error {
		spec := *d.Partition.Spec
		spec.StateTopic = g.StateTopic
		d.Partition.Spec, d.Partition.Cluster = &spec, viewOf(g.session, g.countOf(number))
		if err := d.CopyIfFree(); err != nil {
			return err
		}
		return do(d)
	})
}

func (m *move) readSource(ctx context.Context, number int32) error {
	if m.isPending(number) {
		if err := commitFenced(ctx, m.session, number, false, func() (*mark.Commit, error) { return nil, nil }); err != nil {
			return err
		}
	}
	err := m.withDraft(number, func(d *pipeline.Draft) error { return m.collect(ctx, d, nil) })
	if err == nil {
		m.say(number, "ids read: %d", m.sources[number].ids.count())
	}
	return err
}

// collect adds a draft's ids to those that its partition gives. Unless since is nil, it takes
// only those that have passed, or were renewed, after that mark.
func (m *move) collect(ctx context.Context, d *pipeline.Draft, since *mark.Mark) error {
	d.Journal = recovery.Unlogged
	if err := d.CatchUp(ctx, d.HasStarted); err != nil {
		return err
	}
	ids, from := d.Partition.Store(), &m.sources[d.Partition.Number]
	now := ids.Mark()
	if now == nil {
		return nil
	}
	if holdsChanges(now) {
		m.say(d.Partition.Number, "it has just met the changes of a changelog, so its latest ids are not moved")
		return nil
	}
	horizons := now.Horizons()
	if since != nil {
		horizons = since.Horizons() // The other partitions have not got as far in time.
	}
	if from.mark == nil {
		from.mark = new(*now)
	}
	stays := func(id store.Entry) bool {
		renewed := since != nil && d.Partition.Spec.Judging.Renew && id.Clock >= since.Clock // It keeps its offset.
		return id.HasExpired(horizons) || since != nil && id.Offset < since.Input && !renewed
	}
	for piece := (store.Piece{}); piece.Done < 1 && ctx.Err() == nil; {
		var err error
		if piece, err = ids.Walk(piece.Next, ids.PieceSize(), horizons.Passed); err != nil {
			return err
		}
		piece.IDs = slices.DeleteFunc(piece.IDs, stays)
		for i := range piece.IDs {
			if piece.IDs[i].Clock == offsets.NoClock {
				piece.IDs[i].Clock = now.FirstClock // It counts from there.
			}
		}
		written, err := m.file.append(piece.IDs)
		if err != nil {
			return err
		}
		from.ids = append(from.ids, written)
	}
	return ctx.Err()
}

// intake is what one partition gets from all its sources.
type intake struct {
	ids extents
	// clock and firstClock are the earliest of any source, or NoClock, and windowMs the longest.
	clock, firstClock, windowMs int64
	// started says that a task has run one of the partitions.
	started bool
}

// gather takes the sources that are equal to the partition modulo stride.
func gather(sources []source, number, stride int32) intake {
	in := intake{clock: offsets.NoClock, firstClock: offsets.NoClock}
	for other, from := range sources {
		m := from.mark
		if m == nil {
			continue
		}
		in.started = in.started || !m.Unstarted
		if int32(other) != number && int32(other)%stride == number%stride { //rule:ids-follow-keys
			in.ids = append(in.ids, from.ids...)
			in.clock, in.firstClock = earlier(in.clock, m.Clock), earlier(in.firstClock, m.FirstClock)
			in.windowMs = max(in.windowMs, m.Window(m.Input).LengthMs)
		}
	}
	return in
}

// earlier passes over NoClock.
func earlier(a, b int64) int64 {
	if a == offsets.NoClock || b == offsets.NoClock {
		return max(a, b)
	}
	return min(a, b)
}

// adopt makes the ids expire as they would have where they passed. Without a clock, and
// throughout its first window, a partition would take even the oldest for live.
func (in *intake) adopt(m *mark.Mark) {
	if m.Clock == offsets.NoClock {
		m.Clock = in.clock
	}
	m.FirstClock = earlier(m.FirstClock, in.firstClock) //rule:moved-ids-expire
	if m.Unstarted && in.windowMs > 0 {
		// The window that this command was given may not be the pipeline's.
		m.Windows = []mark.Window{{From: m.Input, LengthMs: in.windowMs, Floor: mark.NoHorizon}}
	}
}

// meet settles the time at which a partition judges its next record, and the window then.
// One that has passed nothing yet adopts a clock. If it is old, that must not overtake its input.
func (in *intake) meet(next *unread, m *mark.Mark, added bool) {
	if !added && next.fromMs != offsets.NoClock { //rule:backlog-keeps-its-time
		in.clock = min(in.clock, next.fromMs)
		in.firstClock = min(in.firstClock, in.clock)
	}
	adopted := *m
	in.adopt(&adopted)
	if next.windowMs = adopted.Window(adopted.Input).LengthMs; next.fromMs != offsets.NoClock {
		next.fromMs = max(next.fromMs, adopted.Clock)
	}
}

// takeIn gives a draft the ids that have passed so far. finish changes the mark of the last commit.
func (m *move) takeIn(ctx context.Context, d *pipeline.Draft, finish func(*mark.Mark)) error {
	number := d.Partition.Number
	in := gather(m.sources, number, m.stride)
	var next *unread
	count, err := d.Edit(ctx, task.Edit{
		Kind: mark.TakeIn, WallMs: nowMs(),
		Piece: func(ids *store.Store, cursor uint64) (store.Piece, error) {
			if next == nil { // The partition is stopped, so its position stays.
				found, err := m.findUnread(ctx, number, ids.Mark())
				if err != nil {
					return store.Piece{}, err
				}
				next = &found
				in.meet(next, ids.Mark(), number >= m.From)
			}
			piece, err := m.file.read(in.ids, cursor, ids.PieceSize())
			piece.IDs = slices.DeleteFunc(piece.IDs, func(id store.Entry) bool { return id.Offset == store.TakenIn && next.isBehind(id.Clock) })
			for i := range piece.IDs {
				if piece.IDs[i].Clock == offsets.NoClock {
					piece.IDs[i].Clock = ids.Mark().Clock
				}
			}
			return piece, err
		},
		Finish: func(last *mark.Mark) {
			in.adopt(last)
			if number >= m.From && in.started {
				last.Unstarted = false // All its records came after the pipeline's start.
			}
			finish(last)
		},
	})
	m.taken[number] += count
	return err
}

// giveKnown gives a partition the ids that had passed before the command began.
func (m *move) giveKnown(ctx context.Context, number int32) error {
	return m.withDraft(number, func(d *pipeline.Draft) error { return m.takeIn(ctx, d, func(*mark.Mark) {}) })
}

// finish gives a partition its last ids, and lets it run.
func (m *move) finish(ctx context.Context, number int32) error {
	err := m.withDraft(number, func(d *pipeline.Draft) error {
		return m.takeIn(ctx, d, func(last *mark.Mark) {
			last.Grow(m.To)
			last.NoteResolution(mark.Resolution{Cause: offsets.PartitionsChanged, WallMs: nowMs(), TookIn: true})
		})
	})
	if stop := mark.StopIn(err); stop != nil && stop.Cause == offsets.PartitionsChanged {
		// After an error the edit recovers, and may then meet its own last commit.
		commit, readErr := m.session.Cluster.Committed(ctx, number)
		err = errors.Join(err, readErr)
		if last := commit.Mark(); last != nil && last.Partitions == m.To {
			err = nil
		}
	}
	if err == nil {
		m.say(number, "may run again; ids taken in: %d", m.taken[number])
	}
	return err
}
