// Package mark holds what a pipeline writes down about its progress: the mark
// of each commit and store, and the provenance header of each record. It is
// data and formats only. docs/formats.md describes both.
package mark

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/offsets"
)

// Mark describes a partition at one moment: the input before Input has been
// judged, and all that it gave lies in the output before Output. Each commit
// carries a mark as its metadata, and each store holds the one that it reflects.
//
// A copy of a mark is independent of it, because its slices and pointers are
// replaced and never changed in place. The parts are one flat object in JSON.
type Mark struct {
	Identity
	offsets.Position
	Evidence
	Lineage
	Coverage
	Visibility
	Time
	// Sides are the side topics that the next transaction may write to.
	Sides []Side `json:"sides,omitempty"`
	StageState
	// Holding is zero unless the stage holds records back.
	Holding Holding `json:"holding,omitzero"`
	// State is zero unless the partition has a state topic.
	State State `json:"state,omitzero"`
	Interventions
	Succession
	// Owner names the recovery that led to this commit; no two share a name.
	Owner string `json:"owner,omitempty"`
	// CommittedMs is the wall time of the commit.
	CommittedMs int64 `json:"committed,omitempty"`
}

// Lineage says which history a mark belongs to. A generation begins at the first
// start, at a reset, and at a resolution that makes the old stores useless.
type Lineage struct {
	// Origin is where this generation began.
	Origin offsets.Position `json:"origin"`
	// Generation tells apart generations with one origin. It is 0 if the generation
	// is known only from the output's headers.
	Generation int64 `json:"life,omitempty"`
	// Rebased changes when input offsets start to mean other records.
	Rebased int64 `json:"rebased,omitempty"`
	// Added is the lowest partition that the input has gained in this generation, or 0.
	Added int32 `json:"added,omitempty"`
	// Learned is the input just before the origin whose ids count as seen.
	Learned Learned `json:"learned,omitzero"`
	// Unstarted says that only edits have had the partition, so its first run still chooses the origin.
	Unstarted bool `json:"unstarted,omitempty"`
}

// Learned is input that is judged without emitting anything, with the wall
// clock standing at WallMs.
type Learned struct {
	offsets.Range
	WallMs int64 `json:"wall"`
}

// StageState is the text that a stage carries from one batch to the next.
// Recovery may move the position past it, so each text has its own offsets.
type StageState struct {
	// Seen is how far the second stage of a repartitioned pipeline has got in
	// each partition of the real input. A router's is the name of its input, if it
	// has merged that without a topic id.
	Seen string `json:"seen,omitempty"`
	// Changes is the last few records of a changelog.
	Changes string `json:"changes,omitempty"`
}

// Interventions is what an operator has done about stops, or has yet to do.
type Interventions struct {
	// Resolved lists the latest stops that an operator has accepted.
	Resolved []Resolution `json:"resolved,omitempty"`
	// Blocked is the cause of a stop at the record at Input.
	Blocked offsets.Cause `json:"blocked,omitempty"`
	// Reset makes the next start a new generation. Nothing else in the mark counts.
	Reset bool `json:"reset,omitempty"`
	// ResetMs is the wall time of the reset with which this generation began, or 0.
	ResetMs int64 `json:"resetAt,omitempty"`
	// Edits are the changes to the ids. Editing asks the owner to wait for one.
	Edits   Edits `json:"edits,omitzero"`
	Editing bool  `json:"editing,omitempty"`
}

// MaxResolutions bounds the history in a mark, which then drops the oldest.
const MaxResolutions = 6

// Resolution records that an operator has accepted a stop.
type Resolution struct {
	Cause  offsets.Cause `json:"cause"`
	WallMs int64         `json:"at"`
	// Grown is zero unless the cause is that the input has gained partitions.
	Grown Grown `json:"grown,omitzero"`
	// Skipped is input that no destination holds because of it.
	Skipped offsets.Range `json:"skipped,omitzero"`
	// TookIn says that the partition has the ids which the input's growth may have moved to it.
	TookIn bool `json:"tookIn,omitempty"`
}

// NoteResolution adds a resolution to the history, once the mark has been changed for it.
func (m *Mark) NoteResolution(resolution Resolution) {
	if resolution.Cause == offsets.PartitionsChanged {
		resolution.Grown = Grown{m.Partitions, m.Input}
	}
	m.Resolved = append(slices.Clone(m.Resolved[max(0, len(m.Resolved)+1-MaxResolutions):]), resolution)
}

