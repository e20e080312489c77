package decide

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

const restoreOrForget = "put back a state directory or backup that reaches further"

// planLearning plans for learned ids that the store lacks. It returns those that it
// leaves out because they have expired.
func (f *Facts) planLearning(plan *Plan) (expired offsets.Range, err error) {
	resume := &plan.Resume
	missing := offsets.Range{Start: plan.From.Input, End: resume.Learned.End}
	if resume.Learned.Empty() || missing.Empty() {
		return offsets.Range{}, nil
	}
	plan.From.Input = missing.End
	switch {
	case resume.Learned.WallMs <= resume.Horizon():
		return missing, nil
	case resume.Input == resume.Origin.Input:
		// Nothing has been judged by them yet, so whatever is there will do.
		missing.Start = max(missing.Start, f.Input.Start)
	case f.InputCompacted || missing.Start < f.Input.Start:
		return offsets.Range{}, mark.Resolvable(offsets.LearnedLost, restoreOrForget, "forget those ids, which may then pass once more",
			fmt.Sprintf("the store lacks the ids that it learned from input offsets %v, which are still in the window, and %s",
				missing, f.whyNoReplay()))
	}
	plan.Learn = missing //rule:learn-again
	return offsets.Range{}, nil
}

// planDeletedOutput plans for output that was deleted before the store had indexed
// it. The input is judged again in its place, up to the first record that the output
// still has. That needs the learned ids too, even if they have expired since.
func (f *Facts) planDeletedOutput(plan *Plan, expired offsets.Range) error {
	resume := &plan.Resume
	if f.Output.Start <= resume.Forgotten {
		return nil
	}
	first, err := f.first(plan.ReplayOutput)
	if err != nil {
		return err
	}
	gap, clock := offsets.Range{Start: plan.From.Input, End: resume.Input}, resume.Clock
	if first != nil {
		gap.End, clock = first.Offset, first.Clock
	}
	sameInput := plan.From.NextOutput() >= resume.Replayable.Output
	if gap.Empty() && sameInput || clock <= resume.Horizon() {
		return nil
	}
	why := f.planReplay(plan, gap, clock, expired)
	if why == "" {
		return nil
	}
	return mark.Resolvable(offsets.OutputDeleted, restoreOrForget, "forget those ids, which may then pass once more", //rule:deleted-ids-stop
		fmt.Sprintf("the store lacks the ids of input offsets %v, which are still in the window; output offsets %v are %s and %s",
			gap, offsets.Range{Start: plan.From.Output, End: f.Output.Start}, gone(f.outputHasHoles), why))
}

// planRenewals judges the input again in place of all the output, which shows no repeats.
func (f *Facts) planRenewals(plan *Plan, expired offsets.Range) error {
	gap := offsets.Range{Start: plan.From.Input, End: plan.Resume.Input}
	why := f.planReplay(plan, gap, plan.Resume.Clock, expired)
	if why == "" {
		plan.ReplayOutput, plan.From.Tallies = offsets.Range{Start: f.Output.End, End: f.Output.End}, nil
		return nil
	}
	return mark.Resolvable(offsets.StateLost, restoreOrForget, "give those renewals up", //rule:lost-renewals-stop
		fmt.Sprintf("the store lacks the renewals that repeats have made at input offsets %v, and %s", gap, why))
}

// planReplay plans to judge the input after the store's mark again, up to a clock. It returns why that
// would not give the ids that the partition had, or "".
func (f *Facts) planReplay(plan *Plan, gap offsets.Range, clock int64, expired offsets.Range) (why string) {
	resume := &plan.Resume
	sameInput := plan.From.NextOutput() >= resume.Replayable.Output
	notReplayable := gap.Start < plan.From.Replayable.Input   //rule:no-replay-of-refusals
	inputWhole := !f.InputCompacted                           //rule:no-replay-of-compacted
	lacksEdits := plan.From.Edits.Count != resume.Edits.Count //rule:no-replay-over-edits
	switch {
	case !sameInput || notReplayable || lacksEdits:
		return "the input does not show which of its records were emitted"
	case inputWhole && gap.Start >= f.Input.Start && (expired.Empty() || expired.Start >= f.Input.Start):
		if !expired.Empty() {
			plan.Learn = expired //rule:replay-needs-expired
		}
		plan.ReplayInput, plan.ReplayClock = gap, clock //rule:replay-input
		return ""
	}
	return f.whyNoReplay()
}

func (f *Facts) whyNoReplay() string {
	if f.InputCompacted {
		return "the input is compacted"
	}
	if f.inputHasHoles {
		return fmt.Sprintf("the input was compacted below offset %d", f.Input.Start)
	}
	return fmt.Sprintf("the input starts at offset %d", f.Input.Start)
}
