package decide

import (
	"errors"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

const (
	testWindowMs = 10_000
	testWallMs   = 1_000_000
)

var testIdentity = mark.Identity{InputID: "in", OutputID: "out", Rule: "rule", Partitions: 2}

// scene is a partition that has read input 0 to 99 and committed. Its output
// holds one header at each offset from 0 to 9, for inputs 0, 10 and so on, at
// clocks 1 s apart; the commit's marker is at 10.
type scene struct {
	Facts
	mark    mark.Mark
	headers map[int64]offsets.Provenance
	// former has the commits of other pipelines.
	former map[string]mark.Commit
	// found has the answers to the kinds of question that the headers cannot give.
	found map[Kind]Answer
}

func newScene() *scene {
	s := &scene{headers: map[int64]offsets.Provenance{}, found: map[Kind]Answer{}}
	s.Facts = Facts{
		Spec:     &stage.Spec{Definition: stage.Definition{WindowMs: testWindowMs}},
		Identity: testIdentity, WallMs: testWallMs, Input: offsets.Range{Start: 0, End: 200}, Output: offsets.Range{Start: 0, End: 11},
	}
	s.mark = s.newMark(offsets.Position{})
	for offset := range int64(10) {
		s.emit(offset, 10*offset, 1000*offset)
		s.mark.Tick(1000 * offset)
	}
	s.mark.Position, s.mark.Marker, s.mark.Generation = offsets.Position{Input: 100, Output: 10}, true, 7
	s.commit()
	return s
}

func (s *scene) emit(at, source, clock int64) {
	s.headers[at] = offsets.Provenance{Hash: testIdentity.Hash(), Offset: source, Clock: clock}
	s.Output.End = max(s.Output.End, at+2)
}

func (s *scene) commit() { s.Committed = mark.Commit{Offset: s.mark.Input, Metadata: s.mark.String()} }

// keepStore gives the scene a store that reflects the commit.
func (s *scene) keepStore() {
	stored := s.mark
	s.Stored = &stored
}

func (s *scene) find(from, to, step int64) *offsets.Provenance {
	for at := from; (to-at)*step > 0; at += step {
		if header, ok := s.headers[at]; ok && at >= s.Output.Start && at < s.Output.End {
			return &header
		}
	}
	return nil
}

// settle answers a decision's questions from the scene.
func settle[Result any](s *scene, decision func(Facts) (Result, error)) (Result, error) {
	for s.Answers = map[Question]Answer{}; ; {
		result, err := decision(s.Facts)
		q, asks := errors.AsType[Question](err)
		if !asks {
			return result, err
		}
		answer := Answer{Name: s.Spec.Name, Commit: s.former[q.Name], Header: s.find(q.Within.Start, q.Within.End, 1)}
		if q.Kind == LastHeader {
			answer.Header = s.find(q.Within.End-1, q.Within.Start-1, -1)
		}
		if found, given := s.found[q.Kind]; given {
			answer = found
		}
		s.Answers[q] = answer
	}
}

func (s *scene) plan(t *testing.T) Plan {
	t.Helper()
	plan, err := settle(s, Decide)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func (s *scene) cause() offsets.Cause {
	_, err := settle(s, Decide)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok {
		return stop.Cause
	}
	return ""
}
