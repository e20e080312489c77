package decide

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file decides what the state topic adds: a mark in place of one that is lost, and
// the ids up to the last commit.

// StateTopic is a partition of a state topic as it is now. ID is empty if it is missing.
type StateTopic struct {
	Name, ID string
	offsets.Range
	// Damaged is as in mark.State, but has yet to be committed.
	Damaged int64
}

// Holds reports whether the topic still has a chain's records from an offset to its end.
func (t *StateTopic) Holds(s *mark.State, from int64) bool {
	same := s.Chained() && s.Topic == t.Name && mark.SameTopic(s.ID, t.ID)
	return same && t.firstSound(s) <= from && from <= s.End && s.End <= t.End //rule:state-still-there
}

func (t *StateTopic) firstSound(s *mark.State) int64 { return max(t.Start, t.Damaged, s.Damaged) }

// Recheck takes from a state what rests on records that are gone. It reports whether the
// chain is no longer whole.
func (t *StateTopic) Recheck(s *mark.State) bool {
	s.Whole = s.Whole && t.Holds(s, s.Base.End)              //rule:base-still-there
	if s.Rewrite != nil && !t.Holds(s, s.Rewrite.From.End) { //rule:rewrite-still-there
		s.Rewrite = nil
	}
	return !s.Whole
}

// latestUncommitted returns the mark that stands in for a commit that is lost: the store's
// or the state topic's last, whichever is later. It is nil if there is neither.
func (f *Facts) latestUncommitted() (*mark.Mark, error) {
	answer, err := f.askWithin(LastHead, f.State.Range) //rule:mark-from-state
	head, stored := f.withoutUnsureMarker(answer.Mark), f.Stored
	switch {
	case err != nil:
		return nil, err
	case head == nil:
		return stored, nil
	case head.InputID != f.Identity.InputID && head.OutputID != f.Identity.OutputID && stored == nil:
		return nil, nil // It is of an earlier pipeline that had this name and other topics.
	case stored == nil || head.State.After(&stored.State) && (stored.State.On() || head.CommittedMs > stored.CommittedMs):
		return head, nil
	}
	return stored, nil
}

// orLaterEntry returns the commit's mark, unless the chain has gone on from a later one.
// That is so beside a live task, or if someone has put an old commit back.
func (f *Facts) orLaterEntry(known *mark.Mark) (*mark.Mark, error) {
	// A single offset is the marker of the last entry.
	if !f.State.Holds(&known.State, known.State.End) || f.State.End <= known.State.End+1 {
		return known, nil
	}
	answer, err := f.askWithin(LastHead, offsets.Range{Start: known.State.End, End: f.State.End})
	for _, other := range [...]*mark.Mark{f.withoutUnsureMarker(answer.Mark), f.Stored} {
		if other != nil && other.SameGeneration(known) && other.State.Chain == known.State.Chain && other.State.After(&known.State) { //rule:later-entry
			known = new(*other)
			known.State.Partial = false
		}
	}
	return known, err
}

// startUnstarted lets a partition that was only given ids begin as a new one would.
func (f *Facts) startUnstarted(known *mark.Mark) (*mark.Mark, error) {
	f.Committed.Offset = -1
	m, err := f.newGeneration()
	m.Generation = max(m.Generation, known.Generation+1)
	m.State, m.Edits, m.ResetMs = known.State, known.Edits, known.ResetMs //rule:keep-preloaded
	if m.State.Chained() && !m.Learned.Empty() {
		m.State.Behind = m.AsBehind()
		m.State.Behind.Input = m.Learned.Start
	}
	return &m, err
}

