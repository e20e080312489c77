package mark

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/kafka-dedup/offsets"
)

// Commit is the group's entry for one input partition.
type Commit struct {
	// Offset is negative if the group has none.
	Offset   int64
	Metadata string
}

// Facts is what recovery finds out about a partition.
type Facts struct {
	// Name, Identity, RuleName and WindowMs are the topics and settings as they are now.
	Name     string
	Identity Identity
	RuleName string
	WindowMs int64
	WallMs   int64
	// Begin returns the input that a new life learns; it starts at its end.
	Begin func() (offsets.Range, error)
	// Learns says that Begin is meant to return more than an empty range.
	Learns bool
	// Changelog says that the store holds more of a record than its id.
	Changelog bool
	// Holds says that the stage holds records back. Only then are Reports, its
	// topic for them, and SideStart, which gives a side topic's log start, used.
	Holds     bool
	Reports   string
	SideStart func(Side) (int64, error)

	Committed Commit
	// Stored is the store's mark; nil for an empty store.
	Stored *Mark
	// Input and Output reach from the log's start to its high watermark,
	// taken after Committed was read.
	Input, Output  offsets.Range
	InputCompacted bool

	// First and Last return the first and last committed header within a range of
	// the output, or nil. Beside the pipeline's own, they take those of any other
	// with the same input and rule. They are called only if needed.
	First, Last func(offsets.Range) (*offsets.Provenance, error)
	// SiblingsWriter returns the name under which the input's other partitions were
	// copied to this output with this rule, or else Name. It is called only for a
	// partition of which nothing is known.
	SiblingsWriter func() (string, error)
	// CommittedBy returns another pipeline's entry for the partition. Only Resolve needs it.
	CommittedBy func(name string) (Commit, error)
	// Replaced returns the offset at which the input holds another record than it
	// did before a mark, or a negative number. It is called only if the input has no id.
	Replaced func(*Mark) (int64, error)

	inputHasHoles, outputHasHoles bool
}

// Plan says how to bring a store to the resume point.
type Plan struct {
	// Discard says that the store belongs to another life and must be emptied.
	Discard bool
	// From is the store's mark before the replay.
	From Mark
	// Learn is judged first, as Resume.Learned says.
	Learn offsets.Range
	// ReplayInput is judged again next, emitting nothing and with the wall
	// clock standing at ReplayClock. It stands in for deleted output. A stage
	// that holds records reads it side by side with ReplayOutput instead.
	ReplayInput offsets.Range
	ReplayClock int64
	// ReplayOutput is indexed last.
	ReplayOutput offsets.Range
	// Resume is the store's mark afterwards, and where the worker starts.
	Resume Mark
}

// Decide plans a partition's recovery. Its error is a *Stop, or one that
// First or Last returned.
func Decide(facts Facts) (Plan, error) {
	resume, err := facts.findResume()
	if err != nil {
		return Plan{}, err
	}
	resume.Blocked, resume.Sent = "", &offsets.Range{Start: resume.Output, End: resume.Output}
	if err := facts.checkSameInput(resume); err != nil {
		return Plan{}, err
	}
	if err := facts.checkInput(resume); err != nil {
		return Plan{}, err
	}
	resume.RuleName = shortName(facts.RuleName)
	resume.NoteIDs(facts.Identity)
	facts = *facts.trusted(resume)
	if resume.Holding.On {
		return facts.planHolding(resume)
	}
	plan, err := facts.planFrom(facts.Stored, resume)
	if _, stops := errors.AsType[*offsets.Stop](err); stops && plan.From.Replayable.Input > resume.Replayable.Input {
		// The input cannot go on from a rebuild that was cut short, but may
		// do from the origin.
		if afresh, err := facts.planFrom(nil, resume); err == nil {
			afresh.Discard = facts.Stored != nil
			return afresh, nil
		}
	}
	return plan, err
}

