package stage

import (
	"cmp"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage/sealed"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Spec describes a pipeline to the tasks of all its partitions.
type Spec struct {
	Name          string
	Input, Output string
	// Feed is "" unless the pipeline may have several inputs. It is then the one that these tasks
	// are for, as the user knows it, and is part of the names of their directories and topics.
	Feed string
	// Merges says that all inputs go to one output.
	Merges bool
	// Merged returns the inputs that merge now. It is safe for concurrent use, and nil unless they do.
	Merged func() []MergedInput `json:"-"`
	// StateTopic is "" unless it is named. A partition may have one all the same, which its mark names.
	StateTopic string
	Start      Start
	Definition
	// IDSample, unless it is nil, samples the ids of all tasks.
	IDSample *IDSample
}

// MergedInput is one of the inputs that merge.
type MergedInput struct {
	Name string
	// Hash is that in its router's headers, or "" if that does not tell it from the others.
	Hash string
}

// Definition is a stage with its settings.
type Definition struct {
	// Kind is the name of the stage's command.
	Kind string
	// Rule names every setting that stored state depends on. A partition stops
	// when it changes.
	Rule     string
	WindowMs int64
	// Changelog says that records are updates of their key.
	Changelog bool
	// Judging is zero unless the stage tells repeats by more than their id and timestamp.
	Judging Judging `json:"-"`
	// HoldMs is how long the stage usually holds a record back, or 0 if it never does.
	HoldMs int64
	// Supersedes says that a record replaces the held one of its id. The reports are then such
	// records, and no rebuild needs them. The stage goes by Input.End, which the task keeps fresh.
	Supersedes bool
	// FollowsInput says that a rebuild must show the stage all input from the oldest held record
	// on. What it is not to hold comes as Input.AlreadySent.
	FollowsInput bool
	// FindHeld, unless nil, returns the record of an id that a store holds, or nil.
	FindHeld func(*store.Store, store.Digest) (*HeldRecord, error)
	// Routes says that the stage sends its output with Effects.Route. No partition of
	// the output then says where to resume, so a recovery may repeat records, and
	// whoever reads them must skip the repeats.
	Routes bool
	// RouteCount is the number of partitions that it routes to.
	RouteCount int32
	// RecordBytes is the size of its largest record, if not that of the input's.
	RecordBytes int64
	// DeadLetters and Reports are the side topics, or empty.
	DeadLetters, Reports string
	// New returns a stage that goes on from what the store has saved, and lives
	// until the next error. What must outlast that belongs in the store or in
	// Effects.StageState.
	New func(*store.Store) (Stage, error)
	// IDs takes the ids from records. It is nil for a stage that drops no duplicates.
	IDs field.Identifier
	// Changes returns a reader, for one goroutine, of what records are under the
	// changelog rules. It is set with IDs, whether or not those rules are in force.
	// The reader fails only if a record's id cannot be told just now.
	Changes func() func(*stream.Record) (Change, error)
	// Digest returns what the store holds for an id that a person has typed,
	// given as one text for each of its parts.
	Digest func(parts []string) (store.Digest, error)
	// Restore, unless nil, returns the stage's state at a resume point. Recovery can
	// move that point past the state that was committed.
	Restore func(resume mark.Mark, topics Topics) (mark.StageState, error)
	// Err says why the settings cannot be used.
	Err error
}

// Seal returns the definition in the form that users hold.
func Seal(definition Definition) stream.Stage { return stream.Stage(sealed.Put(&definition)) }

// Unseal is the inverse of Seal. The zero Stage gives a definition with an Err.
func Unseal(stage stream.Stage) Definition {
	if definition := sealed.Take[Definition](sealed.Box(stage)); definition != nil {
		return *definition
	}
	return Definition{Err: errors.New("a pipeline needs a stage, such as that of dedup.New")}
}

// Topics lets Definition.Restore read its partition of the pipeline's topics.
type Topics struct {
	// Input is the input's name, and InputStart the start of its log.
	Input      string
	InputStart int64
	// Neighbour is the last header of another pipeline in the output, if this
	// one is new to it; or nil.
	Neighbour *offsets.Provenance
	// ID returns a topic's id.
	ID func(topic string) (string, error)
	// Scan visits the committed records of a range that retention has left.
	Scan func(topic string, within offsets.Range, visit func(*stream.Record)) error
}

// StageName is what status and metrics call the stage.
func (d *Definition) StageName() string {
	if d.Kind == "run" {
		return "dedup"
	}
	return d.Kind
}

// IsOtherThanDedup reports whether this is a stage that does not drop records by their id.
// It is false for the zero Definition, which says nothing of the stage.
func (d *Definition) IsOtherThanDedup() bool { return d.Kind != "" && d.Kind != "run" }

// HasSides reports whether the stage has a side topic.
func (d *Definition) HasSides() bool { return d.DeadLetters != "" || d.Reports != "" }

// Holds reports whether the stage holds records back.
func (d *Definition) Holds() bool { return d.HoldMs > 0 }

// CanKeepState reports whether the stage's store is all ids, which a state topic can hold.
func (d *Definition) CanKeepState() bool { return d.IDs != nil && !d.Holds() }

// StateTopicOrDefault returns the state topic that is named, or else the one that a feature turns on.
func (s *Spec) StateTopicOrDefault() string { return cmp.Or(s.StateTopic, s.WithFeed(s.Name+"-state")) }

// WithFeed makes the name of a topic that the pipeline creates for itself differ between inputs,
// unless they merge.
func (s *Spec) WithFeed(topic string) string {
	if s.Feed == "" || s.Merges {
		return topic
	}
	return topic + "-" + s.Feed
}

// ReachMs is how far back a record can bear on what is sent now.
func (d *Definition) ReachMs() int64 { return d.WindowMs + min(d.HoldMs, mark.Forever-d.WindowMs) }

// RuleHash is the form of Rule that marks hold.
func (d *Definition) RuleHash() string { return mark.RuleHash(d.Rule) }

// Start says where a new pipeline begins. The zero value is the input's start.
type Start struct {
	// Latest begins at the input's end; a TimeMs above 0 at that time.
	Latest bool
	TimeMs int64
	// Relative says that TimeMs was given as how long ago, so moves with each start.
	Relative bool
	// Learn takes the ids of the window before that point as seen.
	Learn bool
	// Lost says that the pipeline has run before, so input that is deleted may
	// not have been read.
	Lost bool
}

// Destination is one of the topics that a pipeline writes to.
type Destination int

// The destinations, in the order in which a batch is written to them. The
// output comes last because a record there moves the resume point.
const (
	DeadLetters Destination = iota
	Reports
	Output
	Destinations
)

// Topic returns a destination's topic, or "" if the pipeline has none.
func (s *Spec) Topic(destination Destination) string {
	return [Destinations]string{s.DeadLetters, s.Reports, s.Output}[destination]
}

// Sides returns the side topics, each once.
func (s *Spec) Sides() []string {
	var topics []string
	if s.DeadLetters != "" {
		topics = append(topics, s.DeadLetters)
	}
	if s.Reports != "" && s.Reports != s.DeadLetters {
		topics = append(topics, s.Reports)
	}
	return topics
}

// WindowMs converts a window to the form that marks hold.
func WindowMs(window time.Duration) int64 {
	if window == units.Forever {
		return mark.Forever
	}
	return window.Milliseconds()
}

// Window is the inverse of WindowMs.
func Window(windowMs int64) time.Duration {
	if windowMs == mark.Forever {
		return units.Forever
	}
	return time.Duration(windowMs) * time.Millisecond
}
