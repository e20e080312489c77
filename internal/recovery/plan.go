package recovery

import (
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Plan is how a store will be rebuilt.
type Plan struct {
	mark.Plan
	// Backup is restored first, unless it is nil.
	Backup *Backup
	// Committed is the group's entry, and InputEnd the input's high watermark.
	Committed mark.Commit
	InputEnd  int64
	// AlreadySent is the input from the resume point on that a side topic holds
	// already, in order. It must not be sent anywhere again.
	AlreadySent []offsets.Range
	// Reported is the part of Named that was reported as duplicates. It is judged
	// again, since the records that it repeats may never reach the output.
	Reported map[int64]bool

	// refused is the input that the output has refused, as far as only the dead
	// letters know of it. A replay would take its ids as passed.
	refused map[int64]bool
	// For a stage that holds records, aside is the input that became dead
	// letters and reports are where its reports lie, both since From.
	aside   []offsets.Range
	reports []source
}

// Long reports whether carrying the plan out takes more than a moment.
func (p *Plan) Long() bool {
	const short = 2000
	return p.Backup != nil || p.Learn.Len()+p.ReplayInput.Len()+p.ReplayOutput.Len() > short
}

// Plan opens the store and decides how to bring it to the resume point. Its
// error is a *offsets.Stop if there is no safe way.
func (p *Partition) Plan(ctx context.Context) (*Plan, error) {
	facts, err := p.Facts(ctx)
	if err != nil {
		return nil, err
	}
	return p.PlanFrom(ctx, facts)
}

// PlanFrom is Plan for facts that have just been gathered.
func (p *Partition) PlanFrom(ctx context.Context, facts mark.Facts) (_ *Plan, err error) {
	plan := &Plan{Committed: facts.Committed, InputEnd: facts.Input.End}
	plan.Plan, err = mark.Decide(facts)
	if p.Backups != nil {
		err = p.preferBackup(ctx, facts, plan, err)
	}
	if err != nil {
		return nil, err
	}
	if !hasNoMark(facts) || plan.Resume.Position != plan.Resume.Origin {
		p.neighbour = nil
	}
	if p.neighbour != nil {
		p.Log.Warn("this pipeline is new, and another has written to its output; if that one read the same input, its records will be sent again",
			"other", p.neighbour.Pipeline)
	}
	if p.Spec.Restore != nil {
		if err := p.Spec.Restore(&plan.Resume, p.topics(ctx, facts)); err != nil {
			return nil, err
		}
	}
	if err := p.readSides(ctx, plan); err != nil || !p.Spec.Holds() {
		return plan, err
	}
	return plan, p.planSides(ctx, &facts, plan)
}

func (p *Partition) topics(ctx context.Context, facts mark.Facts) stage.Topics {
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
		Input: p.Spec.Input, InputStart: facts.Input.Start, Committed: facts.Committed.Offset, Neighbour: p.neighbour, ID: id, Scan: scan,
	}
}

