package pipeline

import (
	"context"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// A pipeline with many inputs names its transactions, stores and state topics by their input. Only
// a run may change from one naming to the other. A command would leave its work where no task looks.

// NamingError says that a command's settings have the other naming than the pipeline's last commit.
type NamingError struct {
	Pipeline, Input, Output string
	// RunsWithMany is the naming of the commit.
	RunsWithMany bool
}

func (e *NamingError) Error() string {
	if e.RunsWithMany {
		return fmt.Sprintf("pipeline %s last read %s as one of many inputs, and these settings make it the only one; give the settings that it runs with", e.Pipeline, e.Input)
	}
	return fmt.Sprintf("pipeline %s last read %s as its only input, and these settings make it one of many; run it with them first, or give the settings that it ran with",
		e.Pipeline, e.Input)
}

// CheckNaming returns a NamingError if a target has the other naming than its last commit. It
// leaves a missing permission to the command, which can say more about it.
func CheckNaming(ctx context.Context, config Config) error {
	inputs := []string{config.Input}
	if config.Merges {
		inputs = config.Inputs
	}
	for _, input := range inputs {
		if err := checkNamingOf(ctx, config.For(input)); err != nil {
			return err
		}
	}
	return nil
}

func checkNamingOf(ctx context.Context, config Config) error {
	first := config
	if config.Repartition {
		first = config.FirstStage()
	}
	s, err := NewSessionIn(ctx, first)
	if err != nil {
		return err
	}
	defer s.Close()
	if err = s.Start(ctx, false); err == nil {
		// A user who may not see the group gets no coordinator, and so would wait for a time-out.
		err = s.Client.TryGroup(ctx, first.Name)
	}
	var commits map[int32]mark.Commit
	if err == nil {
		commits, err = s.Client.LastCommits(ctx)
	}
	if kafka.IsDenied(err) {
		return nil
	}
	other, latestMs := false, int64(-1)
	for _, commit := range commits {
		if m := commit.Mark(); m != nil && m.CommittedMs > latestMs {
			other, latestMs = commit.OtherID, m.CommittedMs
		}
	}
	if other {
		return &NamingError{Pipeline: config.Name, Input: config.Input, Output: config.Output, RunsWithMany: config.Feed == ""}
	}
	return err
}

// CheckNotOneOfMany is CheckNaming for a command that may prepare a pipeline for having many inputs.
func CheckNotOneOfMany(ctx context.Context, config Config) error {
	if config.Feed != "" {
		return nil
	}
	return CheckNaming(ctx, config)
}
