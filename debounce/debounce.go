// Package debounce is the stage that keeps the last record of each id until that id
// has been quiet. It has no Kafka, goroutines or clock of its own; package worker runs it.
package debounce

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// DefaultQuiet is the quiet time of the zero Options.
const DefaultQuiet = 5 * time.Second

// Options are the settings of the stage. All may change between runs.
type Options struct {
	// Quiet is how long, by the wall clock, no record of an id must have come
	// before its last one goes out.
	Quiet time.Duration
	// MaxWait, unless 0, releases an id's latest record that long after the first
	// of its burst, even if the id is not quiet.
	MaxWait time.Duration
	// Observe forwards superseded records too, marked in their provenance header.
	Observe bool
	// OnBadRecord is for a record without a usable id.
	OnBadRecord dedup.BadRecordPolicy
	// DeadLetterTopic also takes the records that the output refuses. Without
	// it they stop the partition.
	DeadLetterTopic string
	// DuplicatesTopic gets each superseded record, unless Observe is set.
	DuplicatesTopic string
}

// New returns the stage for worker.Run, which reports any error in the rule or the
// options. The rule must only name an id.
func New(rule dedup.Rule, options Options) stream.Stage {
	options.Quiet, options.OnBadRecord = cmp.Or(options.Quiet, DefaultQuiet), cmp.Or(options.OnBadRecord, dedup.Pass)
	plain := stage.Unseal(dedup.New(rule, dedup.Options{}))
	definition := stage.Definition{
		Kind: "debounce", HoldMs: cmp.Or(options.MaxWait, options.Quiet).Milliseconds(), Supersedes: true,
		DeadLetters: options.DeadLetterTopic, Reports: options.DuplicatesTopic, IDs: plain.IDs, Digest: plain.Digest,
		New: func(known *store.Store) (stage.Stage, error) {
			held, err := loadBursts(known, options)
			return &debouncer{options: options, ids: plain.IDs, held: held}, err
		},
		FindHeld: func(known *store.Store, id store.Digest) (*stage.HeldRecord, error) {
			return findHeld(known, options, id)
		},
		Err: errors.Join(checkRule(&plain), options.check()),
	}
	if plain.Err == nil {
		definition.Rule = "debounce by " + plain.IDs.String()
	}
	return stage.Seal(definition)
}

// checkRule takes the dedup stage that the rule gives.
func checkRule(plain *stage.Definition) error {
	switch {
	case plain.Err != nil:
		return plain.Err
	case plain.Changelog:
		return setting.Preset.Errorf("the Debezium rule gives each change an id of its own, so no record would supersede another; " +
			"to keep the last change of each row, take the key as the id")
	case plain.Rule != plain.IDs.String():
		return fmt.Errorf("the debounce stage keeps the last record of an id whatever it holds, so its rule must only name the id, and this one is %s", plain.Rule)
	}
	return nil
}

func (o Options) check() error {
	switch {
	case o.Quiet < time.Millisecond || o.Quiet == units.Forever:
		return fmt.Errorf("the quiet time is %s; it must be at least 1ms, and have an end", units.FormatDuration(o.Quiet))
	case o.MaxWait != 0 && o.MaxWait < time.Millisecond || o.MaxWait == units.Forever:
		return fmt.Errorf("the longest wait is %s; it must be at least 1ms and have an end, or be left out", units.FormatDuration(o.MaxWait))
	}
	return stage.Policy(o.OnBadRecord).Check("bad", o.DeadLetterTopic)
}

// findHeld asks the running stage if the store has one, since the latest records are in its memory.
func findHeld(known *store.Store, options Options, id store.Digest) (_ *stage.HeldRecord, err error) {
	held, running := known.Keeper().(*bursts)
	if !running {
		if held, err = loadBursts(known, options); err != nil {
			return nil, err
		}
	}
	b, err := held.find(id)
	if b == nil {
		return nil, err
	}
	return &stage.HeldRecord{Offset: b.last.offset, ReadMs: b.last.readMs}, nil
}
