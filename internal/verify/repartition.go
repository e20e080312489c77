package verify

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Router is the first stage of a repartitioned pipeline, for one input.
type Router struct {
	// Cluster has the router's group.
	Cluster kafka.Cluster
	Spec    *stage.Spec
}

// routerMarks has the router's mark for each input partition, or nil.
type routerMarks map[shard]*generation

// inOrder returns the partitions in the order in which copies are sorted.
func (m routerMarks) inOrder() []shard {
	return slices.SortedFunc(maps.Keys(m), func(a, b shard) int { return a.at(0).compare(b.at(0)) })
}

// repartitioned judges an input partition whose records the router has spread over all
// output partitions. The window goes by the time at which a record was routed.
type repartitioned struct {
	*audit
	source *source
	// clock is the latest among the copies so far. A later record of the partition
	// cannot have been routed much earlier.
	clock int64
}

// pairRepartitioned reads the router's marks, the second stage's marks, the intermediate
// topic, the destinations and the input. In that order, each read includes everything
// that the one before refers to, even while the pipeline runs.
func (a *audit) pairRepartitioned(ctx context.Context, partitions []int32) error {
	routers := routerMarks{}
	for i, router := range a.Routers {
		if err := a.readRouter(ctx, router, a.inputs[i], routers); err != nil {
			return err
		}
	}
	generations := make([]*generation, len(partitions))
	for i, partition := range partitions {
		var err error
		if generations[i], err = a.readGeneration(ctx, partition); err != nil {
			return err
		}
		// A running pipeline trims what it has read, so this cannot wait.
		if generations[i] == nil || generations[i].committed {
			if err := a.excludeWaiting(ctx, routers, partition, generations[i]); err != nil {
				return err
			}
		}
	}
	for from, router := range routers {
		s, err := a.addSource(ctx, from, router)
		if err != nil {
			return err
		}
		if router != nil {
			s.via, s.rebasedMs = fmt.Appendf(nil, "via=%x;", repartition.RouteEpoch(&router.Mark)), router.Rebased
		}
	}
	for _, g := range generations {
		if err := a.readRoutedDestinations(ctx, routers, g); err != nil {
			return err
		}
	}
	copies := a.copies.sorted(ctx)
	for _, from := range routers.inOrder() {
		s := a.sources[from]
		if err := a.planRepartitioned(ctx, s, routers[from]); err != nil {
			return err
		}
		if err := (&pairing{a, s, &repartitioned{a, s, offsets.NoClock}, copies, a.removable.sorted(ctx)}).run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readRouter adds the marks of one input.
func (a *audit) readRouter(ctx context.Context, router Router, topic topicIndex, marks routerMarks) error {
	input, err := a.Cluster.Topic(ctx, router.Spec.Input)
	if err != nil {
		return err
	}
	for partition := range input.Partitions {
		var g *generation
		switch m, err := readMark(ctx, router.Cluster, partition); {
		case err != nil:
			return err
		case m == nil || m.Reset:
		case m.MatchIDs(mark.Identity{InputID: input.ID}).InputID != m.InputID || m.Rule != router.Spec.RuleHash():
			return a.otherIdentity(partition, router.Spec.Input)
		default:
			g, a.hasRun = &generation{Mark: *m, partition: partition}, true
			a.listMarkLosses(topic, g)
			if m.Resend != nil {
				g.Input = min(m.Input, *m.Resend)
			}
		}
		marks[shard{partition, topic}] = g
	}
	return nil
}

// excludeWaiting moves each router's position back to its first record that still waits in one
// partition of the intermediate topic. g is nil if that partition has not started.
func (a *audit) excludeWaiting(ctx context.Context, routers routerMarks, partition int32, g *generation) error {
	waiting, err := a.bounds(ctx, routedTopic, partition)
	if err != nil {
		return err
	}
	if g != nil {
		waiting.Start = g.Input
	}
	header := offsets.Provenance{Pipeline: a.Routers[0].Spec.Name}
	return a.scan(ctx, scanRange{topic: routedTopic, partition: partition, Range: waiting}, func(record *stream.Record) error {
		if mark.ReadHeader(&header, record) == nil {
			for _, input := range a.inputsIn(header.Note) {
				if router := routers[shard{header.Partition, input}]; router != nil {
					router.Input = min(router.Input, header.Offset)
				}
			}
		}
		return nil
	})
}

// readRoutedDestinations reads one partition's destinations. If records may be missing from them,
// it raises hiddenClock.
func (a *audit) readRoutedDestinations(ctx context.Context, routers routerMarks, g *generation) error {
	if g == nil {
		return nil
	}
	if err := a.readDestinations(ctx, g); err != nil {
		return err
	}
	if g.outputDeleted {
		a.gap(outputTopic, g.partition, offsets.Range{Start: g.Origin.Output, End: g.output.Start}, whyDeleted)
		a.hiddenClock = max(a.hiddenClock, g.firstClock)
	}
	if g.holes.below > 0 {
		a.hiddenClock = max(a.hiddenClock, g.holes.clock)
	}
	if g.unreadable {
		a.hiddenClock = max(a.hiddenClock, g.Clock)
	}
	for _, resolution := range g.Resolved {
		a.gap(routedTopic, g.partition, resolution.Skipped, whySkipped)
		a.hiddenClock = max(a.hiddenClock, resolution.WallMs)
	}
	if g.committed {
		return nil
	}
	a.gap(outputTopic, g.partition, g.output, whyNoMark)
	return a.excludeWaiting(ctx, routers, g.partition, g)
}

func (a *audit) planRepartitioned(ctx context.Context, s *source, router *generation) error {
	if err := a.refreshStart(ctx, s); err != nil {
		return err
	}
	if router == nil {
		a.gap(s.topic, s.Partition, s.bounds, whyNoRouter)
		return nil
	}
	done := offsets.Range{Start: router.Origin.Input, End: max(router.Input, router.Origin.Input)}
	a.gap(s.topic, s.Partition, offsets.Range{Start: s.bounds.Start, End: done.Start}, whyBeforeOrigin)
	a.gap(s.topic, s.Partition, offsets.Range{Start: max(done.End, s.bounds.Start), End: s.bounds.End}, whyAhead)
	if router.resolved(offsets.RuleChanged) || !router.resolutionsComplete() {
		a.gap(s.topic, s.Partition, offsets.Range{Start: done.Start, End: router.Replayable.Input}, whyEarlierRule)
		done.Start = max(done.Start, router.Replayable.Input)
	}
	if router.Seen != "" && s.unnamedBelow > done.Start {
		a.gap(s.topic, s.Partition, offsets.Range{Start: done.Start, End: min(s.unnamedBelow, done.End)}, whyBeforeMerge)
		done.Start = s.unnamedBelow
	}
	a.narrow(s, done)
	a.planSkips(s, router)
	if slices.ContainsFunc(a.generations, func(g *generation) bool { return g.Replayable.Input > 0 }) {
		s.refusalsBelow = math.MaxInt64
	}
	return nil
}

func (j *repartitioned) copied(_ *stream.Record, w *written) {
	if j.ways.Time == nil { // Otherwise each partition's clock goes its own way.
		j.clock = max(j.clock, w.clock)
	}
}

func (j *repartitioned) dropped(*event) {}

func (j *repartitioned) missing(record *stream.Record) event {
	return event{
		role: absent, order: math.MaxInt64, source: j.source.at(record.Offset),
		now: span{j.clock, math.MaxInt64}, horizon: span{j.horizon(), math.MaxInt64},
	}
}

// horizon is a clock at or below which ids were surely forgotten by now.
func (j *repartitioned) horizon() int64 {
	horizon := int64(math.MaxInt64 - 1)
	if j.hiddenClock == never {
		return mark.NoHorizon
	}
	for _, g := range j.generations {
		for _, window := range g.Windows {
			horizon = min(horizon, max(j.clock-skewMs, 0)-window.LengthMs)
		}
	}
	return horizon
}

func (j *repartitioned) mayBeDeleted() bool { return j.hiddenClock >= j.clock-skewMs }
