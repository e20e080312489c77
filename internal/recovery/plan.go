package recovery

import (
	"context"

	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Plan is how a store will be rebuilt.
type Plan struct {
	decide.Plan
	// Facts are those that the plan rests on.
	Facts decide.Facts
	// Backup is restored first, unless it is nil.
	Backup *Backup
	// AlreadySent is the input from the resume point on that a side topic holds
	// already, in order. It must not be sent anywhere again.
	AlreadySent []offsets.Range
	// Reported is the part of AlreadySent that was reported as duplicates. It is judged
	// again, since the records that it repeats may never reach the output.
	Reported map[int64]bool

	// refused is the input that the output has refused, as far as only the dead
	// letters know of it. A replay would take its ids as passed.
	refused map[int64]bool
	// For a stage that holds records, deadLetters is the input that became dead
	// letters, and reports is where its reports lie. Both begin at From.
	deadLetters []offsets.Range
	reports     []topicRange
}

// Plan opens the store and decides how to bring it to the resume point. Its
// error is an *offsets.Stop if there is no safe way.
func (p *Partition) Plan(ctx context.Context) (*Plan, error) {
	facts, err := p.Facts(ctx)
	if err != nil {
		return nil, err
	}
	return p.PlanFrom(ctx, facts)
}

// PlanFrom is Plan for facts that have just been gathered.
func (p *Partition) PlanFrom(ctx context.Context, facts decide.Facts) (_ *Plan, err error) {
	plan := &Plan{Facts: facts}
	plan.Plan, err = Settle(ctx, facts, p.Answer, decide.Decide)
	for _, source := range sources {
		if source.offer != nil {
			err = source.offer(p, ctx, plan, err)
		}
	}
	if err != nil {
		return nil, err
	}
	if !plan.startsAfresh() {
		p.neighbour = nil
	}
	if p.neighbour != nil {
		p.Log.Warn("this pipeline is new, and another has written to its output; if that one read the same input, its records will be sent again",
			"other", p.neighbour.Pipeline)
	}
	if p.Spec.Routes {
		facts.Rewind(&plan.Resume) //rule:router-resends
	}
	if p.Spec.Restore != nil {
		if plan.Resume.StageState, err = p.Spec.Restore(plan.Resume, p.topics(ctx, &facts)); err != nil {
			return nil, err
		}
		// Input that is judged again needs the state from before it.
		if !plan.ReplayInput.Empty() && !p.Spec.Holds() {
			before, err := p.Spec.Restore(plan.From, p.topics(ctx, &facts))
			if err != nil {
				return nil, err
			}
			plan.From.Seen = before.Seen //rule:restore-seen-before-replay
		}
	}
	if err := p.readSides(ctx, plan); err != nil {
		return plan, err
	}
	return plan, p.planHeld(ctx, plan)
}

// startsAfresh reports whether nothing shows that the partition has run before.
func (p *Plan) startsAfresh() bool {
	return p.Facts.HasNoMark() && p.Resume.Position == p.Resume.Origin
}

func (p *Partition) topics(ctx context.Context, facts *decide.Facts) stage.Topics {
	starts := map[string]int64{p.Spec.Input: facts.Input.Start, p.Spec.Output: facts.Output.Start}
	scan := func(topic string, within offsets.Range, visit func(*stream.Record)) error {
		within.Start = max(within.Start, starts[topic])
		return p.scan(ctx, topic, within, func(records []stream.Record, _ int64) error {
			for i := range records {
				visit(&records[i])
			}
			return nil
		})
	}
	id := func(name string) (string, error) {
		topic, err := p.Cluster.Topic(ctx, name)
		return topic.ID, err
	}
	return stage.Topics{
		Input: p.Spec.Input, InputStart: facts.Input.Start, Neighbour: p.neighbour, ID: id, Scan: scan,
	}
}
