package decide

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// newStateScene has a whole chain at offsets 10 to 19 of its state topic, and no store.
func newStateScene() *scene {
	s := newScene()
	s.State = StateTopic{Name: "state", ID: "id", Range: offsets.Range{Start: 10, End: 21}}
	s.mark.Sent = &offsets.Range{}
	s.mark.State = mark.State{
		Topic: "state", ID: "id", Chain: 5, Epoch: 5, Last: mark.Link{Epoch: 5, Number: 9, Parts: 1}, End: 20,
		Base: mark.Point{End: 10, Number: 4}, Whole: true,
	}
	return s
}

// keepOldStore gives the scene a store that lacks the last two entries.
func (s *scene) keepOldStore() {
	s.keepStore()
	s.Stored.Position = offsets.Position{Input: 71, Output: 8}
	s.Stored.Marker, s.Stored.State.End, s.Stored.State.Last.Number = false, 16, 7
}

func (s *scene) edit() { s.mark.NoteEdit(mark.Edit{Kind: mark.Forget, IDs: 1}, 9000) }

// outcome is what a test expects of a decision.
type outcome struct {
	stop                 offsets.Cause
	state, input, output offsets.Range
	discard, dropsChain  bool
}

func (s *scene) outcome(t *testing.T) (got outcome) {
	t.Helper()
	if got.stop = s.cause(); got.stop != "" {
		return got
	}
	plan := s.plan(t)
	// What lies at the commit's own marker is no record.
	if plan.ReplayOutput.End <= plan.From.NextOutput() {
		plan.ReplayOutput = offsets.Range{}
	}
	got = outcome{"", plan.ReplayState, plan.ReplayInput, plan.ReplayOutput, plan.Discard, !plan.Resume.State.Chained()}
	for _, part := range []*offsets.Range{&got.state, &got.input, &got.output} {
		if part.Empty() {
			*part = offsets.Range{}
		}
	}
	return got
}

type stateCase struct {
	change func(*scene)
	want   outcome
}

func runStateCases(t *testing.T, cases map[string]stateCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			s := newStateScene()
			if test.change(s); s.Committed.Offset >= 0 {
				s.commit()
			}
			if got := s.outcome(t); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
			s.expectEachAnswerIsAwaited(t)
		})
	}
}

func span(start, end int64) offsets.Range { return offsets.Range{Start: start, End: end} }

func TestWhatTheStateTopicGives(t *testing.T) {
	fromBase, fromOutput := outcome{state: span(10, 20)}, outcome{output: span(0, 11), dropsChain: true}
	laterHead := func(s *scene) {
		head := s.mark
		head.State.Last.Number, head.State.End, s.State.End = 10, 22, 25
		s.found[LastHead] = Answer{Mark: &head}
	}
	runStateCases(t, map[string]stateCase{
		"a current store reads nothing":          {(*scene).keepStore, outcome{}},
		"an old store reads what it lacks":       {(*scene).keepOldStore, outcome{state: span(16, 20)}},
		"a lost disk reads from the base":        {func(*scene) {}, fromBase},
		"it needs neither input nor output":      {func(s *scene) { s.Input.Start, s.Output.Start = 100, 11 }, fromBase},
		"a store behind the topic is replaced":   {func(s *scene) { s.keepOldStore(); s.Stored.State.End = 8 }, outcome{state: span(10, 20), discard: true}},
		"so is one of another chain":             {func(s *scene) { s.keepOldStore(); s.Stored.State.Chain = 4 }, outcome{state: span(10, 20), discard: true}},
		"a tail comes from the output":           {func(s *scene) { s.keepStore(); s.emit(11, 130, 9500) }, outcome{output: span(11, 13)}},
		"a deleted topic leaves the output":      {func(s *scene) { s.State = StateTopic{Name: "state"} }, fromOutput},
		"so does a recreated one":                {func(s *scene) { s.State.ID = "new" }, fromOutput},
		"or one cut at its start":                {func(s *scene) { s.State.Start = 11 }, fromOutput},
		"or at its end":                          {func(s *scene) { s.State.End = 19 }, fromOutput},
		"or found damaged":                       {func(s *scene) { s.mark.State.Damaged = 15 }, fromOutput},
		"or not yet whole":                       {func(s *scene) { s.mark.State.Whole = false }, fromOutput},
		"a cut topic still serves a later store": {func(s *scene) { s.keepOldStore(); s.State.Start = 16 }, outcome{state: span(16, 20)}},
		"but not one that was half loaded": {
			func(s *scene) { s.keepOldStore(); s.State.Start, s.Stored.State.Partial = 16, true }, outcome{output: span(0, 11), discard: true, dropsChain: true}},
		"with no other source, it stops": {func(s *scene) { s.State.ID, s.Input.Start, s.Output.Start = "new", 100, 11 }, outcome{stop: offsets.OutputDeleted}},
		"an edit that is lost stops":     {func(s *scene) { s.keepOldStore(); s.edit(); s.State.ID = "new" }, outcome{stop: offsets.StateLost}},
		"unless the store has it":        {func(s *scene) { s.edit(); s.keepStore(); s.State.ID = "new" }, outcome{dropsChain: true}},
		"or it has expired":              {func(s *scene) { s.edit(); s.mark.Tick(19_000); s.State.ID = "new" }, fromOutput},
		"the input then fills a gap":     {func(s *scene) { s.mark.Tick(11_500); s.State.ID, s.Output.Start = "new", 4 }, outcome{input: span(0, 40), output: span(4, 11), dropsChain: true}},
		"but not over an edit, however old": {
			func(s *scene) {
				s.mark.NoteEdit(mark.Edit{Kind: mark.Forget, IDs: 1}, 1000)
				s.mark.Tick(11_500)
				s.State.ID, s.Output.Start = "new", 4
			}, outcome{stop: offsets.OutputDeleted}},
		"the last head replaces lost offsets":    {func(s *scene) { laterHead(s); s.Committed = mark.Commit{Offset: -1} }, outcome{state: span(10, 22)}},
		"also where there is an older store":     {func(s *scene) { laterHead(s); s.keepOldStore(); s.Committed = mark.Commit{Offset: -1} }, outcome{state: span(16, 22)}},
		"and a commit that someone has put back": {laterHead, outcome{state: span(10, 22)}},
	})
}