func (f *Facts) planFrom(stored, resume *Mark) (Plan, error) {
	plan := Plan{From: *resume, Resume: *resume}
	plan.From.Position, plan.From.Clock, plan.From.Marker = resume.Origin, offsets.NoClock, false
	if !resume.Learned.Empty() {
		plan.From.Input = resume.Learned.Start
	}
	if stored != nil && stored.SameGeneration(resume) {
		plan.From.Position, plan.From.Clock, plan.From.Marker = stored.Position, stored.Clock, stored.Marker
		plan.From.FirstClock = firstKnown(resume.FirstClock, stored.FirstClock)
		if stored.Replayable.Input > stored.Input {
			plan.From.Replayable.Input = max(resume.Replayable.Input, stored.Replayable.Input)
		}
	} else {
		plan.Discard = stored != nil
	}
	expired, err := f.relearn(&plan)
	if err != nil {
		return Plan{}, err
	}
	if start := max(resume.Origin.Output, f.Output.Start); f.Changelog && stored != nil && stored.Sent == nil && plan.From.Output > start {
		// The first release indexes only the ids of what a later one has passed in
		// doubt. The output is indexed again, on top of the ids that the store has.
		plan.From.Output, plan.From.Marker = start, false
	}
	plan.ReplayOutput = offsets.Range{Start: max(plan.From.NextOutput(), f.Output.Start), End: f.Output.End}
	plan.From.Tallies = f.talliesFrom(&plan.From, stored, resume)
	deleted := plan.From.NextOutput() < f.Output.Start
	if deleted {
		err = f.bridge(&plan, expired)
	}
	if err == nil && plan.ReplayInput.Empty() && (deleted || !expired.Empty()) {
		plan.From.NoteExpiredSkipped(resume)
	}
	return plan, err
}

func (f *Facts) findResume() (*Mark, error) {
	known, err := f.latestMark()
	switch {
	case err != nil:
		return nil, err
	case known == nil:
		return f.resumePoint(nil)
	case known.Reset:
		f.Committed.Offset = -1
		mark, err := f.newLife()
		mark.ResetMs = known.CommittedMs
		return &mark, err
	}
	if err := known.check(f.Identity, f.RuleName); err != nil {
		return nil, err
	}
	if known.Output > f.Output.End {
		return nil, resolvable(offsets.OutputTruncated, "", "send again what the output has lost",
			fmt.Sprintf("the output ends at offset %d, but the pipeline has written up to offset %d (input offset %d)",
				f.Output.End, known.Output, known.Input))
	}
	return f.resumePoint(known)
}

// latestMark returns the most advanced record of the partition that the group
// or the store has, or nil. The group's outranks a store from another life.
func (f *Facts) latestMark() (*Mark, error) {
	known, err := Parse(f.Committed.Metadata)
	known, f.Stored = f.certain(known), f.certain(f.Stored)
	switch {
	case errors.Is(err, ErrNotMark) && f.Stored == nil:
		return nil, nil
	case errors.Is(err, ErrNotMark):
		// The window may have changed since the store's mark, and no record
		// of that is left. Taking the configured one forgets the least.
		stored := *f.Stored
		stored.Input = max(stored.Input, stored.Origin.Input)
		stored.SetWindow(max(f.WindowMs, stored.Window(stored.Input).LengthMs))
		known = &stored
	case err != nil:
		return nil, Unreadable(fmt.Sprintf("the commit at input offset %d", f.Committed.Offset), err)
	case f.Stored != nil && f.Stored.SameGeneration(known) && (f.Stored.Input > known.Input || f.Stored.Output > known.Output):
		known.Position = offsets.Position{Input: max(known.Input, f.Stored.Input), Output: max(known.Output, f.Stored.Output)}
		known.Marker = known.Output == f.Stored.Output && f.Stored.Marker
		known.MergeClocks(f.Stored)
	}
	return known, nil
}

