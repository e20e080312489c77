package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/wait"
)

// refreshEvery is how often idle partitions are committed again, since Kafka
// expires the offsets of fixed partitions even while they are being read.
const refreshEvery = time.Hour

// commit is one partition's part of a request.
type commit struct {
	*partition
	offset int64
	// answers counts the waiters that had asked when the offset was taken.
	answers int
}

// startCommitting starts the only goroutine that commits, so commits reach
// Kafka in order. The function that it returns waits for its end.
func (s *subscription) startCommitting() (stop func()) {
	if !s.offsetsInKafka() {
		return func() {}
	}
	return wait.Go(context.Background(), s.keepCommitting)
}

func (s *subscription) keepCommitting(ctx context.Context) {
	periodic, refresh := time.Tick(s.commitEvery), time.Tick(refreshEvery)
	for {
		all := false
		select {
		case <-ctx.Done():
			return
		case <-s.commitWanted:
		case <-periodic:
			s.locked(s.targetConfirmed)
		case <-refresh:
			all = true
		}
		for failures := 1; !s.commitOnce(all); failures++ {
			if !wait.Sleep(ctx, backOff(50*time.Millisecond, time.Second, failures)) {
				return
			}
		}
	}
}

// targetConfirmed makes the next commit cover all that is confirmed.
func (s *subscription) targetConfirmed() {
	for _, p := range s.partitions {
		p.target = p.position()
	}
}

// requestCommit needs the mutex, and room in result for the answer.
func (s *subscription) requestCommit(p *partition, result chan<- error) {
	s.targetConfirmed()
	p.waiters = append(p.waiters, result)
	s.commitWanted.send()
}

// commitOnce returns false if it should be tried again.
func (s *subscription) commitOnce(all bool) bool {
	var commits []commit
	s.locked(func() {
		for _, p := range s.partitions {
			if p.target != unknown && (all || p.target != p.committed || len(p.waiters) > 0) {
				commits = append(commits, commit{p, p.target, len(p.waiters)})
			}
		}
	})
	if len(commits) == 0 {
		return true
	}
	final, err := s.send(commits)
	if !final {
		s.Log.Info("cannot commit offsets; still trying", "error", err)
		return false
	}
	if err != nil {
		s.fail(err)
	}
	s.locked(func() {
		for _, c := range commits {
			if err == nil {
				c.committed = c.offset
			}
			if !c.released() {
				c.answer(c.answers, err)
			}
		}
	})
	s.progress.send()
	return true
}

func (s *subscription) send(commits []commit) (final bool, err error) {
	offsets := make([]kafka.TopicPartition, len(commits))
	for i, c := range commits {
		offsets[i] = c.at(c.offset)
	}
	results, err := s.client.CommitOffsets(offsets)
	if err == nil {
		err = firstError(results)
	}
	switch {
	case err == nil:
		return true, nil
	case len(s.Topics) == 0 && hasCode(err, kafka.ErrUnknownMemberID):
		return true, fmt.Errorf("committing offsets: %w: group %s has members that subscribe to topics; "+
			"give fixed partitions a group of their own", err, s.Group)
	}
	return isFatal(err) || hasCode(err, kafka.ErrUnknownTopicOrPart), fmt.Errorf("committing offsets: %w", err)
}
