package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/stream"
)

var runStage = stageCommand{
	name:  defaultCommand,
	usage: "copy the input to the output, each id once",
	examples: "dedup run --brokers localhost:9092 --input orders --output orders-unique --id json:order.id\n" +
		"dedup run --client-properties client.properties --input orders --output orders-unique --id key --window 2d\n" +
		"dedup run --brokers localhost:9092 --input lamps --output lamp-changes --id key --changed json:state\n" +
		"DEDUP_X_SASL_PASSWORD=... dedup run --config dedup.yaml",
	flags: runFlags, read: readDedup,
}

func runFlags() []cli.Flag {
	return append(append(pipelineFlags(), schemaFlags()...),
		listFlag("id", "the `FIELD` that holds the id: key, value, header:NAME, content, content-except:PATH,..., cel:EXPRESSION or a path after "+
			"json:, avro:, proto:, key-json:, key-avro: or key-proto:; repeat it for a composite id"),
		textFlag("preset", "", "take the id as the `FORMAT` cloudevents or debezium defines it; --id adds fields to that"),
		textFlag("window", units.FormatDuration(dedup.DefaultWindow), "the `TIME` for which an id is remembered, or forever"),
		listFlag("changed", "pass a record if this `FIELD` differs from the last one of its id that passed; may be repeated"),
		textFlag("newer", "", "pass a record if this `FIELD`, a number or an RFC 3339 time, is above that of every one of its id that passed"),
		switchFlag("renew", "a repeat starts its id's window again; turns the state topic on"),
		textFlag("time", "timestamp", "what the window runs on: the record's timestamp, or a `FIELD` that holds an RFC 3339 time or a number since 1970"),
		timeUnitFlag(),
		textFlag("on-late", "pass", "the `POLICY` for a record whose own time is more than a window behind the clock: pass, drop or dead-letter"),
		switchFlag("changelog", "records are updates of their key, and a null value deletes it; implied by --preset debezium"),
		switchFlag("repartition", "bring equal ids together first, for an input that is not partitioned by the id"),
		switchFlag("observe", "forward duplicates too, marked in their dedup header"),
		textFlag("on-bad-record", "pass", "the `POLICY` for a record with no usable id: pass, dead-letter or stop"),
		textFlag("dead-letter-topic", "", "the `TOPIC` for records that the output refuses, and under --on-bad-record dead-letter for those with no usable id"),
		textFlag("duplicates-topic", "", "the `TOPIC` that gets each dropped record"),
	)
}

func readDedup(v *values) stream.Stage {
	return dedup.New(readJudging(v, readRule(v)).WithSchemas(dedup.Schemas(readSchemas(v))), dedup.Options{
		Window:          parsed(v, "window", positive(units.ParseWindow)),
		Changelog:       v.Bool("changelog"),
		Observe:         v.Bool("observe"),
		OnBadRecord:     readPolicy(v, "on-bad-record"),
		OnLate:          readPolicy(v, "on-late"),
		DeadLetterTopic: v.text("dead-letter-topic"),
		DuplicatesTopic: v.text("duplicates-topic"),
	})
}

// readJudging refuses an empty field, with which a script would drop every update.
func readJudging(v *values, rule dedup.Rule) dedup.Rule {
	if v.IsSet("changed") {
		rule = rule.Changed(v.StringSlice("changed")...)
	}
	if v.IsSet("newer") {
		rule = rule.Newer(v.text("newer"))
	}
	if v.Bool("renew") {
		rule = rule.Renew()
	}
	if field.IsTimestamp(v.text("time")) && optionsInForce(v.Context)["time-unit"].origin != "" {
		return rule // A file or a variable may give the unit for `dedup sort`.
	}
	return rule.WithTime(v.text("time"), readTimeUnit(v))
}

func readRule(v *values) dedup.Rule {
	fields := v.StringSlice("id")
	presets := map[string]func() dedup.Rule{"cloudevents": dedup.CloudEvents, "debezium": dedup.Debezium}
	if preset := parsed(v, "preset", oneOf(presets, "cloudevents or debezium")); preset != nil {
		return preset().WithFields(fields...)
	}
	if len(fields) == 0 {
		v.fail("id", errors.New("say what makes two records the same, as in --id key, --id json:order.id or --preset debezium"))
	}
	return dedup.Fields(fields...)
}
