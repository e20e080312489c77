package recovery

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// heldSource rebuilds the store of a stage that holds records. It takes both topics'
// ranges from the plan and reads them side by side, so the stage meets each record
// and each result in their first order, and ends in the same state.
var heldSource = source{load: (*replay).replayHeld}

// planHeld finds what the side topics say of the records that a store lacks or
// holds. A store cannot drop one record from among those that it holds, so if
// such a record has since become a dead letter, the store is rebuilt from the base.
func (p *Partition) planHeld(ctx context.Context, plan *Plan) (err error) {
	if !plan.Resume.Holding.On {
		return nil
	}
	plan.ReplayInput.End = plan.Resume.Input // The reports may have moved it.
	if err := p.readHeldSides(ctx, plan); err != nil {
		return err
	}
	keepsStore := (plan.Facts.Stored != nil || plan.Backup != nil) && !plan.Discard
	if !keepsStore || len(plan.deadLetters) == 0 || plan.deadLetters[0].Start >= plan.From.Input {
		return nil
	}
	fromBase := func(facts decide.Facts) (decide.Plan, error) { return facts.PlanFromBase(&plan.Resume) }
	if plan.Plan, err = Settle(ctx, plan.Facts, p.Answer, fromBase); err != nil {
		return err
	}
	plan.Backup = nil
	return p.readHeldSides(ctx, plan)
}

