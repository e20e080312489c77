package simulation

import (
	"context"
	"testing"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/stream"
)

// renamed is the cluster of a process whose pipeline has many inputs. Its hooks may be nil.
type renamed struct {
	kafka.Cluster
	// stale makes the next LastCommit answer as a former coordinator might.
	stale bool
	// beforeOther is called once, before the other id is fenced.
	beforeOther func()
}

func (r *renamed) LastCommit(ctx context.Context, partition int32) (mark.Commit, error) {
	if r.stale {
		r.stale = false
		return mark.Commit{Offset: -1}, nil
	}
	return r.Cluster.LastCommit(ctx, partition)
}

func (r *renamed) FenceOther(ctx context.Context, partition int32) (kafka.Producer, error) {
	if before := r.beforeOther; before != nil {
		r.beforeOther = nil
		before()
	}
	return r.Cluster.FenceOther(ctx, partition)
}

func (s *scenario) rename(r *renamed) {
	r.Cluster = s.log.ClientByTopic(pipelineName, inputTopic)
	s.cluster.Cluster = r
}

// expectFenced has a former owner try to publish a record.
func (s *scenario) expectFenced(zombie interface {
	SendTo(context.Context, string, int32, []stream.Record) error
	Commit(context.Context) error
},
) {
	s.t.Helper()
	if ctx := s.t.Context(); zombie.SendTo(ctx, outputTopic, 0, make([]stream.Record, 1)) == nil && zombie.Commit(ctx) == nil {
		s.t.Error("a former owner can still commit")
	}
}

func TestAStaleAnswerLeavesNoOwnerOfTheOtherNaming(t *testing.T) {
	play(t, func(s *scenario) {
		s.expectToPass("a", "a")
		zombie, err := s.cluster.Fence(s.t.Context(), 0)
		s.must(err)
		s.rename(&renamed{stale: true})
		s.expectToPass("a b", "b")
		s.expectFenced(zombie)
	})
}

func TestAProducerThatIsNamedJustBeforeTheOtherFenceIsFenced(t *testing.T) {
	play(t, func(s *scenario) {
		s.expectToPass("a", "a")
		zombie, err := s.cluster.FenceShared(s.t.Context(), "late")
		s.must(err)
		s.rename(&renamed{beforeOther: func() { s.setCommitted(s.committed().Mark().CommitNaming("late")) }})
		if recoveries := s.run().Recoveries; recoveries != 1 {
			s.t.Errorf("it took %d recoveries", recoveries)
		}
		s.expectFenced(zombie)
	})
}

func TestTheSamePartitionOfAnotherInputIsNotFenced(t *testing.T) {
	play(t, func(s *scenario) {
		ctx := s.t.Context()
		neighbour, err := s.log.ClientByTopic(pipelineName, "other").Fence(ctx, 0)
		s.must(err)
		s.rename(&renamed{})
		s.expectToPass("a", "a")
		s.must(neighbour.Send(ctx, deadLetterTopic, make([]stream.Record, 1)), neighbour.Commit(ctx))
	})
}
