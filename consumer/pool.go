package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

// Order says which records must not be handled at the same time.
type Order int

const (
	// ByKey handles the records of one key and partition in offset order. A
	// record with a null key waits for no other.
	ByKey Order = iota
	// ByPartition handles the records of one partition in offset order.
	ByPartition
	// Unordered lets no record wait for another.
	Unordered
)

// Forever is a number of attempts that is never reached.
const Forever = math.MaxInt

// Pool runs a handler on many records at once, however few the partitions.
// The zero value has one worker, which takes each partition in offset order.
type Pool struct {
	// Workers is the most calls at once; by default 1.
	Workers int
	// Order is ByKey by default.
	Order Order

	// Attempts is how often a record is tried; by default 10. A panic counts
	// as an error. The record keeps its worker while it waits for a retry.
	Attempts int
	// Backoff is the first wait for a retry. It doubles up to MaxBackoff. They
	// are 100 ms and 10 s by default.
	Backoff, MaxBackoff time.Duration
	// DeadLetterTopic takes the records that have failed for good, and must
	// exist. Without one, such a record ends the run and stays uncommitted.
	DeadLetterTopic string

	// CommitInterval is the time between commits; by default 1 s.
	CommitInterval time.Duration
}

// Run is the Run of the zero Pool: it handles one record at a time.
func Run(ctx context.Context, config Config, handler Handler) error {
	return Pool{}.Run(ctx, config, handler)
}

// Run handles records until ctx ends or something fails for good. It commits
// only below each partition's oldest unfinished record. No call of the handler
// outlasts it.
func (p Pool) Run(ctx context.Context, config Config, handler Handler) error {
	s, err := newSubscription(config)
	if err != nil {
		return err
	}
	if err := p.resolve(s.Config, handler); err != nil {
		return err
	}
	w := &worker{Pool: p, subscription: s, handler: handler}
	if p.DeadLetterTopic != "" {
		if w.deadLetters, err = newDeadLetters(s.Config, p.DeadLetterTopic); err != nil {
			return err
		}
		defer w.deadLetters.producer.Close()
	}
	s.dispatcher, s.commitEvery = newScheduler(p, w.start), p.CommitInterval
	return s.run(ctx)
}

func (p *Pool) resolve(config Config, handler Handler) error {
	switch {
	case handler == nil:
		return errors.New("the handler is nil")
	case p.Order < ByKey || p.Order > Unordered:
		return fmt.Errorf("Pool.Order is %d: use ByKey, ByPartition or Unordered", p.Order)
	case slices.Contains(config.Topics, p.DeadLetterTopic) ||
		slices.ContainsFunc(config.Partitions, func(id TopicPartition) bool { return id.Topic == p.DeadLetterTopic }):
		return fmt.Errorf("Pool.DeadLetterTopic %s is also being read, so a bad record would go round for ever", p.DeadLetterTopic)
	}
	return errors.Join(
		orDefault(&p.Workers, 1, "Pool.Workers"),
		orDefault(&p.Attempts, 10, "Pool.Attempts"),
		orDefault(&p.Backoff, 100*time.Millisecond, "Pool.Backoff"),
		orDefault(&p.MaxBackoff, max(10*time.Second, p.Backoff), "Pool.MaxBackoff"),
		orDefault(&p.CommitInterval, time.Second, "Pool.CommitInterval"),
	)
}

// worker runs jobs, each on its own goroutine.
type worker struct {
	Pool
	*subscription
	handler     Handler
	deadLetters *deadLetters
}

// start calls finish, under the mutex, when the job is over.
func (w *worker) start(j *job, finish func(handled bool)) {
	w.handlers.Go(func() {
		handled := w.handle(j.partition, j.entry.Record)
		w.locked(func() { finish(handled) })
		w.progress.send()
	})
}

// handle says whether the record may be confirmed.
func (w *worker) handle(p *partition, record Record) bool {
	for attempt := 1; ; attempt++ {
		err := catchPanic(func() error { return w.handler(p.owned, record) })
		if err == nil || p.released() {
			return err == nil
		}
		if attempt >= w.Attempts || errors.As(err, new(permanent)) {
			return w.giveUp(p, record, fmt.Errorf("offset %d of %s failed on attempt %d: %w", record.Offset, p.name(), attempt, err))
		}
		w.Log.Warn("a record has failed and will be retried", "partition", p.name(), "offset", record.Offset, "attempt", attempt, "error", err)
		if !wait.Sleep(p.active, backOff(w.Backoff, w.MaxBackoff, attempt)) {
			return false
		}
	}
}

func (w *worker) giveUp(p *partition, record Record, cause error) bool {
	if w.deadLetters == nil {
		w.fail(cause)
		return false
	}
	err := w.deadLetters.send(p.owned, record, cause)
	if err == nil {
		w.Log.Warn("a record was dead-lettered", "topic", w.DeadLetterTopic, "error", cause)
	} else if !p.released() {
		w.fail(fmt.Errorf("%w; and dead-letter topic %s has not taken it: %w", cause, w.DeadLetterTopic, err))
	}
	return err == nil
}
