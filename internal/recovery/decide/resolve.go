package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Loss is a stop, and what is given up by going on.
type Loss struct {
	mark.Resolution
	Detail  string `json:"detail"`
	GivesUp string `json:"givesUp"`
	// Former is the pipeline that is taken over, if any.
	Former string `json:"former,omitempty"`
}

// Remedy ends a partition's stops once its Commit is made.
type Remedy struct {
	Commit mark.Commit
	// Losses has one element for each stop.
	Losses []Loss
}

// Resolve accepts each stop that the partition would meet now. The same fault at a
// later offset stops it again. The error is a Question, or an *offsets.Stop that
// cannot be accepted.
func Resolve(facts Facts) (Remedy, error) {
	// Each acceptance can uncover another stop, but there are only so many causes.
	const maxRounds = 16
	var losses []Loss
	for range maxRounds {
		stop, err := facts.currentStop()
		if stop == nil {
			return Remedy{facts.Committed, losses}, err
		}
		loss := Loss{Resolution: mark.Resolution{Cause: stop.Cause, WallMs: facts.WallMs}, Detail: stop.Detail}
		if facts.Committed, err = facts.endStop(stop, &loss); err != nil {
			return Remedy{}, err
		}
		losses = append(losses, loss)
	}
	return Remedy{}, errors.New("accepting one stop keeps leading to another; `dedup reset` starts the pipeline afresh")
}

// LatestMark returns the most advanced mark that the facts have, or nil. The error is a
// Question, or the stop for a mark that cannot be read.
func LatestMark(facts Facts) (*mark.Mark, error) { return facts.latestMark() }

// endStop returns the commit that ends one stop, and fills in what that gives up.
func (f *Facts) endStop(stop *offsets.Stop, loss *Loss) (mark.Commit, error) {
	if stop.Cause == offsets.OtherPipeline {
		return f.acceptTakeover(loss)
	}
	next, err := f.accept(loss)
	if next != nil && (f.Spec.Holds() || next.Holding.On) {
		if next, err = f.acceptHolding(next, loss); next == nil {
			stop.WayOut = holdingWayOut
		}
	}
	if next == nil {
		return mark.Commit{}, cmp.Or(err, error(stop))
	}
	f.noteUnseenTail(next, loss)
	// A successor has taken over the work on other topics, or by another rule.
	if stop.Cause == offsets.InputRecreated || stop.Cause == offsets.SourceChanged || stop.Cause == offsets.OutputRecreated {
		next.Successor = ""
	}
	next.NoteResolution(loss.Resolution)
	next.ClearSent()
	next.Blocked, next.CommittedMs = "", f.WallMs
	return next.Commit(), nil
}

// noteUnseenTail adds to a loss the records that a shared producer may have committed
// after the last mark, where going on does not find them by their headers.
func (f *Facts) noteUnseenTail(next *mark.Mark, loss *Loss) {
	unseen := loss.Cause == offsets.OutputRecreated || f.Spec.Routes && loss.Cause == offsets.RuleChanged
	if unseen && f.Committed.Shared() != "" {
		loss.GivesUp += fmt.Sprintf(". The last run did not stop cleanly, so up to a second of input from offset %d on may have been sent "+
			"already, and is sent again; if a setting has changed, first run once with the old one and stop cleanly", next.Input)
	}
}

func (f *Facts) currentStop() (*offsets.Stop, error) {
	plan, err := Decide(*f)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok {
		return stop, nil
	}
	// A batch that is too large needs only a setting, so nothing of it is skipped.
	last := f.Committed.Mark()
	if err == nil && last != nil && last.Blocked != "" && last.Blocked != offsets.BatchTooLarge && last.Input == plan.Resume.Input {
		return &offsets.Stop{Cause: last.Blocked, Detail: fmt.Sprintf("the partition cannot get past the record at input offset %d", last.Input)}, nil
	}
	return nil, err
}

