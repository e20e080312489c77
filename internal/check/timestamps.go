package check

import (
	"time"

	"example.com/kafka-dedup/stream"
)

// TimeUnit is what a record's timestamp appears to count.
type TimeUnit int

// The units. Kafka's own is Milliseconds.
const (
	Milliseconds TimeUnit = iota
	Seconds
	Microseconds
	Nanoseconds
	timeUnits
)

// UnitOf goes by the timestamp's size. Each wrong unit has the numbers that it
// would give to the years from 1973 to 5138, which as milliseconds lie outside
// those years.
func UnitOf(timestamp int64) TimeUnit {
	switch {
	case timestamp >= 1e17:
		return Nanoseconds
	case timestamp >= 1e14:
		return Microseconds
	case timestamp >= 1e8 && timestamp < 1e11:
		return Seconds
	}
	return Milliseconds
}

func (u TimeUnit) String() string {
	return [timeUnits]string{"milliseconds", "seconds", "microseconds", "nanoseconds"}[u]
}

// WrongTime is a record whose timestamp is not in milliseconds.
type WrongTime struct {
	Place
	Timestamp int64
}

// WrongTimeOf returns nil for a record whose timestamp is in order.
func WrongTimeOf(partition int32, record *stream.Record) *WrongTime {
	if UnitOf(record.TimestampMs) == Milliseconds {
		return nil
	}
	return &WrongTime{Place{Partition: partition, Offset: record.Offset}, record.TimestampMs}
}

// CheckTimeUnit adds the warning for the unit of one record. which names the
// records that are like it.
func (r *Report) CheckTimeUnit(which string, example *WrongTime) {
	unit := UnitOf(example.Timestamp)
	meant := [timeUnits]time.Time{
		Seconds: time.Unix(example.Timestamp, 0), Microseconds: time.UnixMicro(example.Timestamp), Nanoseconds: time.Unix(0, example.Timestamp),
	}[unit]
	harm := "time stands still for such records, so the window never ends"
	if unit == Seconds {
		harm = "time passes 1,000 times too slowly, so the window hardly ends, and retention takes such records for decades old"
	}
	r.add(Warning, "time-unit", "have the producer set milliseconds since 1970, or set message.timestamp.type=LogAppendTime on the input",
		"the timestamps of %s look like %v, not milliseconds (%d at %v would be %s); %s",
		which, unit, example.Timestamp, example.Place, meant.UTC().Format(time.RFC3339), harm)
}
