// Package monitor serves a process's metrics, probes and status page. It only
// reads, and it never asks Kafka, so it answers at once during an outage.
package monitor

import (
	"slices"
	"time"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// Pipeline is what does not change while a pipeline runs.
type Pipeline struct {
	Name string `json:"name"`
	// With ManyInputs, Input lists the topics and the pattern, and Output may have a placeholder.
	Input      string `json:"input"`
	Output     string `json:"output"`
	ManyInputs bool   `json:"manyInputs,omitempty"`
}

// Topic is an input with its output. Inputs that merge count as one, the intermediate topic.
type Topic struct{ Input, Output string }

// Standby is a store that the process keeps warm for a partition that another owns.
type Standby struct {
	Stage, Topic string
	Partition    int32
	StoreDir     string
	// Behind is the input offsets between the store and the owner's last commit, or negative if that is not known.
	Behind int64
	// CaughtUp is when the store last had all that was committed, or zero.
	CaughtUp time.Time
	// Err is why the last attempt to catch up has failed, or nil.
	Err error
}

// Partition is the status of one task. Its stage, topic and partition number identify it.
type Partition struct {
	task.Status
	Stage, Topic string
	StoreDir     string
	// Changelog says that the stage counts doubts.
	Changelog bool
	// Backup is nil if the stage takes none.
	Backup *pipeline.BackupStatus
	// TrimFailures counts the failures to trim the state topic.
	TrimFailures int64
}

// Snapshot is one pipeline of a process at one moment.
type Snapshot struct {
	Pipeline
	Topics   []Topic
	Standbys []Standby
	// Waiting says what the process lacks before it can work, or is empty.
	Waiting string
	// Stalls are those that affect a whole stage or topic. Each partition has its own.
	Stalls     []stall.Report
	Partitions []Partition
	// Total includes the partitions that the process has released.
	Total stage.Counts
	// BeatLimit is the longest that one turn of a healthy task's loop may take.
	BeatLimit time.Duration
}

// Source returns a snapshot of each pipeline. It may be called from any goroutine.
type Source func() []Snapshot

// TopicAmongMany returns the partition's topic, or "" if the pipeline has only one input.
func (s Snapshot) TopicAmongMany(p Partition) string {
	if s.ManyInputs {
		return p.Topic
	}
	return ""
}

// AllStalls returns the stalls of the stages, then those of the partitions.
func (s Snapshot) AllStalls() []stall.Report {
	reports := slices.Clone(s.Stalls)
	for _, p := range s.Partitions {
		if p.Stall != nil {
			reports = append(reports, stall.Report{Stage: p.Stage, Topic: s.TopicAmongMany(p), Partition: &p.Partition, Stall: *p.Stall})
		}
	}
	return reports
}

// rebuilt returns how far the store is through its present source, from 0 to
// 1, if it is being rebuilt.
func (p Partition) rebuilt() (share float64, rebuilding bool) {
	if p.State != task.Recovering || p.Progress.Total <= 0 {
		return 0, false
	}
	return float64(p.Progress.Done) / float64(p.Progress.Total), true
}
