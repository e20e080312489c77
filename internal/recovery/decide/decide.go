// Package decide works out where a partition resumes and how its store gets
// there, or why it must stop. It does no I/O and calls nothing that does: the
// same facts always give the same result.
package decide

import (
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Plan says how to bring a store to the resume point.
type Plan struct {
	// Discard says that the store cannot be used and must be emptied.
	Discard bool
	// From is the store's mark before the replay.
	From mark.Mark
	// ReplayState is read first, and brings the store to From. FromBase says that it begins
	// with an empty store. Neither is set unless Resume has a chain.
	ReplayState offsets.Range
	FromBase    bool
	// Learn is judged next, as Resume.Learned says.
	Learn offsets.Range
	// ReplayInput replaces output that has been deleted. It is judged again next,
	// emitting nothing and with the wall clock standing at ReplayClock. A stage
	// that holds records reads it side by side with ReplayOutput instead.
	ReplayInput offsets.Range
	ReplayClock int64
	// ReplayOutput is indexed last.
	ReplayOutput offsets.Range
	// Unbroken, unless empty, has all its records. They must still be there, since it is compacted.
	Unbroken offsets.Range
	// Resume is the store's mark afterwards, and where the task starts.
	Resume mark.Mark
}

// Decide plans a partition's recovery. Its error is an *offsets.Stop or a Question.
func Decide(facts Facts) (Plan, error) {
	resume, err := facts.findResume()
	if err != nil {
		return Plan{}, err
	}
	resume.Blocked, resume.Own, resume.Sent = "", nil, &offsets.Range{Start: resume.Output, End: resume.Output}
	if err := facts.checkSameInput(resume); err != nil { //rule:same-input
		return Plan{}, err
	}
	if err := facts.checkInput(resume); err != nil {
		return Plan{}, err
	}
	resume.SetRuleName(facts.Spec.Rule)
	resume.NoteIDs(facts.Identity)
	resume.Withhold(facts.Spec.Judging.Withheld()) //rule:no-replay-of-late
	if resume.Holding.On {
		return facts.withoutHoles(resume).planHolding(resume)
	}
	return facts.planIDs(resume)
}

// planFrom plans the way from a store's mark, which may be nil, to the resume point.
func (f *Facts) planFrom(stored, resume *mark.Mark) (Plan, error) {
	plan := Plan{From: *resume, Resume: *resume}
	from := &plan.From
	from.Position, from.Clock, from.Marker, from.Edits = resume.Origin, offsets.NoClock, false, mark.Edits{}
	from.Seen = ""
	if !resume.Learned.Empty() {
		from.Input = resume.Learned.Start
	}
	if stored != nil && stored.SameGeneration(resume) {
		from.Position, from.Clock, from.Marker, from.Edits = stored.Position, stored.Clock, stored.Marker, stored.Edits
		from.FillFirstClock(stored.FirstClock)
		from.Seen = stored.Seen
		if stored.Replayable.Input > stored.Input {
			from.Replayable.Input = max(resume.Replayable.Input, stored.Replayable.Input)
		}
	} else {
		plan.Discard = stored != nil //rule:other-generation
	}
	expired, err := f.planLearning(&plan)
	if err != nil {
		return Plan{}, err
	}
	if start := max(resume.Origin.Output, f.Output.Start); f.Spec.Changelog && stored != nil && stored.Sent == nil && from.Output > start {
		// A store of the first release has the ids of a changelog's records, but not
		// the doubts in their headers. So the output is indexed again on top of it.
		from.Output, from.Marker = start, false
	}
	plan.ReplayOutput = offsets.Range{Start: max(from.NextOutput(), f.Output.Start), End: f.Output.End}
	from.Tallies = f.talliesFrom(from, stored, resume)
	deleted := from.NextOutput() < f.Output.Start
	if f.Spec.Judging.Renew && max(from.Input, resume.Unrenewed) < resume.Input { //rule:renewals-from-input
		err = f.planRenewals(&plan, expired)
	} else if deleted {
		err = f.planDeletedOutput(&plan, expired)
	}
	if err == nil && plan.ReplayInput.Empty() && (deleted || !expired.Empty()) {
		from.NoteExpiredSkipped(resume)
	}
	return plan, err
}

// talliesFrom returns those of the resume point that a replay of the output can
// check, as they stand where it begins.
func (f *Facts) talliesFrom(from, stored, resume *mark.Mark) (tallies []mark.Tally) {
	for _, tally := range resume.Tallies {
		if tally.From >= max(from.Output, f.Output.Start) {
			tallies = append(tallies, mark.Tally{From: tally.From, Clock: tally.Clock})
		} else if stored != nil && stored.SameGeneration(resume) && from.NextOutput() >= f.Output.Start {
			if i := slices.IndexFunc(stored.Tallies, func(t mark.Tally) bool { return t.From == tally.From }); i >= 0 {
				tallies = append(tallies, stored.Tallies[i])
			}
		}
	}
	return tallies
}

// Rewind moves the resume point of a stage that routes back to the first record that
// readers may not have seen. The stage that reads them skips those that it has.
func (f *Facts) Rewind(resume *mark.Mark) {
	switch {
	case resume.Resend != nil:
		resume.Input = min(resume.Input, max(*resume.Resend, f.Input.Start))
	case f.Committed.Offset >= 0: // A store of the first release may be ahead of an aborted commit.
		resume.Input = min(resume.Input, max(f.Committed.Offset, f.Input.Start, resume.Origin.Input))
	}
	resume.Resend = new(resume.Input)
}