func (p *Partition) readHeldSides(ctx context.Context, plan *Plan) error {
	plan.deadLetters, plan.reports = nil, nil
	for _, side := range plan.Resume.Sides {
		within, err := p.Cluster.Bounds(ctx, side.Topic, p.Number)
		if err != nil {
			return err
		}
		within.Start = max(within.Start, side.Base)
		if at := slices.IndexFunc(plan.From.Sides, side.Is); at >= 0 {
			within.Start = max(within.Start, plan.From.Sides[at].End)
		}
		reported := false
		err = p.scanResults(ctx, topicRange{side.Topic, within}, &plan.Resume, func(_ *stream.Record, header *offsets.Provenance) error {
			_, superseded := header.DuplicateOf() //rule:superseding-record-is-held
			if _, released := mark.Released(header); released {
				reported = true
			} else if !superseded {
				plan.deadLetters = addOffset(plan.deadLetters, header.Offset)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if reported {
			plan.reports = append(plan.reports, topicRange{side.Topic, within})
		}
	}
	slices.SortFunc(plan.deadLetters, func(a, b offsets.Range) int { return cmp.Compare(a.Start, b.Start) })
	return nil
}

// heldReplay is the state of heldSource.
type heldReplay struct {
	*replay
	meter *meter
	// skipped is the input that is kept from the stage, in order.
	skipped []offsets.Range
	// results are the destinations, and next the first unread record of each.
	results []func() (result, bool)
	next    []result
	err     error
}

// result is a record of a destination, valid until the next one is taken.
type result struct {
	record *stream.Record
	header *offsets.Provenance
}

func (r *replay) replayHeld(ctx context.Context) error {
	plan, resume := &r.plan, &r.plan.Resume
	if !resume.Holding.On {
		return nil
	}
	h := &heldReplay{replay: r, skipped: plan.deadLetters}
	if !plan.ReplayInput.Empty() {
		h.meter = r.newMeter(FromInput, plan.ReplayInput)
	}
	r.mark.Holding.Partial = true
	if err := h.follow(ctx); err != nil { //rule:follow-held-input
		return err
	}
	for _, from := range append(plan.reports, topicRange{r.Spec.Output, plan.ReplayOutput}) {
		next, stop := iter.Pull(h.read(ctx, from))
		defer stop()
		first, _ := next()
		h.results, h.next = append(h.results, next), append(h.next, first)
	}
	if err := r.scan(ctx, r.Spec.Input, plan.ReplayInput, h.take); err != nil {
		return err
	}
	r.mark.Input = resume.Input
	if err := h.rememberBefore(resume.Input); err != nil {
		return err
	}
	resume.Tick(r.mark.Clock)
	held, _ := r.stage.Holding(*resume)
	resume.HoldAfterRebuild(held)
	plan.ReplayInput, plan.ReplayOutput = offsets.Range{}, offsets.Range{}
	return nil
}

// follow shows the stage the input between the oldest held record and the replay, if it asks for that.
func (h *heldReplay) follow(ctx context.Context) error {
	if !h.Spec.FollowsInput {
		return nil
	}
	h.mark.StageState = h.plan.Resume.StageState
	known := offsets.Range{Start: max(h.plan.Resume.Holding.From, h.plan.Facts.Input.Start), End: h.plan.ReplayInput.Start}
	return h.scan(ctx, h.Spec.Input, known, func(records []stream.Record, _ int64) error { return h.show(records) })
}

// show gives the stage records that it is not to hold.
func (h *heldReplay) show(records []stream.Record) error {
	if !h.Spec.FollowsInput {
		return nil
	}
	h.input = stage.Input{Mark: h.mark, AlreadySent: records, WallMs: h.WallMs(), Replay: true}
	return stage.Step(h.stage, &h.input, h.discarded)
}

// read yields the output's records, or the reports of a side topic.
func (h *heldReplay) read(ctx context.Context, from topicRange) iter.Seq[result] {
	return func(yield func(result) bool) {
		err := h.scanResults(ctx, from, &h.plan.Resume, func(record *stream.Record, header *offsets.Provenance) error {
			if _, released := mark.Released(header); (released || from.topic == h.Spec.Output) && !yield(result{record, header}) {
				return kafka.ErrEnough
			}
			return nil
		})
		h.err = cmp.Or(h.err, err)
	}
}

// earliest returns the destination whose next record was sent first, or -1.
func (h *heldReplay) earliest() int {
	first := -1
	for i, next := range h.next {
		if next.header != nil && (first < 0 || next.header.Offset < h.next[first].header.Offset) {
			first = i
		}
	}
	return first
}

// rememberBefore hands over the results that were sent before an input offset
// was read.
func (h *heldReplay) rememberBefore(offset int64) error {
	for i := h.earliest(); h.err == nil && i >= 0 && h.next[i].header.Offset < offset; i = h.earliest() {
		h.mark.Tick(h.next[i].header.Clock)
		if err := h.stage.Remember(h.next[i].record, h.next[i].header); err != nil { //rule:results-free-held
			return err
		}
		if h.next[i], _ = h.results[i](); h.store.Full() {
			if err := h.apply(); err != nil {
				return err
			}
		}
	}
	return h.err
}

func (h *heldReplay) take(records []stream.Record, next int64) error {
	for i := range records {
		offset := records[i].Offset
		if err := h.rememberBefore(offset); err != nil { //rule:first-order
			return err
		}
		var err error
		if h.sentOnArrival(offset) {
			err = h.show(records[i : i+1])
		} else {
			err = h.process(records[i:i+1], h.WallMs())
		}
		if err != nil {
			return err
		}
	}
	h.mark.Input = next
	h.meter.reach(next)
	return h.apply()
}

func (h *heldReplay) sentOnArrival(offset int64) bool {
	for len(h.skipped) > 0 && h.skipped[0].End <= offset {
		h.skipped = h.skipped[1:]
	}
	if output := h.next[len(h.next)-1].header; output != nil && output.Offset == offset {
		if _, released := mark.Released(output); !released {
			return true
		}
	}
	return len(h.skipped) > 0 && h.skipped[0].Start <= offset //rule:dead-letters-not-held
}

// apply lets the store write what it has no room for. The oldest held offset
// stays where the replay began, so the store deletes nothing that it needs.
func (h *heldReplay) apply() error {
	held, _ := h.stage.Holding(h.mark)
	h.mark.Holding.Latest = held.Latest
	return h.Apply(h.mark)
}
