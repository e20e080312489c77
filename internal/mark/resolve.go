package mark

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/offsets"
)

// MaxResolutions bounds the history in a mark, which then drops the oldest.
const MaxResolutions = 6

// Resolution records that an operator has accepted a stop.
type Resolution struct {
	Cause  offsets.Cause `json:"cause"`
	WallMs int64         `json:"at"`
	// Skipped is input that no destination holds because of it.
	Skipped offsets.Range `json:"skipped,omitzero"`
}

// Loss is a stop, and what is given up by going on.
type Loss struct {
	Resolution
	Detail  string `json:"detail"`
	GivesUp string `json:"givesUp"`
	// Former is the pipeline that is taken over, if any.
	Former string `json:"former,omitempty"`
}

// ForReset returns the mark that, once committed, makes the next start a new
// life, whatever the stores, the backups and the output hold.
func ForReset(wallMs int64) Mark {
	return Mark{Reset: true, Windows: []Window{{}}, Owner: fmt.Sprint("reset/", wallMs), CommittedMs: wallMs}
}

// Resolve returns the entry that ends a partition's stops once it is committed,
// and what each gives up. It accepts only what is so now: the same fault at a
// later offset stops the partition again. Its error is a *Stop that cannot be
// accepted, or one that the facts' functions returned.
func Resolve(facts Facts) (entry Commit, concessions []Loss, err error) {
	// Each acceptance can uncover another stop, but there are only so many causes.
	const maxRounds = 16
	for range maxRounds {
		stop, err := facts.currentStop()
		if stop == nil {
			return facts.Committed, concessions, err
		}
		concession := Loss{Resolution: Resolution{Cause: stop.Cause, WallMs: facts.WallMs}, Detail: stop.Detail}
		if facts.Committed, err = facts.concede(stop, &concession); err != nil {
			return entry, nil, err
		}
		concessions = append(concessions, concession)
	}
	return entry, nil, errors.New("accepting one stop keeps leading to another; `dedup reset` starts the pipeline afresh")
}

// concede returns the entry that ends one stop.
func (f *Facts) concede(stop *offsets.Stop, c *Loss) (Commit, error) {
	if stop.Cause == offsets.OtherPipeline {
		return f.acceptTakeover(c)
	}
	next, err := f.accept(c)
	if next != nil && (f.Holds || next.Holding.On) {
		if next, err = f.acceptHolding(next, c); next == nil {
			stop.WayOut = holdingWayOut
		}
	}
	if next == nil {
		return Commit{}, cmp.Or(err, error(stop))
	}
	// A successor has taken over the work on other topics, or by another rule.
	if stop.Cause == offsets.InputRecreated || stop.Cause == offsets.SourceChanged || stop.Cause == offsets.OutputRecreated {
		next.Successor = ""
	}
	next.note(c.Resolution)
	next.ClearSent()
	next.Blocked, next.CommittedMs = "", f.WallMs
	return next.Commit(), nil
}

func (m *Mark) note(resolution Resolution) {
	m.Resolved = append(slices.Clone(m.Resolved[max(0, len(m.Resolved)+1-MaxResolutions):]), resolution)
}

func (f *Facts) currentStop() (*offsets.Stop, error) {
	plan, err := Decide(*f)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok {
		return stop, nil
	}
	// A batch that is too large needs only a setting, so nothing of it is skipped.
	last, noMark := Parse(f.Committed.Metadata)
	if err == nil && noMark == nil && last.Blocked != "" && last.Blocked != offsets.BatchTooLarge && last.Input == plan.Resume.Input {
		return &offsets.Stop{Cause: last.Blocked, Detail: fmt.Sprintf("the partition cannot get past the record at input offset %d", last.Input)}, nil
	}
	return nil, err
}

// accept returns the mark after a concession, or nil if there is no such thing.
func (f *Facts) accept(c *Loss) (*Mark, error) {
	known, err := f.latestMark()
	if err != nil {
		return nil, err
	}
	if known != nil {
		recognised := *f
		recognised.Identity, f = known.MatchIDs(f.Identity), &recognised
	}
	switch c.Cause {
	case offsets.InputRecreated, offsets.SourceChanged:
		return f.acceptNewInput(known, c)
	case offsets.OutputRecreated:
		return f.acceptNewOutput(known, c)
	case offsets.OutputTruncated:
		return f.acceptShortOutput(known, c)
	case offsets.PartitionsChanged:
		known.grow(f.Identity.Partitions)
		c.GivesUp = "an id whose key has moved to another partition passes once more"
		return known, nil
	}

	// The rest go on from where the old rule had got to.
	before := *f
	if known != nil {
		before.Identity = known.Identity
	}
	mark, err := before.resumePoint(known)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok && stop.Cause == offsets.OutputDeleted {
		known.Reach(f.Output.End)
		// This is shown first and by itself; any other stop comes round again.
		c.Cause, c.Detail = stop.Cause, stop.Detail
		c.GivesUp = fmt.Sprintf("records from input offset %d on may reach the output a second time", known.Input)
		return known, nil
	}
	if err != nil || !f.acceptAt(mark, c) {
		return nil, err
	}
	return mark, nil
}

