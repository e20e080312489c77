package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

// stages are the commands that run a pipeline. The first is the default.
var stages = []stageCommand{runStage, assembleStage, sortStage}

// stageCommand is all that the command line knows of a stage.
type stageCommand struct {
	name, usage, examples string
	flags                 func() []cli.Flag
	read                  func(*values) stream.Stage
	// implied reports whether the flags of a command such as `dedup status` describe this stage.
	implied func(*cli.Context) bool
}

func stageCommands() (commands []*cli.Command) {
	for _, s := range stages {
		commands = append(commands, &cli.Command{Name: s.name, Usage: s.usage, UsageText: s.examples, Flags: s.flags(), Action: withPipeline(s.describe, runPipeline)})
	}
	return commands
}

func (s stageCommand) describe(c *cli.Context) (description, error) {
	v := &values{Context: c}
	return readPipeline(v, s.read(v))
}

func runPipeline(c *cli.Context, d description) error {
	commandLine := d.complete.CommandLine
	footprint.Keep(c.Context, d.complete.MemoryBytes)
	commandLine.Opened = func(heapBytes int64, _ string) { footprint.LimitHeap(heapBytes) }
	return worker.Run(pipeline.WithCommandLines(c.Context, commandLine), d.config, d.stage)
}

// stageNames returns "run, assemble or sort".
func stageNames() string {
	var names []string
	for _, s := range stages {
		names = append(names, s.name)
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// anyStageFlags are those of a command that works on a pipeline of any stage.
func anyStageFlags() []cli.Flag {
	flags := append(stages[0].flags(), textFlag("stage", "", "the `COMMAND` that runs the pipeline: "+stageNames()+" (default: what the other flags imply)"))
	for _, s := range stages[1:] {
		for _, flag := range s.flags() {
			if !slices.ContainsFunc(flags, func(other cli.Flag) bool { return other.Names()[0] == flag.Names()[0] }) {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

// readStage returns the pipeline that anyStageFlags describe.
func readStage(c *cli.Context) (description, error) {
	v := &values{Context: c}
	name := v.text("stage")
	at := slices.IndexFunc(stages, func(s stageCommand) bool {
		return strings.EqualFold(name, s.name) || name == "" && s.implied != nil && s.implied(c)
	})
	if at < 0 && name != "" {
		v.fail("stage", fmt.Errorf("%q is not a choice: use %s", name, stageNames()))
		return description{}, v.err
	}
	return stages[max(at, 0)].describe(c)
}

// holdingFlags are those of a stage that holds records. bad describes a record that it cannot use.
func holdingFlags(bad string, own ...cli.Flag) []cli.Flag {
	shared := slices.DeleteFunc(pipelineFlags(), func(flag cli.Flag) bool { return flag.Names()[0] == "learn" })
	return slices.Concat(shared, own, []cli.Flag{
		textFlag("on-bad-record", "pass", "the `POLICY` for "+bad+": pass, dead-letter or stop"),
		textFlag("dead-letter-topic", "", "the `TOPIC` for such records, and for those that the output refuses"),
	}, schemaFlags())
}

func readPolicy(v *values, name string) dedup.BadRecordPolicy {
	return dedup.BadRecordPolicy(strings.ToLower(v.text(name)))
}
