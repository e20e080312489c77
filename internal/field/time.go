package field

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/stream"
)

// ErrNoTime is the reason for a record that has no time.
const ErrNoTime Unusable = "the record has no time"

const (
	errNotTime    Unusable = "the record's time is neither a number since 1970 nor RFC 3339, as in 2030-01-31T12:00:00Z"
	errBeforeUnix Unusable = "the record's time lies before 1970"

	// maxTimeMs keeps sums of times and delays from overflowing.
	maxTimeMs = 1 << 60
)

// Time is a field that holds an RFC 3339 time or a number since 1970. It is safe for concurrent use.
type Time struct {
	Field Field
	unit  time.Duration
}

var unitNames = map[time.Duration]string{0: "", time.Second: " in s", time.Millisecond: " in ms", time.Microsecond: " in us", time.Nanosecond: " in ns"}

// IsTimestamp reports whether a setting that takes a time field names the record's timestamp instead.
func IsTimestamp(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || strings.EqualFold(text, "timestamp")
}

// Time parses a time field. With a unit of 0, that of a number is guessed from its size.
func (p *Parser) Time(text string, unit time.Duration) (*Time, error) {
	if _, known := unitNames[unit]; !known {
		return nil, errors.New("the unit of a time must be a second, a millisecond, a microsecond or a nanosecond")
	}
	field, err := p.Field(text)
	if err != nil {
		return nil, fmt.Errorf("a time is the timestamp or a field: %w", err)
	}
	return &Time{field, unit}, nil
}

// String is stored as Rule.String is.
func (t *Time) String() string { return Rule{t.Field}.String() + unitNames[t.unit] }

// Take returns the time in milliseconds since 1970. It fails as Identify does.
func (t *Time) Take(record *stream.Record) (int64, error) {
	text, err := t.Field.Take(record)
	if errors.Is(err, ErrAbsent) {
		return 0, ErrNoTime
	} else if err != nil {
		return 0, err
	}
	return parseTime(text, t.unit)
}

// parseTime rounds down to the millisecond.
func parseTime(text []byte, unit time.Duration) (timeMs int64, err error) {
	text = bytes.TrimSpace(text)
	if looksLikeDate(text) {
		var at time.Time
		at, err = parseRFC3339(string(text))
		timeMs = at.UnixMilli()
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

func looksLikeDate(text []byte) bool {
	return len(text) > len(time.DateOnly) && text[4] == '-' && text[7] == '-'
}

// parseRFC3339 also takes the lower case and the space that the RFC allows.
func parseRFC3339(text string) (time.Time, error) {
	return time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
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
