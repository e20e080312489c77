package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
)

// CheckStopped fails if a process of the pipeline is in its group. One that is
// pinned cannot be seen; Reset fences it, and it stops.
func CheckStopped(ctx context.Context, stages pipeline.Stages) error {
	// The routers share a group.
	for _, s := range stages[max(len(stages)-2, 0):] {
		hosts, err := s.Client.MembersOf(ctx, s.Config.Name)
		if err != nil {
			return err
		}
		if len(hosts) > 0 {
			return fmt.Errorf("pipeline %s is running on %s; stop it first (a killed process counts until its session ends)", s.Config.Name, strings.Join(hosts, ", "))
		}
	}
	return nil
}

// Reset makes the chosen partitions begin a new generation at their next start. Deleting
// the group would not: the output's headers, the state topic, a store or a backup would each bring
// the old one back. The caller holds the lock on the state directory.
func Reset(ctx context.Context, stages pipeline.Stages) error {
	if err := stages.RenewIntermediate(ctx); err != nil {
		return err
	}
	for _, s := range stages {
		if err := resetStage(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func resetStage(ctx context.Context, s *pipeline.Session) error {
	if err := s.CreateSides(ctx); err != nil {
		return err
	}
	return s.EachChosen(ctx, 8, func(ctx context.Context, _ int, number int32) error {
		if err := resetPartition(ctx, s, number); err != nil {
			return fmt.Errorf("%w; run `dedup reset` again", inTopic(s, number, err))
		}
		return nil
	})
}

func resetPartition(ctx context.Context, s *pipeline.Session, number int32) error {
	err := commitFenced(ctx, s, number, true, func() (*mark.Commit, error) {
		// This comes first, since only the last mark may name the topic.
		if err := emptyStateTopics(ctx, s, number); err != nil {
			return nil, err
		}
		input, err := s.Cluster.Bounds(ctx, s.Config.Input, number)
		m := mark.ForReset(time.Now().UnixMilli())
		m.Input = input.Start
		return new(m.Commit()), err
	})
	if err != nil {
		return err
	}
	return s.Config.StoreDir(number).Erase()
}

func emptyStateTopics(ctx context.Context, s *pipeline.Session, number int32) error {
	last, err := s.Cluster.LastCommit(ctx, number)
	if err != nil {
		return err
	}
	state := s.Partition(number)
	defer state.Share.Release()
	return state.EmptyStateTopics(ctx, last.Mark())
}
