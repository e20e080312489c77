package mark

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/offsets"
)

// This file decides for stages that hold records. Their store is rebuilt by
// living through the input and the destinations again, in the order in which
// records were read and let go.

// planHolding starts from the store if it is no older than the base.
func (f *Facts) planHolding(resume *Mark) (Plan, error) {
	stored := f.Stored
	if stored == nil || !stored.SameGeneration(resume) || stored.Holding.Partial || stored.predates(resume.Holding.Base) {
		return f.PlanFromBase(resume)
	}
	plan := Plan{From: *resume, Resume: *resume}
	from := &plan.From
	from.Position, from.Marker, from.Clock, from.Holding.Held = stored.Position, stored.Marker, stored.Clock, stored.Holding.Held
	from.Sides = sidesFrom(resume.Sides, stored.Sides)
	return plan, f.checkSources(&plan)
}

// predates reports whether records were sent between the mark and a base. At the
// same input position, those that it holds must have been.
func (m *Mark) predates(base Base) bool {
	return m.Input < base.Input || m.NextOutput() < base.Output || m.Input == base.Input && m.Holding.Records > 0
}

// PlanFromBase plans to rebuild the store of a stage that holds records from
// nothing.
func (f *Facts) PlanFromBase(resume *Mark) (Plan, error) {
	f = f.trusted(resume)
	plan := Plan{Discard: f.Stored != nil, From: *resume, Resume: *resume}
	from, h := &plan.From, resume.Holding
	from.Position, from.Marker, from.Clock = offsets.Position{Input: h.From, Output: h.Base.Output}, false, h.Clock
	from.Sides = sidesFrom(resume.Sides, nil)
	return plan, f.checkSources(&plan)
}

// sidesFrom returns sides whose End is where a rebuild starts to read them.
func sidesFrom(sides, stored []Side) []Side {
	sides = slices.Clone(sides)
	for i, side := range sides {
		sides[i].End = side.Base
		if at := slices.IndexFunc(stored, side.Is); at >= 0 {
			sides[i].End = max(side.Base, stored[at].End)
		}
	}
	return sides
}

// checkSources sets the plan's ranges, and stops if part of them is deleted.
func (f *Facts) checkSources(plan *Plan) error {
	resume := &plan.Resume
	plan.ReplayInput = offsets.Range{Start: max(plan.From.Input, resume.Holding.From), End: resume.Input}
	plan.ReplayOutput = offsets.Range{Start: max(plan.From.NextOutput(), f.Output.Start), End: f.Output.End}
	if lost := (offsets.Range{Start: plan.ReplayInput.Start, End: f.Input.Start}); !lost.Empty() {
		return resolvable(offsets.InputDeleted, restoreOrForget, "go on without those records",
			fmt.Sprintf("input offsets %v were %s while records among them were held, and the store lacks those", lost, gone(f.inputHasHoles)))
	}
	if lost := (offsets.Range{Start: plan.From.NextOutput(), End: f.Output.Start}); !lost.Empty() {
		first, err := f.First(plan.ReplayOutput)
		if err != nil {
			return err
		}
		// Deleted results are harmless if they precede all that is held, and none is remembered.
		if first == nil || first.Offset >= plan.From.Holding.From || plan.From.remembers() {
			return resultsDeleted(fmt.Sprintf("output offsets %v are %s", lost, gone(f.outputHasHoles)))
		}
	}
	for i, side := range plan.From.Sides {
		// Without its dead letter, a record is misjudged only by a stage that remembers nothing.
		matters := side.Topic == f.Reports || !resume.remembers() && !plan.ReplayInput.Empty()
		if !matters || side.End >= resume.Sides[i].End {
			continue
		}
		if start, err := f.SideStart(side); err != nil {
			return err
		} else if start > side.End+1 { // A commit's marker lies at End.
			return resultsDeleted(fmt.Sprintf("records of topic %s from offset %d on are deleted", side.Topic, side.End))
		}
	}
	return nil
}

func resultsDeleted(which string) *offsets.Stop {
	return resolvable(offsets.OutputDeleted, restoreOrForget, "go on at the risk of repeating records",
		which+", so it is unknown which records had been let go, and the store does not say")
}

// recallHeld takes from the output's last header what was held before it.
func (m *Mark) recallHeld(last *offsets.Provenance) {
	if held, ok := heldBefore(last); ok && m.Holding.On && held.From > m.Holding.From {
		m.Holding.From, m.Holding.Clock = held.From, held.Clock
	}
}

// holdingWayOut is that of a stop which acceptHolding does not end.
const holdingWayOut = "undo the change, or for a refused record give a --dead-letter-topic, so that what is held can go out; " +
	"or run `dedup reset` to start the pipeline afresh"

// acceptHolding completes the mark that follows a concession, for a stage that
// holds records. It returns nil if going on could lose or repeat records that
// the concession does not name.
func (f *Facts) acceptHolding(mark *Mark, c *Loss) (*Mark, error) {
	h := &mark.Holding
	if c.Cause == offsets.InputDeleted {
		f = f.trusted(mark)
	}
	switch c.Cause {
	case offsets.PartitionsChanged:
		c.GivesUp = "records of a key that has moved to another partition do not meet those that are held"
	case offsets.BadRecord, offsets.InputUnreadable:
	case offsets.RecordRefused, offsets.OutputTruncated:
		return nil, nil
	case offsets.InputDeleted:
		c.Skipped, h.From = offsets.Range{Start: h.From, End: f.Input.Start}, max(h.From, f.Input.Start)
		c.GivesUp = fmt.Sprintf("those of input offsets %v that are neither sent nor in the store never reach the output", c.Skipped)
	case offsets.OutputDeleted:
		c.GivesUp = "records that the deleted ones stood for may be sent a second time"
		if err := f.forgiveResults(mark); err != nil {
			return nil, err
		}
	case offsets.InputRecreated, offsets.SourceChanged, offsets.InputTruncated:
		c.GivesUp = fmt.Sprintf("the input is read from offset %d; what was held or unread before is lost", mark.Input)
		f.holdAfresh(mark)
	default:
		if h.On && h.From < mark.Input-c.Skipped.Len() {
			return nil, nil
		}
		c.GivesUp = fmt.Sprintf("the input is read from offset %d, and nothing before it is remembered", mark.Input)
		f.holdAfresh(mark)
	}
	return mark, nil
}

func (f *Facts) holdAfresh(mark *Mark) {
	f.rebase(mark, mark.Input)
	mark.Holding, mark.Clock, mark.FirstClock = Holding{}, offsets.NoClock, offsets.NoClock
	mark.Windows[0].Floor = NoHorizon
	if mark.Reach(f.Output.End); f.Holds {
		mark.holdNothing()
	}
}

// forgiveResults moves the base past what has been deleted.
func (f *Facts) forgiveResults(mark *Mark) error {
	h := &mark.Holding
	start := max(f.Output.Start, mark.Compacted)
	h.Base.Output, h.Next.Output = max(h.Base.Output, start), max(h.Next.Output, start)
	mark.Sides = slices.Clone(mark.Sides)
	for i, side := range mark.Sides {
		start, err := f.SideStart(side)
		if err != nil {
			return err
		}
		start = min(start, side.End)
		mark.Sides[i].Base, mark.Sides[i].Next = max(side.Base, start), max(side.Next, start)
	}
	return nil
}
