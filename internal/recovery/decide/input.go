package decide

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file checks that the input is still what the resume point takes it for.

func (f *Facts) checkInput(resume *mark.Mark) error {
	switch {
	case resume.Input > f.Input.End:
		return mark.Resolvable(offsets.InputTruncated, "", "go on from the input's end",
			fmt.Sprintf("the input ends at offset %d, but the pipeline has read up to offset %d", f.Input.End, resume.Input))
	case f.Committed.Offset > resume.Input:
		return mark.Resolvable(offsets.OffsetMoved, fmt.Sprintf("set the group's offset back to %d", resume.Oldest()), "skip those records", //rule:moved-offset-stops
			fmt.Sprintf("something else moved the group's offset to %d, which would skip input offsets %v",
				f.Committed.Offset, offsets.Range{Start: resume.Input, End: f.Committed.Offset}))
	case resume.Input < f.Input.Start:
		return mark.Resolvable(offsets.InputDeleted, "", "go on without those records", //rule:deleted-input-stops
			fmt.Sprintf("input offsets %v were deleted before they were read", offsets.Range{Start: resume.Input, End: f.Input.Start}))
	}
	return nil
}

// checkSameInput looks for other signs of a recreated input where ids cannot tell.
func (f *Facts) checkSameInput(resume *mark.Mark) error {
	if !mark.NoTopicID(f.Identity.InputID) && (!mark.NoTopicID(resume.InputID) || resume.Actual[0] != "") {
		return nil
	}
	stop := func(sign string, offset int64) error {
		return mark.Resolvable(offsets.InputRecreated, "", "read the new input from its start",
			fmt.Sprintf("the input is not the topic it was: the brokers gave it no id, but "+sign+"; the pipeline stood at input offset %d", offset, resume.Input))
	}
	// Deleting a topic deletes the offsets in it.
	if f.Committed.Offset < 0 && resume.Input > f.Input.End {
		return stop("the group's offset is gone and it ends at offset %d", f.Input.End)
	}
	offset, err := f.findOtherRecord(resume)
	if err == nil && offset >= 0 {
		return stop("it has another record at offset %d", offset)
	}
	return err
}

// findOtherRecord returns an offset at which the input holds another record than it
// did before the resume point, or -1. If the mark has no sample of the input, the
// output's last record serves as one.
func (f *Facts) findOtherRecord(resume *mark.Mark) (int64, error) {
	before := resume.LastRead
	if before.Sum == 0 && !f.Spec.Holds() {
		last, err := f.askWithin(OutputSample, offsets.Range{Start: max(f.Output.Start, resume.Origin.Output, resume.Replayable.Output), End: f.Output.End})
		if err != nil {
			return -1, err
		}
		before = last.Sample
	}
	if before.Sum == 0 {
		return -1, nil
	}
	now, err := f.askWithin(InputSample, offsets.Range{Start: max(before.Offset, f.Input.Start), End: min(before.Offset+1, f.Input.End)})
	if now.Sample.Sum == 0 || now.Sample == before {
		return -1, err
	}
	return before.Offset, nil
}
