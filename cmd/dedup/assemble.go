package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/stream"
)

var assembleStage = stageCommand{
	name:  "assemble",
	usage: "join the parts of each message into one record",
	examples: "dedup assemble --brokers localhost:9092 --input chunks --output files --id key --part header:part --total header:total\n" +
		"dedup assemble --config orders.yaml --id json:order --part json:line --total json:lines --timeout 30s",
	flags: assembleFlags, read: readAssemble,
	implied: func(has func(string) bool) bool { return has("part") },
}

func assembleFlags() []cli.Flag {
	return holdingFlags("a record that is not a usable part",
		listFlag("id", "the `FIELD` that the parts of a message share, such as key, header:NAME or json:PATH; repeat it for a composite id"),
		textFlag("part", "", "the `FIELD` that holds a part's number"),
		textFlag("total", "", "the `FIELD` that holds the number of parts in the message"),
		textFlag("first-part", "1", "the `NUMBER` of a message's first part: 1 or 0"),
		textFlag("timeout", units.FormatDuration(assemble.DefaultTimeout), "the `TIME`, by the wall clock, after which a message goes out incomplete"),
		textFlag("window", "", "the `TIME` for which a finished id is remembered; 0 if producers reuse ids (default: the timeout)"),
		textFlag("merge", "", "the `WAY` to join the values: concat or json-array (default: json-array if --part is a json: field)"),
		textFlag("max-size", fmt.Sprint(assemble.DefaultMaxBytes>>20, "MiB"), "the `SIZE` of the largest message; a larger one goes out as an error record"),
		textFlag("incomplete-topic", "", "the `TOPIC` for messages that time out (default: the output)"),
	)
}

func readAssemble(v *values) stream.Stage {
	return assemble.New(assemble.Options{
		ID: v.StringSlice("id"), Part: v.text("part"), Total: v.text("total"),
		FromZero:        parsed(v, "first-part", oneOf(map[string]bool{"0": true, "1": false}, "0 or 1")),
		Schemas:         dedup.Schemas(readSchemas(v)),
		Timeout:         parsed(v, "timeout", positive(units.ParseDuration)),
		Window:          givenWindow(v),
		Merge:           parsed(v, "merge", oneOf(map[string]assemble.Merge{"concat": assemble.Concat, "json-array": assemble.JSONArray}, "concat or json-array")),
		MaxBytes:        parsed(v, "max-size", positive(units.ParseSize)),
		IncompleteTopic: v.text("incomplete-topic"),
		OnBadRecord:     readPolicy(v, "on-bad-record"),
		DeadLetterTopic: v.text("dead-letter-topic"),
	})
}

// givenWindow ignores the default of --window, which in `dedup check` and others is that of `dedup run`.
func givenWindow(v *values) time.Duration {
	if !v.IsSet("window") {
		v.windowFlag = "timeout"
		return 0
	}
	return parsed(v, "window", func(text string) (time.Duration, error) {
		window, err := units.ParseWindow(text)
		if window == 0 {
			window = assemble.NoWindow
		}
		return window, err
	})
}
