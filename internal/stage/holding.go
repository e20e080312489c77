package stage

import (
	"cmp"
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

// Full says that the step has sent enough, and the stage should leave the rest
// of what is due to the next.
func (e *Effects) Full() bool {
	return e.Counts.Out+e.Counts.DeadLetters >= cmp.Or(e.MaxRecords, stepRecords) || e.releasedBytes >= stepBytes
}

// count adds a held record to the step's bytes. Its headers can outweigh its
// value, as the list of a message's missing parts does.
func (e *Effects) count(record *stream.Record, extra []stream.Header) {
	e.releasedBytes += len(record.Key) + len(record.Value) + HeaderBytes(record.Headers) + HeaderBytes(extra)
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
// pipeline has them and report is set. Its Offset is one of the input records that
// it covers, and words is what Remember needs to find all the others.
//
// The stage moves Next past each record as it takes it, since the header says how
// far it had read. It may set report only before the step has taken any record, and
// only with an Input.CaughtUpMs. That position is then a committed one.
func (e *Effects) Release(record *stream.Record, report bool, words []byte, extra ...stream.Header) {
	e.Counts.Out++
	e.count(record, extra)
	sent, destination := *record, Output
	if report && e.spec.Reports != "" {
		destination = Reports
		sent, extra = e.forSide(Reports, sent, extra...)
	}
	e.note = mark.AppendReleased(e.note[:e.heldBytes], words)
	e.header.Offset, e.header.Clock, e.header.Note = e.Next-1, e.Clock, e.note
	e.append(destination, sent, extra)
}

// Pass sends a record to the output on arrival, marked with a status. If the
// output refuses it, it is diverted instead, and passed is false.
func (e *Effects) Pass(record *stream.Record, status string, extra ...stream.Header) (passed bool, err error) {
	if reason := e.Refuses(record); reason != "" {
		return false, e.Divert(record, reason)
	}
	e.Counts.Out++
	e.add(Output, *record, e.Clock, e.note[:e.heldBytes], append([]stream.Header{TextHeader(StatusHeader, status)}, extra...)...)
	return true, nil
}

// Divert dead-letters a record that the output has refused, or stops.
func (e *Effects) Divert(record *stream.Record, reason string) error {
	if e.spec.DeadLetters == "" {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("the record at input offset %d cannot be written: %s", record.Offset, reason),
			WayOut: "change that setting, or set a dead-letter topic, and start again",
		}
	}
	e.count(record, nil)
	e.DeadLetter(record, e.Clock, nil, reason)
	return nil
}
