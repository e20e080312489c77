package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
)

// process is what a worker owns beside its pipeline: the lock on the state directory,
// the listener, the sockets that commands ask, and the reports in the log.
type process struct {
	config pipeline.Config
	// starting notes what the start is waiting for.
	starting stall.Watch
	// running is nil until the pipeline's main stage runs.
	running atomic.Pointer[pipeline.Pipeline]
}

func (p *process) run(ctx context.Context) error {
	config, commandLine := &p.config, p.config.CommandLine
	logStart(config)
	if commandLine.Started != nil {
		commandLine.Started()
	}
	unlock, err := config.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if config.Repartition {
		unlock, err := new(config.FirstStage()).Lock()
		if err != nil {
			return err
		}
		defer unlock()
	}
	url, stopMonitor, err := p.startMonitor()
	if err != nil {
		return err
	}
	defer stopMonitor()
	opened, err := pipeline.Open(stall.With(ctx, &p.starting), *config, check.ConfirmChanges, check.RequireTopicPermissions)
	if errors.Is(err, ctx.Err()) && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer opened.Close()
	if commandLine.Opened != nil {
		commandLine.Opened(opened.HeapBytes(), url)
	}
	return opened.Run(ctx, func(ctx context.Context, g *pipeline.Group) func() {
		stopRisks := func() {}
		if g == opened.Main {
			p.running.Store(opened)
			stopRisks = warnOfRisks(ctx, g.Session)
		}
		stopAnswering, stopReports := answerCommands(g), startReports(g)
		return func() {
			stopReports()
			stopRisks()
			stopAnswering()
		}
	})
}

// logStart writes the first line of the log, with the settings that are easiest to get wrong.
func logStart(config *pipeline.Config) {
	window := "none"
	if config.WindowMs > 0 {
		window = units.FormatDuration(stage.Window(config.WindowMs))
	}
	log := config.Log.With("pipeline", config.Name, "input", config.Input, "output", config.Output,
		"window", window, "rule", config.Rule, "changelog", config.Changelog)
	if config.Holds() {
		log = log.With("hold", units.FormatDuration(stage.Window(config.HoldMs)))
	}
	transactions := "per-partition"
	if config.SharesTransactions() {
		transactions = "shared"
	}
	log.Info("starting", "transactions", transactions)
}

// answerCommands serves `dedup backup`, `dedup lookup` and `dedup rebuild`.
func answerCommands(g *pipeline.Group) (stop func()) {
	var server control.Server
	pipeline.BackupRoute.Handle(&server, g.BackUpNow)
	admin.LookupRoute.Handle(&server, func(ctx context.Context, request admin.LookupRequest) (admin.LookupResult, error) {
		return request.Search(ctx, g), nil
	})
	pipeline.TasksRoute.Handle(&server, func(context.Context, struct{}) (map[int32]pipeline.TaskState, error) {
		statuses, _ := g.Statuses()
		states := map[int32]pipeline.TaskState{}
		for _, status := range statuses {
			states[status.Partition] = pipeline.TaskState{Position: status.Position, Stop: status.Stop}
		}
		return states, nil
	})
	return listen(&server, g.Session.Config.ControlDir(), g.Session.Config.Log, "dedup backup and dedup lookup")
}

// listen only warns if it fails, since the pipeline can run without the commands.
func listen(server *control.Server, dir string, log *slog.Logger, commands string) (stop func()) {
	stop, err := server.Listen(dir)
	if err != nil {
		log.Warn(commands+" cannot reach this process", "error", err)
		return func() {}
	}
	return stop
}

// every calls do at intervals, in another goroutine. stop waits for the last call to end.
func every(interval time.Duration, do func()) (stop func()) {
	return wait.Go(context.Background(), func(ctx context.Context) {
		for wait.Sleep(ctx, interval) {
			do()
		}
	})
}
