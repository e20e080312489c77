package mark

import (
	"errors"
	"testing"

	"example.com/kafka-dedup/offsets"
)

const (
	testWindowMs = 10_000
	testWallMs   = 1_000_000
)

var testIdentity = Identity{InputID: "in", OutputID: "out", Rule: "rule", Partitions: 2}

// scene is a partition that has read input 0 to 99 and committed. Its output
// holds one header at each offset from 0 to 9, for inputs 0, 10 and so on, at
// clocks 1 s apart; the commit's marker is at 10.
type scene struct {
	Facts
	mark    Mark
	headers map[int64]offsets.Provenance
}

func newScene() *scene {
	s := &scene{headers: map[int64]offsets.Provenance{}}
	s.Facts = Facts{
		Identity: testIdentity, WindowMs: testWindowMs, WallMs: testWallMs, Input: offsets.Range{Start: 0, End: 200}, Output: offsets.Range{Start: 0, End: 11},
		Begin:          func() (offsets.Range, error) { return offsets.Range{Start: s.Input.Start, End: s.Input.Start}, nil },
		SiblingsWriter: func() (string, error) { return s.Name, nil },
		First:          func(r offsets.Range) (*offsets.Provenance, error) { return s.find(r.Start, r.End, 1), nil },
		Last:           func(r offsets.Range) (*offsets.Provenance, error) { return s.find(r.End-1, r.Start-1, -1), nil },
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

func (s *scene) commit() { s.Committed = Commit{s.mark.Input, s.mark.String()} }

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

func (s *scene) plan(t *testing.T) Plan {
	t.Helper()
	plan, err := Decide(s.Facts)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func (s *scene) cause() offsets.Cause {
	_, err := Decide(s.Facts)
	if stop, ok := errors.AsType[*offsets.Stop](err); ok {
		return stop.Cause
	}
	return ""
}
