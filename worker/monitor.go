package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/stall"
)

// diskTimeout is how long a healthy task may be busy with its store.
const diskTimeout = 2 * time.Minute

// startReportingTrouble shows the pipeline's stalls in the log and to `dedup status`. It
// works before Kafka has answered.
func (j *job) startReportingTrouble() (stop func()) {
	var server control.Server
	pipeline.TroubleRoute.Handle(&server, j.trouble)
	stopAnswering := listen(&server, j.config.TroubleDir(), j.config.Log, "dedup status")
	stalls := stallLog{log: j.config.Log}
	stopLogging := every(j.stallsEvery, func() { stalls.update(j.snapshot().AllStalls()) })
	return func() {
		stopLogging()
		stopAnswering()
	}
}

func (j *job) stallsEvery() time.Duration {
	interval := min(time.Second, pipeline.ObserveEvery())
	if running := j.running.Load(); running != nil {
		return running.Main.Every(interval)
	}
	return interval
}

func (j *job) trouble(context.Context, string, struct{}) (pipeline.Trouble, error) {
	snapshot := j.snapshot()
	trouble := pipeline.Trouble{Stalls: snapshot.AllStalls()}
	for _, partition := range snapshot.Partitions {
		if partition.Stop != nil {
			trouble.Stops = append(trouble.Stops, pipeline.StopReport{
				Stage: partition.Stage, Topic: snapshot.TopicAmongMany(partition), Partition: partition.Partition, Stop: *partition.Stop,
			})
		}
	}
	for _, s := range snapshot.Standbys {
		report := pipeline.StandbyReport{Stage: s.Stage, Partition: s.Partition, Behind: s.Behind, CaughtUp: s.CaughtUp}
		if snapshot.ManyInputs {
			report.Topic = s.Topic
		}
		if s.Err != nil {
			report.Error = s.Err.Error()
		}
		trouble.Standbys = append(trouble.Standbys, report)
	}
	return trouble, nil
}

func (j *job) snapshot() (snapshot monitor.Snapshot) {
	running, starting := j.running.Load(), j.starting.Lasted(0)
	switch failure := j.failure.Lasted(0); {
	case failure != nil:
		snapshot.Waiting, snapshot.Stalls = "the pipeline has failed: "+failure.Detail, []stall.Report{{Stage: j.stageName, Stall: *failure}}
	case running != nil:
		snapshot = snapshotOf(running.Groups()...)
		snapshot.Stalls = append(snapshot.Stalls, running.Stalls()...)
		// A task gives up on Kafka within the transaction timeout, and recovers.
		snapshot.BeatLimit = diskTimeout + 2*running.Main.Session.Client.TransactionTimeout()
	case starting != nil && starting.Cause == stall.Input:
		snapshot.Waiting, snapshot.Stalls = starting.Detail, []stall.Report{{Stage: j.stageName, Stall: *starting}}
	default:
		snapshot.Waiting = "waiting for the brokers"
		if starting != nil && time.Since(starting.Since) >= stall.Patience() {
			snapshot.Stalls = []stall.Report{{Stage: j.stageName, Stall: *starting}}
		}
	}
	snapshot.Pipeline = j.names
	return snapshot
}

// snapshotOf takes the total and the topics from the last group, which writes the outputs.
func snapshotOf(groups ...*pipeline.Group) (snapshot monitor.Snapshot) {
	for _, g := range groups {
		before := len(snapshot.Partitions)
		snapshot.Total, snapshot.Topics, snapshot.Stalls = g.Retired(), nil, append(snapshot.Stalls, g.Stalls()...)
		for _, f := range g.Feeds() {
			config := &f.Session.Config
			statuses, total := f.Statuses()
			snapshot.Total.Add(total)
			snapshot.Topics = append(snapshot.Topics, monitor.Topic{Input: config.Topic(), Output: config.Output})
			for _, status := range statuses {
				snapshot.Partitions = append(snapshot.Partitions, monitor.Partition{
					Status: status, Stage: config.StageName(), Topic: config.Topic(), StoreDir: string(config.StoreDir(status.Partition)),
					Changelog: config.Changelog, Backup: f.BackupStatus(status.Partition), TrimFailures: f.Session.TrimStatus(status.Partition).Failures,
				})
			}
			for _, s := range f.Standbys() {
				snapshot.Standbys = append(snapshot.Standbys, monitor.Standby{
					Stage: config.StageName(), Topic: config.Topic(), Partition: s.Partition, StoreDir: string(config.StoreDir(s.Partition)),
					Behind: s.Behind, CaughtUp: s.CaughtUp, Err: s.Err,
				})
			}
		}
		if len(snapshot.Partitions) == before && !g.IsSpare() {
			snapshot.Waiting = "waiting to be given partitions"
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

func (l *stallLog) about(report stall.Report) *slog.Logger {
	if report.Topic == "" {
		return l.log.With("stage", report.Stage)
	}
	return l.log.With("stage", report.Stage, "input", report.Topic)
}

func (l *stallLog) update(reports []stall.Report) {
	l.open = slices.DeleteFunc(l.open, func(logged loggedStall) bool {
		over := !slices.ContainsFunc(reports, logged.IsLike)
		if over {
			l.about(logged.Report).Info("a stall has ended", "cause", logged.Cause)
		}
		return over || time.Since(logged.at) >= stall.Patience()
	})
	for _, alike := range stall.Gather(reports) {
		if slices.ContainsFunc(l.open, func(logged loggedStall) bool { return logged.IsLike(alike.Report) }) {
			continue
		}
		l.open = append(l.open, loggedStall{alike.Report, time.Now()})
		log := l.about(alike.Report)
		if len(alike.Partitions) > 0 {
			log = log.With("partitions", units.FormatPartitions(alike.Partitions))
		}
		log.Warn("stalled", "cause", alike.Cause, "for", time.Since(alike.Since).Round(time.Second), "detail", alike.Detail, "way_out", alike.Cause.WayOut())
	}
}