// Facts opens the store and reads what a decision rests on. The order matters:
// each end offset is taken after all that could point beyond it.
func (p *Partition) Facts(ctx context.Context) (facts mark.Facts, err error) {
	if err := p.openSound(ctx); err != nil {
		return facts, err
	}
	facts = mark.Facts{
		Name: p.Spec.Name, RuleName: p.Spec.Rule, Stored: p.store.Mark(), WindowMs: p.Spec.WindowMs, WallMs: p.WallMs(),
		Learns: p.Spec.Start.Learn, Changelog: p.Spec.Changelog,
	}
	if facts.Committed, err = p.Cluster.Committed(ctx, p.Number); err != nil {
		return facts, err
	}
	if facts.Identity, err = p.Identity(ctx); err != nil {
		return facts, err
	}
	// Without an id, the hash of one input is that of any other.
	if p.hash, p.neighbour = facts.Identity.Hash(), nil; mark.NoTopicID(facts.Identity.InputID) {
		p.hash = ""
	}
	start, err := p.startOf(ctx, facts)
	if err != nil {
		return facts, err
	}
	if facts.InputCompacted, err = p.CheckCompaction(ctx); err != nil {
		return facts, err
	}
	if facts.Output, err = p.Cluster.Bounds(ctx, p.Spec.Output, p.Number); err != nil {
		return facts, err
	}
	if facts.Input, err = p.Cluster.Bounds(ctx, p.Spec.Input, p.Number); err != nil {
		return facts, err
	}
	facts.Begin = func() (offsets.Range, error) { return p.begin(ctx, start, facts.Input, facts.WallMs) }
	facts.Holds, facts.Reports = p.Spec.Holds(), p.Spec.Reports
	facts.SideStart = func(side mark.Side) (int64, error) { return p.sideStart(ctx, side) }
	facts.First = func(within offsets.Range) (*offsets.Provenance, error) { return p.first(ctx, within) }
	facts.Last = func(within offsets.Range) (*offsets.Provenance, error) { return p.last(ctx, within) }
	facts.SiblingsWriter = func() (string, error) { return p.siblingsWriter(ctx, facts.Identity) }
	facts.Replaced = func(mark *mark.Mark) (int64, error) { return p.replaced(ctx, &facts, mark) }
	return facts, nil
}

// Identity returns the pipeline's identity as it is now.
func (p *Partition) Identity(ctx context.Context) (mark.Identity, error) {
	input, err := p.Cluster.Topic(ctx, p.Spec.Input)
	var output kafka.Topic
	if err == nil {
		output, err = p.Cluster.Topic(ctx, p.Spec.Output)
	}
	return mark.Identity{InputID: input.ID, OutputID: output.ID, Rule: p.Spec.RuleHash(), Partitions: input.Partitions}, err
}

// startOf says where a new life begins. It asks partition 0 whether one with no
// commit was there at the start; if not, none of its records came before that.
// It comes before the offsets, since the output may lack the partition.
func (p *Partition) startOf(ctx context.Context, facts mark.Facts) (stage.Start, error) {
	if p.Number == 0 || !facts.Committed.HasNoPosition() || facts.Stored != nil {
		return p.Spec.Start, nil
	}
	committed, err := p.Cluster.Committed(ctx, 0)
	sibling, noMark := mark.Parse(committed.Metadata)
	switch {
	case err != nil || noMark != nil:
		return p.Spec.Start, err
	case sibling.Added > 0 && p.Number >= sibling.Added:
		return stage.Start{}, sibling.CheckSibling(facts.Identity, p.Number)
	}
	return p.Spec.Start, sibling.CheckSibling(facts.Identity, p.Number)
}

// begin resolves where a new life starts, and what it learns before that.
func (p *Partition) begin(ctx context.Context, start stage.Start, input offsets.Range, wallMs int64) (learned offsets.Range, err error) {
	startMs := wallMs
	switch {
	case start.Latest:
		learned.End = input.End
	case start.TimeMs > 0:
		startMs = start.TimeMs
		learned.End, err = p.offsetAt(ctx, startMs, input)
	default:
		learned.End = input.Start
	}
	if start.Lost && learned.End == input.Start {
		learned.End = 0
	}
	learned.Start = learned.End
	if start.Learn && err == nil {
		learned.Start, err = p.offsetAt(ctx, startMs-min(p.Spec.WindowMs, startMs), offsets.Range{Start: input.Start, End: learned.End})
	}
	return learned, err
}

func (p *Partition) offsetAt(ctx context.Context, timeMs int64, within offsets.Range) (int64, error) {
	if timeMs == 0 {
		return within.Start, nil
	}
	offset, err := p.Cluster.OffsetAt(ctx, p.Spec.Input, p.Number, timeMs)
	if offset < 0 {
		offset = within.End
	}
	return min(max(offset, within.Start), within.End), err
}

func asStop(err error) *offsets.Stop {
	stop, _ := errors.AsType[*offsets.Stop](err)
	return stop
}
