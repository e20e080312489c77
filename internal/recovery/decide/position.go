package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file finds the resume point.

func (f *Facts) findResume() (*mark.Mark, error) {
	known, err := f.latestMark()
	switch {
	case err != nil:
		return nil, err
	case known == nil:
		return f.resumePoint(nil)
	case known.Reset:
		f.Committed.Offset = -1
		m, err := f.newGeneration()
		m.ResetMs = known.CommittedMs
		return &m, err
	}
	if err := known.CheckRule(f.Identity, f.Spec.Rule); err != nil {
		return nil, err
	}
	if known.Unstarted && !f.Editing { //rule:first-run-chooses-origin
		return f.startUnstarted(known)
	}
	if known.Unstarted { //rule:edit-needs-no-records
		// It has no claim on any record yet, so it does not matter what the topics have lost since.
		known.Position, known.Marker = offsets.Position{Input: f.Input.Start, Output: f.Output.End}, false
		known.Origin = known.Position
	}
	if known.Output > f.Output.End { //rule:truncation-stops
		return nil, mark.Resolvable(offsets.OutputTruncated, "", "send again what the output has lost",
			fmt.Sprintf("the output ends at offset %d, but the pipeline has written up to offset %d (input offset %d)",
				f.Output.End, known.Output, known.Input))
	}
	return f.resumePoint(known)
}

// latestMark returns the most advanced record of the partition that the group, the store
// or the state topic has, or nil. The group's outranks a store of another generation.
func (f *Facts) latestMark() (*mark.Mark, error) {
	known, err := f.latestWritten()
	if err != nil || known == nil || !known.Unstarted || known.MatchIDs(f.Identity).OutputID != known.OutputID {
		return known, err
	}
	// A mark that says nothing has run is void once the output shows a run, under any name.
	last, err := f.last(offsets.Range{Start: max(f.Output.Start, known.NextOutput()), End: f.Output.End})
	if err != nil || last != nil { //rule:output-voids-unstarted
		return nil, err
	}
	if known.LooksNew() && f.Stored != nil && !f.Stored.Unstarted { //rule:store-voids-unstarted
		return f.storeInstead(known), nil
	}
	return known, nil
}

// storeInstead returns the mark of a store that shows a run, which an edit from another
// machine could not see. It counts that edit, so that giving it up is a stop.
func (f *Facts) storeInstead(unstarted *mark.Mark) *mark.Mark {
	f.Committed.Offset = -1
	m, edits := f.standingIn(f.Stored), &unstarted.Edits
	if edits.Count > 0 && (m.State.Chain != unstarted.State.Chain || m.Edits.Count < edits.Count) {
		m.Edits.Count, m.Edits.Clock = m.Edits.Count+edits.Count, max(m.Edits.Clock, edits.Clock)
		m.State = mark.State{Topic: cmp.Or(m.State.Topic, unstarted.State.Topic), Epoch: max(m.State.Epoch, unstarted.State.Epoch)}
	}
	return m
}

func (f *Facts) latestWritten() (*mark.Mark, error) {
	known, err := mark.Parse(f.Committed.Metadata)
	known, f.Stored = f.withoutUnsureMarker(known), f.withoutUnsureMarker(f.Stored)
	if errors.Is(err, mark.ErrNotMark) {
		return f.standIn()
	} else if err != nil {
		return nil, mark.Unreadable(fmt.Sprintf("the commit at input offset %d", f.Committed.Offset), err)
	}
	if known, err = f.orLaterEntry(known); err != nil {
		return nil, err
	}
	if f.Stored != nil && f.Stored.SameGeneration(known) && (f.Stored.Input > known.Input || f.Stored.Output > known.Output) { //rule:resume-after-store
		known.FallBehind()
		known.Position = offsets.Position{Input: max(known.Input, f.Stored.Input), Output: max(known.Output, f.Stored.Output)}
		known.Marker = known.Output == f.Stored.Output && f.Stored.Marker
		known.MergeClocks(f.Stored)
	}
	return known, nil
}

// standIn is latestMark for a group that has none.
func (f *Facts) standIn() (*mark.Mark, error) {
	latest, err := f.latestUncommitted()
	if latest == nil {
		return nil, err
	}
	return f.standingIn(latest), nil
}

