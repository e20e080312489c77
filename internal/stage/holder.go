package stage

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// StatusHeader says what a stage that holds records made of one.
const StatusHeader = "dedup-status"

// MaxFutureMs is how far past the wall clock a timestamp is still believed.
const MaxFutureMs = 60 * 60 * 1000

// A step that has sent this much is full.
const (
	stepRecords = 2048
	stepBytes   = 1 << 20
)

// Holder is a Stage that holds records back.
//
// Its Process moves the mark's input position past each record that it takes,
// and may leave the rest by setting Effects.Unfinished. In a replay it only
// holds: records that went anywhere on arrival are kept from it, and Remember
// is called at the very position at which each result was let go.
type Holder interface {
	Stage
	// Load takes up the state that the store has saved. It is the first call.
	Load() error
	// Held says what the stage holds at the mark's position.
	Held(mark *mark.Mark) mark.Held
	// DueMs is the Input.CaughtUpMs at which it would let something go, or
	// resume.Never.
	DueMs(mark *mark.Mark) int64
}

// Full says that the step has sent enough, and the stage should leave the rest
// of what is due to the next.
func (e *Effects) Full() bool {
	return e.Counts.Out+e.Counts.DeadLetters >= cmp.Or(e.MaxRecords, stepRecords) || e.bytes >= stepBytes
}

// count adds a held record to the step's bytes. Its headers can outweigh its
// value, as the list of a message's missing parts does.
func (e *Effects) count(record *stream.Record, extra []stream.Header) {
	e.bytes += len(record.Key) + len(record.Value) + HeaderBytes(record.Headers) + HeaderBytes(extra)
}

// HeaderBytes is the memory that headers take.
func HeaderBytes(headers []stream.Header) int {
	const slicesBytes = 48
	bytes := slicesBytes * len(headers)
	for _, header := range headers {
		bytes += len(header.Name) + len(header.Value)
	}
	return bytes
}

// Release sends a record that was held to the output, or to the reports if the
// pipeline has them and report is set. Its Offset is one that it stands for, and
// words is what Remember needs to know all the others.
//
// A release is reported only before the step has taken any record, and only
// with an Input.CaughtUpMs. Its position is then a committed one.
func (e *Effects) Release(record *stream.Record, report bool, words []byte, extra ...stream.Header) {
	e.Counts.Out++
	e.count(record, extra)
	sent, destination := *record, Output
	if report && e.spec.Reports != "" {
		destination = Reports
		sent, extra = e.aside(Reports, sent, extra...)
	}
	e.note = mark.AppendReleased(e.note[:e.heldBytes], words)
	e.header.Offset, e.header.Clock, e.header.Note = e.mark.Input-1, e.mark.Clock, e.note
	e.append(destination, sent, extra)
}

// Pass sends a record to the output on arrival, marked with a status. If the
// output refuses it, it is diverted instead, and passed is false.
func (e *Effects) Pass(record *stream.Record, status string, extra ...stream.Header) (passed bool, err error) {
	if reason := e.Refuses(record); reason != "" {
		return false, e.Divert(record, reason)
	}
	e.Counts.Out++
	e.add(Output, *record, e.mark.Clock, e.note[:e.heldBytes], append([]stream.Header{TextHeader(StatusHeader, status)}, extra...)...)
	return true, nil
}

// Divert dead-letters a record that the output has refused, or stops.
func (e *Effects) Divert(record *stream.Record, reason string) error {
	if e.spec.DeadLetters == "" {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("the record at input offset %d cannot be written: %s", record.Offset, reason),
			WayOut: "change that setting, or give a --dead-letter-topic, and start again",
		}
	}
	e.count(record, nil)
	e.DeadLetter(record, e.mark.Clock, nil, reason)
	return nil
}

// Policy says what happens to a record that a stage cannot use.
type Policy string

// The policies.
const (
	Pass       Policy = "pass"
	DeadLetter Policy = "dead-letter"
	Stop       Policy = "stop"
)

// Check says why the policy cannot be used for the records that kind names.
func (p Policy) Check(kind, deadLetterTopic string) error {
	switch {
	case p != Pass && p != DeadLetter && p != Stop:
		return fmt.Errorf("%q is not a policy for %s records: use pass, dead-letter or stop", p, kind)
	case p == DeadLetter && deadLetterTopic == "":
		return errors.New(kind + " records cannot be dead-lettered without a topic: add --dead-letter-topic")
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
			WayOut: "start again with --on-bad-record pass or dead-letter, or run `dedup resolve` to skip that record",
		}
	case DeadLetter:
		e.DeadLetter(record, e.mark.Clock, nil, why.Error())
	default:
		_, err = e.Pass(record, "invalid", TextHeader(ErrorHeader, why.Error()))
	}
	if err == nil {
		e.Counts.Bad, e.Counts.Reason = e.Counts.Bad+1, why
	}
	return err
}
