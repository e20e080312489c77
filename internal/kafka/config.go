package kafka

import (
	"maps"
	"math"
	"strconv"
	"strings"
)

// MaxBatchBytes is the most that a producer puts in one batch of several records.
const MaxBatchBytes = 1_000_000

// Config is a topic's settings, by their Kafka names.
type Config map[string]string

// Compacted reports whether the topic may have holes that cannot be seen.
func (c Config) Compacted() bool { return strings.Contains(c["cleanup.policy"], "compact") }

// Int returns a numeric setting, or fallback if the broker does not have it.
func (c Config) Int(name string, fallback int64) int64 {
	value, err := strconv.ParseInt(c[name], 10, 64)
	if err != nil {
		return fallback
	}
	return value
}

// MaxMessageBytes is the size of the largest batch that the topic takes.
func (c Config) MaxMessageBytes() int64 { return c.Int("max.message.bytes", 1048588) }

// BatchBytes is the size up to which a producer fills a batch for the topic. Records that
// each fit the topic's limit must not form a batch that exceeds it. A partition sends only
// one full batch in each round trip.
func (c Config) BatchBytes() int64 { return max(min(c.MaxMessageBytes()-200, MaxBatchBytes), 1) }

// RetentionMs is math.MaxInt64 if time deletes nothing.
func (c Config) RetentionMs() int64 {
	if retention := c.Int("retention.ms", -1); retention >= 0 {
		return retention
	}
	return math.MaxInt64
}

// DeletesWithin reports whether retention may delete a record before a window has passed.
func (c Config) DeletesWithin(windowMs int64) bool {
	return c.RetentionMs() < windowMs || c.Int("retention.bytes", -1) >= 0
}

// OutputRetentionMs is what the output of an input with these settings needs:
// twice the window, and at least the input's.
func (c Config) OutputRetentionMs(windowMs int64) int64 {
	if c.Compacted() || windowMs > math.MaxInt64/4 {
		return math.MaxInt64
	}
	return max(2*windowMs, c.RetentionMs())
}

// Routed returns an input's settings as they count behind a router. There the
// window starts when a record is routed, however old it is by then, so it adds
// to the retention.
func (c Config) Routed(windowMs int64) Config {
	routed := maps.Clone(c)
	if c != nil && c.OutputRetentionMs(windowMs) < math.MaxInt64/2 {
		routed["retention.ms"] = strconv.FormatInt(c.RetentionMs()+2*windowMs, 10)
	}
	return routed
}

// Merged returns the settings of an input that may have any record of two others, and keeps it
// as long as either. Either may be nil.
func (c Config) Merged(other Config) Config {
	if c == nil {
		return other
	}
	merged := maps.Clone(c)
	take := func(name string, wider bool) {
		if value, ok := other[name]; ok && wider {
			merged[name] = value
		}
	}
	const ahead, kind = "message.timestamp.after.max.ms", "message.timestamp.type"
	take("max.message.bytes", other.MaxMessageBytes() > c.MaxMessageBytes())
	take("retention.ms", other.RetentionMs() > c.RetentionMs())
	take("cleanup.policy", other.Compacted())
	take(ahead, other.Int(ahead, 0) > c.Int(ahead, 0))
	take(kind, c[kind] == "LogAppendTime")
	return merged
}
