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
type collector struct{ monitor *Monitor }

// Describe declares no metrics. A registry would refuse a second worker that declared the same.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	snapshots := c.monitor.source()
	sizes := c.monitor.sizes.of(snapshots)
	for _, snapshot := range snapshots {
		s, faults := series{out: out}.with("pipeline", snapshot.Name), snapshot.faults()
		s.pipeline(snapshot)
		s.stalls(snapshot)
		for i := range snapshot.Partitions {
			p := &snapshot.Partitions[i]
			s.at(p.Stage, p.Topic, p.Partition).partition(p, faults, sizes)
		}
		for _, standby := range snapshot.Standbys {
			s.at(standby.Stage, standby.Topic, standby.Partition).standby(standby, sizes)
		}
	}
}

func (s series) pipeline(snapshot Snapshot) {
	s.with("input", snapshot.Input).with("output", snapshot.Output).gauge(pipelineInfo, 1)
	for _, topic := range snapshot.Topics {
		s.with("topic", topic.Input).with("output", topic.Output).gauge(topicInfo, 1)
	}
	s.gauge(pipelineReady, oneIf(snapshot.ready() == nil))
	s.gauge(pipelineHealthy, oneIf(snapshot.healthy() == nil))
	_, known := snapshot.Lag()
	s.gauge(lagKnown, oneIf(known))
}

// stalls gives the longest of those that share their labels, as when two topics cannot be
// trimmed. A repeated series would fail the whole scrape.
func (s series) stalls(snapshot Snapshot) {
	longest := map[[4]string]float64{}
	note := func(stage, topic, partition string, stall *stall.Stall) {
		labels := [...]string{stage, topic, partition, string(stall.Cause)}
		longest[labels] = max(longest[labels], time.Since(stall.Since).Seconds())
	}
	for _, report := range snapshot.Stalls {
		note(report.Stage, report.Topic, "", &report.Stall)
	}
	for i := range snapshot.Partitions {
		if p := &snapshot.Partitions[i]; p.Stall != nil {
			note(p.Stage, p.Topic, strconv.Itoa(int(p.Partition)), p.Stall)
		}
	}
	for labels, seconds := range longest {
		s.with("stage", labels[0]).with("topic", labels[1]).with("partition", labels[2]).with("cause", labels[3]).gauge(stalledSeconds, seconds)
	}
}

func (s series) partition(p *Partition, faults faults, sizes map[string]int64) {
	s.records(p)
	if lag, known := faults.lagOf(p); known {
		s.gauge(lagRecords, float64(lag))
	}
	s.commits(p)
	s.state(p)
	s.store(p, sizes)
	if p.StateTopic.Name != "" {
		s.stateTopic(p)
	}
	if p.Backup != nil {
		s.backup(p.Backup)
	}
}

func (s series) standby(standby Standby, sizes map[string]int64) {
	s.gauge(standbyFailing, oneIf(standby.Err != nil))
	if standby.Behind >= 0 {
		s.gauge(standbyLag, float64(standby.Behind))
	}
	if !standby.CaughtUp.IsZero() {
		s.gauge(standbyCaughtUpAge, time.Since(standby.CaughtUp).Seconds())
	}
	if bytes, known := sizes[standby.StoreDir]; known {
		s.gauge(standbyStoreSize, float64(bytes))
	}
}

func (s series) records(p *Partition) {
	s.counter(recordsIn, p.Counts.In)
	s.counter(recordsOut, p.Counts.Out)
	s.counter(recordsDuplicate, p.Counts.Duplicates)
	s.counter(recordsBad, p.Counts.Bad)
	s.counter(recordsDeadLetter, p.Counts.DeadLetters)
	s.counter(recordsLate, p.Counts.Late)
	s.counter(messagesIncomplete, p.Counts.Incomplete)
	s.counter(recordsTombstone, p.Counts.Tombstones)
	s.counter(recordsStale, p.Counts.Stale)
	// An id rule can apply the changelog rules to some records of an ordinary pipeline.
	if p.Changelog || p.Counts.Doubts != [stage.DoubtReasons]int64{} {
		for reason := range stage.DoubtReasons {
			s.with("reason", reason.String()).counter(recordsDoubt, p.Counts.Doubts[reason])
		}
	}
	if p.Position >= 0 {
		s.gauge(heldRecords, float64(p.Held))
		s.gauge(positionOffset, float64(p.Position))
	}
}

func (s series) commits(p *Partition) {
	if !p.LastCommit.IsZero() {
		s.gauge(lastCommitAge, time.Since(p.LastCommit).Seconds())
	}
	s.histogram(commitDuration, task.CommitBounds[:], p.CommitsWithin[:], p.Commits, p.CommitTime.Seconds())
}

func (s series) state(p *Partition) {
	for _, state := range states {
		s.with("state", string(state)).gauge(partitionState, oneIf(p.State == state))
	}
	if p.Stop != nil {
		s.with("cause", string(p.Stop.Cause)).gauge(partitionStopped, 1)
	}
	s.counter(recoveries, p.Recoveries)
	share, _ := p.rebuilt()
	s.gauge(recoveryProgress, max(share, oneIf(p.State != task.Recovering)))
}

func (s series) store(p *Partition, sizes map[string]int64) {
	if bytes, known := sizes[p.StoreDir]; known {
		s.gauge(storeSize, float64(bytes))
	}
	window := float64(p.WindowMs) / 1000
	if p.WindowMs == mark.Forever {
		window = math.Inf(1)
	}
	s.gauge(windowSeconds, window)
}

func (s series) stateTopic(p *Partition) {
	s.gauge(stateNeeded, float64(p.StateTopic.Bytes))
	s.gauge(stateWhole, oneIf(p.StateTopic.Whole))
	s.counter(stateTrimFailures, p.TrimFailures)
}

func (s series) backup(b *pipeline.BackupStatus) {
	s.gauge(backupInterval, b.Every.Seconds())
	s.counter(backupFailures, b.Failures)
	if !b.LastGood.IsZero() {
		s.gauge(backupAge, time.Since(b.LastGood).Seconds())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
