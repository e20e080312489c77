package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
		Action:    withScope(needs{read: readStage}, reset),
	}
}

func reset(s *scope) error {
	first := &s.pipelines[0].complete
	unlock, err := first.Lock()
	if errors.Is(err, pipeline.ErrLocked) {
		return fmt.Errorf("a process is running on the state directory %s; stop it first", first.StateDir)
	} else if err != nil {
		return err
	}
	defer unlock()
	plans := gather(s, askingAtOnce, func(t *target) (plan *[]string, _ error) {
		if err := pipeline.CheckNaming(s.ctx(), t.complete); err != nil {
			return nil, err
		}
		err := withStopped(s.ctx(), t, func(stages pipeline.Stages) error {
			lines, err := describeReset(s.ctx(), t, stages)
			if err == nil {
				plan = &lines
			}
			return err
		})
		return plan, err
	})
	if err := printLines(s.App.Writer, describeAll(s, plans, func(_ *target, plan *[]string) []string { return paragraph(*plan) })); err != nil || !s.anyLeft() {
		return errors.Join(err, s.failure())
	}
	if err := s.confirmRest(s.App.Reader, "Reset it?"); err != nil {
		return err
	}
	done := gather(s, pipeline.InputsAtOnce, func(t *target) (*string, error) {
		if err := withStopped(s.ctx(), t, func(stages pipeline.Stages) error { return admin.Reset(s.ctx(), stages) }); err != nil {
			return nil, err
		}
		return new("Done."), nil
	})
	return present(s, done, func(_ *target, line *string) []string { return []string{*line} })
}

func withStopped(ctx context.Context, t *target, do func(pipeline.Stages) error) error {
	return pipeline.WithStages(ctx, t.complete, func(stages pipeline.Stages) error {
		if err := admin.CheckStopped(ctx, stages); err != nil {
			return err
		}
		return do(stages)
	})
}

func describeReset(ctx context.Context, t *target, stages pipeline.Stages) ([]string, error) {
	first, last := stages[0], stages.Last()
	where := "on partitions " + units.FormatPartitions(first.Chosen())
	input, output := t.complete.InputsText(), last.Config.Output
	if t.complete.Merges {
		where, input = "on all its inputs", strings.Join(t.complete.Inputs, ", ")
	} else if t.complete.OwnTopic() != "" {
		// The heading names the input. Without its name, many plans are alike and are printed once.
		where, input, output = where+" of each input named above", "the input", "the output"
	}
	lines := []string{
		fmt.Sprintf("Pipeline %s will forget its position, every id and any record that it holds, %s.", last.Config.Name, where),
		fmt.Sprintf("Its next run reads %s again from --start-from, so what %s holds already will be written to it a second time.", input, output),
	}
	if t.complete.Merges {
		lines = append(lines, "From then on its output and side topics need as many partitions as its widest input has.")
	}
	marks, err := last.LastStageMarks(ctx)
	if at := slices.IndexFunc(marks, func(m *mark.Mark) bool { return m.State.On() }); at >= 0 {
		lines = append(lines, fmt.Sprintf("All records of those partitions in state topic %s are deleted, which also undoes `dedup forget` and `dedup remember`.", marks[at].State.Topic))
	}
	return lines, err
}
