package stage

import (
	"cmp"
	"fmt"
	"strconv"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// StatusHeader says what a stage that holds records made of one.
const StatusHeader = "dedup-status"

// DuplicateOfHeader has the offset of the record because of which a reported one was dropped.
const DuplicateOfHeader = "dedup-duplicate-of"

// End says that all input written before TimeMs lies below Offset.
type End struct{ Offset, TimeMs int64 }

// HeldRecord is where a held record lies in the input, and a wall time by which it had been read.
type HeldRecord struct{ Offset, ReadMs int64 }

// Tag returns that of the record with an index, or nil.
func (in *Input) Tag(index int) []byte {
	if in.Tags == nil {
		return nil
	}
	return in.Tags[index]
}

// Tag gives back the tag, which may be nil, of a held record that the step sends.
func (e *Effects) Tag(offset int64, tag []byte) {
	if tag == nil {
		return
	}
	if e.Tags == nil {
		e.Tags = map[int64][]byte{}
	}
	e.Tags[offset] = tag
}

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
	e.addHeld(destination, sent, e.note, extra)
}

// ReleaseRefused is Release to the dead-letter topic, which must exist. The position must be
// a committed one, since no recovery resumes after a record there.
func (e *Effects) ReleaseRefused(record *stream.Record, words []byte, reason string) {
	e.Counts.DeadLetters++
	e.count(record, nil)
	sent, extra := e.forSide(DeadLetters, *record, TextHeader(ErrorHeader, reason))
	e.note = mark.AppendReleased(e.note[:e.heldBytes], words)
	e.addHeld(DeadLetters, sent, e.note, extra)
}

// Supersede sends a held record that the one before Next replaces: to the output if observed is
// set, and else to the reports, which must exist. One that the output refuses becomes a dead
// letter, or stops the partition.
//
// In a side topic the header is that of a duplicate at the replacing record's offset. So after a
// batch that was published in part, that record is judged again, and is in Constraints.Reported.
func (e *Effects) Supersede(record *stream.Record, observed bool) error {
	by, own := strconv.FormatInt(e.Next-1, 10), strconv.FormatInt(record.Offset, 10)
	destination, why := Reports, TextHeader(DuplicateOfHeader, by)
	if e.count(record, nil); observed {
		reason := e.Refuses(record)
		if reason == "" {
			e.Counts.Out++
			note := append([]byte(DuplicateNote+by+";"), e.note[:e.heldBytes]...)
			e.addHeld(Output, *record, mark.AppendReleased(note, []byte(own)), nil)
			return nil
		}
		if e.spec.DeadLetters == "" {
			return e.Divert(record, reason)
		}
		e.Counts.DeadLetters++
		destination, why = DeadLetters, TextHeader(ErrorHeader, reason)
	}
	sent, extra := e.forSide(destination, *record, why)
	e.addHeld(destination, sent, []byte(DuplicateNote+by+mark.SupersededNote+own), extra)
	return nil
}

func (e *Effects) addHeld(destination Destination, record stream.Record, note []byte, extra []stream.Header) {
	e.header.Offset, e.header.Clock, e.header.Note = e.Next-1, e.Clock, note
	e.append(destination, record, extra)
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
