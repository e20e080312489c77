package decide

import (
	"errors"
	"maps"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

func TestWhereAPartitionResumes(t *testing.T) {
	noCommit := mark.Commit{Offset: -1}
	for name, test := range map[string]struct {
		change                    func(*scene)
		input                     int64
		replayInput, replayOutput offsets.Range
		discard                   bool
	}{
		"a current store replays nothing": {change: (*scene).keepStore, input: 100},
		"a lost disk replays the output":  {change: func(*scene) {}, input: 100, replayOutput: offsets.Range{Start: 0, End: 11}},
		"records published without their offset are passed": {
			change: func(s *scene) { s.keepStore(); s.emit(11, 130, 9500) }, input: 131, replayOutput: offsets.Range{Start: 10, End: 13}},
		"so is one that lies where a marker was skipped": {
			change: func(s *scene) { s.keepStore(); s.emit(10, 130, 9500) }, input: 131, replayOutput: offsets.Range{Start: 10, End: 12}},
		"an offset that was set back is ignored": {
			change: func(s *scene) { s.keepStore(); s.Committed = mark.Commit{Offset: 5} }, input: 100},
		"with neither offset nor store, the output decides": {
			change: func(s *scene) { s.Committed = noCommit }, input: 91, replayOutput: offsets.Range{Start: 0, End: 11}},
		"a new pipeline passes over another's output": {
			change: func(s *scene) { s.Committed, s.Input.Start = noCommit, 40; clear(s.headers) }, input: 40},
		"the input replaces deleted output": {
			change: func(s *scene) { s.Output.Start = 4 }, input: 100, replayInput: offsets.Range{Start: 0, End: 40}, replayOutput: offsets.Range{Start: 4, End: 11}},
		"deleted output whose ids have expired is not missed": {
			change: func(s *scene) { s.Output.Start, s.Input.Start = 4, 90; s.emit(11, 110, 14_000) }, input: 111, replayOutput: offsets.Range{Start: 4, End: 13}},
		"a store of another generation is replaced": {
			change: func(s *scene) { s.keepStore(); s.Stored.Generation, s.Stored.Input = 1, 150 }, input: 100, replayOutput: offsets.Range{Start: 0, End: 11}, discard: true},
		"a reset forgets the store and the output": {
			change: func(s *scene) { s.keepStore(); s.mark = mark.ForReset(1); s.mark.Input = 50; s.commit() }, input: 0, discard: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.change(s)
			plan := s.plan(t)
			same := func(a, b offsets.Range) bool { return a == b || a.Empty() && b.Empty() }
			if plan.Resume.Input != test.input || plan.Discard != test.discard ||
				!same(plan.ReplayInput, test.replayInput) || !same(plan.ReplayOutput, test.replayOutput) {
				t.Errorf("got %+v", plan)
			}
		})
	}
}

func TestLearnedIDsAreLearnedAgainUntilTheyExpire(t *testing.T) {
	s := newScene()
	s.mark.Origin.Input, s.mark.Learned = 5, mark.Learned{Range: offsets.Range{Start: 1, End: 5}}
	s.commit()
	if plan := s.plan(t); plan.Learn != (offsets.Range{Start: 1, End: 5}) {
		t.Errorf("with the input there, learns %v", plan.Learn)
	}
	s.Input.Start = 2
	if cause := s.cause(); cause != offsets.LearnedLost {
		t.Errorf("with the input deleted, the cause is %q", cause)
	}
	s.emit(11, 110, testWindowMs)
	if plan := s.plan(t); !plan.Learn.Empty() {
		t.Errorf("a window later, learns %v", plan.Learn)
	}
}

func TestOnlyAnAddedPartitionIsStoppedByItsSibling(t *testing.T) {
	m, grown := newScene().mark, testIdentity
	grown.Partitions = 4
	if m.CheckSibling(testIdentity, 1) != nil || m.CheckSibling(grown, 1) != nil || m.CheckSibling(grown, 2) == nil {
		t.Error("partition 2, and only that, should stop")
	}
}

func TestAnOpenQuestionIsNeverTakenForAStop(t *testing.T) {
	s := newScene()
	s.keepStore()
	s.Output.Start = 4
	s.Stored.Position, s.Stored.Marker, s.Stored.Replayable.Input = offsets.Position{Input: 20, Output: 2}, false, 100
	if plan := s.plan(t); !plan.Discard || plan.ReplayInput != (offsets.Range{End: 40}) {
		t.Errorf("a rebuild that was cut short should begin again, but the plan is %+v", plan)
	}
	s.expectEachAnswerIsAwaited(t)
}

// expectEachAnswerIsAwaited follows a decision, and makes it again without each of its answers.
func (s *scene) expectEachAnswerIsAwaited(t *testing.T) {
	t.Helper()
	for q, answer := range maps.Clone(s.Answers) {
		delete(s.Answers, q)
		if _, err := Decide(s.Facts); !errors.Is(err, q) {
			t.Errorf("without the answer to %+v, the error is %v", q, err)
		}
		s.Answers[q] = answer
	}
}
