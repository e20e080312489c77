package shared

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
)

var errMidCommit = errors.New("the seat is in the middle of a commit")

// Leave drops what is queued, and commits a mark that names no producer. The partition's
// next owner then fences nobody, so the other seats are not disturbed. Only Close may follow.
//
// It first waits until all that the task has written is decided. Only this producer's id
// can end a transaction that hangs, so until then the mark must name it.
func (s *Seat) Leave(ctx context.Context, last mark.Commit) error {
	if err := s.withdraw(ctx); err != nil {
		return err
	}
	if err := s.awaitDecided(ctx); err != nil { //rule:decided-before-leaving
		return err
	}
	if err := s.SendOffset(ctx, last); err != nil {
		return err
	}
	return s.Commit(ctx)
}

// withdraw returns once no round has anything of the task.
func (s *Seat) withdraw(ctx context.Context) error {
	unlock := s.lock()
	if s.phase == taken || s.phase == flushed {
		unlock()
		return errMidCommit
	}
	s.dropQueue() //rule:nothing-after-leaving
	s.setPhase(writing)
	s.open, s.held, s.batchTopics, s.offset = false, false, nil, nil
	unlock()
	return s.await(ctx, func() bool { return !s.inRound })
}

func (s *Seat) awaitDecided(ctx context.Context) error {
	const askEvery = 20 * time.Millisecond
	var first ends
	for {
		if err := s.Err(); err != nil {
			return err
		}
		now, err := undecided(ctx, s.producer.options.Cluster, s.written)
		if err != nil {
			return err
		}
		if first == nil {
			first = now
		}
		decided := true
		for at, undecided := range now {
			decided = decided && undecided.Start >= first[at].End
		}
		if decided {
			return nil
		}
		if !wait.Sleep(ctx, askEvery) {
			return ctx.Err()
		}
	}
}
