package decide

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file decides for stages that hold records. Their store is rebuilt by reading
// the input and the destinations again, in the order in which records were first
// read and released.

// planHolding starts from the store if it is no older than the base.
func (f *Facts) planHolding(resume *mark.Mark) (Plan, error) {
	stored := f.Stored
	partial := stored != nil && stored.Holding.Partial //rule:no-partial-store
	if stored == nil || !stored.SameGeneration(resume) || partial || predates(stored, resume.Holding.Base) {
		return f.PlanFromBase(resume)
	}
	plan := Plan{From: *resume, Resume: *resume}
	from := &plan.From
	from.Position, from.Marker, from.Clock, from.Holding.Held = stored.Position, stored.Marker, stored.Clock, stored.Holding.Held
	from.Sides = sidesFrom(resume.Sides, stored.Sides)
	return plan, f.planRanges(&plan)
}

// predates reports whether records were sent between a store's mark and a base.
func predates(stored *mark.Mark, base mark.Base) bool {
	// The base only moves past released records, so those that the store holds were sent.
	releasedSince := stored.Input == base.Input && stored.Holding.Records > 0 //rule:store-after-base
	return stored.Input < base.Input || stored.NextOutput() < base.Output || releasedSince
}

// PlanFromBase plans to rebuild the store of a stage that holds records from
// nothing.
func (f *Facts) PlanFromBase(resume *mark.Mark) (Plan, error) {
	f = f.withoutHoles(resume)
	plan := Plan{Discard: f.Stored != nil, From: *resume, Resume: *resume}
	from, h := &plan.From, resume.Holding
	from.Position, from.Marker, from.Clock = offsets.Position{Input: h.From, Output: h.Base.Output}, false, h.Clock
	from.Sides = sidesFrom(resume.Sides, nil)
	return plan, f.planRanges(&plan)
}

// sidesFrom returns sides whose End is where a rebuild starts to read them.
func sidesFrom(sides, stored []mark.Side) []mark.Side {
	sides = slices.Clone(sides)
	for i, side := range sides {
		sides[i].End = side.Base
		if at := slices.IndexFunc(stored, side.Is); at >= 0 {
			sides[i].End = max(side.Base, stored[at].End)
		}
	}
	return sides
}

// planRanges sets the plan's ranges, and stops if part of them is deleted.
func (f *Facts) planRanges(plan *Plan) error {
	resume := &plan.Resume
	plan.ReplayInput = offsets.Range{Start: max(plan.From.Input, resume.Holding.From), End: resume.Input}
	plan.ReplayOutput = offsets.Range{Start: max(plan.From.NextOutput(), f.Output.Start), End: f.Output.End}
	if lost := (offsets.Range{Start: plan.ReplayInput.Start, End: f.Input.Start}); !lost.Empty() {
		return mark.Resolvable(offsets.InputDeleted, restoreOrForget, "go on without those records",
			fmt.Sprintf("input offsets %v were %s while records among them were held, and the store lacks those", lost, gone(f.inputHasHoles)))
	}
	if lost := (offsets.Range{Start: plan.From.NextOutput(), End: f.Output.Start}); !lost.Empty() {
		first, err := f.first(plan.ReplayOutput)
		if err != nil {
			return err
		}
		// Deleted results are harmless if they precede all that is held, and none is remembered.
		if first == nil || first.Offset >= plan.From.Holding.From || plan.From.Remembers() {
			return resultsDeleted(fmt.Sprintf("output offsets %v are %s", lost, gone(f.outputHasHoles)))
		}
		// Behind a router, one of them may have been the last to say what the trimmed input had.
		if f.Spec.FollowsInput && f.Input.Start > 0 && first.Clock > resume.Clock-mark.SeenEveryMs { //rule:seen-may-be-deleted
			return mark.Resolvable(offsets.OutputDeleted, restoreOrForget, "go on at the risk that a record is routed again and supersedes a later one",
				fmt.Sprintf("output offsets %v are %s, so it is unknown which records of the real input have been read", lost, gone(f.outputHasHoles)))
		}
	}
	for i, side := range plan.From.Sides {
		// A record whose dead letter is deleted would be held again, unless the stage remembers it.
		matters := side.Topic == f.Spec.Reports || !resume.Remembers() && !plan.ReplayInput.Empty()
		if f.Spec.Supersedes {
			// The input says what was superseded, but only a dead letter that a refused record is no longer held.
			onlyReports := side.Topic == f.Spec.Reports && side.Topic != f.Spec.DeadLetters
			matters = !onlyReports && (!plan.ReplayInput.Empty() || plan.From.Holding.Records > 0)
		}
		if !matters || side.End >= resume.Sides[i].End {
			continue
		}
		if start, err := f.sideStart(side); err != nil {
			return err
		} else if start > side.End+1 { // A commit's marker lies at End.
			return resultsDeleted(fmt.Sprintf("records of topic %s from offset %d on are deleted", side.Topic, side.End))
		}
	}
	return nil
}