// accept returns the mark that goes on after a stop, or nil if the stop cannot be accepted.
func (f *Facts) accept(loss *Loss) (*mark.Mark, error) {
	known, err := f.latestMark()
	if err != nil {
		return nil, err
	}
	if known != nil {
		matched := *f
		matched.Identity, f = known.MatchIDs(f.Identity), &matched
	}
	switch loss.Cause {
	case offsets.InputRecreated, offsets.SourceChanged:
		return f.acceptNewInput(known, loss)
	case offsets.OutputRecreated:
		return f.acceptNewOutput(known, loss)
	case offsets.OutputTruncated:
		return f.acceptShortOutput(known, loss)
	case offsets.PartitionsChanged:
		known.Grow(f.Identity.Partitions)
		loss.GivesUp = "an id whose key has moved to another partition passes once more"
		return known, nil
	}

	// The rest go on from where the old rule had got to.
	before := *f
	if known != nil {
		before.Identity = known.Identity
	}
	m, err := before.resumePoint(known)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok && stop.Cause == offsets.OutputDeleted {
		before.tailAccepted = true
		if m, err = before.resumePoint(known); err != nil {
			return nil, err
		}
		// This is shown first and by itself; any other stop comes round again.
		loss.Cause, loss.Detail = stop.Cause, stop.Detail
		loss.GivesUp = fmt.Sprintf("records from input offset %d on may reach the output a second time", m.Input)
		return m, nil
	}
	if err != nil || !f.acceptAt(m, loss) {
		return nil, err
	}
	return m, nil
}

// acceptAt changes the mark of the resume point, and reports whether it could.
func (f *Facts) acceptAt(m *mark.Mark, loss *Loss) bool {
	switch loss.Cause {
	case offsets.RuleChanged:
		m.Rule, m.Replayable = f.Identity.Rule, m.Position
		f.giveUpRenewals(m)
		m.SetRuleName(f.Spec.Rule)
		loss.GivesUp = "records that the old rule dropped stay dropped; ids are taken again from the output, by the new rule" + dropOldIDs(m)
		if f.Spec.Judging.Time != nil && m.Clock != offsets.NoClock {
			loss.GivesUp += fmt.Sprintf(". The clock stays at %s, so a record whose own time is over a window before that is late", time.UnixMilli(m.Clock).UTC().Format(time.RFC3339))
		}
		if f.Spec.Routes {
			loss.GivesUp = "ids go to other partitions from now on, so each may pass once more"
		}
	case offsets.InputTruncated:
		f.rebase(m, f.Input.End)
		loss.GivesUp = fmt.Sprintf("reading goes on at input offset %d; whatever was written below it since the truncation is skipped", m.Input)
	case offsets.InputDeleted:
		skip(m, max(m.Input, f.Input.Start), loss)
	case offsets.OffsetMoved:
		skip(m, min(f.Committed.Offset, f.Input.End), loss)
	case offsets.RecordRefused, offsets.BadRecord, offsets.InputUnreadable:
		skip(m, m.Input+1, loss)
	case offsets.OutputDeleted:
		m.Forgotten = max(f.Output.Start, m.Compacted)
		loss.GivesUp = fmt.Sprintf("the ids of the output below offset %d are forgotten, and each may pass once more", f.Output.Start)
		f.giveUpValues(m)
		if m.Compacted > f.Output.Start {
			loss.GivesUp = fmt.Sprintf("the ids that the output has lost below offset %d are forgotten, and each may pass once more", m.Compacted)
		}
	case offsets.StateLost:
		m.GiveUpEdits()
		loss.GivesUp = "ids that were preloaded, taken in from other partitions or kept from an earlier output may pass once more, and those that were forgotten " +
			"may be dropped again; run `dedup forget` and `dedup remember` again afterwards"
		if f.giveUpRenewals(m) {
			loss.GivesUp = "each id's window counts from its last record in the output, so one that only repeats had kept may pass once more; " + loss.GivesUp
		}
	case offsets.LearnedLost:
		loss.GivesUp = fmt.Sprintf("the ids learned from input offsets %v are forgotten, and each may pass once more", m.Learned.Range)
		m.Learned = mark.Learned{}
		f.giveUpValues(m)
	default:
		return false
	}
	return true
}

