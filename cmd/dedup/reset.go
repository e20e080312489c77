package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
)

func resetCommand() *cli.Command {
	return &cli.Command{
		Name:      "reset",
		Usage:     "forget a pipeline that is not running, so that its next run starts afresh; deletes no records but those of its own state and repartition topics",
		UsageText: "dedup reset --config orders.yaml",
		Flags:     append(anyStageFlags(), yesFlag()),
		Action: withPipeline(readStage, func(c *cli.Context, d description) error {
			unlock, err := d.complete.Lock()
			if errors.Is(err, pipeline.ErrLocked) {
				return fmt.Errorf("a process is running on the state directory %s; stop it first", d.complete.StateDir)
			} else if err != nil {
				return err
			}
			defer unlock()
			return pipeline.WithStages(c.Context, d.complete, func(stages pipeline.Stages) error { return reset(c, stages) })
		}),
	}
}

func reset(c *cli.Context, stages pipeline.Stages) error {
	if err := admin.CheckStopped(c.Context, stages); err != nil {
		return err
	}
	first, last := stages[0], stages.Last()
	fmt.Fprintf(c.App.Writer, "Pipeline %s will forget its position, every id and any record that it holds, on partitions %s.\n"+
		"Its next run reads %s again from --start-from, so what %s holds already will be written to it a second time.\n",
		last.Config.Name, units.FormatPartitions(first.Chosen()), first.Config.Input, last.Config.Output)
	marks, err := last.LastStageMarks(c.Context)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(marks, func(m *mark.Mark) bool { return m.State.On() }); at >= 0 {
		fmt.Fprintf(c.App.Writer, "All records of those partitions in state topic %s are deleted, which also undoes `dedup forget` and `dedup remember`.\n", marks[at].State.Topic)
	}
	if err := confirm(c, "Reset it?"); err != nil {
		return err
	}
	if err := admin.Reset(c.Context, stages); err != nil {
		return err
	}
	fmt.Fprintln(c.App.Writer, "Done.")
	return nil
}
