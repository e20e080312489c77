package decide

import (
	"errors"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

func TestEachStopHasAWayOut(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*scene)
		cause   offsets.Cause
		input   int64
		skipped offsets.Range
	}{
		"a recreated input": {func(s *scene) {
			s.keepStore()
			s.Identity.InputID, s.Committed, s.Input = "new", mark.Commit{Offset: -1}, offsets.Range{Start: 0, End: 3}
		}, offsets.InputRecreated, 0, offsets.Range{}},
		"a recreated input and no store": {func(s *scene) { s.Identity.InputID, s.Committed = "new", mark.Commit{Offset: -1} }, offsets.SourceChanged, 0, offsets.Range{}},
		"a recreated output":             {func(s *scene) { s.keepStore(); s.Identity.OutputID, s.Output = "new", offsets.Range{} }, offsets.OutputRecreated, 100, offsets.Range{}},
		"a new rule after a torn batch":  {func(s *scene) { s.Identity.Rule = "new"; s.emit(11, 130, 9500) }, offsets.RuleChanged, 131, offsets.Range{}},
		"more partitions":                {func(s *scene) { s.keepStore(); s.Identity.Partitions = 3 }, offsets.PartitionsChanged, 100, offsets.Range{}},
		"a truncated input":              {func(s *scene) { s.keepStore(); s.Input.End = 60 }, offsets.InputTruncated, 60, offsets.Range{}},
		"a truncated output":             {func(s *scene) { s.keepStore(); s.Output.End = 5 }, offsets.OutputTruncated, 41, offsets.Range{}},
		"input deleted unread":           {func(s *scene) { s.keepStore(); s.Input.Start = 120 }, offsets.InputDeleted, 120, offsets.Range{Start: 100, End: 120}},
		"an offset moved forward":        {func(s *scene) { s.keepStore(); s.Committed = mark.Commit{Offset: 150} }, offsets.OffsetMoved, 150, offsets.Range{Start: 100, End: 150}},
		"both topics deleted":            {func(s *scene) { s.Output.Start, s.Input.Start = 4, 20 }, offsets.OutputDeleted, 100, offsets.Range{}},
		"a compacted input":              {func(s *scene) { s.Output.Start, s.InputCompacted = 4, true }, offsets.OutputDeleted, 100, offsets.Range{}},
		"output deleted past the commit": {func(s *scene) { s.keepStore(); s.Output = offsets.Range{Start: 15, End: 15} }, offsets.OutputDeleted, 100, offsets.Range{}},
		"learned ids lost": {func(s *scene) {
			s.mark.Learned, s.mark.Origin.Input, s.Input.Start = mark.Learned{Range: offsets.Range{Start: 0, End: 5}}, 5, 3
			s.commit()
		}, offsets.LearnedLost, 100, offsets.Range{}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.change(s)
			if cause := s.cause(); cause != test.cause {
				t.Fatalf("the cause is %q", cause)
			}
			losses := s.resolve(t)
			if first := losses[0]; first.Cause != test.cause || first.Skipped != test.skipped || first.GivesUp == "" {
				t.Errorf("the losses are %+v", losses)
			}
			if resume := s.plan(t).Resume; resume.Input != test.input || len(resume.Resolved) != len(losses) {
				t.Errorf("resumes at %s", &resume)
			}
		})
	}
}

func TestAResolutionTellsOfRecordsThatItMaySendAgain(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"another output":      func(s *scene) { s.Identity.OutputID, s.Output = "new", offsets.Range{} },
		"a router's new rule": func(s *scene) { s.Identity.Rule, s.Spec.Routes = "new", true },
	} {
		for _, shared := range []string{"", "crashed"} {
			s := newScene()
			s.Committed = s.mark.CommitNaming(shared)
			change(s)
			if givesUp := s.resolve(t)[0].GivesUp; strings.Contains(givesUp, "from offset 100 on may have been sent") != (shared != "") {
				t.Errorf("%s, after a mark that names %q: %s", name, shared, givesUp)
			}
		}
	}
}

// resolve commits what Resolve returns, which must give something up.
func (s *scene) resolve(t *testing.T) []Loss {
	t.Helper()
	remedy, err := settle(s, Resolve)
	if err != nil || len(remedy.Losses) == 0 {
		t.Fatalf("got %v and %v", remedy, err)
	}
	s.mark, s.Committed = *remedy.Commit.Mark(), remedy.Commit
	return remedy.Losses
}

