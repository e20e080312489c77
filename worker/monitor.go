package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/stall"
)

// diskTimeout is how long a healthy task may be busy with its store.
const diskTimeout = 2 * time.Minute

// startMonitor shows the process on the status page, in the log and to `dedup status`.
// It works before Kafka has answered. The URL is "" if nothing listens.
func (p *process) startMonitor() (url string, stop func(), err error) {
	config, stopPage := &p.config, func() {}
	p.starting.Note(stall.Brokers, "no answer from the brokers at "+config.Brokers)
	if config.Listen != "" {
		page, err := monitor.Listen(config.Listen, monitor.Pipeline{Name: config.Name, Input: config.Input, Output: config.Output}, p.snapshot, config.Log)
		if err != nil {
			return "", nil, setting.Listen.Errorf("nothing can listen on %s; choose another address: %w", config.Listen, err)
		}
		url, stopPage = page.URL(), page.Close
		config.Log.Info("listening", "url", url)
	}
	var server control.Server
	pipeline.TroubleRoute.Handle(&server, p.trouble)
	stopAnswering := listen(&server, config.TroubleDir(), config.Log, "dedup status")
	stalls := stallLog{log: config.Log}
	stopLogging := every(min(time.Second, pipeline.ObserveEvery()), func() { stalls.update(p.snapshot().AllStalls()) })
	return url, func() {
		stopLogging()
		stopAnswering()
		stopPage()
	}, nil
}

func (p *process) trouble(context.Context, struct{}) (pipeline.Trouble, error) {
	snapshot := p.snapshot()
	trouble := pipeline.Trouble{Stalls: snapshot.AllStalls()}
	for _, partition := range snapshot.Partitions {
		if partition.Stop != nil {
			trouble.Stops = append(trouble.Stops, pipeline.StopReport{Stage: partition.Stage, Partition: partition.Partition, Stop: *partition.Stop})
		}
	}
	return trouble, nil
}

func (p *process) snapshot() monitor.Snapshot {
	running := p.running.Load()
	if running == nil {
		snapshot := monitor.Snapshot{Waiting: "waiting for the brokers"}
		if lasted := p.starting.Lasted(stall.Patience()); lasted != nil {
			snapshot.Stalls = []stall.Report{{Stage: p.config.StageName(), Stall: *lasted}}
		}
		return snapshot
	}
	snapshot := snapshotOf(running.Groups()...)
	// A task gives up on Kafka within the transaction timeout, and recovers.
	snapshot.BeatLimit = diskTimeout + 2*running.Main.Session.Client.TransactionTimeout()
	return snapshot
}

// snapshotOf takes the total from the last group, which writes the output.
func snapshotOf(groups ...*pipeline.Group) (snapshot monitor.Snapshot) {
	for _, g := range groups {
		config := &g.Session.Config
		statuses, total := g.Statuses()
		snapshot.Total, snapshot.Stalls = total, append(snapshot.Stalls, g.Stalls()...)
		if len(statuses) == 0 && !g.IsSpare() {
			snapshot.Waiting = "waiting to be given partitions"
		}
		for _, status := range statuses {
			snapshot.Partitions = append(snapshot.Partitions, monitor.Partition{
				Status: status, Stage: config.StageName(), StoreDir: string(config.StoreDir(status.Partition)),
				Changelog: config.Changelog, Backup: g.BackupStatus(status.Partition), TrimFailures: g.Session.TrimStatus(status.Partition).Failures,
			})
		}
	}
	return snapshot
}

// stallLog logs each stall when it appears, again after each stall.Patience, and
// when it ends. Partitions with the same cause share a line.
type stallLog struct {
	log  *slog.Logger
	open []loggedStall
}

type loggedStall struct {
	stall.Report
	at time.Time
}

func (l *stallLog) update(reports []stall.Report) {
	l.open = slices.DeleteFunc(l.open, func(logged loggedStall) bool {
		over := !slices.ContainsFunc(reports, logged.IsLike)
		if over {
			l.log.Info("a stall has ended", "stage", logged.Stage, "cause", logged.Cause)
		}
		return over || time.Since(logged.at) >= stall.Patience()
	})
	for _, alike := range stall.Gather(reports) {
		if slices.ContainsFunc(l.open, func(logged loggedStall) bool { return logged.IsLike(alike.Report) }) {
			continue
		}
		l.open = append(l.open, loggedStall{alike.Report, time.Now()})
		log := l.log.With("stage", alike.Stage)
		if len(alike.Partitions) > 0 {
			log = log.With("partitions", units.FormatPartitions(alike.Partitions))
		}
		log.Warn("stalled", "cause", alike.Cause, "for", time.Since(alike.Since).Round(time.Second), "detail", alike.Detail, "way_out", alike.Cause.WayOut())
	}
}
