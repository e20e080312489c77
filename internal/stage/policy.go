package stage

import (
	"fmt"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Policy says what happens to a record that a stage cannot use.
type Policy string

// The policies.
const (
	Pass       Policy = "pass"
	DeadLetter Policy = "dead-letter"
	Stop       Policy = "stop"
	// Drop is only for late records.
	Drop Policy = "drop"
)

// BadRecordWayOut is the way out of a stop at a record that a stage cannot use.
const BadRecordWayOut = "start again with the policy pass or dead-letter for bad records, or run `dedup resolve` to skip that record"

// Check says why the policy cannot be used for the records that kind names.
func (p Policy) Check(kind, deadLetterTopic string) error {
	switch {
	case p != Pass && p != DeadLetter && p != Stop:
		return fmt.Errorf("%q is not a policy for %s records: use pass, dead-letter or stop", p, kind)
	case p == DeadLetter && deadLetterTopic == "":
		return setting.DeadLetterTopic.Errorf("%s records cannot be dead-lettered without a topic: set a dead-letter topic", kind)
	}
	return nil
}

// Reject deals with a record that the stage cannot use, as the policy says.
func (e *Effects) Reject(record *stream.Record, policy Policy, why error) (err error) {
	switch policy {
	case Stop:
		return &offsets.Stop{
			Cause:  offsets.BadRecord,
			Detail: fmt.Sprintf("the record at input offset %d cannot be used: %v", record.Offset, why),
			WayOut: BadRecordWayOut,
		}
	case DeadLetter:
		e.DeadLetter(record, e.Clock, nil, why.Error())
	default:
		_, err = e.Pass(record, "invalid", TextHeader(ErrorHeader, why.Error()))
	}
	if err == nil {
		e.Counts.Bad, e.Counts.Reason = e.Counts.Bad+1, why
	}
	return err
}
