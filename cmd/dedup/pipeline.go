package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

// pipelineFlags are those of every stage.
func pipelineFlags() []cli.Flag {
	return []cli.Flag{
		textFlag(fileOption, "", "a YAML `FILE` with the names of flags as keys; DEDUP_* variables override it, and flags override both"),
		textFlag("brokers", "", "the cluster, as `HOST:PORT,...`"),
		listFlag(inputOption, "the `TOPIC` to read; for several, repeat it or put commas between"),
		textFlag(patternOption, "", "read every topic whose whole name matches this `REGEX`, now or later, but none that the pipeline writes"),
		textFlag("output", "", "the `TOPIC` to write; a missing one is created; with {topic} in it, each input has its own output and ids"),
		textFlag("name", "", "the `NAME` of the pipeline and its consumer group; of a file's pipelines, it chooses one (default: dedup-INPUT-to-OUTPUT)"),
		textFlag("state-dir", pipeline.DefaultStateDir, "the `DIR` for this process's stores; losing it costs a rebuild"),
		textFlag("state-topic", "", "keep the ids in this `TOPIC` too, so that they outlive the output; a feature that needs one turns it on as NAME-state"),
		listFlag(settingsOption, "a librdkafka setting, as `KEY=VALUE`; for a secret, write ${env:NAME} or ${file:PATH} as the value"),
		textFlag(propertiesOption, "", "a client.properties `FILE` of librdkafka settings; its bootstrap.servers serves as --brokers"),
		textFlag("partitions", "", "work only on this `LIST` of partitions, as in 0,3-5, without joining the consumer group"),
		textFlag("start-from", "earliest", "the `POINT` where a new pipeline begins: earliest, latest, a time, a date, or how long ago"),
		switchFlag("learn", "count the ids of the window before --start-from as seen, without writing their records"),
		switchFlag("exit-at-end", "exit after the records that the input had at the start"),
		textFlag("commit-interval", units.FormatDuration(pipeline.DefaultCommitInterval), "the longest `TIME` that a record waits for its transaction to start committing"),
		textFlag("transactions", "shared", "the `KIND` of transactions: shared (the partitions of a process commit together) or per-partition"),
		textFlag("memory", fmt.Sprint(pipeline.DefaultMemoryBytes>>30, "GiB"), "the `SIZE` of the memory budget for the whole process: stores, Kafka buffers and heap"),
		switchFlag("standby", "also keep warm stores of the partitions that other instances own"),
		textFlag("standby-disk", "", "the `SIZE` up to which those stores are kept (default: no limit)"),
		textFlag("backup-to", "", "the `URL` for backups, file:///path or s3://bucket/prefix; recovery looks there too"),
		textFlag("backup-every", units.FormatDuration(pipeline.DefaultBackupEvery), "the `TIME` between two backups of a partition"),
		textFlag("backup-keep", "", fmt.Sprintf("the `NUMBER` of backups that are kept of each partition (default: %d)", pipeline.DefaultBackupKeep)),
		textFlag("listen", "", "serve the status page, /metrics, /healthz and /readyz on this `ADDRESS`, as in :9464"),
		textFlag("log-format", "text", "the `FORMAT` of the log: text or json"),
		textFlag("log-level", "info", "the lowest `LEVEL` that is logged: debug, info, warn or error"),
	}
}

// description is a pipeline as the flags give it, in the form that the public
// packages take and in the complete one.
type description struct {
	config   worker.Config
	stage    stream.Stage
	complete pipeline.Config
	// flags are those that it was read from.
	flags *cli.Context
	// chosen are the inputs to work on, or nil for all. With a choice, complete lacks the partitions.
	chosen []string
}

// readPipeline logs its remarks on the flags. If the command is about to run the
// pipeline, it leaves them until after the first line of that log.
func readPipeline(v *values, st stream.Stage) (description, error) {
	log := readLog(v)
	v.remarkOnMistakes()
	brokers, settings := readConnection(v)
	start := parsed(v, "start-from", func(text string) (stage.Start, error) { return parseStart(text, time.Now()) })
	d := description{stage: st, flags: v.Context, chosen: readChosen(v), config: worker.Config{
		Brokers:                  brokers,
		Inputs:                   readInputs(v),
		InputPattern:             v.text(patternOption),
		Standby:                  v.Bool("standby"),
		StandbyDiskBytes:         parsed(v, "standby-disk", positive(units.ParseSize)),
		Output:                   v.text("output"),
		Name:                     v.text("name"),
		StateDir:                 v.String("state-dir"),
		StateTopic:               v.text("state-topic"),
		Kafka:                    settings,
		Partitions:               parsed(v, "partitions", units.ParsePartitions),
		Repartition:              v.Bool("repartition"),
		StartAt:                  time.UnixMilli(start.TimeMs),
		StartAtEnd:               start.Latest,
		Learn:                    v.Bool("learn"),
		ExitAtEnd:                v.Bool("exit-at-end"),
		CommitInterval:           parsed(v, "commit-interval", positive(units.ParseDuration)),
		PerPartitionTransactions: readPerPartition(v),
		MemoryBytes:              parsed(v, "memory", positive(units.ParseSize)),
		BackupTo:                 v.text("backup-to"),
		BackupEvery:              parsed(v, "backup-every", positive(units.ParseDuration)),
		BackupKeep:               parsed(v, "backup-keep", count("backups", pipeline.MaxBackupKeep)),
		Listen:                   v.text("listen"),
		Log:                      log,
	}}
	d.complete = pipeline.Options(d.config).With(st)
	if d.chosen != nil {
		d.complete.Partitions = nil
	}
	d.complete.Start.Relative = start.Relative
	d.complete.CommandLine = pipeline.CommandLine{
		AmbiguousWindow: v.ambiguous(cmp.Or(v.windowFlag, "window")), RelativeStart: start.Relative,
		Started: func() { v.logRemarks(log) }, Advise: adviseOnTask,
	}
	err := v.err
	if err == nil {
		err = d.complete.Complete()
	}
	if err != nil || v.Command.Name != d.complete.Kind {
		v.logRemarks(log)
	}
	return d, err
}

// readPerPartition refuses an empty value, which in a script would undo a choice made for safety.
func readPerPartition(v *values) bool {
	const name = "transactions"
	own, err := oneOf(map[string]bool{"shared": false, "per-partition": true}, "shared or per-partition")(v.text(name))
	v.fail(name, err)
	return own
}

// timeLayouts are RFC 3339 and its shorter forms, which are read as UTC.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// parseStart reads earliest, latest, a time, a date, or how long before now.
func parseStart(text string, now time.Time) (stage.Start, error) {
	word := strings.ToLower(text)
	if word == "earliest" || word == "latest" {
		return stage.Start{Latest: word == "latest"}, nil
	}
	if ago, err := units.ParseDuration(strings.TrimPrefix(strings.TrimSuffix(word, "ago"), "-")); err == nil && word != "0" {
		start := startAt(now.Add(-ago))
		start.Relative = true
		return start, nil
	}
	for _, layout := range timeLayouts {
		at, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1))
		if err != nil {
			continue
		}
		if at.After(now) {
			return stage.Start{}, fmt.Errorf("%s lies in the future (a time without a zone is UTC); to skip all that is there, use latest", text)
		}
		return startAt(at), nil
	}
	return stage.Start{}, fmt.Errorf("%q is not a start: use earliest, latest, a time (2026-03-01T09:00:00Z), a date, or how long ago (12h)", text)
}

func startAt(at time.Time) stage.Start { return stage.Start{TimeMs: max(at.UnixMilli(), 1)} }
