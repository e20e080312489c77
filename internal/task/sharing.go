package task

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// handOverWait bounds a hand-over. After that the next owner fences the shared producer,
// which is as safe, but costs its other partitions a recovery.
const handOverWait = 3 * time.Second

// sharedTransactions writes through a seat. A batch then lasts until the producer asks
// for the offsets, and may span several transactions.
type sharedTransactions struct {
	*attempt
	seat *shared.Seat
	// unwatch ends the watch for the loss of the partition.
	unwatch func() bool
}

// takeSeat returns nil if the partition is to keep its own producer.
func (t *Task) takeSeat(ctx context.Context) (*shared.Seat, error) {
	if t.options.Shared == nil || t.apart.lasts > 0 { //rule:keep-apart
		return nil, nil
	}
	seat, err := t.options.Shared.Seat(ctx, t.state.Number)
	if errors.Is(err, shared.ErrUnavailable) {
		return nil, nil
	}
	return seat, err
}

// moveTo replaces the partition's own producer. A committed mark must name the seat's.
func (a *attempt) moveTo(ctx context.Context, seat *shared.Seat) {
	a.producer.Close()
	a.producer = seat
	a.transactions = &sharedTransactions{attempt: a, seat: seat, unwatch: context.AfterFunc(ctx, func() { abortIfLost(ctx, seat) })}
	seat.OnCall(a.task.interrupt)
}

// abortIfLost ends the shared producer, since a member loses all its partitions at once.
func abortIfLost(ctx context.Context, seat *shared.Seat) {
	if cause := context.Cause(ctx); errors.Is(cause, ErrLost) { //rule:loss-ends-shared
		seat.Abort(cause)
	}
}

func (s *sharedTransactions) sharedName() string { return s.seat.Name() }

func (s *sharedTransactions) mayStep(ctx context.Context) (bool, error) {
	if s.topics.noInputID { //rule:hold-without-ids
		// Only the task's own commit would notice that the input is another.
		s.seat.Hold()
	}
	room := s.seat.AwaitRoom(ctx, !s.input.drained, holdingWait)
	return room, s.noteRefusal(s.seat.Err())
}

func (s *sharedTransactions) stepped() { s.seat.Offer(s.input.behind) }

func (s *sharedTransactions) untilDue() time.Duration {
	if s.seat.Called() || s.task.accessWanted.Load() > 0 {
		return 0
	}
	// The wall clock releases held records only from a committed position.
	if _, dueMs := s.stage.Holding(s.mark); dueMs <= s.state.WallMs() {
		return s.task.options.CommitInterval - time.Since(s.last.began)
	}
	return idleWait
}

func (s *sharedTransactions) precede(context.Context) error {
	s.seat.Precede()
	return nil
}

func (s *sharedTransactions) sendFirst(ctx context.Context, topic string, records []stream.Record) error {
	return s.seat.SendFirst(ctx, topic, records)
}

func (s *sharedTransactions) undecided(_ context.Context, topic string) (offsets.Range, error) {
	return s.seat.Undecided(topic)
}

// awaitCommit has nothing to do, since a seat's Commit reads the offset back.
func (*sharedTransactions) awaitCommit(context.Context, mark.Commit) error { return nil }

// release hands the partition over, however the attempt has ended. It commits the last
// mark again, without the producer's name. Records that were committed after that mark
// are found by their headers.
func (s *sharedTransactions) release(ctx context.Context) {
	defer s.unwatch()
	abortIfLost(ctx, s.seat)
	if errors.Is(s.seat.Err(), shared.ErrSuspect) {
		s.task.apart.until = s.mark.Input //rule:prove-alone
	}
	if s.seat.Ended() { //rule:hand-over
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handOverWait)
	defer cancel()
	err := s.checkLastCommit(ctx)
	if err == nil {
		err = s.seat.Leave(ctx, s.last.Mark().Commit())
	}
	if err != nil && !errors.Is(err, kafka.ErrFenced) && !errors.Is(err, shared.ErrTopicChanged) {
		s.state.Log.Warn("the partition was not handed over cleanly, so its next owner will fence the shared producer", "error", err)
	}
}