func (f *Facts) standingIn(latest *mark.Mark) *mark.Mark {
	known := *latest
	if known.State.Partial = false; known.Input < known.Origin.Input {
		known.FallBehind()
		known.Input = known.Origin.Input
	}
	// The window may have changed since that mark, and no record
	// of that is left. Taking the longer one forgets the least.
	known.SetWindow(max(f.Spec.WindowMs, known.Window(known.Input).LengthMs))
	return &known
}

// withoutUnsureMarker clears the Marker of a mark, which may be nil, if Kafka may have
// skipped that marker. The next batch's first record would then lie at its offset.
//
// Once that offset is deleted, the Marker is trusted. Retention often ends just
// after a marker, and hardly ever after the first record of a transaction.
func (f *Facts) withoutUnsureMarker(m *mark.Mark) *mark.Mark {
	if m == nil || !m.Marker || m.Sent != nil && m.Sent.Empty() || f.Output.Start > m.Output || f.Output.End == m.Output+1 {
		return m
	}
	unsure := *m
	f.countedMarkers = append(slices.Clone(f.countedMarkers), m.Output)
	unsure.Marker = false //rule:doubt-marker
	return &unsure
}

// resumePoint adds to the latest mark what only the output knows: records
// that a late commit published without their offset, or whose offset is gone.
func (f *Facts) resumePoint(known *mark.Mark) (*mark.Mark, error) {
	tail := f.Output
	if known != nil {
		tail.Start = max(tail.Start, known.NextOutput())
	}
	if f.SkipTail {
		return new(known.Logged()), nil
	}
	found, err := f.askWithin(LastHeader, tail)
	if err != nil {
		return nil, err
	}
	last := found.Header
	identity := f.identityOf(known, last)
	if last != nil && last.Hash != identity.Hash() { //rule:other-source-stops
		return nil, mark.Resolvable(offsets.SourceChanged, "start again with the earlier id rule", "go on with this input and rule",
			fmt.Sprintf("the output's last record (input offset %d) came from another input topic, or from another id rule than %s (hash %s, now %s)",
				last.Offset, cmp.Or(f.Spec.Rule, "this one"), last.Hash, identity.Hash()))
	}
	writer, err := f.lastWriter(known, last)
	if err != nil {
		return nil, err
	}
	if err := f.checkName(writer); err != nil {
		return nil, err
	}
	if err := f.checkTailEnd(known, tail, found); err != nil {
		return nil, err
	}

	var resume mark.Mark
	switch {
	case last != nil && (known == nil || last.Origin != known.Origin.Output):
		// Where the input began is not known. 0 is the safe guess, since it needs the most input.
		resume = f.newMark(offsets.Position{Input: 0, Output: last.Origin})
		resume.Identity = identity
		if first, err := f.first(offsets.Range{Start: max(f.Output.Start, last.Origin), End: f.Output.End}); err != nil {
			return nil, err
		} else if first != nil {
			resume.Tick(first.Clock)
			f.recallOrigin(&resume, first, last)
		}
	case known == nil:
		if resume, err = f.newGeneration(); err != nil {
			return nil, err
		}
	default:
		resume = *known
	}
	if last != nil {
		if last.Offset >= resume.Input {
			resume.FallBehind()
		}
		resume.Input = max(resume.Input, last.Offset+1) //rule:resume-after-output
		// The first clock may lie among those records; the replay will find it.
		resume.Clock = max(resume.Clock, last.Clock) //rule:first-clock-from-replay
		recallHeld(&resume, last)                    //rule:header-has-oldest
	}
	f.noteTakeover(&resume, writer)
	resume.Reach(f.Output.End)
	if f.mayBeCompacted(known) && resume.Output > resume.Origin.Output { //rule:tail-may-be-compacted
		resume.NoteOutputCompacted(resume.Output)
	}
	return &resume, nil
}

// identityOf returns the identity under which the partition has been writing,
// as a mark or else a header shows it. Either may be nil.
func (f *Facts) identityOf(known *mark.Mark, last *offsets.Provenance) mark.Identity {
	identity := f.Identity
	if known != nil {
		return known.MatchIDs(identity)
	}
	if last != nil && last.Hash == identity.Hashes()[1] {
		return identity.WithoutInputID()
	}
	return identity
}
