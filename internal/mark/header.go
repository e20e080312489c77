package mark

import (
	"bytes"
	"errors"
	"strconv"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const headerVersion = 1

// AppendHeader appends the value of a provenance header to dst.
func AppendHeader(dst []byte, p *offsets.Provenance) []byte {
	dst = append(dst, '0'+headerVersion, ';')
	dst = append(append(dst, p.Pipeline...), ';')
	dst = append(dst, p.Hash...)
	for _, number := range [...]int64{p.Origin, int64(p.Partition), p.Offset, p.Clock} {
		dst = strconv.AppendInt(append(dst, ';'), number, 10)
	}
	if len(p.Note) > 0 {
		dst = append(append(dst, ';'), p.Note...)
	}
	return dst
}

// HeaderOf returns the value of a record's last header if that is a provenance
// header, or nil. An earlier one is of a pipeline further up a chain.
func HeaderOf(record *stream.Record) []byte {
	if last := len(record.Headers) - 1; last >= 0 && string(record.Headers[last].Name) == offsets.HeaderName {
		return record.Headers[last].Value
	}
	return nil
}

// ErrOtherPipeline reports a header that the named pipeline did not write.
var ErrOtherPipeline = errors.New("not a provenance header of this pipeline")

// ReadHeader reads a record's provenance header into p, whose Pipeline says whose
// header is expected.
func ReadHeader(p *offsets.Provenance, record *stream.Record) error {
	return ParseHeader(p, HeaderOf(record))
}

// ParseHeader is ReadHeader for the header's value.
func ParseHeader(p *offsets.Provenance, value []byte) error {
	_, rest, _ := bytes.Cut(value, []byte(";"))
	if pipeline, _, _ := bytes.Cut(rest, []byte(";")); string(pipeline) != p.Pipeline {
		return ErrOtherPipeline
	}
	return p.Parse(value)
}

// inputNote begins the part of a note that says which of several merged inputs a record is from.
const inputNote = "input="

// AppendInputNote appends the part of a note that names an input, without a separator.
func AppendInputNote(dst []byte, input string) []byte {
	return append(append(dst, inputNote...), input...)
}

// InputInNote returns the input that a note names, which is empty if there is none, and the
// parts that follow it.
func InputInNote(note []byte) (input, rest []byte) {
	at := bytes.Index(note, []byte(inputNote))
	if at < 0 || at > 0 && note[at-1] != ';' {
		return nil, note
	}
	input, rest, _ = bytes.Cut(note[at+len(inputNote):], []byte(";"))
	return input, rest
}
