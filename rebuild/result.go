package rebuild

import (
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// Result is what was done for one partition, or would be.
type Result struct {
	// Topic is the input, if the pipeline has many that each have their own ids.
	Topic     string  `json:"topic,omitempty"`
	Partition int32   `json:"partition"`
	Outcome   Outcome `json:"outcome"`
	// Steps are in the order in which they are taken.
	Steps []Step `json:"steps"`
	// Position is the input offset that the store reflects afterwards.
	Position int64 `json:"position"`
	// Err says why it has Failed. It holds an *offsets.Stop if a worker would
	// stop for the same reason, or has.
	Err error `json:"-"`
}

// Outcome is what became of a partition's store.
type Outcome string

// The outcomes. A later release may add some.
const (
	Rebuilt Outcome = "rebuilt"
	Planned Outcome = "planned"
	// Unstarted is a partition that has never run, so needs no store.
	Unstarted Outcome = "unstarted"
	// Live is a store that a running worker keeps up to date.
	Live   Outcome = "live"
	Failed Outcome = "failed"
)

// Step is the use of one source.
type Step struct {
	Source Source `json:"source"`
	// Name is the store's directory, the backup's name or the topic.
	Name string `json:"name"`
	// Mark is the position that a store or backup reflects. Bytes is its size, or that of
	// the entries that are read from the state topic.
	Mark  *offsets.Position `json:"mark,omitempty"`
	Bytes int64             `json:"bytes,omitempty"`
	// Offsets are those that are read from a topic.
	Offsets offsets.Range `json:"offsets,omitzero"`
}

// Source is something that a store is rebuilt from.
type Source string

// The sources. FromStore keeps the local store.
const (
	FromStore  Source = "store"
	FromBackup Source = "backup"
	FromState  Source = "state"
	FromInput  Source = "input"
	FromOutput Source = "output"
)

// describe fills the result in from a plan, which may follow one that has failed.
func (r *Result) describe(draft *pipeline.Draft, plan *recovery.Plan) {
	// Only a task may append to the state topic, so a store goes no further than that does.
	if r.Position = plan.Resume.Logged().Input; !draft.Partition.HasRun(plan) {
		r.Outcome = Unstarted
		return
	}
	r.Outcome = Planned
	steps := []Step{}
	for _, step := range plan.Steps() {
		switch {
		case step.Source == recovery.FromStore && r.hasLedTo(*step.Mark):
			return
		case step.Source == recovery.FromStore:
			step.Name, step.Bytes = string(draft.Original), store.DirBytes(string(draft.Original))
		case step.Source == recovery.FromState:
			step.Bytes = stateBytes(plan)
		case step.Mark == nil && plan.Resume.State.Chained():
			continue
		}
		steps = append(steps, Step{Source(step.Source), step.Name, step.Mark, step.Bytes, step.Offsets})
	}
	r.Steps = steps
}

// stateBytes is the size of the entries that a plan reads.
func stateBytes(plan *recovery.Plan) int64 {
	state := &plan.Resume.State
	switch {
	case plan.FromBase:
		return state.Written - state.Base.Written
	case plan.Backup != nil:
		return state.Written - plan.Backup.Mark.State.Written
	}
	return state.Written - plan.Facts.Stored.State.Written
}

// hasLedTo reports whether a store was built by the steps of an earlier try. If not,
// it is the local store that those steps were to replace.
func (r *Result) hasLedTo(stored offsets.Position) bool {
	return len(r.Steps) > 0 && (r.Steps[0].Source != FromBackup || stored.Input >= r.Steps[0].Mark.Input)
}