// planIDs plans the way to the resume point: through the state topic if that can give the
// store all it lacks, and otherwise without it.
func (f *Facts) planIDs(resume *mark.Mark) (Plan, error) {
	state, stored := &resume.State, f.Stored
	f.State.Recheck(state)
	goesOn := stored != nil && f.canCatchUp(stored, resume)
	if !goesOn && !state.Whole {
		return f.planWithoutState(resume)
	}
	logged := resume.Logged()
	plan, err := f.planTopics(&logged, resume)
	plan.From.State = logged.State
	plan.Discard, plan.FromBase = stored != nil && !goesOn, !goesOn
	plan.ReplayState = offsets.Range{Start: state.Base.End, End: state.End}
	if goesOn {
		plan.ReplayState.Start = stored.State.End
	}
	return plan, err
}

// canCatchUp reports whether the topic has every entry after a store's last. Any other
// store may have ids that were forgotten since.
func (f *Facts) canCatchUp(stored, resume *mark.Mark) bool {
	have, want := &stored.State, &resume.State
	follows := have.Last == want.Last || have.Last.Number < want.Last.Number && have.End < want.End
	return stored.SameGeneration(resume) && have.Chain == want.Chain && follows && //rule:store-in-chain
		f.State.Holds(want, have.End) && (want.Whole || !have.Partial)
}

// planWithoutState gives the chain up, if there is one. The task then begins another.
func (f *Facts) planWithoutState(resume *mark.Mark) (Plan, error) {
	why, stored := f.whyNoState(&resume.State), f.Stored
	if stored != nil && stored.State.Partial { //rule:partial-store
		stored = nil
	}
	hasEdits := stored != nil && stored.SameGeneration(resume) && stored.Edits.Count == resume.Edits.Count
	if resume.EditsMatter() && !hasEdits { //rule:lost-edits-stop
		return Plan{}, mark.Resolvable(offsets.StateLost, restoreOrForget, "give those changes up",
			fmt.Sprintf("the store lacks ids that were forgotten, preloaded or taken in from other partitions, which are still in the window, and %s", why))
	}
	resume.State.DropChain()
	plan, err := f.planTopics(stored, resume)
	if mark.StopIn(err) != nil && plan.From.Replayable.Input > resume.Replayable.Input {
		// The store is from a rebuild that was cut short and had skipped expired
		// ids. The input cannot be judged from there, but perhaps from the origin.
		if afresh, afreshErr := f.planTopics(nil, resume); mark.StopIn(afreshErr) == nil {
			plan, err, stored = afresh, afreshErr, nil
		}
	}
	if stop := mark.StopIn(err); stop != nil && resume.State.On() {
		stop.Detail += "; " + why
	}
	plan.Discard = plan.Discard || stored != f.Stored
	return plan, err
}

func (f *Facts) whyNoState(s *mark.State) string {
	topic := "state topic " + s.Topic
	switch {
	case !s.Chained():
		return topic + " has none of the partition's present ids"
	case f.State.ID == "":
		return topic + " is gone"
	case !mark.SameTopic(s.ID, f.State.ID):
		return topic + " was deleted and created again"
	case f.State.Damaged > s.End:
		return fmt.Sprintf("%s has lost records before offset %d", topic, s.End)
	case f.State.End < s.End:
		return fmt.Sprintf("%s ends at offset %d, but had reached offset %d", topic, f.State.End, s.End)
	case f.State.firstSound(s) > s.Base.End:
		return fmt.Sprintf("%s lacks records below offset %d, and is needed from offset %d on", topic, f.State.firstSound(s), s.Base.End)
	}
	return topic + " had not been given all ids yet"
}

// OutputServes reports whether a partition could do without its state topic: a lost store
// could be rebuilt from the output as it is now. The error is a Question.
func OutputServes(facts Facts) (bool, error) {
	m := facts.Committed.Mark()
	if m == nil {
		return false, nil
	}
	m.State, m.Forgotten = mark.State{}, 0
	facts.Committed, facts.Stored = m.Commit(), nil
	plan, err := Decide(facts)
	if mark.StopIn(err) != nil {
		return false, nil //nolint:nilerr // A stop is the answer.
	}
	return err == nil && plan.ReplayInput.Empty(), err
}
