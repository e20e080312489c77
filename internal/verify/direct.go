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
	life   *life
	source *source
	// wall bounds the wall clock over the whole life.
	wall span
	// clock is the partition clock, and ceiling the most that it could have
	// become if records have been lost since the last copy.
	clock   span
	ceiling int64
}

func (a *audit) pairPartition(ctx context.Context, partition int32) error {
	l, err := a.readLife(ctx, partition)
	if err != nil {
		return err
	}
	// The input's end is taken after the output's, so that it covers every source.
	s, err := a.addSource(ctx, partition, l)
	if err != nil {
		return err
	}
	if l == nil {
		a.gap(inputTopic, partition, s.bounds, whyNotStarted)
		return nil
	}
	if err := a.readDestinations(ctx, l); err != nil {
		return err
	}
	if err := a.refreshStart(ctx, s); err != nil {
		return err
	}
	d := &direct{audit: a, life: l, source: s, wall: l.wall(a.WallMs())}
	if err := d.readEarlier(ctx, d.plan()); err != nil {
		return err
	}
	if a.followsChanges {
		a.changes = a.newChangelog(l, s)
		l.closeEras()
		for _, part := range l.withoutChangelogRules(s.Judged) {
			a.gap(inputTopic, partition, part, whyByIDAlone)
		}
	}
	return (&pairing{a, s, d, a.copies.sorted(ctx)}).run(ctx)
}

func (a *audit) readDestinations(ctx context.Context, l *life) error {
	if err := a.readOutput(ctx, l); err != nil {
		return err
	}
	return a.readSides(ctx, l)
}

// wall bounds the wall clock at which any record of the life was judged.
func (l *life) wall(nowMs int64) span {
	wall := span{offsets.NoClock, max(nowMs, l.CommittedMs, l.Clock) + skewMs}
	// Going back over a truncated output renews Life and keeps the records.
	if !l.recalled() && l.resolutionsComplete() && !l.resolved(offsets.OutputTruncated) {
		wall.low = l.Generation - skewMs
	}
	return wall
}

func (l *life) ruleChanged() bool {
	return l.inherited || l.Replayable.Output > l.Origin.Output || l.resolved(offsets.RuleChanged)
}

// plan decides which input is judged and says why the rest is not. It returns
// the input before that whose ids may have passed.
func (d *direct) plan() (earlier offsets.Range) {
	l, s := d.life, d.source
	gap := func(start, end int64, why string) {
		d.gap(inputTopic, s.Partition, offsets.Range{Start: max(start, s.bounds.Start), End: end}, why)
	}
	gap(0, l.Origin.Input, whyBeforeOrigin)
	first, begin := max(min(l.firstSource, l.Input), l.Origin.Input), l.Origin.Input
	switch {
	case l.outputDeleted && l.output.Start > l.Replayable.Output:
		begin, earlier = first, offsets.Range{Start: begin, End: first}
		d.gap(inputTopic, s.Partition, earlier, whyOutputDeleted)
	case l.recalled():
		begin, earlier = first, offsets.Range{Start: begin, End: first}
		gap(earlier.Start, earlier.End, whyOriginUnknown)
	case l.ruleChanged():
		// Faithful may have moved on since the change.
		begin = max(begin, min(l.Replayable.Input, first))
		gap(l.Origin.Input, begin, whyEarlierRule)
	}
	d.narrow(s, offsets.Range{Start: begin, End: l.Input})
	if l.committed {
		gap(l.Input, s.bounds.End, whyAhead)
	} else {
		gap(l.Input, s.bounds.End, whyNoMarkAhead)
	}
	if l.recalled() && l.Former != "" {
		gap(s.Judged.Start, s.Judged.End, whyTakenOver)
	} else if l.recalled() {
		gap(s.Judged.Start, s.Judged.End, whyNoMark)
	}
	if !l.windowsComplete() {
		gap(s.Judged.Start, l.Windows[0].From, whyWindowUnknown)
	}
	s.refusalsBelow, s.holesBelow, s.holesClock = l.Replayable.Input, l.holes.below, l.holes.clock
	d.planSkips(s, l)
	return earlier
}

