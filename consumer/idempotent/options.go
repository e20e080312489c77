// Package idempotent wraps a consumer's handler so that it skips records that
// it has already handled. Offsets can then be reset after a bug, and only the
// records that failed run again.
//
// What was handled is noted by a marker, in [Redis] or in [SQL]. Only SQL gives
// exactly once, and only for effects in its transaction.
package idempotent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/field"
)

// Options belong to one handler. The zero value is ready to use.
type Options struct {
	// Fields make a record's id, as in package dedup: "key", "header:NAME",
	// "json:order.id" and so on. ID makes it by a function, whose error is the
	// handler's. With neither, and for a record whose id is absent or empty,
	// the id is the record's topic, partition and offset.
	Fields []string
	ID     func(consumer.Record) (string, error)
	// SchemaRegistry is the URL, with any user and password, that Avro and
	// Protobuf Fields need. While it fails, so does the handler.
	SchemaRegistry string

	// Prefix and the group name the markers; by default "dedup". Give each
	// handler that sees the same records in one group its own.
	Prefix string
	// TTL is how long a marker lasts; by default 7 days.
	TTL time.Duration
	// ClaimTTL is how long the claim of a dead consumer blocks others; by
	// default 30 s.
	ClaimTTL time.Duration

	// Disabled turns the wrapper off.
	Disabled bool
	// SkipCheck runs every record, marked or not, and still writes markers.
	SkipCheck bool
	// SkipMarking skips marked records, but writes no markers.
	SkipMarking bool
	// IgnoreLookupErrors reports a failed look-up and runs the handler, which
	// may then repeat a record. By default the look-up's error is returned.
	IgnoreLookupErrors bool

	// OnError is told of the faults that do not fail a record, such as a marker
	// that could not be written. It may be called from many goroutines. By
	// default they go to slog.Default.
	OnError func(consumer.Record, error)
}

// policy is Options that have been checked and completed.
type policy struct {
	Options
	rule field.Rule
}

func newPolicy(o Options) (p policy, err error) {
	o.Prefix, o.TTL, o.ClaimTTL = cmp.Or(o.Prefix, "dedup"), cmp.Or(o.TTL, 7*24*time.Hour), cmp.Or(o.ClaimTTL, 30*time.Second)
	o.Disabled = o.Disabled || o.SkipCheck && o.SkipMarking
	if o.OnError == nil {
		o.OnError = logError
	}
	switch {
	case min(o.TTL, o.ClaimTTL) < time.Millisecond:
		return p, fmt.Errorf("Options.TTL is %v and ClaimTTL %v: each must be 1ms or more, or zero for its default", o.TTL, o.ClaimTTL)
	case len(o.Fields) > 0 && o.ID != nil:
		return p, errors.New("Options.Fields and Options.ID both make the id: keep one")
	case len(o.Fields) > 0:
		if p.rule, err = parseRule(o); err != nil {
			return p, fmt.Errorf("Options.Fields: %w", err)
		}
	}
	p.Options = o
	return p, nil
}

func parseRule(o Options) (field.Rule, error) {
	parser, err := field.NewParser(field.Schemas{Registry: o.SchemaRegistry})
	if err != nil {
		return nil, err
	}
	return parser.Rule(o.Fields)
}

func logError(record consumer.Record, err error) {
	slog.Warn("an idempotent handler may repeat a record", "group", record.Group,
		"topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "error", err)
}

// lookupFailed returns nil if the handler is to run all the same.
func (p policy) lookupFailed(record consumer.Record, err error) error {
	err = fmt.Errorf("looking up the record's marker: %w", err)
	if !p.IgnoreLookupErrors {
		return err
	}
	p.OnError(record, err)
	return nil
}
