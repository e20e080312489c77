package stage

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// The headers that a side record has before its provenance header.
const (
	ErrorHeader     = "dedup-error"
	SourceHeader    = "dedup-source"
	TimestampHeader = "dedup-timestamp"
	OmittedHeader   = "dedup-omitted"
)

// RefusedNote is the provenance note of the dead letter of a refused record.
const RefusedNote = "refused"

// UnknownSchemaNote tells a rebuild that a record passed without an id,
// whatever the registry says by then.
const UnknownSchemaNote = "unknown-schema"

// DuplicateNote starts the provenance note of a duplicate; the winner's offset follows.
const DuplicateNote = "duplicate-of="

var provenanceName = []byte(offsets.HeaderName)

// Address names a record on its way to a destination, by its source offset.
type Address struct {
	Destination Destination
	Offset      int64
}

// Refusals says why topics have refused records. A refusal aborts the batch, so the
// stage meets the record a second time, and must then send it elsewhere or stop.
type Refusals map[Address]string

// Effects is all that one step of a stage does, apart from adding to its store.
type Effects struct {
	// Records alias the step's input, and their Offset is the source offset.
	Records [Destinations][]stream.Record
	// Routes has the partition of each output record, if the stage routes.
	Routes []int32
	// Tags has those of the held records among them, by source offset.
	Tags map[int64][]byte
	// Progress begins as the mark stands, and the stage moves it on.
	mark.Progress
	// Unfinished asks for another step at once, with the records from Next on.
	Unfinished bool
	Counts     Counts

	Constraints

	spec   *Spec
	wallMs int64
	header offsets.Provenance
	// idleSteps counts the latest steps in a row with no input and nothing sent.
	idleSteps int
	buffers
}

// Constraints is what the task tells a stage about sending. It outlasts a step.
type Constraints struct {
	Refusals Refusals
	// Foresee, unless nil, says why a destination is sure to refuse a record, or
	// returns "".
	Foresee func(Destination, *stream.Record) string
	// Reported are the source offsets that a batch, published in part, has reported
	// as duplicates. If they still are duplicates, they must be sent nowhere.
	Reported map[int64]bool
	// MaxRecords, if not 0, makes a step full sooner than usual.
	MaxRecords int64
}

// buffers hold the headers of a step's records.
type buffers struct {
	headers []stream.Header
	text    []byte
	// note starts with heldBytes that say what was held when the step began.
	note      []byte
	heldBytes int
	// releasedBytes is the size of the held records that the step has sent.
	releasedBytes int
}

// NewEffects returns the effects for the steps that follow a mark in its generation.
func NewEffects(spec *Spec, partition int32, from *mark.Mark) *Effects {
	return &Effects{spec: spec, header: offsets.Provenance{Pipeline: spec.Name, Hash: from.Hash(), Origin: from.Origin.Output, Partition: partition}}
}

// Partition is the partition that the stage works on.
func (e *Effects) Partition() int32 { return e.header.Partition }

// SendsAny reports whether the step has a record for any destination.
func (e *Effects) SendsAny() bool {
	return slices.ContainsFunc(e.Records[:], func(records []stream.Record) bool { return len(records) > 0 })
}

// idleAfterSteps is more than the empty reads between the batches of a busy partition.
// An idle one takes a step each second.
const idleAfterSteps = 5

// JustIdle is true in one step of each silence. A stage should then drop its
// buffers, since a process may have thousands of idle partitions.
func (e *Effects) JustIdle() bool { return e.idleSteps == idleAfterSteps }

func (e *Effects) reset(in *Input) {
	e.idleSteps++
	if len(in.Records) > 0 || e.SendsAny() {
		e.idleSteps = 0
	}
	if e.JustIdle() {
		e.Records, e.Routes, e.buffers = [Destinations][]stream.Record{}, nil, buffers{}
	}
	for i := range e.Records {
		clear(e.Records[i]) // They would keep a large record alive.
		e.Records[i] = e.Records[i][:0]
	}
	clear(e.headers)
	clear(e.Tags)
	e.Routes, e.Progress, e.Unfinished, e.Counts, e.wallMs = e.Routes[:0], in.Mark.Progress(), false, Counts{}, in.WallMs
	e.buffers = buffers{headers: e.headers[:0], text: e.text[:0], note: in.Mark.Holding.AppendNote(e.note[:0])}
	e.heldBytes = len(e.note)
}

