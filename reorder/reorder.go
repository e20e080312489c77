// Package reorder is the stage of `dedup sort`: it holds records for a while
// and releases them in time order. It has no Kafka, goroutines or clock of its
// own; package worker runs it.
package reorder

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// DefaultDelay is the delay of the zero Options.
const DefaultDelay = 10 * time.Second

// Options are the settings of the stage. All but By and Unit may change between
// runs.
type Options struct {
	// Delay is how far event time must pass a record, or how long the input
	// must be silent, before the record goes out.
	Delay time.Duration
	// By is "timestamp", the default, or a FIELD such as "json:createdAt" that
	// holds an RFC 3339 time or a number since 1970.
	By string
	// Unit is the unit of such a number, from a second down to a nanosecond. By default
	// it is guessed from the number's size, which is right for the years 1974 to 5138.
	Unit    time.Duration
	Schemas dedup.Schemas
	// OnLate is for a record that is older than one already sent, or over an
	// hour in the future: dedup.Pass, the default, or dedup.DeadLetter.
	OnLate dedup.BadRecordPolicy
	// OnBadRecord is for a record without a usable time.
	OnBadRecord dedup.BadRecordPolicy
	// DeadLetterTopic also takes the records that the output refuses. Without
	// it they stop the partition.
	DeadLetterTopic string
}

// New returns the stage for worker.Run, which reports any error in the options.
func New(options Options) stream.Stage {
	options.Delay = cmp.Or(options.Delay, DefaultDelay)
	options.OnLate, options.OnBadRecord = cmp.Or(options.OnLate, dedup.Pass), cmp.Or(options.OnBadRecord, dedup.Pass)
	times, err := newTimeRule(options)
	return stage.Seal(stage.Definition{
		Kind: "sort", Rule: "sort by " + times.name, HoldMs: options.Delay.Milliseconds(), DeadLetters: options.DeadLetterTopic,
		New: func(held *store.Store) (stage.Stage, error) {
			s := &sorter{options: options, times: times, queue: queue{store: held}}
			return s, s.queue.load()
		},
		Err: errors.Join(err, options.check()),
	})
}

func (o Options) check() error {
	switch {
	case o.Delay < time.Millisecond:
		return fmt.Errorf("the delay is %v; it must be at least 1ms", o.Delay)
	case o.OnLate != dedup.Pass && o.OnLate != dedup.DeadLetter:
		return fmt.Errorf("%q is not a policy for late records: use pass or dead-letter", o.OnLate)
	}
	return cmp.Or(stage.Policy(o.OnLate).Check("late", o.DeadLetterTopic), stage.Policy(o.OnBadRecord).Check("bad", o.DeadLetterTopic))
}
