package verify

import (
	"context"
	"fmt"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Router is the first stage of a repartitioned pipeline.
type Router struct {
	// Cluster has the router's group.
	Cluster kafka.Cluster
	Spec    *stage.Spec
}

// shuffled judges an input partition whose records a first stage has spread
// over all output partitions. The window runs on the time at which it did so.
type shuffled struct {
	*audit
	source *source
	// clock is the latest among the copies so far. A later record of the
	// partition cannot have been passed on much earlier.
	clock int64
}

// pairRepartitioned reads in an order in which each step covers all that the
// one before points to: the router's marks, the second stage's, what lies
// between the stages, the destinations, and the input.
func (a *audit) pairRepartitioned(ctx context.Context, partitions []int32) error {
	routers, err := a.readRouters(ctx)
	if err != nil {
		return err
	}
	lives := make([]*life, len(partitions))
	for i, partition := range partitions {
		if lives[i], err = a.readLife(ctx, partition); err != nil {
			return err
		}
		// A running pipeline trims what it has read, so this cannot wait.
		if lives[i] == nil || lives[i].committed {
			if err := a.holdBack(ctx, routers, partition, lives[i]); err != nil {
				return err
			}
		}
	}
	for partition, router := range routers {
		s, err := a.addSource(ctx, int32(partition), router)
		if err != nil {
			return err
		}
		if router != nil {
			s.via, s.rebasedMs = fmt.Appendf(nil, "via=%x;", repartition.RouteEpoch(&router.Mark)), router.Rebased
		}
	}
	for _, l := range lives {
		if err := a.readShuffled(ctx, routers, l); err != nil {
			return err
		}
	}
	copies := a.copies.sorted(ctx)
	for partition, router := range routers {
		s := a.sources[int32(partition)]
		if err := a.planShuffled(ctx, s, router); err != nil {
			return err
		}
		if err := (&pairing{a, s, &shuffled{a, s, offsets.NoClock}, copies}).run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readRouters returns the router's mark for each input partition, or nil.
func (a *audit) readRouters(ctx context.Context) ([]*life, error) {
	input, err := a.Cluster.Topic(ctx, a.Router.Spec.Input)
	if err != nil {
		return nil, err
	}
	routers := make([]*life, input.Partitions)
	for partition := range input.Partitions {
		m, err := readMark(ctx, a.Router.Cluster, partition)
		switch {
		case err != nil:
			return nil, err
		case m == nil || m.Reset:
		case m.MatchIDs(mark.Identity{InputID: input.ID}).InputID != m.InputID || m.Rule != a.Router.Spec.RuleHash():
			return nil, a.otherIdentity(partition)
		default:
			routers[partition], a.traced = &life{Mark: *m, partition: partition}, true
			a.concedeMark(inputTopic, routers[partition])
			if m.Resend != nil {
				routers[partition].Input = min(m.Input, *m.Resend)
			}
		}
	}
	return routers, nil
}

// holdBack lowers the routers' positions to what a partition of the second
// stage, whose life may be nil, has not yet judged.
func (a *audit) holdBack(ctx context.Context, routers []*life, partition int32, l *life) error {
	waiting, err := a.bounds(ctx, routedTopic, partition)
	if err != nil {
		return err
	}
	if l != nil {
		waiting.Start = l.Input
	}
	header := offsets.Provenance{Pipeline: a.Router.Spec.Name}
	return a.scan(ctx, stretch{topic: routedTopic, partition: partition, Range: waiting}, func(record *stream.Record) error {
		if mark.ReadHeader(&header, record) == nil && int(header.Partition) < len(routers) && routers[header.Partition] != nil {
			routers[header.Partition].Input = min(routers[header.Partition].Input, header.Offset)
		}
		return nil
	})
}

// readShuffled reads one partition's destinations, and notes until when
// something that they do not show may have become of a record.
func (a *audit) readShuffled(ctx context.Context, routers []*life, l *life) error {
	if l == nil {
		return nil
	}
	if err := a.readDestinations(ctx, l); err != nil {
		return err
	}
	if l.outputDeleted {
		a.gap(outputTopic, l.partition, offsets.Range{Start: l.Origin.Output, End: l.output.Start}, whyDeleted)
		a.hiddenClock = max(a.hiddenClock, l.firstClock)
	}
	if l.holes.below > 0 {
		a.hiddenClock = max(a.hiddenClock, l.holes.clock)
	}
	if l.unreadable {
		a.hiddenClock = max(a.hiddenClock, l.Clock)
	}
	for _, resolution := range l.Resolved {
		a.gap(routedTopic, l.partition, resolution.Skipped, whySkipped)
		a.hiddenClock = max(a.hiddenClock, resolution.WallMs)
	}
	if l.committed {
		return nil
	}
	a.gap(outputTopic, l.partition, l.output, whyNoMark)
	return a.holdBack(ctx, routers, l.partition, l)
}

func (a *audit) planShuffled(ctx context.Context, s *source, router *life) error {
	if err := a.refreshStart(ctx, s); err != nil {
		return err
	}
	if router == nil {
		a.gap(inputTopic, s.Partition, s.bounds, whyNoRouter)
		return nil
	}
	done := offsets.Range{Start: router.Origin.Input, End: max(router.Input, router.Origin.Input)}
	a.gap(inputTopic, s.Partition, offsets.Range{Start: s.bounds.Start, End: done.Start}, whyBeforeOrigin)
	a.gap(inputTopic, s.Partition, offsets.Range{Start: max(done.End, s.bounds.Start), End: s.bounds.End}, whyAhead)
	if router.resolved(offsets.RuleChanged) || !router.resolutionsComplete() {
		a.gap(inputTopic, s.Partition, offsets.Range{Start: done.Start, End: router.Replayable.Input}, whyEarlierRule)
		done.Start = max(done.Start, router.Replayable.Input)
	}
	a.narrow(s, done)
	a.planSkips(s, router)
	if slices.ContainsFunc(a.lives, func(l *life) bool { return l.Replayable.Input > 0 }) {
		s.refusalsBelow = math.MaxInt64
	}
	return nil
}

func (j *shuffled) copied(_ *stream.Record, w *written) { j.clock = max(j.clock, w.clock) }

func (j *shuffled) missing(record *stream.Record) event {
	return event{
		role: absent, order: math.MaxInt64, source: place{record.Offset, j.source.Partition, inputTopic},
		now: span{j.clock, math.MaxInt64}, horizon: span{j.horizon(), math.MaxInt64},
	}
}

// horizon is a clock at or below which ids were surely forgotten by now.
func (j *shuffled) horizon() int64 {
	horizon := int64(math.MaxInt64 - 1)
	if j.hiddenClock == never {
		return mark.NoHorizon
	}
	for _, l := range j.lives {
		for _, window := range l.Windows {
			horizon = min(horizon, max(j.clock-skewMs, 0)-window.LengthMs)
		}
	}
	return horizon
}

func (j *shuffled) mayBeDeleted() bool { return j.hiddenClock >= j.clock-skewMs }
