package main

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

const defaultCommand = "run"

// stages are the commands that run a pipeline. The first is the default.
var stages = []stageCommand{runStage, assembleStage, sortStage, debounceStage}

// stageCommand is all that the command line knows of a stage.
type stageCommand struct {
	name, usage, examples string
	flags                 func() []cli.Flag
	read                  func(*values) stream.Stage
	// implied reports whether the flags of a command such as `dedup status` describe this stage.
	implied func(has func(option string) bool) bool
	// refuses says, of flags of other stages that a user may well try with this one, why they do not fit.
	refuses map[string]string
}

func stageCommands() (commands []*cli.Command) {
	for _, s := range stages {
		commands = append(commands, &cli.Command{Name: s.name, Usage: s.usage, UsageText: s.examples, Flags: s.flags(), Action: s.run})
	}
	return commands
}

func (s stageCommand) describe(c *cli.Context) (description, error) {
	v := &values{Context: c}
	// Keys of a file may be meant for other commands, and flags for its other pipelines.
	if l := layersOf(c); l.pipelines == nil {
		for _, name := range slices.Sorted(maps.Keys(s.refuses)) {
			if l.flags.has(name) {
				return description{}, misfit(s.name, name)
			}
		}
		for _, name := range [...]string{"changed", "newer", "renew", "time"} {
			if s.refuses[name] != "" && l.file.has(name) {
				v.remark(slog.LevelWarn, "`dedup "+s.name+"` ignores the file's key "+name, slog.String("file", l.path))
			}
		}
		switch other, implied := impliedStage(l.file.has); {
		case !implied || !runs(c) || s.name != defaultCommand:
		case other.name == debounceStage.name: // It would keep the first record of an id, where the last is wanted.
			return description{}, usagef("%s has settings of `dedup %[2]s`; run it with `dedup %[2]s`, or take quiet and max-wait out of it", l.path, other.name)
		default:
			v.remark(slog.LevelWarn, "the file has settings of `dedup "+other.name+"`, which `dedup "+s.name+"` ignores", slog.String("file", l.path))
		}
	}
	return readPipeline(v, s.read(v))
}

// misfit returns why a command refuses a flag of another stage, or nil if it gives no reason.
func misfit(command, flag string) error {
	if s, err := stageNamed(command); err == nil && s.refuses[flag] != "" {
		return usagef("%s does not go with `dedup %s`: %s", dashed(flag), s.name, s.refuses[flag])
	}
	return nil
}

// runs reports whether the command is one that runs pipelines.
func runs(c *cli.Context) bool { return !canChoose(c) }

// run takes a file's pipelines of any stage if it is the default command, and else only those of its own.
func (s stageCommand) run(c *cli.Context) error {
	read := s.describe
	if layersOf(c).pipelines != nil {
		read = readStage
	}
	all, err := readPipelines(c, read)
	if err != nil {
		return err
	}
	var pipelines []worker.Pipeline
	var lines []pipeline.CommandLine
	for _, d := range all {
		if d.complete.Kind != s.name && s.name != defaultCommand {
			return usagef("pipeline %s is not one of `dedup %s`; `dedup %s` runs pipelines of any stage", d.complete.Name, s.name, defaultCommand)
		}
		d.complete.CommandLine.Opened = func(heapBytes int64, _ string) { footprint.LimitHeap(heapBytes) }
		pipelines, lines = append(pipelines, worker.Pipeline{Config: d.config, Stage: d.stage}), append(lines, d.complete.CommandLine)
	}
	w, err := worker.New(pipelines...)
	if err != nil {
		return err
	}
	footprint.Keep(c.Context, all[0].complete.MemoryBytes)
	return w.Run(pipeline.WithCommandLines(c.Context, lines...))
}

// stageNames returns "run, assemble, sort or debounce".
func stageNames() string {
	var names []string
	for _, s := range stages {
		names = append(names, s.name)
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// anyStageFlags are those of a command that works on a pipeline of any stage.
func anyStageFlags() []cli.Flag {
	flags := append(stages[0].flags(), textFlag("stage", "", "the `COMMAND` that runs the pipeline: "+stageNames()+" (default: what the other flags imply)"), newTopicFlag())
	for _, s := range stages[1:] {
		for _, flag := range s.flags() {
			if !slices.ContainsFunc(flags, func(other cli.Flag) bool {
				return optionOf(other) != nil && optionOf(other).name == optionOf(flag).name
			}) {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

// readStage returns the pipeline that anyStageFlags describe.
func readStage(c *cli.Context) (description, error) {
	v := &values{Context: c}
	s, _ := impliedStage(c.IsSet)
	if v.text("stage") != "" {
		if s = parsed(v, "stage", stageNamed); v.err != nil {
			return description{}, v.err
		}
	}
	return s.describe(c)
}

// stageNamed returns the default stage beside its error.
func stageNamed(name string) (stageCommand, error) {
	if at := slices.IndexFunc(stages, func(s stageCommand) bool { return strings.EqualFold(name, s.name) }); at >= 0 {
		return stages[at], nil
	}
	return stages[0], fmt.Errorf("%q is not a choice: use %s", name, stageNames())
}

// impliedStage returns the default stage if the options imply none.
func impliedStage(has func(option string) bool) (_ stageCommand, implied bool) {
	at := slices.IndexFunc(stages, func(s stageCommand) bool { return s.implied != nil && s.implied(has) })
	return stages[max(at, 0)], at >= 0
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
