// Package dedup is the stage that lets each id through once. It has no Kafka,
// goroutines or clock of its own; package worker runs it.
package dedup

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// Forever is the window that forgets nothing.
const Forever = units.Forever

// DefaultWindow is the window of the zero Options.
const DefaultWindow = 7 * 24 * time.Hour

// BadRecordPolicy says what happens to a record that has no usable id.
type BadRecordPolicy string

// The policies for a bad record.
const (
	// Pass forwards it. It is the default.
	Pass BadRecordPolicy = "pass"
	// DeadLetter sends it to Options.DeadLetterTopic.
	DeadLetter BadRecordPolicy = "dead-letter"
	// Stop stops the partition at it.
	Stop BadRecordPolicy = "stop"
	// Drop is only for Options.OnLate. The record goes to Options.DuplicatesTopic, if there is one.
	Drop BadRecordPolicy = "drop"
)

// Options are the settings of the stage. All may change between runs.
type Options struct {
	// Window is how long an id is remembered after its record was emitted.
	Window time.Duration
	// Observe forwards duplicates too, marked in their provenance header.
	Observe     bool
	OnBadRecord BadRecordPolicy
	// DeadLetterTopic also takes the records that the output refuses, unless
	// OnBadRecord is Stop. Without it they stop the partition.
	DeadLetterTopic string
	// DuplicatesTopic gets each dropped record.
	DuplicatesTopic string
	// Changelog says that records are updates of their key, and that a null value
	// deletes it. A repeat is then dropped only if that leaves a sink with the right
	// rows; docs/changelogs.md has the rules. The Debezium rule implies it.
	Changelog bool
	// OnLate is for a record whose time is more than a window behind the partition's clock,
	// and that is not known to be a duplicate: Pass, the default, Drop or DeadLetter.
	OnLate BadRecordPolicy
}

// New returns the stage for worker.Run, which reports any fault in it.
func New(rule Rule, options Options) stream.Stage {
	options.Window, options.OnBadRecord = cmp.Or(options.Window, DefaultWindow), cmp.Or(options.OnBadRecord, Pass)
	options.OnLate = cmp.Or(options.OnLate, Pass)
	ids, judging, err := rule.parse()
	judging.OnLate, judging.OnBad = stage.Policy(options.OnLate), stage.Policy(options.OnBadRecord)
	definition := stage.Definition{
		Kind: "run", WindowMs: stage.WindowMs(options.Window), DeadLetters: options.DeadLetterTopic, Reports: options.DuplicatesTopic,
		IDs: ids, Judging: judging, Changelog: options.Changelog || rule.changelog,
		New: func(known *store.Store) (stage.Stage, error) {
			return &byID{diverter: diverter{options: options}, ids: ids, way: way{Judging: judging}, store: known}, nil
		},
		Digest: func(parts []string) (store.Digest, error) {
			id, err := ids.Typed(parts)
			return store.Sum(id), err
		},
		Err: errors.Join(err, options.check()),
	}
	if err == nil {
		definition.Rule, definition.Err = ids.String()+judging.String(), errors.Join(definition.Err, checkJudging(&definition))
	}
	if definition.Err != nil {
		return stage.Seal(definition)
	}
	changes, err := newChangeRule(rule, ids)
	definition.Changes, definition.Err = changes.reader, err
	if definition.Changelog {
		definition.New = func(known *store.Store) (stage.Stage, error) { return newChangelog(changes, options, known), nil }
		definition.Restore = changes.restoreTrail
	} else if rule.events {
		judgeEvents(&definition, changes, options)
	}
	return stage.Seal(definition)
}

func (o Options) check() error {
	if o.Window < time.Millisecond {
		return fmt.Errorf("the window is %v; it must be at least 1ms", o.Window)
	}
	return stage.Policy(o.OnBadRecord).Check("bad", o.DeadLetterTopic)
}