// readEarlier takes note of the ids that were learned, or whose output is
// deleted, and bounds the clock at the first judged record.
func (d *direct) readEarlier(ctx context.Context, earlier offsets.Range) error {
	l, s := d.life, d.source
	gone := func(r offsets.Range) bool { return !r.Empty() && (s.compacted || r.Start < s.bounds.Start) }
	if gone(l.Learned.Range) || l.resolved(offsets.LearnedLost) || !l.resolutionsComplete() ||
		gone(earlier) && (l.outputDeleted || d.Spec.Start.Learn) || l.outputDeleted && l.ruleChanged() {
		d.hiddenClock = l.firstClock
	}
	d.clock = exactly(offsets.NoClock)
	if d.hiddenClock != never || l.recalled() || len(l.Resolved) > 0 {
		d.clock.high = l.firstClock
	}
	if gone(offsets.Range{Start: l.Origin.Input, End: l.holes.below}) {
		d.hiddenClock = max(d.hiddenClock, l.holes.clock)
	}
	err := d.readUnseen(ctx, l.Learned.Range, exactly(l.Learned.WallMs), l.recalled())
	if err == nil {
		err = d.readUnseen(ctx, earlier, d.wall, l.recalled() || l.Forgotten > 0 || l.Replayable.Input > earlier.Start || l.ruleChanged())
	}
	d.clock = span{l.inheritedClock, max(d.clock.high, l.inheritedClock)}
	d.ceiling = d.clock.high
	return err
}

// readUnseen reads input that was judged, or perhaps was, but has no output.
func (d *direct) readUnseen(ctx context.Context, within offsets.Range, wall span, perhaps bool) error {
	s, e := d.source, event{role: judged}
	if perhaps {
		e.role = perhapsJudged
	}
	within = offsets.Range{Start: max(within.Start, s.bounds.Start), End: min(within.End, s.bounds.End)}
	return d.scan(ctx, stretch{topic: inputTopic, partition: s.Partition, Range: within}, func(record *stream.Record) error {
		e.order, e.source = record.Offset, place{record.Offset, s.Partition, inputTopic}
		e.now = judgedAt(record.TimestampMs, d.clock, wall)
		e.horizon = d.life.horizon(record.Offset, e.now)
		// The clock never runs backwards, so the first that survives bounds it.
		if d.life.firstSource != math.MaxInt64 {
			e.now.high = min(e.now.high, max(d.life.firstClock, d.life.inheritedClock, e.now.low))
		}
		d.clock.high = max(d.clock.high, e.now.high)
		return d.addEvent(record, e)
	})
}

func (d *direct) missing(record *stream.Record) event {
	// The partition clock is never ahead of the wall.
	now := judgedAt(record.TimestampMs, d.clock, span{max(d.wall.low, d.clock.low), d.wall.high})
	d.ceiling = max(d.ceiling, now.high)
	return event{
		role: dropped, order: record.Offset, source: place{record.Offset, d.source.Partition, inputTopic},
		now: now, horizon: d.life.horizon(record.Offset, now),
	}
}

// copied checks the header's clock, since one that ran ahead would excuse repeats.
func (d *direct) copied(record *stream.Record, w *written) {
	if w.at.topic != outputTopic {
		return // Its clock may be that of a batch that was judged again.
	}
	if record != nil && record.Offset >= d.source.holesBelow && w.clock > max(d.ceiling, record.TimestampMs) {
		d.faults.add(fault{source: w.source, at: w.at, cause: alteredClock})
	}
	d.clock, d.ceiling = exactly(w.clock), w.clock
}

func (d *direct) mayBeDeleted() bool { return false }