// acceptAt changes the mark of the resume point, and reports whether it could.
func (f *Facts) acceptAt(mark *Mark, c *Loss) bool {
	switch c.Cause {
	case offsets.RuleChanged:
		mark.Rule, mark.RuleName, mark.Replayable = f.Identity.Rule, shortName(f.RuleName), mark.Position
		c.GivesUp = "records that the old rule dropped stay dropped; ids are taken again from the output, by the new rule"
	case offsets.InputTruncated:
		f.rebase(mark, f.Input.End)
		c.GivesUp = fmt.Sprintf("reading goes on at input offset %d; whatever was written below it since the truncation is skipped", mark.Input)
	case offsets.InputDeleted:
		skip(mark, max(mark.Input, f.Input.Start), c)
	case offsets.OffsetMoved:
		skip(mark, min(f.Committed.Offset, f.Input.End), c)
	case offsets.RecordRefused, offsets.BadRecord, offsets.InputUnreadable:
		skip(mark, mark.Input+1, c)
	case offsets.OutputDeleted:
		mark.Forgotten = max(f.Output.Start, mark.Compacted)
		c.GivesUp = fmt.Sprintf("the ids of the output below offset %d are forgotten, and each may pass once more", f.Output.Start)
		if mark.Compacted > f.Output.Start {
			c.GivesUp = fmt.Sprintf("the ids that the output has lost below offset %d are forgotten, and each may pass once more", mark.Compacted)
		}
	case offsets.LearnedLost:
		c.GivesUp = fmt.Sprintf("the ids learned from input offsets %v are forgotten, and each may pass once more", mark.Learned.Range)
		mark.Learned = Learned{}
	default:
		return false
	}
	return true
}

func skip(mark *Mark, to int64, c *Loss) {
	c.Skipped, c.GivesUp = offsets.Range{Start: mark.Input, End: to}, "nothing"
	if !c.Skipped.Empty() {
		c.GivesUp = fmt.Sprintf("input offsets %v never reach the output", c.Skipped)
	}
	mark.Input, mark.Replayable.Input = to, to
}

// acceptNewInput keeps the ids that the output holds. Without a mark, a new
// input cannot be told from a new rule, and reading all of it loses nothing.
func (f *Facts) acceptNewInput(known *Mark, c *Loss) (*Mark, error) {
	last, err := f.Last(f.Output)
	if err != nil {
		return nil, err
	}
	if known == nil {
		mark := f.newMark(offsets.Position{Output: min(last.Origin, f.Output.End)})
		known = &mark
	}
	if known.OutputID == f.Identity.OutputID && last != nil {
		known.Tick(last.Clock)
		known.Reach(f.Output.End)
	}
	known.InputID, known.Rule, known.RuleName = f.Identity.InputID, f.Identity.Rule, shortName(f.RuleName)
	known.grow(f.Identity.Partitions)
	f.rebase(known, f.Input.Start)
	c.GivesUp = fmt.Sprintf("the input is read from offset %d, and what was unread in an earlier one is lost; ids in the output stay "+
		"remembered, but a record without one, or older than the window, passes again if it is still in the input", known.Input)
	return known, nil
}

// grow takes on the input's partition count.
func (m *Mark) grow(partitions int32) {
	if m.Added == 0 && partitions > m.Partitions {
		m.Added = m.Partitions
	}
	m.Partitions = partitions
}

// rebase goes on at an input offset that has nothing to do with earlier ones.
// Stores and backups, whose marks have, are left to an earlier life.
func (f *Facts) rebase(mark *Mark, input int64) {
	mark.Windows = []Window{{From: input, LengthMs: mark.Window(mark.Input).LengthMs, Floor: mark.Horizon()}}
	mark.Input, mark.Origin.Input, mark.Learned = input, input, Learned{}
	mark.Replayable, mark.Generation, mark.Sides = mark.Position, max(f.WallMs, mark.Generation+1), nil
	mark.Rebased, mark.Seen, mark.Changes = mark.Generation, "", ""
	mark.LastRead, mark.InputCompacted = Sample{}, 0
}

// acceptNewOutput learns from the input the ids that went with the old output.
func (f *Facts) acceptNewOutput(known *Mark, c *Loss) (*Mark, error) {
	// The mark may be a stale store's, from before the pipeline wrote to this output.
	last, err := f.Last(f.Output)
	if err != nil {
		return nil, err
	}
	if last != nil && last.Hash == known.Hash() && !f.Holds {
		known.Input = max(known.Input, last.Offset+1)
	}
	learned := offsets.Range{Start: max(known.Origin.Input, known.Replayable.Input, f.Input.Start), End: min(known.Input, f.Input.End)}
	known.OutputID, known.Output, known.Marker, known.Forgotten = f.Identity.OutputID, f.Output.End, false, 0
	known.Origin, known.Replayable, known.Learned = known.Position, offsets.Position{}, Learned{}
	known.Generation, known.Compacted, known.Tallies = max(f.WallMs, known.Generation+1), 0, nil
	c.GivesUp = fmt.Sprintf("input below offset %d is not sent again", known.Input)
	if learned.Empty() {
		c.GivesUp += ", and its ids are forgotten"
	} else {
		known.Learned = Learned{learned, f.WallMs}
		c.GivesUp += fmt.Sprintf("; the ids of offsets %v are learned from it, and earlier ones forgotten", learned)
	}
	return known, nil
}

// acceptShortOutput goes back to the last record that the output still has.
func (f *Facts) acceptShortOutput(known *Mark, c *Loss) (*Mark, error) {
	last, err := f.Last(offsets.Range{Start: max(f.Output.Start, known.Origin.Output), End: f.Output.End})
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
	known.Output, known.Marker, known.Generation = f.Output.End, false, max(f.WallMs, known.Generation+1)
	known.Origin.Output, known.Replayable.Output = min(known.Origin.Output, known.Output), min(known.Replayable.Output, known.Output)
	known.Windows, known.Compacted, known.Tallies = []Window{known.Window(known.Input)}, min(known.Compacted, known.Output), nil
	known.Sides = slices.Clone(known.Sides)
	for i := range known.Sides {
		known.Sides[i].End = 0
	}
	c.GivesUp = fmt.Sprintf("input from offset %d on is judged again, so a reader that got the lost records gets them twice", known.Input)
	return known, nil
}
