package offsets

import "fmt"

// Cause is the kind of a Stop. Its values appear in logs and do not change.
type Cause string

// The causes of a stop, which docs/runbook.md explains. A later release may add some.
const (
	InputRecreated    Cause = "input-recreated"
	OutputRecreated   Cause = "output-recreated"
	RuleChanged       Cause = "rule-changed"
	SourceChanged     Cause = "input-or-rule-changed"
	PartitionsChanged Cause = "partitions-changed"
	InputTruncated    Cause = "input-truncated"
	OutputTruncated   Cause = "output-truncated"
	InputDeleted      Cause = "input-deleted"
	OutputDeleted     Cause = "output-deleted"
	OffsetMoved       Cause = "offset-moved"
	OutputCompacted   Cause = "output-compacted"
	InputCompacted    Cause = "input-compacted"
	RecordRefused     Cause = "record-refused"
	BadRecord         Cause = "bad-record"
	LearnedLost       Cause = "learned-ids-lost"
	UnknownFormat     Cause = "unknown-format"
	MarkTooLarge      Cause = "mark-too-large"
	InputUnreadable   Cause = "input-unreadable"
	BatchTooLarge     Cause = "batch-too-large"
	OtherPipeline     Cause = "other-pipeline"
	StateLost         Cause = "state-lost"
	StateUnusable     Cause = "state-topic-unusable"
	OtherOwner        Cause = "other-owner"
)

// Stop is the error of a partition that cannot go on without the risk of
// losing or repeating a record. Trying again does not help.
type Stop struct {
	Cause Cause
	// Detail says what was found, with the offsets.
	Detail string
	// WayOut says what the operator can do.
	WayOut string
}

func (s *Stop) Error() string {
	return fmt.Sprintf("%s: %s. Way out: %s", s.Cause, s.Detail, s.WayOut)
}
