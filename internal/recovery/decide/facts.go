package decide

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// Facts is what recovery has found out about a partition.
type Facts struct {
	// Spec and Identity are the settings and the topics as they are now.
	Spec     *stage.Spec
	Identity mark.Identity
	WallMs   int64
	// Start is where a new generation of this partition would begin.
	Start stage.Start

	Committed mark.Commit
	// Stored is the store's mark, or nil for an empty store.
	Stored *mark.Mark
	// Input and Output reach from the log's start to its high watermark. They
	// were read after Committed.
	Input, Output  offsets.Range
	InputCompacted bool
	// OutputCompacted is no stop if the partition can have a state topic. TombstoneMs is
	// the output's delete.retention.ms.
	OutputCompacted bool
	TombstoneMs     int64
	// State was read after Committed and before Output. It is zero if it plays no part.
	State StateTopic

	// Editing says that the recovery is that of an edit, which chooses no origin.
	Editing bool
	// SkipTail resumes at the last mark. It is for readers beside a live task only.
	SkipTail bool

	// Answers has the facts that cost too much to read in every recovery.
	Answers map[Question]Answer

	inputHasHoles, outputHasHoles bool
	// tailAccepted says that an operator has accepted that the output's last records may be gone.
	tailAccepted bool
	// countedMarkers are the output offsets that hold a marker, unless Kafka has skipped it.
	countedMarkers []int64
}

// Question is the error of a decision that needs a fact which is not in
// Facts.Answers. The caller adds the answer and decides again.
type Question struct {
	Kind   Kind
	Within offsets.Range
	// Name is a topic or a pipeline, and ID a topic's id.
	Name, ID string
	TimeMs   int64
}

func (q Question) Error() string { return fmt.Sprintf("recovery has yet to read %s", q.Kind) }

// Kind says what a Question asks for.
type Kind string

// The kinds of question, with the fields that they use and that answer them.
const (
	// FirstHeader and LastHeader ask for a committed Header Within the output, or nil.
	// LastHeader also gives its Offset. Those of another pipeline count if it has the same input and id rule.
	FirstHeader Kind = "the output's first header"
	LastHeader  Kind = "the output's last header"
	// OutputSample asks for a Sample of the last such record, with its input offset.
	// InputSample asks for a Sample of the first record Within the input.
	OutputSample Kind = "a sample of the output"
	InputSample  Kind = "a sample of the input"
	// OffsetAtTime asks for the first input Offset at TimeMs or later, or a negative one.
	OffsetAtTime Kind = "the input offset of a time"
	// SideStart asks for the first Offset that side topic Name still has. It is
	// mark.Never if the topic with that ID is gone.
	SideStart Kind = "the start of a side topic"
	// SiblingsWriter asks for the Name under which the input's other partitions were
	// copied to this output with this rule, or else the pipeline's own.
	SiblingsWriter Kind = "the writer of the other partitions"
	// Shape asks whether the output has Foreign records Within, and whether it has Gaps of
	// two or more offsets. Aborted records count as present.
	Shape Kind = "the holes in the output"
	// Run asks whether the partition's committed records Within the output lie at consecutive
	// offsets. If so they are Found, with their Run and the last one's Header.
	Run Kind = "the output's unbroken records"
	// LastHead asks for the latest Mark Within the state topic, or nil.
	LastHead Kind = "the state topic's last mark"
	// Announcement asks whether a committed head that announces output is Found Within the state topic.
	Announcement Kind = "the state topic's announcements"
	// FormerCommit asks for the Commit of pipeline Name. Only Resolve asks this.
	FormerCommit Kind = "another pipeline's commit"
)

// Answer has the fields that its question's Kind calls for.
type Answer struct {
	Header *offsets.Provenance
	Sample mark.Sample
	Offset int64
	Name   string
	Commit mark.Commit
	Mark   *mark.Mark
	Run    offsets.Range

	Found, Foreign, Gaps bool
}

func (f *Facts) ask(q Question) (Answer, error) {
	if answer, known := f.Answers[q]; known {
		return answer, nil
	}
	return Answer{}, q
}

// askWithin needs no answer about an empty range.
func (f *Facts) askWithin(kind Kind, within offsets.Range) (Answer, error) {
	if within.Empty() {
		return Answer{}, nil
	}
	return f.ask(Question{Kind: kind, Within: within})
}

func (f *Facts) first(within offsets.Range) (*offsets.Provenance, error) {
	answer, err := f.askWithin(FirstHeader, within)
	return answer.Header, err
}

func (f *Facts) last(within offsets.Range) (*offsets.Provenance, error) {
	answer, err := f.askWithin(LastHeader, within)
	return answer.Header, err
}

func (f *Facts) sideStart(side mark.Side) (int64, error) {
	answer, err := f.ask(Question{Kind: SideStart, Name: side.Topic, ID: side.ID})
	return answer.Offset, err
}

// HasNoMark reports whether neither the group nor the store knows of a run of the partition.
func (f *Facts) HasNoMark() bool {
	committed := f.Committed.Mark()
	return (committed == nil || committed.LooksNew()) && f.Stored == nil
}

// withoutHoles returns the facts as a rebuild must see them: a range that may have
// holes counts as deleted. Once an operator has given up the missing ids, the
// records that are left are used again.
func (f *Facts) withoutHoles(m *mark.Mark) *Facts {
	seen := *f
	if m.Compacted > max(m.Forgotten, f.Output.Start) {
		seen.Output.Start, seen.outputHasHoles = min(m.Compacted, f.Output.End), true
	}
	if !f.InputCompacted && m.InputCompacted > f.Input.Start { //rule:input-once-compacted
		seen.Input.Start, seen.inputHasHoles = min(m.InputCompacted, m.Input), true
	}
	return &seen
}

// gone says what has become of the records before a topic's start.
func gone(hasHoles bool) string {
	if hasHoles {
		return "compacted or deleted"
	}
	return "deleted"
}
