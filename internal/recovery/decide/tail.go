package decide

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// The tail is the output after the last mark. Its last record gives the resume point, and
// its ids are in no store. This file decides what can be known of a tail from which
// retention or compaction may have taken records.

// mayBeCompacted reports whether the output after a mark, which may be nil, may have holes.
func (f *Facts) mayBeCompacted(known *mark.Mark) bool {
	return f.OutputCompacted || known != nil && known.State.Guard == mark.AgainstCompaction
}

// checkTailEnd stops unless the tail's last committed record is sure to be there. last is
// what was found of it, and known may be nil.
func (f *Facts) checkTailEnd(known *mark.Mark, tail offsets.Range, last Answer) error {
	deleted := known != nil && last.Header == nil && known.NextOutput() < f.Output.Start
	if last.Header != nil {
		tail.Start = last.Offset + 1
	}
	// A committed record has a marker after it, so one offset can hide none.
	compacted := f.mayBeCompacted(known) && tail.Len() > 1 && (known != nil || last.Header != nil)
	if f.tailAccepted || !deleted && !compacted {
		return nil
	}
	// Output beyond the mark was announced. If the state topic does not say so, it has lost its end.
	if known != nil && (last.Header == nil || last.Header.Offset < known.Input) {
		if quiet, err := f.nothingAnnounced(known); quiet || err != nil {
			return err
		}
	}
	const accept = "go on at the risk of repeating those records"
	if deleted { //rule:deleted-tail-stops
		return mark.Resolvable(offsets.OutputDeleted, "", accept,
			fmt.Sprintf("output offsets %v are deleted and no record follows them, so it is unknown whether input from offset %d on was already sent",
				offsets.Range{Start: known.NextOutput(), End: f.Output.Start}, known.Input))
	}
	// Compaction keeps a key's last record, and a tombstone for delete.retention.ms.
	// Half of that allows for clocks that differ.
	young := known != nil && f.WallMs-known.CommittedMs < f.TombstoneMs/2 //rule:tombstones-expire
	shape, err := f.askWithin(Shape, tail)
	if err != nil || !shape.Foreign && (young || !shape.Gaps) { //rule:compacted-tail-stops
		return err
	}
	return mark.Resolvable(offsets.OutputDeleted, "", accept,
		fmt.Sprintf("compaction may have removed the pipeline's last records from output offsets %v, so it is unknown how much of the input was already sent", tail))
}

// nothingAnnounced reports whether the state topic proves that no output was committed after a mark.
func (f *Facts) nothingAnnounced(known *mark.Mark) (bool, error) {
	if known.State.Guard == "" || !f.State.Holds(&known.State, known.State.End) { //rule:announcement-needs-guard
		return false, nil
	}
	answer, err := f.askWithin(Announcement, offsets.Range{Start: known.State.End, End: f.State.End})
	return !answer.Found && err == nil, err //rule:read-announcements
}

// planTopics is planFrom for topics that may have holes. A stretch of compacted output is
// used if its records lie at consecutive offsets, since none can be missing then.
func (f *Facts) planTopics(stored, resume *mark.Mark) (Plan, error) {
	seen := f.withoutHoles(resume)
	if !seen.outputHasHoles || !f.mayBeCompacted(resume) || stored == nil || !stored.SameGeneration(resume) {
		return seen.planFrom(stored, resume)
	}
	rest := offsets.Range{Start: stored.NextOutput(), End: f.Output.End}
	if rest.Start < f.Output.Start || rest.Start >= seen.Output.Start {
		return seen.planFrom(stored, resume)
	}
	run, err := f.askWithin(Run, rest)
	if err != nil {
		return Plan{}, err
	}
	// The offset of a marker that was counted is taken to hold it, as it is once it is deleted.
	begins := run.Run.Start == rest.Start || run.Run.Start == rest.Start+1 && slices.Contains(f.countedMarkers, rest.Start)
	if !run.Found || !begins || run.Header.Offset+1 < resume.Input { //rule:unbroken-tail-only
		return seen.planFrom(stored, resume)
	}
	seen.Output.Start = rest.Start
	plan, err := seen.planFrom(stored, resume)
	plan.Unbroken = run.Run
	return plan, err
}
