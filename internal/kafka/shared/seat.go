package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// ErrSuspect is part of a seat's error if something that its task has sent may be why
// the transaction failed.
var ErrSuspect = errors.New("this partition was in the transaction")

// phase is how far a seat has got with a commit.
type phase int

const (
	writing phase = iota
	// called and late are writing, after the producer has asked for a commit. It no
	// longer waits for one that is late.
	called
	late
	// waiting lasts from Flush or Commit until a round has taken the seat.
	waiting
	taken
	// flushed lasts from the end of Flush until Commit, after which the seat is taken again.
	flushed
	// dismissed follows a change to the seat's topics. Nothing more is taken from it, until it leaves.
	dismissed
	closed
)

// Seat is one task's place at a shared producer. It implements kafka.Producer, and one
// goroutine uses it at a time. Flush must be followed by Commit or Close, with no Send between.
type Seat struct {
	producer  *producer
	feed      *feed
	partition int32
	// topics are the input and the output as they were when the seat was taken.
	topics topics
	// changed has a value after the producer has done something that the task may wait for.
	changed chan struct{}
	// written has every partition that the task has sent to, with an offset before which
	// its records lie, or unknownEnd.
	written map[address]int64

	// The producer's mutex guards the rest.
	phase     phase
	interrupt func()
	queue     queue
	// open says that the task has a batch, and held that no more of it may be committed
	// without its offset. batchTopics are those that it has written to with Send.
	open, held  bool
	batchTopics []string
	// inRound says that the open transaction has something of the task.
	inRound bool
	ends    ends
	offset  *mark.Commit
	// dismissal is why the phase is dismissed. leaving says that Leave has been called.
	dismissal error
	leaving   bool
}

var _ kafka.Producer = (*Seat)(nil)

// Name is that of the producer, for the partition's marks.
func (s *Seat) Name() string { return s.producer.name }

// OnCall sets what ends the task's wait for input, when Called or Err has changed.
func (s *Seat) OnCall(interrupt func()) {
	defer s.lock()()
	s.interrupt = interrupt
}

func (s *Seat) lock() (unlock func()) {
	s.producer.mutex.Lock()
	return s.producer.mutex.Unlock
}

func (s *Seat) wake() {
	signal(s.changed)
	s.interrupt()
}

// setPhase also tells the producer when it has no more seats to wait for.
func (s *Seat) setPhase(next phase) {
	if p := s.producer; s.phase == called || s.phase == flushed {
		if p.awaited--; p.awaited == 0 {
			signal(p.changed)
		}
	}
	s.phase = next
}

func (s *Seat) dropQueue() {
	s.producer.queuedBytes -= s.queue.bytes
	s.queue = queue{}
}

// Ended reports whether the producer has. A seat can also fail by itself, and may then still leave.
func (s *Seat) Ended() bool { return s.producer.err() != nil }

// Err returns why the seat can no longer be used, or nil.
func (s *Seat) Err() error {
	defer s.lock()()
	return s.err()
}

// err keeps the kind of the cause only where it is true of this task. A stop never is.
func (s *Seat) err() error {
	cause := s.producer.err()
	_, sending := errors.AsType[sendError](cause)
	switch {
	case cause == nil:
		return s.dismissal
	case sending && s.inRound && !errors.Is(cause, kafka.ErrFenced) && !errors.Is(cause, kafka.ErrNoTopic): //rule:suspect-writers
		return fmt.Errorf("the shared producer has ended, and %w: %w", ErrSuspect, cause)
	case mark.StopIn(cause) != nil && s.offset != nil:
		return fmt.Errorf("the shared producer has ended, and %w: %s", ErrSuspect, cause.Error())
	case kafka.IsRefusal(cause), mark.StopIn(cause) != nil:
		return fmt.Errorf("the shared producer has ended: %s", cause.Error())
	}
	return fmt.Errorf("the shared producer has ended: %w", cause)
}

// Send implements kafka.Producer.
func (s *Seat) Send(ctx context.Context, topic string, records []stream.Record) error {
	unlock := s.lock()
	if !slices.Contains(s.batchTopics, topic) {
		s.batchTopics = append(s.batchTopics, topic)
	}
	unlock()
	return s.SendTo(ctx, topic, s.partition, records)
}

// SendTo implements kafka.Producer. It never waits: see AwaitRoom.
func (s *Seat) SendTo(_ context.Context, topic string, partition int32, records []stream.Record) error {
	at := address{topic, partition}
	s.written[at] = unknownEnd
	c := newChunk(at, records)
	defer s.lock()()
	// Recovery copes with a side record that has no offset, but cannot always take it back.
	s.held = s.held || topic != s.feed.output
	s.queue.add(c)
	s.producer.queuedBytes += c.bytes()
	return s.err()
}

// SendFirst is Send for records that must be accepted before any others of the batch.
// All such records of a round share one wait.
func (s *Seat) SendFirst(ctx context.Context, topic string, records []stream.Record) error {
	if err := s.Send(ctx, topic, records); err != nil {
		return err
	}
	defer s.lock()()
	if chunks := s.queue.chunks; len(chunks) > 0 { //rule:shared-announce-first
		chunks[len(chunks)-1].behind = -1
	}
	return nil
}

