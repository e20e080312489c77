// Package assemble is the stage that joins the parts of a message into one
// record. It has no Kafka, goroutines or clock of its own; package worker runs it.
package assemble

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

const (
	// DefaultTimeout is the timeout of the zero Options.
	DefaultTimeout = 5 * time.Minute
	// DefaultMaxBytes is the size limit of a message in the zero Options.
	DefaultMaxBytes = 16 << 20
	// MaxParts is the most parts that a message may have.
	MaxParts = 10_000
	// NoWindow is the Window that frees an id as soon as its message is done.
	NoWindow time.Duration = -1

	// A larger record would not fit in a request to a broker.
	largestMaxBytes = 64 << 20
	// listBytes is room in a record for the numbers of the missing parts, and
	// for the commas of a JSON array.
	listBytes = 128 << 10
)

// Options are the settings of the stage. The first three are required. All but
// those and FromZero may change between runs.
type Options struct {
	// ID is the FIELDs that the parts of a message share, such as "key" or
	// "header:message-id". Part and Total are the FIELDs of "n of total".
	ID          []string
	Part, Total string
	// FromZero says that parts count from 0, not 1.
	FromZero bool
	Schemas  dedup.Schemas

	// Timeout is how long, by the wall clock, a message waits for its parts.
	Timeout time.Duration
	// Window is how long a finished id is remembered; by default the timeout.
	// While it is, a new message with that id is taken for a repeat, so
	// producers that reuse ids need NoWindow.
	Window time.Duration
	// Merge is JSONArray by default if Part is a "json:" field, else Concat.
	Merge Merge
	// MaxBytes bounds the sum of a message's values. A larger one goes out as
	// an error record without a value.
	MaxBytes int64

	// IncompleteTopic takes the messages that time out, instead of the output.
	IncompleteTopic string
	// OnBadRecord is for a record that is no usable part.
	OnBadRecord dedup.BadRecordPolicy
	// DeadLetterTopic also takes the single parts that the output refuses.
	// Without it they stop the partition.
	DeadLetterTopic string
}

// New returns the stage for worker.Run, which reports any error in the options.
func New(options Options) stream.Stage {
	options = options.withDefaults()
	labels, err := newLabelRule(options)
	return stage.Seal(stage.Definition{
		Kind: "assemble", Rule: "assemble " + labels.String(),
		WindowMs: stage.WindowMs(options.Window), HoldMs: options.Timeout.Milliseconds(), RecordBytes: options.MaxBytes + listBytes,
		DeadLetters: options.DeadLetterTopic, Reports: options.IncompleteTopic,
		New: func(held *store.Store) (stage.Stage, error) {
			s := &assembler{options: options, labels: labels, pending: newPending(held)}
			return s, s.pending.load()
		},
		Err: errors.Join(err, options.check()),
	})
}

func (o Options) withDefaults() Options {
	o.Timeout, o.MaxBytes = cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.MaxBytes, DefaultMaxBytes)
	o.OnBadRecord = cmp.Or(o.OnBadRecord, dedup.Pass)
	if o.Window = cmp.Or(o.Window, o.Timeout); o.Window == NoWindow {
		o.Window = 0
	}
	if kind, _, _ := strings.Cut(o.Part, ":"); o.Merge == nil && strings.EqualFold(strings.TrimSpace(kind), "json") {
		o.Merge = JSONArray
	} else if o.Merge == nil {
		o.Merge = Concat
	}
	return o
}

func (o Options) check() error {
	switch {
	case o.Timeout < time.Millisecond:
		return fmt.Errorf("the timeout is %v; it must be at least 1ms", o.Timeout)
	case o.Window != 0 && o.Window < time.Millisecond:
		return fmt.Errorf("the window is %v; it must be at least 1ms, or none at all", o.Window)
	case o.MaxBytes < 1 || o.MaxBytes > largestMaxBytes:
		return fmt.Errorf("the limit of a message is %d bytes; it must lie between 1 and %s", o.MaxBytes, units.FormatSize(largestMaxBytes))
	}
	return stage.Policy(o.OnBadRecord).Check("bad", o.DeadLetterTopic)
}
