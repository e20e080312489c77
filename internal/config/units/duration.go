// Package units reads and writes durations, sizes and partition lists as people type them in flags and files.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Forever is the window that never ends. Adding it to a time overflows, so compare with it first.
const Forever time.Duration = math.MaxInt64

const (
	day         = 24 * time.Hour
	foreverWord = "forever"
)

var durationTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(ns|us|µs|μs|ms|s|m|h|d|w)\s*`)

// ParseDuration reads Go's durations and the units d (24h) and w (7d), in any letter case and with spaces between the
// parts. The result is never negative and always less than Forever.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "+")
	if strings.HasPrefix(rest, "-") {
		return 0, fmt.Errorf("the duration %q is negative: write one such as 90s, 12h or 7d", text)
	}
	if rest != "" && strings.Trim(rest, "0123456789") == "" {
		if strings.Trim(rest, "0") == "" {
			return 0, nil
		}
		return 0, fmt.Errorf("the duration %q has no unit: write %[2]ss, %[2]sm, %[2]sh or %[2]sd", text, rest)
	}
	var total time.Duration
	for {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, fmt.Errorf("%q is not a duration: write one such as 90s or 1d12h (units: ms, s, m, h, d, w; for a month, write 30d)", text)
		}
		part, fits := termDuration(term[1], term[2])
		if !fits || part >= Forever-total {
			return 0, fmt.Errorf("the duration %q is too long: the limit is 292 years", text)
		}
		total += part
		if rest = rest[len(term[0]):]; rest == "" {
			return total, nil
		}
	}
}

// leadingM matches a duration that begins with a number of M, unless seconds follow.
var leadingM = regexp.MustCompile(`^[+-]?[\d.]+\s*M\s*(?:$|(?i:ago)|[\d.]+\s*[wdhWDH])`)

// MayMeanMonths reports whether a duration, such as 1M or 1M15d, has an M that people write for months. ParseDuration
// reads it as minutes, which 1H30M, 1M30S and 1m plainly are.
func MayMeanMonths(text string) bool { return leadingM.MatchString(strings.TrimSpace(text)) }

func termDuration(number, unit string) (part time.Duration, fits bool) {
	scale := time.Duration(1)
	switch unit {
	case "d":
		unit, scale = "h", 24
	case "w":
		unit, scale = "h", 7*24
	}
	part, err := time.ParseDuration(number + unit)
	return part * scale, err == nil && part <= Forever/scale
}

// ParseWindow is ParseDuration that also takes "forever".
func ParseWindow(text string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(text), foreverWord) {
		return Forever, nil
	}
	window, err := ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%w; a window can also be %q", err, foreverWord)
	}
	return window, nil
}

// FormatDuration writes a duration exactly, leaving out the parts that are zero: 7d, 1m30s, 250ms, forever.
func FormatDuration(duration time.Duration) string {
	if duration == Forever {
		return foreverWord
	}
	if duration <= 0 {
		return duration.String()
	}
	var text strings.Builder
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if duration >= unit.length {
			text.WriteString(strconv.FormatInt(int64(duration/unit.length), 10) + unit.name)
			duration %= unit.length
		}
	}
	if duration > 0 {
		text.WriteString(duration.String())
	}
	return text.String()
}

// FormatTime writes milliseconds since 1970 in RFC 3339, in UTC.
func FormatTime(timeMs int64) string { return time.UnixMilli(timeMs).UTC().Format(time.RFC3339Nano) }
