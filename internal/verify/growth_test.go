package verify

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

// acceptGrowth adds a partition, which takes in some ids. The old ones take in none.
func (s *scene) acceptGrowth(takenIn string) {
	s.t.Helper()
	added := s.partitions
	s.grow(added + 1)
	expect.NoError(s.t, s.Grow("p-state", s.partitions))
	for partition := range added {
		m := must(mark.Parse(s.Offset("p", "in", partition).Metadata))(s.t)
		if m.Partitions = s.partitions; m.Added == 0 {
			m.Added = added
		}
		m.NoteResolution(mark.Resolution{Cause: offsets.PartitionsChanged, WallMs: s.wallMs.Load(), TookIn: true})
		s.SetOffset("p", "in", partition, m.Commit())
	}
	s.editOn(s.partition(added), mark.TakeIn, takenIn)
}

func TestGrowthExcusesOnlyCopiesThatWereBothJudgedAfterIt(t *testing.T) {
	s := newScene(t).withState()
	s.run("A B")
	s.send("C")
	s.acceptGrowth("A") // B should have been taken in too.
	s.run("")
	s.runOn(1, "A D")
	if s.expectGaps(""); !s.summary.Complete() {
		t.Errorf("the result has limits: %+v", s.summary)
	}
	s.runOn(1, "C")
	if given := s.expectGivenUp("", "partitions-changed"); given[0].Records != 1 || given[0].Topic != "out" {
		t.Errorf("got %+v", given)
	}
	s.runOn(1, "B")
	if s.expectGivenUp("repeated 3", "partitions-changed"); !strings.Contains(s.findings[0].Detail, "gained partitions") {
		t.Error(s.findings)
	}
}

func TestGrowthExcusesNothingLongAfterIt(t *testing.T) {
	s := newScene(t).withState()
	s.wallMs.Store(epochMs)
	s.run("A")
	s.acceptGrowth("A")
	s.wallMs.Add(2 * lateMs)
	s.run("B@3500 C@3700")
	s.runOn(1, "B@3500 C@3700")
	s.expectGivenUp("repeated 1", "partitions-changed")
}

func TestASecondGrowthNeitherEndsNorWidensTheExcuseOfTheFirst(t *testing.T) {
	s := newScene(t).withState()
	s.run("A")
	s.acceptGrowth("A")
	s.run("B")
	s.runOn(1, "B C")
	s.acceptGrowth("A B") // C should have been taken in too.
	s.runOn(1, "D")
	s.runOn(2, "A B D")
	if given := s.expectGivenUp("", "partitions-changed partitions-changed"); given[0].Records+given[1].Records != 2 {
		t.Errorf("got %+v", given)
	}
	s.runOn(2, "C")
	s.expect("repeated 3")
}

func TestFaultsOnAPartitionThatTookIDsIn(t *testing.T) {
	s := newScene(t)
	s.grow(2)
	s.withState().runOn(1, "A B")
	s.edit(mark.TakeIn, "A B")
	s.run("A C D")
	s.expectGaps("")
	s.insert(0, 0)
	s.expectGaps("repeated 0")
	s.rewrite("out", func(r records) records { return r[2:] })
	s.expectGaps("lost 1")

	// Without the entries, nothing tells that loss from the drop of an id that was taken in.
	s.DeleteTopic("p-state")
	s.CreateTopic("p-state", 2, kafka.Config{})
	s.expectGaps("", whyEditsGone, whyMaybeAdded)
}
