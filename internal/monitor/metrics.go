package monitor

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

var states = []task.State{task.Recovering, task.Running, task.Stopped, task.Finished}

// collector makes the metrics from a snapshot at each scrape. When a partition leaves
// the process, so do its metrics.
type collector struct{ server *Monitor }

// Describe declares no metrics, since the set of them varies.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	snapshot := c.server.source()[0]
	names := snapshot.Pipeline
	process := series{out, []string{"pipeline"}, []string{names.Name}}
	process.with("input", names.Input).with("output", names.Output).gauge("dedup_pipeline_info", "Always 1; the labels name the topics.", 1)
	process.gauge("dedup_ready", "1 if /readyz passes.", oneIf(snapshot.ready() == nil))
	process.gauge("dedup_healthy", "1 if /healthz passes.", oneIf(snapshot.healthy() == nil))
	_, known := snapshot.Lag()
	process.gauge("dedup_lag_known", "1 if the process knows the lag of every partition that it should be working on.", oneIf(known))
	for _, report := range snapshot.AllStalls() {
		process.stall(report)
	}
	for _, p := range snapshot.Partitions {
		s := process.with("stage", p.Stage).with("partition", strconv.Itoa(int(p.Partition)))
		s.records(p)
		if lag, known := snapshot.lagOf(p); known {
			s.gauge("dedup_lag_records", "Input offsets between the position and the input's end.", float64(lag))
		}
		s.commits(p)
		s.state(p)
		s.store(p, c.server.sizes.of(p.StoreDir))
		if p.StateTopic.Name != "" {
			s.stateTopic(p)
		}
		if p.Backup != nil {
			s.backup(p.Backup)
		}
	}
}

func (s series) records(p Partition) {
	s.counter("dedup_records_in_total", "Input records whose offset has been committed.", p.Counts.In)
	s.counter("dedup_records_out_total", "Records committed to the output.", p.Counts.Out)
	s.counter("dedup_records_duplicate_total", "Records whose id had been seen.", p.Counts.Duplicates)
	s.counter("dedup_records_bad_total", "Records with no usable id.", p.Counts.Bad)
	s.counter("dedup_records_dead_letter_total", "Records committed to the dead-letter topic.", p.Counts.DeadLetters)
	s.counter("dedup_records_late_total", "Records that came too late to be sorted or assembled.", p.Counts.Late)
	s.counter("dedup_messages_incomplete_total", "Messages that went out incomplete or failed.", p.Counts.Incomplete)
	s.counter("dedup_records_tombstone_total", "Tombstones that were dropped as duplicates, or passed with no id, outside a changelog.", p.Counts.Tombstones)
	s.counter("dedup_records_stale_total", "Records that passed with a timestamp more than a window behind the clock.", p.Counts.Stale)
	// An id rule can apply the changelog rules to some records of an ordinary pipeline.
	if p.Changelog || p.Counts.Doubts != [stage.DoubtReasons]int64{} {
		for reason := range stage.DoubtReasons {
			s.with("reason", reason.String()).counter("dedup_records_doubt_total", "Records of a changelog that passed although they may be repeats.", p.Counts.Doubts[reason])
		}
	}
	if p.Position >= 0 {
		s.gauge("dedup_held_records", "Records that the stage has read and holds back.", float64(p.Held))
		s.gauge("dedup_position_offset", "The next input offset to commit.", float64(p.Position))
	}
}

func (s series) stall(report stall.Report) {
	number := ""
	if report.Partition != nil {
		number = strconv.Itoa(int(*report.Partition))
	}
	s.with("stage", report.Stage).with("partition", number).with("cause", string(report.Cause)).
		gauge("dedup_stalled_seconds", "How long a partition has been stalled, or the process if the partition label is empty.", time.Since(report.Since).Seconds())
}

func (s series) commits(p Partition) {
	if !p.LastCommit.IsZero() {
		s.gauge("dedup_last_commit_age_seconds", "Time since the last commit. An idle partition commits once a minute.", time.Since(p.LastCommit).Seconds())
	}
	buckets := map[float64]uint64{}
	for i, bound := range task.CommitBounds {
		buckets[bound] = uint64(p.CommitsWithin[i])
	}
	description := s.describe("dedup_commit_duration_seconds", "Time from the end of a batch until Kafka has committed it.")
	s.out <- prometheus.MustNewConstHistogram(description, uint64(p.Commits), p.CommitTime.Seconds(), buckets, s.values...)
}

func (s series) state(p Partition) {
	for _, state := range states {
		s.with("state", string(state)).gauge("dedup_partition_state", "1 for the state that the partition is in.", oneIf(p.State == state))
	}
	if p.Stop != nil {
		s.with("cause", string(p.Stop.Cause)).gauge("dedup_partition_stopped", "1 while the partition is stopped; the label says why.", 1)
	}
	s.counter("dedup_recoveries_total", "Recoveries begun, the first one included.", p.Recoveries)
	share, _ := p.rebuilt()
	s.gauge("dedup_recovery_progress_ratio", "How far a recovery is through its present source; 1 outside one.",
		max(share, oneIf(p.State != task.Recovering)))
}

func (s series) store(p Partition, bytes int64) {
	s.gauge("dedup_store_size_bytes", "The size of the store on disk.", float64(bytes))
	window := float64(p.WindowMs) / 1000
	if p.WindowMs == mark.Forever {
		window = math.Inf(1)
	}
	s.gauge("dedup_window_seconds", "The window in force; +Inf for ever.", window)
}

func (s series) stateTopic(p Partition) {
	s.gauge("dedup_state_needed_bytes", "The size of the state topic's entries that are still needed.", float64(p.StateTopic.Bytes))
	s.gauge("dedup_state_whole", "1 if the state topic alone can give every live id.", oneIf(p.StateTopic.Whole))
	s.counter("dedup_state_trim_failures_total", "Attempts to trim the state topic that failed.", p.TrimFailures)
}

func (s series) backup(b *pipeline.BackupStatus) {
	s.gauge("dedup_backup_interval_seconds", "The time that is meant to pass between backups.", b.Every.Seconds())
	s.counter("dedup_backup_failures_total", "Attempts at a backup that failed.", b.Failures)
	if !b.LastGood.IsZero() {
		s.gauge("dedup_backup_age_seconds", "The age of the last good backup that this process took.", time.Since(b.LastGood).Seconds())
	}
}

// series writes metrics that share their labels.
type series struct {
	out            chan<- prometheus.Metric
	labels, values []string
}

func (s series) with(label, value string) series {
	n := len(s.labels)
	return series{s.out, append(s.labels[:n:n], label), append(s.values[:n:n], value)}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, s.labels, nil)
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s series) counter(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value), s.values...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
