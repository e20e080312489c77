package repartition

import (
	"bytes"
	"errors"
	"hash/fnv"
	"strconv"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// origin is where a record lies in the real input. Offsets compare only within
// one epoch.
type origin struct {
	// input is "" unless the router was merging.
	input     string
	epoch     uint32
	partition int32
	offset    int64
}

// RouteEpoch changes whenever the router's offsets or routes start afresh.
func RouteEpoch(router *mark.Mark) uint32 {
	hash := fnv.New32a()
	hash.Write([]byte(router.Hash()))
	hash.Write(strconv.AppendInt(nil, router.Rebased, 10))
	if router.Seen != "" {
		hash.Write([]byte(";" + router.Seen))
	}
	return hash.Sum32()
}

// stamp reads the router's provenance header, in which the clock is the
// record's own timestamp and the note is "EPOCH;DESTINATION". A merging router puts
// "input=NAME;" first, where a release that cannot tell inputs apart stops at it.
type stamp struct {
	router string
	header offsets.Provenance
	// input is that of the last record, which saves making a string for each.
	input string
}

func appendStampNote(dst []byte, input string, epoch uint32, destination int32) []byte {
	if input != "" {
		dst = append(mark.AppendInputNote(dst, input), ';')
	}
	return strconv.AppendInt(append(strconv.AppendUint(dst, uint64(epoch), 16), ';'), int64(destination), 10)
}

var errNoStamp = errors.New("it was not written by the pipeline's first stage")

// read returns a record's origin and original timestamp.
func (s *stamp) read(record *stream.Record) (from origin, timestampMs int64, err error) {
	value := mark.HeaderOf(record)
	if value == nil {
		return from, 0, errNoStamp
	}
	s.header.Pipeline = s.router
	if err := mark.ParseHeader(&s.header, value); err != nil {
		return from, 0, err
	}
	input, rest := mark.InputInNote(s.header.Note)
	if s.input != string(input) {
		s.input = string(input)
	}
	text, _, _ := bytes.Cut(rest, []byte{';'})
	epoch, err := strconv.ParseUint(string(text), 16, 32)
	if err != nil || s.header.Partition >= MaxSources {
		return from, 0, errNoStamp
	}
	return origin{s.input, uint32(epoch), s.header.Partition, s.header.Offset}, s.header.Clock, nil
}

// An output record's note ends in ";via=EPOCH;from=PARTITION/OFFSET". Where inputs merge,
// ";input=NAME" comes before that.
const viaNote, fromNote = ";via=", ";from="

func (o origin) appendNote(dst []byte) []byte {
	if o.input != "" { //rule:output-names-input
		dst = mark.AppendInputNote(append(dst, ';'), o.input)
	}
	dst = strconv.AppendUint(append(dst, viaNote...), uint64(o.epoch), 16)
	dst = strconv.AppendInt(append(dst, fromNote...), int64(o.partition), 10)
	return strconv.AppendInt(append(dst, '/'), o.offset, 10)
}

// originOf reads the end of an output record's provenance header.
func originOf(header []byte) (from origin, ok bool) {
	before, rest, _ := bytes.Cut(header, []byte(viaNote))
	input, _ := mark.InputInNote(before)
	via, rest, _ := bytes.Cut(rest, []byte(fromNote))
	number, at, _ := bytes.Cut(rest, []byte{'/'})
	epoch, err1 := strconv.ParseUint(string(via), 16, 32)
	partition, err2 := strconv.ParseUint(string(number), 10, 31)
	offset, err3 := strconv.ParseUint(string(at), 10, 63)
	return origin{string(input), uint32(epoch), int32(partition), int64(offset)}, errors.Join(err1, err2, err3) == nil && partition < MaxSources
}