// resumePoint adds to the latest mark what only the output knows: records
// that a late commit published without their offset, or whose offset is gone.
func (f *Facts) resumePoint(known *Mark) (*Mark, error) {
	tail := f.Output
	if known != nil {
		tail.Start = max(tail.Start, known.NextOutput())
	}
	last, err := f.Last(tail)
	if err != nil {
		return nil, err
	}
	identity := f.identityOf(known, last)
	if last != nil && last.Hash != identity.Hash() {
		return nil, resolvable(offsets.SourceChanged, "start again with the earlier id rule", "go on with this input and rule",
			fmt.Sprintf("the output's last record (input offset %d) came from another input topic, or from another id rule than %s (hash %s, now %s)",
				last.Offset, cmp.Or(f.RuleName, "this one"), last.Hash, identity.Hash()))
	}
	writer, err := f.lastWriter(known, last)
	if err != nil {
		return nil, err
	}
	if err := f.checkName(writer); err != nil {
		return nil, err
	}

	var resume Mark
	switch {
	case last != nil && (known == nil || last.Origin != known.Origin.Output):
		// Where the input began is lost; 0 makes bridge ask for the most.
		resume = f.newMark(offsets.Position{Input: 0, Output: last.Origin})
		resume.Identity = identity
		if first, err := f.First(offsets.Range{Start: max(f.Output.Start, last.Origin), End: f.Output.End}); err != nil {
			return nil, err
		} else if first != nil {
			resume.Tick(first.Clock)
			f.recallOrigin(&resume, first, last)
		}
	case known == nil:
		if resume, err = f.newLife(); err != nil {
			return nil, err
		}
	case last == nil && known.NextOutput() < f.Output.Start:
		return nil, resolvable(offsets.OutputDeleted, "", "go on at the risk of repeating those records",
			fmt.Sprintf("output offsets %v are deleted and no record follows them, so it is unknown whether input from offset %d on was already sent",
				offsets.Range{Start: known.NextOutput(), End: f.Output.Start}, known.Input))
	default:
		resume = *known
	}
	if last != nil {
		resume.Input = max(resume.Input, last.Offset+1)
		// The first clock may lie among those records; the replay will find it.
		resume.Clock = max(resume.Clock, last.Clock)
		resume.recallHeld(last)
	}
	f.noteTakeover(&resume, writer)
	resume.Reach(f.Output.End)
	return &resume, nil
}

// NoteExpiredSkipped notes that a store on its way to resume lacks ids which will have
// expired there. Input that is judged again before that would need them.
func (m *Mark) NoteExpiredSkipped(resume *Mark) {
	m.Replayable.Input = max(m.Replayable.Input, resume.Input)
}

// Reach moves the mark to an output offset below which nothing new lies.
func (m *Mark) Reach(output int64) {
	if output > m.Output {
		m.Output, m.Marker = output, false
	}
}

// newLife returns the mark of a partition that starts now, with nothing
// remembered but what Begin says to learn.
func (f *Facts) newLife() (Mark, error) {
	learned, err := f.Begin()
	if err != nil {
		return Mark{}, err
	}
	mark := f.newMark(offsets.Position{Input: learned.End, Output: f.Output.End})
	mark.Generation = f.WallMs
	if !learned.Empty() {
		mark.Learned = Learned{learned, f.WallMs}
	}
	return mark, nil
}

// recallOrigin fills in what a life known only from its headers must assume.
// It may have begun anywhere before the first of them, so the input before
// that is no evidence of what was emitted, unless it is meant to be learned.
func (f *Facts) recallOrigin(mark *Mark, first, last *offsets.Provenance) {
	mark.Replayable.Input = first.Offset
	// Offsets that go back show that the first is of an input that is gone.
	if f.Learns && first.Offset <= last.Offset {
		mark.Origin.Input, mark.Input = first.Offset, first.Offset
		mark.Learned = Learned{offsets.Range{Start: 0, End: first.Offset}, max(first.Clock, 0)}
		mark.FirstClock = min(mark.FirstClock, max(first.Clock-f.WindowMs, 0))
	}
}

func (f *Facts) newMark(origin offsets.Position) Mark {
	mark := Mark{
		Identity: f.Identity, Position: origin, Origin: origin, Clock: offsets.NoClock, FirstClock: offsets.NoClock,
		Windows: []Window{{From: origin.Input, LengthMs: f.WindowMs, Floor: NoHorizon}},
	}
	if f.Holds {
		mark.holdNothing()
	}
	return mark
}

func (f *Facts) checkInput(resume *Mark) error {
	switch {
	case resume.Input > f.Input.End:
		return resolvable(offsets.InputTruncated, "", "go on from the input's end",
			fmt.Sprintf("the input ends at offset %d, but the pipeline has read up to offset %d", f.Input.End, resume.Input))
	case f.Committed.Offset > resume.Input:
		return resolvable(offsets.OffsetMoved, fmt.Sprintf("set the group's offset back to %d", resume.Oldest()), "skip those records",
			fmt.Sprintf("something else moved the group's offset to %d, which would skip input offsets %v",
				f.Committed.Offset, offsets.Range{Start: resume.Input, End: f.Committed.Offset}))
	case resume.Input < f.Input.Start:
		return resolvable(offsets.InputDeleted, "", "go on without those records",
			fmt.Sprintf("input offsets %v were deleted before they were read", offsets.Range{Start: resume.Input, End: f.Input.Start}))
	}
	return nil
}
