package reorder

import (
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
	return timeRule{by.String(), by.Take}, nil
}

func timestampOf(record *stream.Record) (int64, error) {
	if record.TimestampMs < 0 {
		return 0, field.ErrNoTime
	}
	return record.TimestampMs, nil
}
