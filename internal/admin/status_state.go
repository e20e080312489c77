package admin

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
)

// This file is the state topic's part of a status.

// editSilence is longer than an edit that is at work takes between two commits.
const editSilence = 20 * time.Second

// StateStatus is a partition of a state topic.
type StateStatus struct {
	Topic string `json:"topic"`
	// Whole says that the topic alone can give every live id, and Damaged that it has lost records which were needed.
	Whole   bool `json:"whole"`
	Damaged bool `json:"damaged,omitempty"`
	// Bytes is the size of the entries that are still needed.
	Bytes int64 `json:"bytes"`
	// Edits are the latest, oldest first.
	Edits []EditStatus `json:"edits,omitempty"`
}

// EditStatus is what one command has done to one partition.
type EditStatus struct {
	Kind mark.EditKind `json:"kind"`
	At   time.Time     `json:"at"`
	// Input is the first input offset that was judged after it began.
	Input int64 `json:"input"`
	IDs   int64 `json:"ids"`
	// An edit that is Unfinished is either Running or was cut short.
	Unfinished bool `json:"unfinished,omitempty"`
	Running    bool `json:"running,omitempty"`
}

// stateOf returns nil for a mark without a state topic.
func stateOf(m *mark.Mark) *StateStatus {
	summary := m.SummarizeState()
	if summary.Name == "" {
		return nil
	}
	status := &StateStatus{Topic: summary.Name, Whole: summary.Whole, Bytes: summary.Bytes}
	editing := m.Editing && time.Since(time.UnixMilli(m.CommittedMs)) < editSilence
	for i, edit := range summary.Edits {
		status.Edits = append(status.Edits, EditStatus{
			Kind: edit.Kind, At: time.UnixMilli(edit.WallMs).UTC(), Input: edit.Input, IDs: edit.IDs,
			Unfinished: edit.Unfinished, Running: edit.Unfinished && editing && i == len(summary.Edits)-1,
		})
	}
	return status
}

// specFor returns the stage as far as it is known. A command without the id rule cannot
// tell which stage runs, so it takes any that holds no records for the dedup stage. m may be nil.
func (r *stageReader) specFor(m *mark.Mark) *stage.Spec {
	spec := r.session.Config.Spec
	if spec.Rule == "" && (m == nil || !m.Holding.On) {
		spec.IDs = field.Rule{}
	}
	return &spec
}

// checkState notes a state topic that has lost records, and returns a stop that the topic may
// cause. facts have a store at the mark, which may be nil, and have led to no stop.
func (r *stageReader) checkState(ctx context.Context, partition *recovery.Partition, facts decide.Facts, answer recovery.Answerer, s *PartitionStatus) error {
	m, name := facts.Committed.Mark(), partition.Spec.StateTopic
	if m != nil && m.State.Whole && facts.State.Recheck(new(m.State)) {
		s.State.Whole, s.State.Damaged = false, true
		facts.Stored = nil
		if _, err := recovery.Settle(ctx, facts, answer, decide.Decide); mark.StopIn(err) != nil {
			return err
		}
	}
	switch {
	case m != nil && m.State.Chained() && (name == "" || name == m.State.Topic):
		return nil
	case name == "" && facts.OutputCompacted && m != nil && !m.State.On() && m.Compacted > 0:
		// A task notes the compaction like this when it stops for it.
		return recovery.CompactedOutput(partition.Spec, pipeline.ErrRunsWithout)
	case name == "" && facts.OutputCompacted:
		name = partition.Spec.StateTopicOrDefault()
	case name == "":
		return nil
	}
	return partition.StateTopicStop(ctx, name)
}
