package shared

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
)

const unknownEnd = math.MaxInt64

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
	s.open, s.held, s.batchTopics, s.offset, s.dismissal, s.leaving = false, false, nil, nil, nil, true
	unlock()
	return s.await(ctx, func() bool { return !s.inRound })
}

// awaitDecided waits only up to the end of the task's own records, where that is known.
// Another producer's later transaction then does not hold it up.
func (s *Seat) awaitDecided(ctx context.Context) error {
	const askEvery = 20 * time.Millisecond
	for {
		if err := s.Err(); err != nil {
			return err
		}
		now, err := s.producer.undecided(ctx, s.feed.cluster, slices.Collect(maps.Keys(s.written)))
		if err != nil {
			return err
		}
		for at, undecided := range now {
			if s.written[at] = min(s.written[at], undecided.End); undecided.Start >= s.written[at] {
				delete(s.written, at)
			}
		}
		if len(s.written) == 0 {
			return nil
		}
		if !wait.Sleep(ctx, askEvery) {
			return ctx.Err()
		}
	}
}
