package check

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// retryBlocked returns the stop of a partition that last stopped at a record,
// unless the settings as they are now get it past that record.
func (d *dryRun) retryBlocked(ctx context.Context, state *recovery.Partition, last *mark.Mark, inputEnd int64) error {
	spec := state.Spec
	stop := &offsets.Stop{
		Cause:  last.Blocked,
		Detail: fmt.Sprintf("it has stopped at the record at input offset %d", last.Input),
		WayOut: "the log of the process that stopped has the details and the way out; `dedup resolve` shows what going on would give up, and asks first",
	}
	unread := offsets.Range{Start: last.Input, End: inputEnd}
	var why func(*stream.Record) (string, error)
	switch last.Blocked {
	case offsets.BatchTooLarge, offsets.InputUnreadable:
		// The reader stops again if it must. But a routed record may be read and not understood.
		err := visitFirst(ctx, state, unread, func(*stream.Record) error { return nil })
		if err != nil || last.Blocked == offsets.BatchTooLarge || !d.routed {
			return err
		}
	case offsets.BadRecord:
		if !d.stopsAtBadRecord {
			return nil
		}
		stop.WayOut = stage.BadRecordWayOut
		why = func(record *stream.Record) (string, error) { return whyNoID(spec.IDs, record) }
	case offsets.RecordRefused:
		if spec.DeadLetters != "" && (spec.Holds() || !d.stopsAtBadRecord) {
			return nil
		}
		stop.WayOut = "change that setting of the output, or set a dead-letter topic; or run `dedup resolve` to skip that record"
		why = func(record *stream.Record) (string, error) {
			config, err := state.Cluster.Config(ctx, spec.Output)
			return whyRefused(spec, config, record, state.WallMs()), err
		}
	}
	if why == nil || spec.Holds() {
		// Only running a stage that holds records would show what it makes of this one.
		return stop
	}
	var reason string
	err := visitFirst(ctx, state, unread, func(record *stream.Record) (err error) {
		if record.Offset == last.Input { // Compaction may have removed it.
			reason, err = why(record)
		}
		return err
	})
	if err != nil || reason == "" {
		return err
	}
	stop.Detail += ": " + reason
	return stop
}

// visitFirst visits the first record in a range of the input, if there is one.
func visitFirst(ctx context.Context, state *recovery.Partition, within offsets.Range, visit func(*stream.Record) error) error {
	reader, err := state.Cluster.Scan(state.Spec.Input, state.Number, within.Start)
	if err != nil {
		return err
	}
	defer reader.Close()
	return kafka.RangeReader{
		Visit: func(records []stream.Record, _ int64) error {
			if len(records) == 0 {
				return nil
			}
			return cmp.Or(visit(&records[0]), kafka.ErrEnough)
		},
		Stalled:  func(offsets.Range, int64) error { return errUnanswered },
		Patience: stallAfter,
	}.Read(ctx, reader, within)
}

func whyNoID(ids field.Identifier, record *stream.Record) (string, error) {
	err := ids.Identify(record, new(field.ID))
	if field.IsUnusable(err) {
		return "it has no usable id: " + err.Error(), nil
	}
	return "", err
}

// whyRefused goes by the output's settings, since only writing would tell for
// certain. It takes the record as it is before compression.
func whyRefused(spec *stage.Spec, output kafka.Config, record *stream.Record, wallMs int64) string {
	// RawBytes has room for the provenance header, less the pipeline's name.
	size := kafka.RawBytes(record) + int64(len(spec.Name))
	if limit := output.MaxMessageBytes(); size > limit {
		return fmt.Sprintf("it takes about %d bytes before compression, and topic %s has max.message.bytes=%d", size, spec.Output, limit)
	}
	if record.TimestampMs < 0 || output["message.timestamp.type"] == "LogAppendTime" {
		return ""
	}
	name, offMs := "message.timestamp.after.max.ms", record.TimestampMs-wallMs
	if offMs < 0 {
		name, offMs = "message.timestamp.before.max.ms", -offMs
	}
	if limit := output.Int(name, math.MaxInt64); offMs > limit {
		return fmt.Sprintf("its timestamp is %d, and topic %s has %s=%d", record.TimestampMs, spec.Output, name, limit)
	}
	return ""
}