// Emit sends a record to the output unchanged, but for its provenance header.
func (e *Effects) Emit(record *stream.Record, clock int64, note []byte) {
	e.Counts.Out++
	e.add(Output, *record, clock, note)
}

// Route is Emit to a partition of the stage's choice. See Definition.Routes.
func (e *Effects) Route(record *stream.Record, partition int32, clock int64, note []byte) {
	e.Routes = append(e.Routes, partition)
	e.Emit(record, clock, note)
}

// Report sends a record to the topic for reports, if there is one.
func (e *Effects) Report(record *stream.Record, clock int64, note []byte, extra stream.Header) {
	if e.spec.Reports != "" {
		sent, headers := e.forSide(Reports, *record, extra)
		e.add(Reports, sent, clock, note, headers...)
	}
}

// DeadLetter sends a record to the dead-letter topic, which must exist.
func (e *Effects) DeadLetter(record *stream.Record, clock int64, note []byte, reason string) {
	e.Counts.DeadLetters++
	sent, headers := e.forSide(DeadLetters, *record, TextHeader(ErrorHeader, reason))
	e.add(DeadLetters, sent, clock, note, headers...)
}

// Refusal says why the output has refused the record of a source offset, or
// returns "".
func (e *Effects) Refusal(offset int64) string {
	if len(e.Refusals) == 0 {
		return ""
	}
	return e.Refusals[Address{Output, offset}]
}

// Refuses is Refusal for a record that is about to be sent. It also knows the
// refusals that can be foreseen, which saves the transaction that trying costs.
func (e *Effects) Refuses(record *stream.Record) string { return e.refuses(Output, record) }

func (e *Effects) refuses(destination Destination, record *stream.Record) string {
	if len(e.Refusals) > 0 {
		if reason := e.Refusals[Address{destination, record.Offset}]; reason != "" {
			return reason
		}
	}
	if e.Foresee == nil { //rule:foresee-refusals
		return ""
	}
	return e.Foresee(destination, record)
}

// forSide gives a side record the present time, since its own timestamp may be what
// is wrong with it. If the side topic refuses it too, only its source is sent.
func (e *Effects) forSide(destination Destination, record stream.Record, extra ...stream.Header) (stream.Record, []stream.Header) {
	headers := slices.Concat(extra, []stream.Header{e.Source(record.Offset), TextHeader(TimestampHeader, strconv.FormatInt(record.TimestampMs, 10))})
	record.TimestampMs = e.wallMs
	whole := record
	whole.Headers = slices.Concat(record.Headers, headers)
	if reason := e.refuses(destination, &whole); reason != "" {
		headers = append(headers, TextHeader(OmittedHeader, reason))
		record = stream.Record{Offset: record.Offset, TimestampMs: e.wallMs}
	}
	return record, headers
}

// Source returns the header that says where an input record lies.
func (e *Effects) Source(offset int64) stream.Header {
	return TextHeader(SourceHeader, fmt.Sprintf("%s/%d/%d", e.spec.Input, e.header.Partition, offset))
}

// TextHeader returns a header with a text as its value.
func TextHeader(name, value string) stream.Header {
	return stream.Header{Name: []byte(name), Value: []byte(value)}
}

func (e *Effects) add(destination Destination, record stream.Record, clock int64, note []byte, extra ...stream.Header) {
	e.header.Offset, e.header.Clock, e.header.Note = record.Offset, clock, note
	e.append(destination, record, extra)
}

func (e *Effects) append(destination Destination, record stream.Record, extra []stream.Header) {
	firstByte, firstHeader := len(e.text), len(e.headers)
	e.text = mark.AppendHeader(e.text, &e.header)
	e.headers = append(append(e.headers, record.Headers...), extra...)
	e.headers = append(e.headers, stream.Header{Name: provenanceName, Value: e.text[firstByte:]})
	record.Headers = e.headers[firstHeader:]
	e.Records[destination] = append(e.Records[destination], record)
}
