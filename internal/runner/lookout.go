package runner

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// spareAfter is how long a member with no partitions waits before it counts
	// as a spare. The group first answers a newcomer with none, while the others
	// give theirs up.
	spareAfter = 15 * time.Second
	// diskPatience is how long a worker may be busy with its store.
	diskPatience = 2 * time.Minute
)

// lookout shows a process to the monitor, the log and `dedup status`, from
// before it has reached Kafka.
type lookout struct {
	// server is nil if nothing listens.
	server *monitor.Server
	// process is nil until Kafka has answered.
	process atomic.Pointer[Process]
	// start is the wait until the topics are prepared, and stage the last stage's name.
	start   stall.Watch
	stage   string
	started atomic.Bool
	// routes says that the process is the first stage of another.
	routes bool
	// cancel ends the jobs.
	cancel context.CancelFunc
	jobs   sync.WaitGroup
}

func newLookout(config pipeline.Config) (_ *lookout, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lookout{stage: config.StageName(), routes: config.Routes, cancel: cancel}
	l.start.Note(stall.Brokers, "no answer from the brokers at "+config.Brokers)
	if config.Listen != "" {
		pipeline := monitor.Pipeline{Name: config.Name, Input: config.Input, Output: config.Output}
		if l.server, err = monitor.Listen(config.Listen, pipeline, l.snapshot, config.Log); err != nil {
			return nil, fmt.Errorf("nothing can listen on %s; choose another address with --listen: %w", config.Listen, err)
		}
		config.Log.Info("listening", "url", l.server.URL())
	}
	if !l.routes { // The second stage speaks for both.
		l.jobs.Go(func() { l.tell(ctx, &config) })
	}
	return l, nil
}

// tell logs the stalls and answers `dedup status`, until ctx ends.
func (l *lookout) tell(ctx context.Context, config *pipeline.Config) {
	var server control.Server
	pipeline.TroubleRoute.Handle(&server, l.answerTrouble)
	if stop, err := server.Listen(config.LookoutDir()); err != nil {
		config.Log.Warn("dedup status cannot reach this process", "error", err)
	} else {
		defer stop()
	}
	for log := (stallLog{log: config.Log}); wait.Sleep(ctx, min(time.Second, lookEvery())); {
		log.update(l.snapshot().AllStalls())
	}
}

func (l *lookout) answerTrouble(context.Context, struct{}) (pipeline.Trouble, error) {
	snapshot := l.snapshot()
	trouble := pipeline.Trouble{Stalls: snapshot.AllStalls()}
	for _, p := range snapshot.Partitions {
		if p.Stop != nil {
			trouble.Stops = append(trouble.Stops, pipeline.StopReport{Stage: p.Stage, Partition: p.Partition, Stop: *p.Stop})
		}
	}
	return trouble, nil
}

// starting returns the context for what a start waits for.
func (l *lookout) starting(ctx context.Context) context.Context {
	if l.routes {
		return ctx // It has the watch of the second stage.
	}
	return stall.With(ctx, &l.start)
}

// watch shows the process from now on.
func (l *lookout) watch(p *Process) {
	if p.Settings["group.protocol"] == "consumer" {
		// Under this protocol a spare is never told that it has no partitions.
		p.fleet.assignedMs.Store(time.Now().UnixMilli())
	}
	l.process.Store(p)
}

func (l *lookout) close() {
	l.cancel()
	l.jobs.Wait()
	if l.server != nil {
		l.server.Close()
	}
}

func (l *lookout) snapshot() monitor.Snapshot {
	p := l.process.Load()
	if p == nil || !l.started.Load() {
		snapshot := monitor.Snapshot{Waiting: "waiting for the brokers"}
		if lasted := l.start.Lasted(stall.Patience()); lasted != nil {
			snapshot.Stalls = []stall.Report{{Stage: l.stage, Stall: *lasted}}
		}
		return snapshot
	}
	// A worker gives up on Kafka within a transaction's time, and recovers.
	snapshot := monitor.Snapshot{BeatLimit: diskPatience + 2*p.Client.TransactionTimeout()}
	if p.router != nil {
		p.router.addTo(&snapshot)
	}
	p.addTo(&snapshot)
	return snapshot
}

// addTo adds the process's own stage. The last stage's total is the pipeline's.
func (p *Process) addTo(snapshot *monitor.Snapshot) {
	assignedMs := p.fleet.assignedMs.Load()
	statuses, total := p.fleet.statuses()
	snapshot.Total = total
	if len(statuses) == 0 && (!p.fleet.spare.Load() || assignedMs == 0 || time.Since(time.UnixMilli(assignedMs)) < spareAfter) {
		snapshot.Waiting = "waiting to be given partitions"
	}
	snapshot.Stalls = append(snapshot.Stalls, p.fleet.waits.stalls(p.StageName())...)
	backups := p.backupStatuses()
	for _, status := range statuses {
		shown := monitor.Partition{Status: status, Stage: p.StageName(), StoreDir: string(p.StoreDir(status.Partition)), Changelog: p.Changelog}
		if b, ok := backups[status.Partition]; ok {
			shown.Backup = &monitor.Backup{Every: p.Backup.Every, LastGood: b.LastGood, Failures: b.Failures, Err: b.Err}
		}
		snapshot.Partitions = append(snapshot.Partitions, shown)
	}
}

// lagAttr is the lag of the process's own stage, for the log.
func (p *Process) lagAttr() slog.Attr {
	var snapshot monitor.Snapshot
	p.addTo(&snapshot)
	if lag, known := snapshot.Lag(); known {
		return slog.Int64("lag", lag)
	}
	return slog.Bool("lag_unknown", true)
}

// StatusURL is the address of the status page, or "" if nothing listens.
func (p *Process) StatusURL() string {
	if p.lookout.server == nil {
		return ""
	}
	return p.lookout.server.URL()
}