// Precede says that all that was sent must be accepted before anything later is sent.
func (s *Seat) Precede() {
	defer s.lock()()
	s.queue.barriers++
}

// Hold keeps what the open batch sends from now on for its commit.
func (s *Seat) Hold() {
	defer s.lock()()
	s.held = true
}

// Offer says that the task has added to its batch, and whether more input is waiting.
func (s *Seat) Offer(backlog bool) {
	defer s.lock()()
	p, now := s.producer, time.Now()
	before := p.schedule.next()
	s.open = true
	p.schedule.noteInput(now)
	if len(s.queue.chunks) > 0 {
		p.schedule.noteRecords(now, backlog)
	}
	if p.queuedBytes >= p.options.QueueBytes {
		p.schedule.want(now)
	}
	if next := p.schedule.next(); before.IsZero() || next.Before(before) {
		signal(p.changed)
	}
}

// Called reports whether the task should commit now.
func (s *Seat) Called() bool {
	defer s.lock()()
	return s.phase == called || s.phase == late
}

// AwaitRoom waits, for at most limit, while the task should add nothing. It reports
// whether it may. A backlog waits for room in the queues. Without one, a batch that is
// held waits for its round, since each further step would add a round trip to that.
func (s *Seat) AwaitRoom(ctx context.Context, backlog bool, limit time.Duration) bool {
	p := s.producer
	hasRoom := func() bool {
		if backlog {
			return p.queuedBytes < p.options.QueueBytes
		}
		return s.queue.barriers == 0
	}
	unlock := s.lock()
	room := hasRoom()
	if unlock(); room {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.await(ctx, func() bool {
		room = hasRoom()
		return room || s.phase != writing
	}) == nil && room
}

// await calls done with the mutex held, until it is true.
func (s *Seat) await(ctx context.Context, done func() bool) error {
	for {
		unlock := s.lock()
		finished, err := done(), s.err()
		if unlock(); finished {
			return nil
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		select {
		case <-s.changed:
		case <-s.producer.live.Done():
		case <-ctx.Done():
		}
		s.producer.options.AfterWait(strconv.Itoa(int(s.partition)))
	}
}

// PackedBytes implements kafka.Producer.
func (s *Seat) PackedBytes(record *stream.Record, topic kafka.Config) (about, least int64) {
	return s.producer.inner.PackedBytes(record, topic)
}

// join asks for a place in the next round.
func (s *Seat) join() {
	p := s.producer
	if s.phase == dismissed { //rule:dismissed-for-good
		return
	}
	if s.phase != called {
		p.schedule.want(time.Now().Add(gatherWait))
		signal(p.changed)
	}
	s.setPhase(waiting)
}

// Flush implements kafka.Producer. The round that accepts the records waits for the task's Commit.
func (s *Seat) Flush(ctx context.Context) error {
	unlock := s.lock()
	s.join()
	unlock()
	return s.await(ctx, func() bool { return s.phase == flushed })
}

// End implements kafka.Producer, after Flush and for a topic of the batch.
func (s *Seat) End(_ context.Context, topic string) (int64, error) {
	undecided, err := s.Undecided(topic)
	return undecided.End, err
}

// Undecided is End with the last stable offset.
func (s *Seat) Undecided(topic string) (offsets.Range, error) {
	defer s.lock()()
	undecided, known := s.ends[address{topic, s.partition}]
	if !known {
		return undecided, fmt.Errorf("the end of topic %s was not read in this round", topic)
	}
	s.written[address{topic, s.partition}] = undecided.End
	return undecided, nil
}

// SendOffset implements kafka.Producer. Nothing is sent before Commit.
func (s *Seat) SendOffset(_ context.Context, offset mark.Commit) error {
	defer s.lock()()
	s.offset = &offset
	return s.err()
}

// Commit implements kafka.Producer, after SendOffset. It also reads the offset back.
func (s *Seat) Commit(ctx context.Context) error {
	unlock := s.lock()
	if s.phase == flushed {
		s.setPhase(taken)
	} else {
		s.join()
	}
	unlock()
	return s.await(ctx, func() bool { return s.phase == writing || s.phase == called || s.phase == late })
}

// Abort ends the producer, with all its seats.
func (s *Seat) Abort(cause error) { s.producer.end(cause) }

// Close implements kafka.Producer. Records that a round has taken may still be committed,
// unless they were held for an offset.
func (s *Seat) Close() {
	defer s.lock()()
	p := s.producer
	if s.held && (s.phase == taken || s.phase == flushed) { //rule:held-records-abort
		p.end(fmt.Errorf("partition %d has given up its batch during the commit", s.partition))
	}
	s.setPhase(closed)
	s.dropQueue()
	if p.seats = slices.DeleteFunc(p.seats, func(seat *Seat) bool { return seat == s }); len(p.seats) == 0 {
		p.end(errUnused)
	}
}
