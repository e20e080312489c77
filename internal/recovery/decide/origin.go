package decide

import (
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file decides where a generation begins.

// newGeneration returns the mark of a partition that starts now. It remembers
// nothing but the input that it is to learn.
func (f *Facts) newGeneration() (mark.Mark, error) {
	learned, err := f.beginning()
	if err != nil {
		return mark.Mark{}, err
	}
	m := f.newMark(offsets.Position{Input: learned.End, Output: f.Output.End})
	m.Generation, m.Unstarted = f.WallMs, f.Editing
	if !learned.Empty() {
		m.Learned = mark.Learned{Range: learned, WallMs: f.WallMs}
	}
	return m, nil
}

// beginning returns the input that a new generation learns. It starts at the end
// of that range, which is mostly empty.
func (f *Facts) beginning() (learned offsets.Range, err error) {
	startMs := f.WallMs
	switch {
	case f.Editing:
		return offsets.Range{Start: f.Input.Start, End: f.Input.Start}, nil
	case f.Start.Latest:
		learned.End = f.Input.End
	case f.Start.TimeMs > 0:
		startMs = f.Start.TimeMs
		learned.End, err = f.offsetAt(startMs, f.Input)
	default:
		learned.End = f.Input.Start
	}
	if f.Start.Lost && learned.End == f.Input.Start {
		learned.End = 0
	}
	learned.Start = learned.End
	if f.Start.Learn && err == nil {
		learned.Start, err = f.offsetAt(startMs-min(f.Spec.WindowMs, startMs), offsets.Range{Start: f.Input.Start, End: learned.End})
	}
	return learned, err
}

func (f *Facts) offsetAt(timeMs int64, within offsets.Range) (int64, error) {
	if timeMs == 0 {
		return within.Start, nil
	}
	answer, err := f.ask(Question{Kind: OffsetAtTime, TimeMs: timeMs})
	if answer.Offset < 0 {
		answer.Offset = within.End
	}
	return min(max(answer.Offset, within.Start), within.End), err
}

func (f *Facts) newMark(origin offsets.Position) mark.Mark {
	m := mark.New(f.Identity, origin, f.Spec.WindowMs)
	if f.Spec.Holds() {
		m.HoldNothing()
	}
	return m
}

// recallOrigin fills in the origin of a generation that is known only from its
// headers. It may have begun anywhere before the first of them, so the input before
// that does not show what was emitted, unless the settings say to learn it.
func (f *Facts) recallOrigin(m *mark.Mark, first, last *offsets.Provenance) {
	m.Replayable.Input = first.Offset
	if f.Spec.Judging.Renew { //rule:renewals-need-a-mark
		// All its input would be judged again, and nothing says which of that was skipped, or under other settings.
		m.Replayable.Input = max(first.Offset, last.Offset) + 1
	}
	// Offsets that go back show that the first is of an input that is gone.
	if f.Spec.Start.Learn && first.Offset <= last.Offset {
		m.Origin.Input, m.Input = first.Offset, first.Offset
		m.Learned = mark.Learned{Range: offsets.Range{End: first.Offset}, WallMs: max(first.Clock, 0)}
		m.FirstClock = min(m.FirstClock, max(first.Clock-f.Spec.WindowMs, 0))
	}
}