func TestAResolutionDoesNotCoverTheNextFault(t *testing.T) {
	s := newScene()
	s.keepStore()
	for start := int64(110); start < 200; start += 10 {
		s.Input.Start = start
		if skipped := s.resolve(t)[0].Skipped; skipped != (offsets.Range{Start: start - 10, End: start}) {
			t.Fatalf("skipped %v", skipped)
		}
	}
	if len(s.mark.Resolved) != mark.MaxResolutions {
		t.Errorf("the mark holds %d resolutions", len(s.mark.Resolved))
	}
}

func TestABlockingRecordIsSkippedOnce(t *testing.T) {
	s := newScene()
	s.mark.Blocked = offsets.RecordRefused
	s.commit()
	if resume := s.plan(t).Resume; resume.Input != 100 || resume.Blocked != "" {
		t.Errorf("a restart should try the record again, but resumes at %s", &resume)
	}
	s.resolve(t)
	if again, err := settle(s, Resolve); s.mark.Input != 101 || len(again.Losses) > 0 || err != nil {
		t.Errorf("stands at %d, and then resolves %v, %v", s.mark.Input, again, err)
	}
}

func TestAnUnknownFormatCannotBeResolved(t *testing.T) {
	s := newScene()
	s.Committed.Metadata = "dedup/99 {}"
	_, err := settle(s, Resolve)
	if stop, ok := errors.AsType[*offsets.Stop](err); !ok || stop.Cause != offsets.UnknownFormat {
		t.Errorf("got %v", err)
	}
}

func TestANewRuleDoesNotHideDeletedOutput(t *testing.T) {
	s := newScene()
	s.Identity.Rule, s.Output = "new", offsets.Range{Start: 15, End: 15}
	losses := s.resolve(t)
	if len(losses) < 2 || !strings.Contains(losses[0].GivesUp, "a second time") || losses[1].Cause != offsets.RuleChanged {
		t.Errorf("the losses are %+v", losses)
	}
}

func TestAStoreOfTheOldOutputDoesNotRepeatWhatTheNewOneHolds(t *testing.T) {
	s := newScene()
	s.keepStore()
	s.Identity.OutputID, s.Committed = "new", mark.Commit{Offset: -1}
	s.emit(11, 150, 9500)
	s.resolve(t)
	if plan := s.plan(t); plan.Resume.Input != 151 || plan.Learn.End != 151 {
		t.Errorf("learns %v and resumes at %s", plan.Learn, &plan.Resume)
	}
}

func TestHeadersOfAnEarlierInputSkipNothingOfTheNewOne(t *testing.T) {
	s := newScene()
	s.Spec.Start.Learn, s.Committed = true, mark.Commit{Offset: -1}
	s.headers[0] = offsets.Provenance{Hash: "earlier", Offset: 150}
	if resume := s.plan(t).Resume; resume.Input != 91 {
		t.Errorf("resumes at %s", &resume)
	}
}

func TestAResolveKeepsTheTalliesOfAnUnchangedOutput(t *testing.T) {
	for cause, test := range map[offsets.Cause]struct {
		change  func(*scene)
		tallies int
	}{
		offsets.InputDeleted:    {func(s *scene) { s.Input.Start = 120 }, 1},
		offsets.OutputTruncated: {func(s *scene) { s.Output.End = 5 }, 0},
		offsets.OutputRecreated: {func(s *scene) { s.Identity.OutputID, s.Output = "new", offsets.Range{} }, 0},
	} {
		s := newScene()
		s.mark.Tallies = []mark.Tally{{Records: 10}}
		s.commit()
		test.change(s)
		s.resolve(t)
		if tallies := s.plan(t).Resume.Tallies; len(tallies) != test.tallies {
			t.Errorf("after %s, the tallies are %v", cause, tallies)
		}
	}
}

func TestATakeoverInheritsTheMark(t *testing.T) {
	s := newScene()
	s.mark.Compacted = 10
	s.commit()
	former := s.Committed
	for at, header := range s.headers {
		header.Pipeline = "old"
		s.headers[at] = header
	}
	s.Spec.Name, s.Committed = "new", mark.Commit{Offset: -1}
	s.former = map[string]mark.Commit{"old": former}
	s.resolve(t)
	if plan := s.plan(t); plan.Resume.Input != 100 || plan.Resume.Former != "old" || plan.ReplayInput.Len() != 100 {
		t.Errorf("input offsets %v replace the compacted output, on the way to %s", plan.ReplayInput, &plan.Resume)
	}
}

func TestANewRuleOfARouterShowsThatIDsMove(t *testing.T) {
	s := newScene()
	s.Spec.Routes, s.Identity.Rule = true, "new"
	if losses := s.resolve(t); !strings.Contains(losses[0].GivesUp, "other partitions") {
		t.Errorf("got %+v", losses)
	}
}
