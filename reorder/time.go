package reorder

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/stream"
)

const (
	errNoTime     field.Unusable = "the record has no time"
	errNotTime    field.Unusable = "the record's time is neither a number since 1970 nor RFC 3339, as in 2030-01-31T12:00:00Z"
	errBeforeUnix field.Unusable = "the record's time lies before 1970"

	// maxTimeMs keeps sums of times and delays from overflowing.
	maxTimeMs = 1 << 60
)

// timeRule takes a record's time, in milliseconds since 1970.
type timeRule struct {
	name string
	take func(*stream.Record) (int64, error)
}

func newTimeRule(options Options) (timeRule, error) {
	if by := strings.TrimSpace(options.By); by == "" || strings.EqualFold(by, "timestamp") {
		return timeRule{"timestamp", timestampOf}, nil
	}
	if unit := options.Unit; unit != 0 && unit != time.Second && unit != time.Millisecond && unit != time.Microsecond && unit != time.Nanosecond {
		return timeRule{}, errors.New("the unit of a time must be a second, a millisecond, a microsecond or a nanosecond")
	}
	parser, err := field.NewParser(field.Schemas(options.Schemas))
	if err != nil {
		return timeRule{}, err
	}
	by, err := parser.Field(options.By)
	if err != nil {
		return timeRule{}, fmt.Errorf("sort by timestamp or by a field: %w", err)
	}
	return timeRule{fmt.Sprintf("%v in %d", field.Rule{by}, options.Unit), func(record *stream.Record) (int64, error) {
		text, err := by.Take(record)
		if errors.Is(err, field.ErrAbsent) {
			return 0, errNoTime
		} else if err != nil {
			return 0, err
		}
		return parseTime(text, options.Unit)
	}}, nil
}

func timestampOf(record *stream.Record) (int64, error) {
	if record.TimestampMs < 0 {
		return 0, errNoTime
	}
	return record.TimestampMs, nil
}

// parseTime rounds down to the millisecond.
func parseTime(text []byte, unit time.Duration) (timeMs int64, err error) {
	text = bytes.TrimSpace(text)
	if len(text) > len(time.DateOnly) && text[4] == '-' && text[7] == '-' {
		timeMs, err = parseRFC3339(string(text))
	} else {
		timeMs, err = parseNumber(string(text), unit)
	}
	switch {
	case err != nil:
		return 0, errNotTime
	case timeMs < 0:
		return 0, errBeforeUnix
	}
	return timeMs, nil
}

// parseRFC3339 also takes the lower case and the space that the RFC allows.
func parseRFC3339(text string) (int64, error) {
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	return at.UnixMilli(), err
}

func parseNumber(text string, unit time.Duration) (int64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errNotTime
	}
	if unit == 0 {
		unit = time.Second
		for limit := 1e11; number >= limit && unit > time.Nanosecond; limit *= 1000 {
			unit /= 1000
		}
	}
	if unit < time.Millisecond {
		// A float64 is too coarse for nanoseconds.
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil && whole >= 0 {
			return whole / int64(time.Millisecond/unit), nil
		}
	}
	// A float64 may store a fraction such as .001 slightly too low. The added microsecond corrects that.
	timeMs := math.Floor(number*(float64(unit)/float64(time.Millisecond)) + 0.001)
	return int64(min(max(timeMs, -1), maxTimeMs)), nil
}