// giveUpValues makes every store useless once some passes are given up, if it has compared values.
// One of those passes may have replaced its value, and a return to that would be dropped.
func (f *Facts) giveUpValues(m *mark.Mark) {
	if f.Spec.Judging.Changed != nil { //rule:lost-passes-void-values
		m.Generation = max(f.WallMs, m.Generation+1)
		m.State.DropChain()
	}
}

// giveUpRenewals lets the output stand for the input so far. It reports whether the stage has renewals.
func (f *Facts) giveUpRenewals(m *mark.Mark) bool {
	if f.Spec.Judging.Renew {
		m.Unrenewed = m.Input
	}
	return f.Spec.Judging.Renew
}

// dropOldIDs gives up the state topic's ids when the id rule changes, and says what that adds to the loss.
func dropOldIDs(m *mark.Mark) (alsoLost string) {
	if m.EditsMatter() {
		alsoLost = ". What was forgotten, preloaded or taken in under the old rule no longer counts"
	}
	m.State.DropChain() //rule:new-rule-drops-chain
	m.GiveUpEdits()
	return alsoLost
}

func skip(m *mark.Mark, to int64, loss *Loss) {
	loss.Skipped, loss.GivesUp = offsets.Range{Start: m.Input, End: to}, "nothing"
	if !loss.Skipped.Empty() {
		loss.GivesUp = fmt.Sprintf("input offsets %v never reach the output", loss.Skipped)
	}
	m.Input, m.Replayable.Input = to, to
}

// acceptNewInput keeps the ids that the output holds. Without a mark, a new
// input cannot be told from a new rule, and reading all of it loses nothing.
func (f *Facts) acceptNewInput(known *mark.Mark, loss *Loss) (*mark.Mark, error) {
	last, err := f.last(f.Output)
	if err != nil {
		return nil, err
	}
	if known == nil {
		m := f.newMark(offsets.Position{Output: min(last.Origin, f.Output.End)})
		known = &m
	}
	if known.OutputID == f.Identity.OutputID && last != nil {
		if last.Hash == known.Hash() && last.Offset >= known.Input {
			known.FallBehind()
		}
		known.Tick(last.Clock)
		known.Reach(f.Output.End)
	}
	if f.mayBeCompacted(known) {
		known.NoteOutputCompacted(known.Output)
	}
	alsoLost := ""
	if known.Rule != f.Identity.Rule {
		alsoLost = dropOldIDs(known)
	}
	known.InputID, known.Rule = f.Identity.InputID, f.Identity.Rule
	known.SetRuleName(f.Spec.Rule)
	known.Grow(f.Identity.Partitions)
	f.rebase(known, f.Input.Start)
	loss.GivesUp = fmt.Sprintf("the input is read from offset %d, and what was unread in an earlier one is lost; ids in the output stay "+
		"remembered, but a record without one, or older than the window, passes again if it is still in the input. "+
		"So does one whose id now comes on another partition, as most do once repartitioning is turned on or off%s", known.Input, alsoLost)
	return known, nil
}

// rebase goes on at an input offset that has nothing to do with earlier ones.
// It begins a new generation, since the marks of stores and backups have the old offsets.
func (f *Facts) rebase(m *mark.Mark, input int64) {
	m.Windows = []mark.Window{{From: input, LengthMs: m.Window(m.Input).LengthMs, Floor: m.NextFloor()}}
	m.Input, m.Origin.Input, m.Learned = input, input, mark.Learned{}
	if f.Spec.Judging.Changed != nil && m.Clock != offsets.NoClock { //rule:new-input-moves-clock
		m.Clock++ // Entries with one clock are ordered by their offsets.
	}
	m.Replayable, m.Generation, m.Sides = m.Position, max(f.WallMs, m.Generation+1), nil
	m.Rebased, m.StageState = m.Generation, mark.StageState{}
	m.LastRead, m.InputCompacted, m.Unrenewed = mark.Sample{}, 0, 0
	if behind := m.State.Behind; behind != nil {
		m.State.Behind = new(*behind)
		m.State.Behind.Input = input
	}
	// All edits come before the first of the new offsets.
	m.Edits.Latest = slices.Clone(m.Edits.Latest)
	for i := range m.Edits.Latest {
		m.Edits.FirstInput, m.Edits.Latest[i].Input = input, input
	}
}

