package recovery

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// sideStart returns the first offset that a side topic still has, or one past
// all of them if it is no longer the same topic.
func (p *Partition) sideStart(ctx context.Context, side mark.Side) (int64, error) {
	topic, err := p.Cluster.Topic(ctx, side.Topic)
	if errors.Is(err, kafka.ErrNoTopic) || err == nil && !mark.SameTopic(topic.ID, side.ID) {
		return mark.Never, nil
	}
	if err != nil {
		return 0, err
	}
	bounds, err := p.Cluster.Bounds(ctx, side.Topic, p.Number)
	return bounds.Start, err
}

// planSides finds what the side topics say of the records that a store lacks
// or holds. A store cannot take back one record from among those that it holds,
// so if such a one has become a dead letter since, it is rebuilt from the base.
func (p *Partition) planSides(ctx context.Context, facts *mark.Facts, plan *Plan) (err error) {
	plan.ReplayInput.End = plan.Resume.Input // The reports may have moved it.
	if err := p.readAside(ctx, plan); err != nil {
		return err
	}
	if len(plan.aside) == 0 || plan.aside[0].Start >= plan.From.Input || facts.Stored == nil && plan.Backup == nil || plan.Discard {
		return nil
	}
	if plan.Plan, err = facts.PlanFromBase(&plan.Resume); err != nil {
		return err
	}
	plan.Backup = nil
	return p.readAside(ctx, plan)
}

func (p *Partition) readAside(ctx context.Context, plan *Plan) error {
	plan.aside, plan.reports = nil, nil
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
		err = p.scanResults(ctx, source{side.Topic, within}, &plan.Resume, func(_ *stream.Record, header *offsets.Provenance) error {
			if _, released := mark.Released(header); released {
				reported = true
			} else {
				plan.aside = addOffset(plan.aside, header.Offset)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if reported {
			plan.reports = append(plan.reports, source{side.Topic, within})
		}
	}
	slices.SortFunc(plan.aside, func(a, b offsets.Range) int { return cmp.Compare(a.Start, b.Start) })
	return nil
}

// source is a stretch of a destination.
type source struct {
	topic  string
	within offsets.Range
}

// scanResults is scanOwn for the records of one life of the pipeline.
func (p *Partition) scanResults(ctx context.Context, from source, life *mark.Mark, visit func(*stream.Record, *offsets.Provenance) error) error {
	hash := life.Hash()
	return p.scanOwn(ctx, from.topic, life.Former, from.within, func(record *stream.Record, header *offsets.Provenance) error {
		if header.Hash != hash || header.Origin != life.Origin.Output {
			return nil
		}
		return visit(record, header)
	}, nil)
}

// rehold rebuilds the store of a stage that holds records. It reads the input
// and the destinations side by side, so the stage sees each record and each
// result in the order of the first time, and ends in the same state.
type rehold struct {
	*replay
	holder    stage.Holder
	discarded *stage.Effects
	meter     *meter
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

func (r *replay) rehold(ctx context.Context, plan *Plan, holder stage.Holder) error {
	if err := holder.Load(); err != nil {
		return err
	}
	h := &rehold{replay: r, holder: holder, discarded: stage.NewEffects(r.Spec, r.Number, &r.mark, nil), skipped: plan.aside}
	if !plan.ReplayInput.Empty() {
		h.meter = r.newMeter(FromInput, plan.ReplayInput)
	}
	r.mark.Holding.Partial = true
	for _, from := range append(plan.reports, source{r.Spec.Output, plan.ReplayOutput}) {
		next, stop := iter.Pull(h.read(ctx, from))
		defer stop()
		first, _ := next()
		h.results, h.next = append(h.results, next), append(h.next, first)
	}
	if err := r.scan(ctx, r.Spec.Input, plan.ReplayInput, h.take); err != nil {
		return err
	}
	r.mark.Input = r.resume.Input
	if err := h.rememberBefore(r.resume.Input); err != nil {
		return err
	}
	r.resume.Tick(r.mark.Clock)
	r.resume.HoldAfterRebuild(holder.Held(&r.resume))
	return nil
}

// read yields the output's records, or the reports of a side topic.
func (h *rehold) read(ctx context.Context, from source) iter.Seq[result] {
	return func(yield func(result) bool) {
		err := h.scanResults(ctx, from, &h.resume, func(record *stream.Record, header *offsets.Provenance) error {
			if _, released := mark.Released(header); (released || from.topic == h.Spec.Output) && !yield(result{record, header}) {
				return kafka.ErrEnough
			}
			return nil
		})
		h.err = cmp.Or(h.err, err)
	}
}

// earliest returns the destination whose next record was sent first, or -1.
func (h *rehold) earliest() int {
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
func (h *rehold) rememberBefore(offset int64) error {
	for i := h.earliest(); h.err == nil && i >= 0 && h.next[i].header.Offset < offset; i = h.earliest() {
		h.mark.Tick(h.next[i].header.Clock)
		if err := h.holder.Remember(h.next[i].record, h.next[i].header); err != nil {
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

func (h *rehold) take(records []stream.Record, next int64) error {
	for i := range records {
		offset := records[i].Offset
		if err := h.rememberBefore(offset); err != nil {
			return err
		}
		if h.sentOnArrival(offset) {
			continue
		}
		if err := h.holder.Process(stage.Input{Records: records[i : i+1], WallMs: h.WallMs(), Replay: true}, &h.mark, h.discarded); err != nil {
			return err
		}
	}
	h.mark.Input = next
	h.meter.reach(next)
	return h.apply()
}

func (h *rehold) sentOnArrival(offset int64) bool {
	for len(h.skipped) > 0 && h.skipped[0].End <= offset {
		h.skipped = h.skipped[1:]
	}
	if output := h.next[len(h.next)-1].header; output != nil && output.Offset == offset {
		if _, released := mark.Released(output); !released {
			return true
		}
	}
	return len(h.skipped) > 0 && h.skipped[0].Start <= offset
}

// apply lets the store write what it has no room for. The oldest held offset
// stays where the replay began, so the store deletes nothing that it needs.
func (h *rehold) apply() error {
	h.mark.Holding.Latest = h.holder.Held(&h.mark).Latest
	return h.Apply(h.mark)
}
