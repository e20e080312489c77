package verify

import (
	"context"
	"math"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// direct judges an input partition that goes straight to one output partition.
type direct struct {
	*audit
	generation *generation
	source     *source
	// wall bounds the wall clock over the whole generation.
	wall span
	// clock is the partition clock. ceiling is the most that it can be if the records
	// since the last copy were lost instead of dropped.
	clock   span
	ceiling int64
	// unseenTicks says that duplicates which the input does not show may have moved the clock since the last copy.
	unseenTicks bool
	// copies are those that have yet to be paired.
	copies *merger[written]
}

func (a *audit) pairPartition(ctx context.Context, partition int32) error {
	g, err := a.readGeneration(ctx, partition)
	if err != nil {
		return err
	}
	// The input's end is taken after the output's, so that it covers every source.
	s, err := a.addSource(ctx, shard{partition, inputTopic}, g)
	if err != nil {
		return err
	}
	if g == nil {
		a.gap(inputTopic, partition, s.bounds, whyNotStarted)
		return nil
	}
	if err := a.readDestinations(ctx, g); err != nil {
		return err
	}
	if err := a.refreshStart(ctx, s); err != nil {
		return err
	}
	d := &direct{audit: a, generation: g, source: s, wall: g.wall(a.WallMs())}
	earlier := d.plan()
	d.findUnseen()
	if err := d.readEarlier(ctx, earlier); err != nil {
		return err
	}
	if err := d.findRemovable(ctx); err != nil {
		return err
	}
	if a.followsChanges {
		a.changes = a.newChangelog(g, s)
		g.extendRuleRanges()
		for _, part := range g.withoutChangelogRules(s.Judged) {
			a.gap(inputTopic, partition, part, whyByIDAlone)
		}
	}
	d.copies = a.copies.sorted(ctx)
	return (&pairing{a, s, d, d.copies, a.removable.sorted(ctx)}).run(ctx)
}

// wall bounds the wall clock at which any record of the generation was judged.
func (g *generation) wall(nowMs int64) span {
	wall := span{offsets.NoClock, max(nowMs, g.CommittedMs, g.Clock) + skewMs}
	// Resolving a truncated output starts a new generation, but keeps the older records.
	if !g.markWasLost() && g.resolutionsComplete() && !g.resolved(offsets.OutputTruncated) {
		wall.low = g.Generation - skewMs
	}
	return wall
}

func (g *generation) ruleChanged() bool {
	return g.inherited || g.Replayable.Output > g.Origin.Output || g.resolved(offsets.RuleChanged)
}

// keptIDsOfEarlierOutput reports whether a state topic may have carried ids over to a new output.
func (g *generation) keptIDsOfEarlierOutput() bool {
	return g.resolved(offsets.OutputRecreated) && (g.State.On() || g.Learned.Empty())
}

// plan decides which input is judged, and adds a gap for the rest. It returns the
// earlier input that is not judged, but whose ids may have passed.
func (d *direct) plan() (earlier offsets.Range) {
	g, s := d.generation, d.source
	gap := func(start, end int64, why string) {
		d.gap(inputTopic, s.Partition, offsets.Range{Start: max(start, s.bounds.Start), End: end}, why)
	}
	gap(0, g.Origin.Input, whyBeforeOrigin)
	first, begin := max(min(g.firstSource, g.Input), g.Origin.Input), g.Origin.Input
	switch {
	case g.outputDeleted && g.output.Start > g.Replayable.Output:
		begin, earlier = first, offsets.Range{Start: begin, End: first}
		d.gap(inputTopic, s.Partition, earlier, whyOutputDeleted)
	case g.markWasLost():
		begin, earlier = first, offsets.Range{Start: begin, End: first}
		gap(earlier.Start, earlier.End, whyOriginUnknown)
	case g.ruleChanged():
		// Replayable may have advanced since the rule changed.
		begin = max(begin, min(g.Replayable.Input, first))
		gap(g.Origin.Input, begin, whyEarlierRule)
	}
	d.narrow(s, offsets.Range{Start: begin, End: g.Input})
	if g.committed {
		gap(g.Input, s.bounds.End, whyAhead)
	} else {
		gap(g.Input, s.bounds.End, whyNoMarkAhead)
	}
	if g.markWasLost() && g.Former != "" {
		gap(s.Judged.Start, s.Judged.End, whyTakenOver)
	} else if g.markWasLost() {
		gap(s.Judged.Start, s.Judged.End, whyNoMark)
	}
	if !g.windowsComplete() {
		gap(s.Judged.Start, g.Windows[0].From, whyWindowUnknown)
	}
	s.refusalsBelow, s.holesBelow = g.Replayable.Input, g.holes.below
	d.planSkips(s, g)
	return earlier
}

// readEarlier adds events for the ids that were learned, or whose output is deleted.
// It also finds the bounds of the clock at the first judged record.
func (d *direct) readEarlier(ctx context.Context, earlier offsets.Range) error {
	g, s := d.generation, d.source
	gone := func(r offsets.Range) bool { return !r.Empty() && (s.compacted || r.Start < s.bounds.Start) }
	if gone(g.Learned.Range) || g.resolved(offsets.LearnedLost) || !g.resolutionsComplete() ||
		gone(earlier) && (g.outputDeleted || d.Spec.Start.Learn) || g.outputDeleted && g.ruleChanged() || g.keptIDsOfEarlierOutput() {
		d.hiddenClock = g.firstClock
	}
	d.clock = exactly(offsets.NoClock)
	if d.hiddenClock != never || g.markWasLost() || len(g.Resolved) > 0 {
		d.clock.high = g.firstClock
	}
	if gone(offsets.Range{Start: g.Origin.Input, End: g.holes.below}) || g.hasHoles() && (g.ruleChanged() || g.markWasLost()) {
		d.hiddenClock = max(d.hiddenClock, g.holes.clock)
	}
	if g.hasHoles() && (s.compacted || g.ruleChanged()) {
		d.holeClock = g.holes.clock
	}
	err := d.readWithoutOutput(ctx, g.Learned.Range, exactly(g.Learned.WallMs), g.markWasLost())
	if err == nil {
		err = d.readWithoutOutput(ctx, earlier, d.wall, g.markWasLost() || g.Forgotten > 0 || g.Replayable.Input > earlier.Start || g.ruleChanged())
	}
	d.clock = span{g.inheritedClock, max(d.clock.high, g.inheritedClock)}
	d.ceiling = d.clock.high
	// An earlier rule may have had renewals.
	d.unseenTicks = g.resolved(offsets.RuleChanged) || g.inherited || d.ways.Renew && d.unseen.recordsBelow != never
	return err
}

// readWithoutOutput reads input that has no output to compare with. perhaps says that the
// pipeline may not have judged it at all.
func (d *direct) readWithoutOutput(ctx context.Context, within offsets.Range, wall span, perhaps bool) error {
	s, e := d.source, event{role: judged}
	if perhaps {
		e.role = perhapsJudged
	}
	within = offsets.Range{Start: max(within.Start, s.bounds.Start), End: min(within.End, s.bounds.End)}
	return d.scan(ctx, scanRange{topic: inputTopic, partition: s.Partition, Range: within}, func(record *stream.Record) error {
		e.order, e.source = record.Offset, place{record.Offset, s.Partition, inputTopic}
		e.now = judgedAt(d.ownTime(record), d.clock, wall)
		d.generation.setWindow(&e, record.Offset)
		// The clock never runs backwards, so the first surviving output record bounds it.
		if d.generation.firstSource != math.MaxInt64 {
			e.now.high = min(e.now.high, max(d.generation.firstClock, d.generation.inheritedClock, e.now.low))
		}
		d.clock.high = max(d.clock.high, e.now.high)
		return d.addEvent(record, e)
	})
}

func (d *direct) missing(record *stream.Record) event {
	clock := d.clock
	if record.Offset < d.source.holesBelow {
		clock.high = max(d.ceiling, d.clockInHole())
	}
	if d.unseenTicks {
		d.ceiling = max(d.ceiling, d.nextClock())
	}
	if d.ways.Renew || d.unseenTicks {
		clock.high = max(clock.high, d.ceiling)
	}
	// The partition clock is never ahead of the wall clock.
	now := judgedAt(d.ownTime(record), clock, span{max(d.wall.low, d.clock.low), d.wall.high})
	d.ceiling = max(d.ceiling, now.high)
	e := event{role: dropped, order: record.Offset, source: place{record.Offset, d.source.Partition, inputTopic}, now: now}
	d.generation.setWindow(&e, record.Offset)
	return e
}

// dropped lets a duplicate move the clock. If it was late instead, it was judged at the clock.
func (d *direct) dropped(e *event) {
	if !d.ways.Renew {
		return
	}
	e.renewal = renewal{counts: d.generation.renewalsCount(e.order), inStep: e.now.high <= d.nextClock()}
	if e.counts {
		d.clock = span{max(d.clock.low, e.now.low), max(d.clock.high, e.now.low)}
	}
}

// nextClock is a clock that the partition had at some later time.
func (d *direct) nextClock() int64 {
	if next := d.copies.peek(); next != nil && next.at.topic == outputTopic && !next.byOther {
		return next.clock
	}
	return d.generation.Clock
}

// clockInHole bounds the clock that records have left which neither topic has any more.
func (d *direct) clockInHole() int64 {
	switch next := d.copies.peek(); {
	case d.hiddenClock == never:
		return never
	case next != nil && next.at.topic == outputTopic && !next.byOther:
		return next.clock
	}
	return d.generation.holes.clock
}

// copied checks the header's clock, since a clock that ran ahead would hide repeats.
func (d *direct) copied(record *stream.Record, w *written) {
	if w.at.topic != outputTopic {
		return // Its clock may be that of a batch that was judged again.
	}
	if record != nil && record.Offset >= d.source.holesBelow && !d.unseenTicks && w.clock > d.ceiling && w.clock > d.ownTime(record) {
		d.faults.add(fault{source: w.source, at: w.at, cause: alteredClock})
	}
	d.clock, d.ceiling = exactly(w.clock), w.clock
	d.unseenTicks = d.ways.Renew && w.source.offset < d.unseen.recordsBelow
}

func (d *direct) mayBeDeleted() bool { return false }