// newPreloadedScene has had an edit, and no run.
func newPreloadedScene() *scene {
	s := newStateScene()
	state := s.mark.State
	s.mark, s.Output.End = s.newMark(offsets.Position{}), 0
	s.mark.State, s.mark.Unstarted, s.mark.Generation = state, true, 7
	s.mark.NoteEdit(mark.Edit{Kind: mark.Remember, IDs: 1}, 9000)
	clear(s.headers)
	s.commit()
	return s
}

func TestAnEditBeforeTheFirstRunNeedsNoRecord(t *testing.T) {
	s := newPreloadedScene()
	// Another system is writing to the output.
	s.Editing, s.Input.Start, s.Output = true, 50, span(20, 30)
	if got, want := s.outcome(t), (outcome{state: span(10, 20)}); got != want || !s.plan(t).Resume.Unstarted {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestPreloadedIDsHideNoRun(t *testing.T) {
	s := newPreloadedScene()
	s.emit(0, 130, 9500)
	if resume := s.plan(t).Resume; resume.Input != 131 || resume.Unstarted {
		t.Errorf("after input offset 130 was sent, the partition resumes at %+v", resume)
	}
	s.headers[0] = offsets.Provenance{Pipeline: "other", Hash: testIdentity.Hash(), Offset: 130}
	if cause := s.cause(); cause != offsets.OtherPipeline {
		t.Fatalf("after a run under another name, the stop is %q", cause)
	}
	former := s.newMark(offsets.Position{})
	former.Position = offsets.Position{Input: 140, Output: 2}
	s.former = map[string]mark.Commit{"other": former.Commit()}
	if loss := s.resolve(t)[0]; !strings.Contains(loss.GivesUp, "preloaded") || s.plan(t).Resume.Input != 140 {
		t.Errorf("the takeover gives up %s, and resumes at %d", loss.GivesUp, s.plan(t).Resume.Input)
	}
}

// The offsets had expired and the output was empty, so to another machine the partition looked new.
func TestPreloadedIDsHideNoStore(t *testing.T) {
	ran := newScene().mark
	ran.Generation, ran.CommittedMs = 3, 1
	preloaded := func(change func(*scene)) *scene {
		s := newPreloadedScene()
		s.Output, s.Stored = span(11, 11), new(ran)
		s.mark.Origin.Output, s.mark.Output, s.mark.CommittedMs = 11, 11, 2
		s.commit()
		change(s)
		return s
	}
	for name, change := range map[string]func(*scene){
		"a run":           func(*scene) {},
		"another edit":    func(s *scene) { s.Editing = true },
		"no offset again": func(s *scene) { s.Committed, s.found[LastHead] = mark.Commit{Offset: -1}, Answer{Mark: new(s.mark)} },
	} {
		s := preloaded(change)
		if cause := s.cause(); cause != offsets.StateLost {
			t.Fatalf("%s: the stop is %q, and the plan %+v", name, cause, s.plan(t))
		}
		if loss, plan := s.resolve(t)[0], s.plan(t); !strings.Contains(loss.GivesUp, "preloaded") || plan.Discard || plan.Resume.Input != ran.Input {
			t.Errorf("%s: it gives up %s, and then the plan is %+v", name, loss.GivesUp, plan)
		}
	}
	if plan := preloaded(func(s *scene) { s.mark.ResetMs = 2; s.commit() }).plan(t); !plan.Discard || plan.Resume.Input != 0 {
		t.Errorf("after a reset, the plan is %+v", plan)
	}
}

func TestARewriteBeginsAgainIfItsFirstPiecesAreGone(t *testing.T) {
	for start, goesOn := range map[int64]bool{14: true, 15: false} {
		s := newStateScene()
		s.mark.State.Rewrite, s.State.Start = &mark.Rewrite{From: mark.Point{End: 14}}, start
		s.keepStore()
		s.commit()
		if state := s.plan(t).Resume.State; state.Whole || (state.Rewrite != nil) != goesOn {
			t.Errorf("with the topic cut at offset %d, the state is %+v", start, state)
		}
	}
}

func TestATailThatMayHaveLostRecords(t *testing.T) {
	stop := outcome{stop: offsets.OutputDeleted}
	// crashed leaves five offsets after the commit, at which a reader finds nothing.
	crashed := func(guard mark.Guard, announced bool, shape Answer, more func(*scene)) func(*scene) {
		return func(s *scene) {
			s.mark.State.Guard, s.mark.CommittedMs, s.OutputCompacted, s.TombstoneMs = guard, testWallMs-1000, guard != mark.AgainstRetention, 2000
			s.Output.End, s.State.End = 16, 23
			s.found[Announcement], s.found[Shape] = Answer{Found: announced}, shape
			s.keepStore()
			more(s)
		}
	}
	asIs, deleted := func(*scene) {}, func(s *scene) { s.Output.Start = 16 }
	torn := func(run offsets.Range, unbroken bool, more func(*scene)) func(*scene) {
		return crashed(mark.AgainstCompaction, true, Answer{}, func(s *scene) {
			s.emit(14, 130, 9500)
			s.found[Run] = Answer{Found: unbroken, Run: run, Header: new(s.headers[14])}
			more(s)
		})
	}
	runStateCases(t, map[string]stateCase{
		"nothing was announced":               {crashed(mark.AgainstCompaction, false, Answer{Gaps: true, Foreign: true}, asIs), outcome{}},
		"nor where retention has passed":      {crashed(mark.AgainstRetention, false, Answer{}, deleted), outcome{}},
		"announced output is deleted":         {crashed(mark.AgainstRetention, true, Answer{}, deleted), stop},
		"silence needs a guard":               {crashed("", false, Answer{}, deleted), stop},
		"and the same topic":                  {crashed(mark.AgainstRetention, false, Answer{}, func(s *scene) { deleted(s); s.State.ID = "new" }), stop},
		"all offsets hold aborted records":    {crashed("", false, Answer{}, asIs), outcome{}},
		"a gap may have been a tombstone":     {crashed("", false, Answer{Gaps: true}, asIs), stop},
		"but not while tombstones are kept":   {crashed("", false, Answer{Gaps: true}, func(s *scene) { s.TombstoneMs += 2 }), outcome{}},
		"another producer may have had a key": {crashed("", false, Answer{Foreign: true}, asIs), stop},
		"a tail shows that heads are lost": {torn(span(11, 12), false, func(s *scene) {
			s.Output.End, s.found[Announcement], s.found[Shape] = 18, Answer{}, Answer{Foreign: true}
		}), stop},
		"an unbroken tail gives its ids":  {torn(span(11, 15), true, asIs), outcome{output: span(11, 16)}},
		"one with a hole needs the input": {torn(span(11, 12), false, asIs), outcome{input: span(100, 131)}},
		"so does one that begins late":    {torn(span(12, 15), true, asIs), outcome{input: span(100, 131)}},
		"and without that, it stops":      {torn(span(11, 12), false, func(s *scene) { s.Input.Start = 131 }), stop},
	})
}

func TestWhenTheOutputAloneServes(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*scene)
		want   bool
	}{
		"it has every record":       {func(*scene) {}, true},
		"it lacks only expired ids": {func(s *scene) { s.Output.Start = 4; s.mark.Tick(14_000) }, true},
		"it lacks live ids":         {func(s *scene) { s.Output.Start = 4 }, false},
		"it was compacted":          {func(s *scene) { s.mark.NoteOutputCompacted(10) }, false},
		"an edit is in the window":  {(*scene).edit, false},
	} {
		s := newStateScene()
		test.change(s)
		s.commit()
		if serves, err := settle(s, OutputServes); serves != test.want || err != nil {
			t.Errorf("%s: got %v, %v", name, serves, err)
		}
	}
}

func TestAResolutionGivesUpAChainWithTheWrongIDs(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"a new rule":         func(s *scene) { s.Identity.Rule = "new" },
		"a truncated output": func(s *scene) { s.Output.End = 5 },
	} {
		s := newStateScene()
		s.commit()
		change(s)
		s.resolve(t)
		if plan := s.plan(t); !plan.ReplayState.Empty() || plan.Resume.State.Chained() || !plan.Resume.State.On() {
			t.Errorf("after %s, the plan is %+v", name, plan)
		}
	}
}