// acceptNewOutput learns from the input the ids that went with the old output.
func (f *Facts) acceptNewOutput(known *mark.Mark, loss *Loss) (*mark.Mark, error) {
	// The mark may be a stale store's, from before the pipeline wrote to this output.
	last, err := f.last(f.Output)
	if err != nil {
		return nil, err
	}
	logged, whole := known.Logged(), !f.State.Recheck(&known.State)
	if last != nil && last.Hash == known.Hash() && !f.Spec.Holds() {
		known.Input = max(known.Input, last.Offset+1)
	}
	learned := offsets.Range{Start: max(known.Origin.Input, known.Replayable.Input, f.Input.Start), End: min(known.Input, f.Input.End)}
	known.OutputID, known.Output, known.Marker, known.Forgotten = f.Identity.OutputID, f.Output.End, false, 0
	known.Origin, known.Replayable, known.Learned = known.Position, offsets.Position{}, mark.Learned{}
	known.Generation, known.Compacted, known.Tallies = max(f.WallMs, known.Generation+1), 0, nil
	loss.GivesUp = fmt.Sprintf("input below offset %d is not sent again", known.Input)
	if whole {
		// The state topic has the ids, apart from those of a tail.
		learned.Start, known.State.Behind = max(learned.Start, logged.Input), nil
		keepStateOn(known)
		loss.GivesUp += fmt.Sprintf("; the ids of the input below offset %d stay remembered", logged.Input)
		if !learned.Empty() {
			known.Learned, known.State.Behind = mark.Learned{Range: learned, WallMs: f.WallMs}, known.AsBehind()
			known.State.Behind.Input = learned.Start
		}
	} else if known.State.DropChain(); learned.Empty() {
		loss.GivesUp += ", and its ids are forgotten"
	} else {
		known.Learned = mark.Learned{Range: learned, WallMs: f.WallMs}
		loss.GivesUp += fmt.Sprintf("; the ids of offsets %v are learned from it, and earlier ones forgotten", learned)
	}
	return known, nil
}

// keepStateOn counts the ids that are remembered now as edits, since the output does not show
// them either. The state topic then stays on until they have expired, and its loss is a stop.
func keepStateOn(m *mark.Mark) {
	if !m.EditsMatter() {
		m.Edits.Clock = m.Clock
	}
	if m.Edits.Count == 0 {
		m.Edits.FirstInput = m.Input
	}
	m.Edits.Count, m.Edits.Clock = m.Edits.Count+1, max(m.Edits.Clock, m.Clock)
}

// acceptShortOutput goes back to the last record that the output still has.
func (f *Facts) acceptShortOutput(known *mark.Mark, loss *Loss) (*mark.Mark, error) {
	last, err := f.last(offsets.Range{Start: max(f.Output.Start, known.Origin.Output), End: f.Output.End})
	if err != nil {
		return nil, err
	}
	known.Input, known.Clock = known.Origin.Input, offsets.NoClock
	if last != nil {
		known.Clock = last.Clock
		if last.Hash == known.Hash() {
			known.Input = max(known.Input, last.Offset+1)
		}
	}
	known.Unrenewed = min(known.Unrenewed, known.Input)
	known.Output, known.Marker, known.Generation = f.Output.End, false, max(f.WallMs, known.Generation+1)
	known.Origin.Output, known.Replayable.Output = min(known.Origin.Output, known.Output), min(known.Replayable.Output, known.Output)
	known.Windows, known.Compacted, known.Tallies = []mark.Window{known.Window(known.Input)}, min(known.Compacted, known.Output), nil
	// The state topic has the ids of the lost records, which would then be dropped.
	known.State.DropChain() //rule:truncation-drops-chain
	known.Sides = slices.Clone(known.Sides)
	for i := range known.Sides {
		known.Sides[i].End = 0
	}
	loss.GivesUp = fmt.Sprintf("input from offset %d on is judged again, so a reader that got the lost records gets them twice", known.Input)
	return known, nil
}
