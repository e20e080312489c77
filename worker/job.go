package worker

import (
	"context"
	"errors"
	"sync/atomic"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/offsets"
)

// job is one pipeline of a worker, with the sockets that commands ask and the reports in the log.
type job struct {
	config pipeline.Config
	// names and stageName never change, so the monitor may read them before the worker runs.
	names     monitor.Pipeline
	stageName string
	// starting notes what the start is waiting for, and failure why the last run has failed.
	starting, failure stall.Watch
	// opened is nil until the topics are prepared, and running until the main stage runs.
	opened, running atomic.Pointer[pipeline.Pipeline]
}

func newJob(config pipeline.Config) *job {
	config.Log = config.Log.With("pipeline", config.Name)
	names := monitor.Pipeline{Name: config.Name, Input: config.InputsText(), Output: config.Output, ManyInputs: config.HasManyInputs()}
	return &job{config: config, names: names, stageName: config.StageName()}
}

// logStart writes the first line of the log, with the settings that are easiest to get wrong.
func (j *job) logStart() {
	config, window := &j.config, "none"
	if config.WindowMs > 0 {
		window = units.FormatDuration(stage.Window(config.WindowMs))
	}
	log := config.Log.With("input", config.InputsText(), "output", config.Output, "window", window, "rule", config.Rule, "changelog", config.Changelog)
	if config.Holds() {
		log = log.With("hold", units.FormatDuration(stage.Window(config.HoldMs)))
	}
	transactions := "per-partition"
	if config.SharesTransactions() {
		transactions = "shared"
	}
	if log.Info("starting", "transactions", transactions); config.CommandLine.Started != nil {
		config.CommandLine.Started()
	}
}

// claim locks the directory of each stage.
func (j *job) claim() (release func(), _ error) {
	releaseMain, err := j.config.Claim()
	if err != nil || !j.config.Repartition {
		return releaseMain, err
	}
	releaseRouter, err := new(j.config.FirstStage()).Claim()
	if err != nil {
		releaseMain()
		return nil, err
	}
	return func() {
		releaseRouter()
		releaseMain()
	}, nil
}

// run calls resize whenever heapBytes may have changed.
func (j *job) run(ctx context.Context, resize func()) error {
	err := j.openAndRun(ctx, resize)
	if _, stopped := errors.AsType[*offsets.Stop](err); err != nil && !stopped {
		j.failure.Note(stall.Error, err.Error())
	}
	return err
}

func (j *job) openAndRun(ctx context.Context, resize func()) error {
	j.starting.Clear()
	j.starting.Note(stall.Brokers, "no answer from the brokers at "+j.config.Brokers)
	steps := pipeline.Steps{BeforeTopics: check.ConfirmChanges, AfterTopics: check.RequireTopicPermissions}
	opened, err := pipeline.Open(stall.With(ctx, &j.starting), j.config, steps)
	if errors.Is(err, ctx.Err()) && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer opened.Close()
	j.opened.Store(opened)
	resize()
	return opened.Run(ctx, func(ctx context.Context, g *pipeline.Group) func() {
		stopRisks := func() {}
		if g == opened.Main {
			j.running.Store(opened)
			j.failure.Clear()
			stopRisks = warnOfRisks(ctx, g)
		}
		stopAnswering, stopReports := answerCommands(g), startReports(g)
		return func() {
			stopReports()
			stopRisks()
			stopAnswering()
		}
	}, resize)
}

// heapBytes takes half of the budget for a pipeline that has not seen its topics yet.
func (j *job) heapBytes() int64 {
	if opened := j.opened.Load(); opened != nil {
		return opened.HeapBytes()
	}
	return j.config.MemoryBytes / 2
}