func resultsDeleted(which string) *offsets.Stop {
	return mark.Resolvable(offsets.OutputDeleted, restoreOrForget, "go on at the risk of repeating records",
		which+", so it is unknown which records had been released, and the store does not say")
}

// recallHeld takes from the output's last header what was held before it.
func recallHeld(m *mark.Mark, last *offsets.Provenance) {
	if held, ok := mark.HeldBefore(last); ok && m.Holding.On && held.From > m.Holding.From {
		m.Holding.From, m.Holding.Clock = held.From, held.Clock
	}
}

// holdingWayOut is that of a stop which acceptHolding does not end.
const holdingWayOut = "undo the change, or for a refused record set a dead-letter topic, so that what is held can go out; " +
	"or run " + mark.ResetWayOut

// acceptHolding completes the mark that follows a loss, for a stage that
// holds records. It returns nil if going on could lose or repeat records that
// the loss does not mention.
func (f *Facts) acceptHolding(m *mark.Mark, loss *Loss) (*mark.Mark, error) {
	h := &m.Holding
	if loss.Cause == offsets.InputDeleted {
		f = f.withoutHoles(m)
	}
	switch loss.Cause {
	case offsets.PartitionsChanged:
		loss.GivesUp = "records of a key that has moved to another partition do not meet those that are held"
	case offsets.BadRecord, offsets.InputUnreadable:
	case offsets.RecordRefused, offsets.OutputTruncated:
		return nil, nil
	case offsets.InputDeleted:
		loss.Skipped, h.From = offsets.Range{Start: h.From, End: f.Input.Start}, max(h.From, f.Input.Start)
		loss.GivesUp = fmt.Sprintf("those of input offsets %v that are neither sent nor in the store never reach the output", loss.Skipped)
	case offsets.OutputDeleted:
		loss.GivesUp = "records that the deleted ones stood for may be sent a second time"
		if f.Spec.FollowsInput {
			loss.GivesUp += ", and one that is routed again may supersede a later one"
		}
		if err := f.skipDeletedResults(m); err != nil {
			return nil, err
		}
	case offsets.InputRecreated, offsets.SourceChanged, offsets.InputTruncated:
		loss.GivesUp = fmt.Sprintf("the input is read from offset %d; what was held or unread before is lost", m.Input)
		f.holdAfresh(m)
	default:
		if h.On && h.From < m.Input-loss.Skipped.Len() {
			return nil, nil
		}
		loss.GivesUp = fmt.Sprintf("the input is read from offset %d, and nothing before it is remembered", m.Input)
		if !f.Spec.Holds() {
			loss.GivesUp = fmt.Sprintf("the input is read from offset %d, and the ids of the records in the output count as seen", m.Input)
		}
		// The input is the same, so what a router sends again is still a repeat.
		seen := m.Seen
		f.holdAfresh(m)
		m.Seen = seen //rule:new-stage-keeps-seen
	}
	return m, nil
}

func (f *Facts) holdAfresh(m *mark.Mark) {
	f.rebase(m, m.Input)
	m.Holding, m.Clock, m.FirstClock = mark.Holding{}, offsets.NoClock, offsets.NoClock
	// Lengthening the old stage's window later would expire the first ids of the new one at once.
	m.Windows[0].Floor, m.Windows[0].LengthMs = mark.NoHorizon, f.Spec.WindowMs
	if m.Reach(f.Output.End); f.Spec.Holds() {
		m.HoldNothing()
	}
}

// skipDeletedResults moves the base past what has been deleted.
func (f *Facts) skipDeletedResults(m *mark.Mark) error {
	h := &m.Holding
	start := max(f.Output.Start, m.Compacted)
	h.Base.Output, h.Next.Output = max(h.Base.Output, start), max(h.Next.Output, start)
	m.Sides = slices.Clone(m.Sides)
	for i, side := range m.Sides {
		start, err := f.sideStart(side)
		if err != nil {
			return err
		}
		start = min(start, side.End)
		m.Sides[i].Base, m.Sides[i].Next = max(side.Base, start), max(side.Next, start)
	}
	return nil
}
