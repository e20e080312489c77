package decide

import (
	"errors"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// holdingScene is a stage that has read 100 records and holds some from
// offset 60 on. Its disk is lost.
func holdingScene(change func(*Facts, *mark.Mark)) *scene {
	f := Facts{
		Spec: &stage.Spec{Definition: stage.Definition{HoldMs: 1}}, Identity: mark.Identity{InputID: "in", OutputID: "out", Rule: "rule", Partitions: 1},
		WallMs: 5, Input: offsets.Range{Start: 0, End: 120}, Output: offsets.Range{Start: 0, End: 50},
	}
	m := f.newMark(offsets.Position{})
	m.Position, m.Holding.Held, m.Holding.Base = offsets.Position{Input: 100, Output: 50}, mark.Held{From: 60, Records: 7}, mark.Base{Position: offsets.Position{Input: 55, Output: 30}}
	change(&f, &m)
	f.Committed = mark.Commit{Offset: max(f.Committed.Offset, m.Oldest()), Metadata: m.String()}
	return &scene{Facts: f}
}

func TestALostStoreIsRebuiltFromTheOldestHeldRecord(t *testing.T) {
	plan, err := settle(holdingScene(func(f *Facts, _ *mark.Mark) { f.Input.Start, f.Output.Start = 60, 30 }), Decide)
	if err != nil || plan.ReplayInput != (offsets.Range{Start: 60, End: 100}) || plan.ReplayOutput != (offsets.Range{Start: 30, End: 50}) || plan.Resume.Input != 100 {
		t.Errorf("the plan is %+v, %v", plan, err)
	}
}

func TestResolvingTheStopsOfAStageThatHolds(t *testing.T) {
	for _, c := range []struct {
		cause  offsets.Cause
		change func(*Facts, *mark.Mark)
		// replay is empty, and not zero, if all is given up; zero if that is refused.
		replay offsets.Range
	}{
		{offsets.InputDeleted, func(f *Facts, _ *mark.Mark) { f.Input.Start = 70 }, offsets.Range{Start: 70, End: 100}},
		{offsets.InputDeleted, func(f *Facts, _ *mark.Mark) { f.Input.Start = 110 }, offsets.Range{Start: 110, End: 110}},
		{offsets.OutputDeleted, func(f *Facts, _ *mark.Mark) { f.Output.Start = 40 }, offsets.Range{Start: 60, End: 100}},
		{offsets.InputRecreated, func(f *Facts, _ *mark.Mark) { f.Identity.InputID, f.Input = "new", offsets.Range{Start: 3, End: 9} }, offsets.Range{Start: 3, End: 3}},
		{offsets.RuleChanged, func(f *Facts, m *mark.Mark) { f.Identity.Rule, m.Holding.Held = "new", mark.Held{From: 100} }, offsets.Range{Start: 100, End: 100}},
		{offsets.RuleChanged, func(f *Facts, _ *mark.Mark) { f.Identity.Rule = "new" }, offsets.Range{}},
		{offsets.OffsetMoved, func(f *Facts, _ *mark.Mark) { f.Committed.Offset = 110 }, offsets.Range{}},
		{offsets.OutputTruncated, func(f *Facts, _ *mark.Mark) { f.Output.End = 40 }, offsets.Range{}},
	} {
		s := holdingScene(c.change)
		remedy, err := settle(s, Resolve)
		losses := remedy.Losses
		if stop, stopped := errors.AsType[*offsets.Stop](err); c.replay == (offsets.Range{}) {
			if !stopped || stop.Cause != c.cause || strings.Contains(stop.WayOut, "resolve") {
				t.Errorf("%s is not refused: %v", c.cause, err)
			}
			continue
		}
		s.Committed = remedy.Commit
		if plan, err := settle(s, Decide); err != nil || len(losses) != 1 || losses[0].Cause != c.cause || plan.ReplayInput != c.replay {
			t.Errorf("%s gives %+v, and then a replay of %v, %v", c.cause, losses, plan.ReplayInput, err)
		}
	}
}

func TestDedupTakesOverFromAStageThatHoldsWithItsOwnWindow(t *testing.T) {
	s := holdingScene(func(f *Facts, m *mark.Mark) {
		f.Spec, f.Identity.Rule, m.Holding.Held = &stage.Spec{Definition: stage.Definition{WindowMs: 1000}}, "new", mark.Held{From: 100}
	})
	remedy, err := settle(s, Resolve)
	if m := remedy.Commit.Mark(); err != nil || m.Holding.On || m.Window(m.Input) != (mark.Window{From: 100, LengthMs: 1000, Floor: mark.NoHorizon}) {
		t.Errorf("the mark is %v, %v", m, err)
	}
}

func TestDeletedDeadLettersAreAStopAlsoInTheTopicOfSupersededRecords(t *testing.T) {
	for deadLetters, stops := range map[string]bool{"side": true, "": false} {
		s := holdingScene(func(f *Facts, m *mark.Mark) {
			f.Spec.Supersedes, f.Spec.Reports, f.Spec.DeadLetters = true, "side", deadLetters
			m.Sides = []mark.Side{{Topic: "side", Base: 10, End: 30}}
		})
		s.found = map[Kind]Answer{SideStart: {Offset: 20}}
		if _, err := settle(s, Decide); (mark.StopIn(err) != nil) != stops {
			t.Errorf("with the dead-letter topic %q, the result is %v", deadLetters, err)
		}
	}
}
