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
// one generation.
type origin struct {
	generation uint32
	partition  int32
	offset     int64
}

// RouteEpoch changes whenever the router's offsets or routes start afresh.
func RouteEpoch(mark *mark.Mark) uint32 {
	hash := fnv.New32a()
	hash.Write([]byte(mark.Hash()))
	hash.Write(strconv.AppendInt(nil, mark.Rebased, 10))
	return hash.Sum32()
}

// stamp reads the router's provenance header, in which the clock is the
// record's own timestamp and the note is "GENERATION;DESTINATION".
type stamp struct {
	router string
	header offsets.Provenance
}

func appendStampNote(dst []byte, generation uint32, destination int32) []byte {
	return strconv.AppendInt(append(strconv.AppendUint(dst, uint64(generation), 16), ';'), int64(destination), 10)
}

// destinationOf returns the partition that the router chose for a record.
func destinationOf(record *stream.Record) (int32, error) {
	value := record.Headers[len(record.Headers)-1].Value
	destination, err := strconv.ParseInt(string(value[bytes.LastIndexByte(value, ';')+1:]), 10, 32)
	return int32(destination), err
}

var errNoStamp = errors.New("it was not written by the pipeline's first stage")

// read returns a record's origin and original timestamp.
func (s *stamp) read(record *stream.Record) (from origin, timestampMs int64, err error) {
	last := len(record.Headers) - 1
	if last < 0 || string(record.Headers[last].Name) != offsets.HeaderName {
		return from, 0, errNoStamp
	}
	s.header.Pipeline = s.router
	if err := mark.ParseHeader(&s.header, record.Headers[last].Value); err != nil {
		return from, 0, err
	}
	text, _, _ := bytes.Cut(s.header.Note, []byte{';'})
	generation, err := strconv.ParseUint(string(text), 16, 32)
	if err != nil || s.header.Partition >= MaxSources {
		return from, 0, errNoStamp
	}
	return origin{uint32(generation), s.header.Partition, s.header.Offset}, s.header.Clock, nil
}

// An output record's note ends in ";via=GENERATION;from=PARTITION/OFFSET".
const viaNote, fromNote = ";via=", ";from="

func (o origin) appendNote(dst []byte) []byte {
	dst = strconv.AppendUint(append(dst, viaNote...), uint64(o.generation), 16)
	dst = strconv.AppendInt(append(dst, fromNote...), int64(o.partition), 10)
	return strconv.AppendInt(append(dst, '/'), o.offset, 10)
}

// originOf reads the end of an output record's provenance header.
func originOf(header []byte) (from origin, ok bool) {
	_, rest, _ := bytes.Cut(header, []byte(viaNote))
	via, rest, _ := bytes.Cut(rest, []byte(fromNote))
	number, at, _ := bytes.Cut(rest, []byte{'/'})
	generation, err1 := strconv.ParseUint(string(via), 16, 32)
	partition, err2 := strconv.ParseUint(string(number), 10, 31)
	offset, err3 := strconv.ParseUint(string(at), 10, 63)
	return origin{uint32(generation), int32(partition), int64(offset)}, errors.Join(err1, err2, err3) == nil && partition < MaxSources
}