// Grown says that the records from offset Input on were judged after the input had grown to To partitions.
type Grown struct {
	To    int32 `json:"to"`
	Input int64 `json:"at"`
}

// Succession links a pipeline that was renamed to its other name.
type Succession struct {
	// Former is the name of the pipeline that this one has taken over, if any, and
	// FormerPartitions the number of input partitions that it had.
	Former           string `json:"former,omitempty"`
	FormerPartitions int32  `json:"formerPartitions,omitempty"`
	// Successor is the name of the pipeline that has taken this one over, if any.
	Successor string `json:"successor,omitempty"`
}

// New returns the mark of a partition that begins at origin and has seen nothing.
func New(identity Identity, origin offsets.Position, windowMs int64) Mark {
	return Mark{
		Identity: identity, Position: origin, Lineage: Lineage{Origin: origin},
		Time: Time{Clock: offsets.NoClock, FirstClock: offsets.NoClock, Windows: []Window{{From: origin.Input, LengthMs: windowMs, Floor: NoHorizon}}},
	}
}

// ForReset returns the mark that, once committed, makes the next start a new
// generation, whatever the stores, the backups and the output hold.
func ForReset(wallMs int64) Mark {
	return Mark{Interventions: Interventions{Reset: true}, Time: Time{Windows: []Window{{}}}, Owner: fmt.Sprint("reset/", wallMs), CommittedMs: wallMs}
}

// LooksNew reports whether edits have had the partition, and found no trace of a run or a reset.
func (m *Mark) LooksNew() bool { return m.Unstarted && m.ResetMs == 0 }

// SameGeneration reports whether both marks belong to one history.
func (m *Mark) SameGeneration(other *Mark) bool {
	return m.InputID == other.InputID && m.OutputID == other.OutputID && m.Rule == other.Rule &&
		m.Origin.Output == other.Origin.Output && m.Generation == other.Generation
}

// Progress is all that one step of a stage can change about a mark. The stage
// reports it, and the task applies it with Advance.
type Progress struct {
	// Next is the input offset of the first record that the stage has not taken.
	Next int64
	// Time has the clocks after the step.
	Time
	// Replayable is the new Coverage.Replayable.Input.
	Replayable int64
	StageState
}

// Progress returns that of a step which has done nothing yet.
func (m *Mark) Progress() Progress {
	return Progress{m.Input, m.Time, m.Replayable.Input, m.StageState}
}

// Advance applies a step's progress.
func (m *Mark) Advance(step *Progress) {
	m.Input, m.Clock, m.FirstClock = step.Next, step.Clock, step.FirstClock
	m.Replayable.Input, m.StageState = step.Replayable, step.StageState
}

// A mark has the lowest version that will do. Version 2 is for a commit that names a shared
// producer, and version 3 for any mark with a state topic. A release that would not fence that
// producer, or would not read that topic, then refuses the mark.
const (
	markPrefix                               = "dedup/"
	markVersion, sharedVersion, stateVersion = "1", "2", "3"
)

// text returns the JSON of a mark that needs at least this version, with its prefix.
func (m *Mark) text(version string, body []byte) string {
	if m.State.On() { //rule:state-version
		version = stateVersion
	}
	prefix := markPrefix + version + " "
	if version == stateVersion && len(byTopicPrefix)+len(prefix)+len(body) > usualLimit { //rule:pack-large-mark
		body = pack(body)
	}
	return prefix + string(body)
}

// ErrNotMark reports metadata that something other than dedup wrote.
var ErrNotMark = errors.New("not a dedup mark")

// String encodes the mark as its version, such as "dedup/1 ", and a JSON object.
func (m *Mark) String() string {
	text, _ := json.Marshal(m) // Strings and numbers cannot fail.
	return m.text(markVersion, text)
}

// Parse is the inverse of String. It also takes the metadata of any commit, and
// leaves out the shared producer that it names.
func Parse(text string) (*Mark, error) {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(text, byTopicPrefix), markPrefix)
	if !ok {
		return nil, ErrNotMark
	}
	version, body, _ := strings.Cut(rest, " ")
	if version != markVersion && version != sharedVersion && version != stateVersion {
		return nil, fmt.Errorf("the mark has format %.20q and this release reads formats %s to 4", version, markVersion)
	}
	var m Mark
	if err := unmarshalBody(version, body, &m); err != nil {
		return nil, fmt.Errorf("the mark is malformed: %w", err)
	}
	if len(m.Windows) == 0 {
		return nil, errors.New("the mark is malformed: it has no window")
	}
	return &m, nil
}
