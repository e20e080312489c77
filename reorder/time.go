package reorder

import (
	"fmt"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/stream"
)

// timeRule takes a record's time, in milliseconds since 1970.
type timeRule struct {
	name string
	take func(*stream.Record) (int64, error)
}

func newTimeRule(options Options) (timeRule, error) {
	if field.IsTimestamp(options.By) {
		return timeRule{"timestamp", timestampOf}, nil
	}
	parser, err := field.NewParser(field.Schemas(options.Schemas))
	if err != nil {
		return timeRule{}, err
	}
	by, err := parser.Time(options.By, options.Unit)
	if err != nil {
		return timeRule{}, err
	}
	// The name's hash is stored, so it keeps this form.
	return timeRule{fmt.Sprintf("%v in %d", field.Rule{by.Field}, options.Unit), by.Take}, nil
}

func timestampOf(record *stream.Record) (int64, error) {
	if record.TimestampMs < 0 {
		return 0, field.ErrNoTime
	}
	return record.TimestampMs, nil
}
