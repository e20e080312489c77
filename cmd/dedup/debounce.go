package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/stream"
)

const (
	noWindow     = "it remembers an id only while it holds a record of it, and --quiet says how long that is"
	noComparison = "it keeps the last record of an id, whatever that holds; to compare records too, run `dedup run` on its output"
	noEventTime  = "it goes by the wall clock, and never by a record's own time"
)

var debounceStage = stageCommand{
	name:  "debounce",
	usage: "release the last record of each id once that id has been quiet",
	examples: "dedup debounce --brokers localhost:9092 --input edits --output edits-settled --id key --quiet 5s\n" +
		"dedup debounce --config carts.yaml --id json:cart --quiet 30s --max-wait 5m --duplicates-topic superseded",
	flags: debounceFlags, read: readDebounce,
	implied: func(has func(string) bool) bool { return has("quiet") || has("max-wait") },
	refuses: map[string]string{
		"window": noWindow, "learn": noWindow, "renew": "each record starts the quiet time of its id again anyway",
		"changed": noComparison, "newer": noComparison,
		"time": noEventTime, "time-unit": noEventTime, "on-late": noEventTime,
		"changelog": "with --id key it keeps the last update or delete of each key anyway",
	},
}

func debounceFlags() []cli.Flag {
	return holdingFlags("a record with no usable id",
		listFlag("id", "the `FIELD` that holds the id, such as key, header:NAME or json:PATH; repeat it for a composite id"),
		textFlag("preset", "", "take the id as the `FORMAT` cloudevents defines it; --id adds fields to that"),
		textFlag("quiet", units.FormatDuration(debounce.DefaultQuiet), "release the last record of an id once none has come for this `TIME`, by the wall clock"),
		textFlag("max-wait", "", "release it this `TIME` after the first record of its burst, even if the id is not quiet (default: no limit)"),
		switchFlag("repartition", "bring equal ids together first, for an input that is not partitioned by the id"),
		switchFlag("observe", "forward superseded records too, marked in their dedup header"),
		textFlag("duplicates-topic", "", "the `TOPIC` that gets each superseded record"),
	)
}

func readDebounce(v *values) stream.Stage {
	if presetOf(v.Context) == "" && len(v.StringSlice("id")) == 0 {
		v.fail("id", errors.New("say which records supersede each other, as in --id key or --id json:order.id"))
	}
	return debounce.New(readRule(v).WithSchemas(dedup.Schemas(readSchemas(v))), debounce.Options{
		Quiet:           parsed(v, "quiet", positive(units.ParseDuration)),
		MaxWait:         parsed(v, "max-wait", positive(units.ParseDuration)),
		Observe:         v.Bool("observe"),
		OnBadRecord:     readPolicy(v, "on-bad-record"),
		DeadLetterTopic: v.text("dead-letter-topic"),
		DuplicatesTopic: v.text("duplicates-topic"),
	})
}
