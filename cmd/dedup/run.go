package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/runner"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "copy the input to the output, each id once",
		UsageText: "dedup run --brokers localhost:9092 --input orders --output orders-unique --id json:order.id\n" +
			"dedup run --client-properties client.properties --input orders --output orders-unique --id key --window 2d\n" +
			"DEDUP_X_SASL_PASSWORD=... dedup run --config dedup.yaml",
		Flags: runFlags(),
		Action: func(c *cli.Context) error {
			d, err := readRun(c)
			if err != nil {
				return err
			}
			return serve(c.Context, d.complete)
		},
	}
}

// runFlags describe a dedup pipeline to all its commands.
func runFlags() []cli.Flag {
	return append(append(pipelineFlags(), schemaFlags()...),
		listFlag("id", "the `FIELD` that holds the id: key, value, header:NAME, content, content-except:PATH,... or a path after "+
			"json:, avro:, proto:, key-json:, key-avro: or key-proto:; repeat it for a composite id"),
		textFlag("preset", "", "take the id as the `FORMAT` cloudevents or debezium defines it; --id adds fields to that"),
		textFlag("window", units.FormatDuration(dedup.DefaultWindow), "the `TIME` for which an id is remembered, or forever"),
		switchFlag("changelog", "records are updates of their key, and a null value deletes it; implied by --preset debezium"),
		switchFlag("repartition", "bring equal ids together first, for an input that is not partitioned by the id"),
		switchFlag("observe", "forward duplicates too, marked in their dedup header"),
		textFlag("on-bad-record", "pass", "the `POLICY` for a record with no usable id: pass, dead-letter or stop"),
		textFlag("dead-letter-topic", "", "the `TOPIC` for bad records, and for those that the output refuses"),
		textFlag("duplicates-topic", "", "the `TOPIC` that gets each dropped record"),
	)
}

// readRun returns the pipeline that runFlags describe.
func readRun(c *cli.Context) (description, error) {
	v := &values{Context: c}
	return readPipeline(v, dedup.New(readRule(v).WithSchemas(dedup.Schemas(readSchemas(v))), readOptions(v)))
}

func readRule(v *values) dedup.Rule {
	fields := v.StringSlice("id")
	switch preset := strings.ToLower(v.text("preset")); {
	case preset == "" && len(fields) == 0:
		v.fail("id", errors.New("say what makes two records the same, as in --id key, --id json:order.id or --preset debezium"))
	case preset == "":
	case preset == "cloudevents":
		return dedup.CloudEvents().WithFields(fields...)
	case preset == "debezium":
		return dedup.Debezium().WithFields(fields...)
	default:
		v.fail("preset", fmt.Errorf("%q is not a preset: use cloudevents or debezium", preset))
	}
	return dedup.Fields(fields...)
}

func readOptions(v *values) dedup.Options {
	return dedup.Options{
		Window:          parsed(v, "window", positive(units.ParseWindow)),
		Changelog:       v.Bool("changelog"),
		Observe:         v.Bool("observe"),
		OnBadRecord:     dedup.BadRecordPolicy(strings.ToLower(v.text("on-bad-record"))),
		DeadLetterTopic: v.text("dead-letter-topic"),
		DuplicatesTopic: v.text("duplicates-topic"),
	}
}

// serve runs the pipeline of any stage as this process's one job.
func serve(ctx context.Context, config pipeline.Config) error {
	process, err := runner.Open(ctx, config)
	if err != nil {
		return err
	}
	defer process.Close()
	footprint.Keep(ctx, config.MemoryBytes, process.HeapBytes())
	return process.Run(ctx)
}
