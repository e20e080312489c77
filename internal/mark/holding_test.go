package mark

import (
	"errors"
	"math"
	"strings"
	"testing"

	"example.com/kafka-dedup/offsets"
)

// holdingFacts are those of a stage that has read 100 records and holds some from
// offset 60 on. Its disk is lost.
func holdingFacts(change func(*Facts, *Mark)) Facts {
	none := func(offsets.Range) (*offsets.Provenance, error) { return nil, nil }
	f := Facts{
		Identity: Identity{InputID: "in", OutputID: "out", Rule: "rule", Partitions: 1}, Holds: true, WallMs: 5,
		Input: offsets.Range{Start: 0, End: 120}, Output: offsets.Range{Start: 0, End: 50}, First: none, Last: none,
	}
	mark := f.newMark(offsets.Position{})
	mark.Position, mark.Holding.Held, mark.Holding.Base = offsets.Position{Input: 100, Output: 50}, Held{From: 60, Records: 7}, Base{Position: offsets.Position{Input: 55, Output: 30}}
	change(&f, &mark)
	f.Committed = Commit{Offset: max(f.Committed.Offset, mark.Oldest()), Metadata: mark.String()}
	return f
}

func TestALostStoreIsRebuiltFromTheOldestHeldRecord(t *testing.T) {
	plan, err := Decide(holdingFacts(func(f *Facts, _ *Mark) { f.Input.Start, f.Output.Start = 60, 30 }))
	if err != nil || plan.ReplayInput != (offsets.Range{Start: 60, End: 100}) || plan.ReplayOutput != (offsets.Range{Start: 30, End: 50}) || plan.Resume.Input != 100 {
		t.Errorf("the plan is %+v, %v", plan, err)
	}
}

func TestResolvingTheStopsOfAStageThatHolds(t *testing.T) {
	for _, c := range []struct {
		cause  offsets.Cause
		change func(*Facts, *Mark)
		// replay is empty, and not zero, if all is given up; zero if that is refused.
		replay offsets.Range
	}{
		{offsets.InputDeleted, func(f *Facts, _ *Mark) { f.Input.Start = 70 }, offsets.Range{Start: 70, End: 100}},
		{offsets.InputDeleted, func(f *Facts, _ *Mark) { f.Input.Start = 110 }, offsets.Range{Start: 110, End: 110}},
		{offsets.OutputDeleted, func(f *Facts, _ *Mark) { f.Output.Start = 40 }, offsets.Range{Start: 60, End: 100}},
		{offsets.InputRecreated, func(f *Facts, _ *Mark) { f.Identity.InputID, f.Input = "new", offsets.Range{Start: 3, End: 9} }, offsets.Range{Start: 3, End: 3}},
		{offsets.RuleChanged, func(f *Facts, m *Mark) { f.Identity.Rule, m.Holding.Held = "new", Held{From: 100} }, offsets.Range{Start: 100, End: 100}},
		{offsets.RuleChanged, func(f *Facts, _ *Mark) { f.Identity.Rule = "new" }, offsets.Range{}},
		{offsets.OffsetMoved, func(f *Facts, _ *Mark) { f.Committed.Offset = 110 }, offsets.Range{}},
		{offsets.OutputTruncated, func(f *Facts, _ *Mark) { f.Output.End = 40 }, offsets.Range{}},
	} {
		facts := holdingFacts(c.change)
		entry, concessions, err := Resolve(facts)
		if stop, stopped := errors.AsType[*offsets.Stop](err); c.replay == (offsets.Range{}) {
			if !stopped || stop.Cause != c.cause || strings.Contains(stop.WayOut, "resolve") {
				t.Errorf("%s is not refused: %v", c.cause, err)
			}
			continue
		}
		facts.Committed = entry
		if plan, err := Decide(facts); err != nil || len(concessions) != 1 || concessions[0].Cause != c.cause || plan.ReplayInput != c.replay {
			t.Errorf("%s gives %+v, and then a replay of %v, %v", c.cause, concessions, plan.ReplayInput, err)
		}
	}
}

func TestThinningOnlyDelaysAReadingTimeAndNotByMuch(t *testing.T) {
	const heldMs, commitMs = 300_000, 100
	var mark Mark
	for commit := int64(1); commit < 4*heldMs/commitMs; commit++ {
		mark.Input = commit
		mark.NoteRead(commit * commitMs)
		oldest := mark.Holding.From
		if delayMs := mark.ReadBy(oldest) - (oldest+1)*commitMs; delayMs < 0 || delayMs > heldMs/10 {
			t.Fatalf("offset %d counts as read %d ms later than it was", oldest, delayMs)
		}
		for mark.ReadBy(mark.Holding.From)+heldMs <= commit*commitMs {
			mark.Holding.From++
		}
	}
}

func TestAFullMarkFitsInACommit(t *testing.T) {
	const offset, timeMs = 999_999_999_999, 4_000_000_000_000
	at, id := offsets.Position{Input: offset, Output: offset}, strings.Repeat("i", 22)
	side := Side{strings.Repeat("t", 100), id, offset, offset, offset, &offsets.Range{Start: offset, End: offset}}
	mark := Mark{
		Identity: Identity{id, id, id, math.MaxInt16}, Position: at, Origin: at, Replayable: at, Generation: timeMs, Clock: timeMs, FirstClock: timeMs,
		Sides: []Side{side, side}, Owner: strings.Repeat("o", 90), CommittedMs: timeMs, Windows: []Window{{}},
		Holding: Holding{On: true, Held: Held{offset, timeMs, timeMs, offset}, Base: Base{at, timeMs}, Next: Base{at, timeMs}},
	}
	for i := range int64(100) {
		mark.Input++
		mark.NoteRead(timeMs + i)
		mark.SetWindow(1_000_000_000 + i)
		mark.Resolved = append(mark.Resolved[:min(len(mark.Resolved), MaxResolutions-1)], Resolution{offsets.SourceChanged, timeMs, offsets.Range{Start: offset, End: offset}})
	}
	if size := len(mark.String()); size > 4096 {
		t.Errorf("the mark has %d characters", size)
	}
}

func FuzzHeldNote(f *testing.F) {
	f.Add(AppendReleased((&Held{From: 7, Clock: -1}).AppendNote(nil), []byte("9")))
	f.Fuzz(func(t *testing.T, note []byte) {
		if held, ok := heldBefore(&offsets.Provenance{Note: note}); ok {
			if again, ok := heldBefore(&offsets.Provenance{Note: held.AppendNote(nil)}); !ok || again != held {
				t.Errorf("%q says %+v, and then %+v", note, held, again)
			}
		}
	})
}
