package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

var sortStage = stageCommand{
	name:  "sort",
	usage: "hold records for a while and release them in time order",
	examples: "dedup sort --brokers localhost:9092 --input clicks --output clicks-sorted --delay 10s\n" +
		"dedup sort --config readings.yaml --by json:measuredAt --delay 6h --on-late dead-letter --dead-letter-topic late",
	flags: sortFlags, read: readSort,
	implied: func(has func(string) bool) bool {
		return !has("id") && !has("preset") && (has("delay") || has("by") || has("on-late"))
	},
}

func sortFlags() []cli.Flag {
	return holdingFlags("a record with no usable time",
		textFlag("delay", units.FormatDuration(reorder.DefaultDelay), "release a record once event time is this `TIME` past it, or the input has been silent for that long"),
		textFlag("by", "timestamp", "the record's timestamp, or a `FIELD` that holds an RFC 3339 time or a number since 1970"),
		timeUnitFlag(),
		textFlag("on-late", "pass", "the `POLICY` for a record that is older than one already released, or over an hour in the future: pass or dead-letter"),
	)
}

func timeUnitFlag() cli.Flag {
	return textFlag("time-unit", "auto", "the `UNIT` of such a number: s, ms, us, ns, or auto to go by its size")
}

func readTimeUnit(v *values) time.Duration {
	timeUnits := map[string]time.Duration{"auto": 0, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
	return parsed(v, "time-unit", oneOf(timeUnits, "s, ms, us, ns or auto"))
}

func readSort(v *values) stream.Stage {
	return reorder.New(reorder.Options{
		Delay:           parsed(v, "delay", positive(units.ParseDuration)),
		By:              v.text("by"),
		Unit:            readTimeUnit(v),
		Schemas:         dedup.Schemas(readSchemas(v)),
		OnLate:          readPolicy(v, "on-late"),
		OnBadRecord:     readPolicy(v, "on-bad-record"),
		DeadLetterTopic: v.text("dead-letter-topic"),
	})
}
