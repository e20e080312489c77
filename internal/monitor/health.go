package monitor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// faults is what keeps a pipeline, or some of its many inputs, from working at all.
type faults struct {
	// ofAll is the stall that blocks all work, or nil.
	ofAll *stall.Report
	// topics are the inputs that cannot be used while the others can.
	topics     map[string]bool
	manyInputs bool
}

func (s Snapshot) faults() faults {
	f := faults{topics: map[string]bool{}, manyInputs: s.ManyInputs}
	for i, report := range s.Stalls {
		if report.IsFault() && f.ofAll == nil {
			f.ofAll = &s.Stalls[i]
		} else if isTopicFault(report) {
			f.topics[report.Topic] = true
		}
	}
	return f
}

func isTopicFault(r stall.Report) bool {
	return r.Topic != "" && r.Partition == nil && (r.Cause == stall.Topic || r.Cause == stall.Input)
}

// setAside reports whether the partition waits for a topic that is only one of many. It then
// counts neither for readiness nor for the total lag. A topic that may be described but
// not read or written shows only in the errors of its partitions.
func (f faults) setAside(p *Partition) bool {
	return f.topics[p.Topic] || f.manyInputs && p.State == task.Recovering && p.Err != nil && kafka.IsDeniedOn(p.Err, kafka.TopicResource)
}

// lagOf returns a partition's lag, if that is known.
func (f faults) lagOf(p *Partition) (lag int64, known bool) {
	return p.Lag(), p.LagKnown() && f.ofAll == nil && !f.topics[p.Topic]
}

// Lag returns the total lag of the topics that can be used, if it is known. A process
// with no partitions knows its lag only if it is a spare.
func (s Snapshot) Lag() (total int64, known bool) {
	faults, counted := s.faults(), 0
	known = s.Waiting == "" && faults.ofAll == nil
	for i := range s.Partitions {
		if p := &s.Partitions[i]; !faults.setAside(p) {
			total, known, counted = total+p.Lag(), known && p.LagKnown(), counted+1
		}
	}
	return total, known && (counted > 0 || len(s.Partitions) == 0)
}

// healthy returns an error if a restart would help. It does not help a task that is
// recovering, or while the brokers cannot be reached.
func (s Snapshot) healthy() error {
	if slices.ContainsFunc(s.Stalls, func(r stall.Report) bool { return r.Cause == stall.Brokers }) {
		return nil
	}
	for i := range s.Partitions {
		p := &s.Partitions[i]
		if still := time.Since(p.Beat); p.State == task.Running && still > s.BeatLimit {
			return fmt.Errorf("%s has been stuck for %v", s.describe(p), still.Round(time.Second))
		}
	}
	return nil
}

// ready returns an error while a rollout should wait for this process. A stopped partition
// is no reason: the rollout may be what fixes it. Nor is one unusable topic among many.
func (s Snapshot) ready() error {
	faults := s.faults()
	if faults.ofAll != nil {
		return errors.New(faults.ofAll.Detail)
	}
	if s.Waiting != "" {
		return errors.New(s.Waiting)
	}
	for i := range s.Partitions {
		if p := &s.Partitions[i]; p.State == task.Recovering && !faults.setAside(p) {
			return fmt.Errorf("%s is recovering", s.describe(p))
		}
	}
	return nil
}

func (s Snapshot) describe(p *Partition) string {
	if s.ManyInputs {
		return fmt.Sprintf("partition %d of topic %s in stage %s", p.Partition, p.Topic, p.Stage)
	}
	return fmt.Sprintf("partition %d of stage %s", p.Partition, p.Stage)
}
