// Package statelog is the format of the state topic: entries with the ids that a store
// has taken in, linked into a chain. It does no I/O. docs/formats.md describes it.
//
// An entry has one or more records. The first is its head, and holds the mark that was
// committed before the entry began. So each head vouches for the entry before it, and
// the last mark in the topic can stand in for a commit that the group has lost.
package statelog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Kind says what an entry's ids are. The numbers are stored.
type Kind byte

// The kinds of entry.
const (
	// Batch has the ids of records that passed. One with none only records a mark.
	Batch Kind = iota + 1
	// Announced is Batch whose head was accepted before any of its output was sent.
	Announced
	// Copy has ids that earlier entries, or the store before the chain, had already.
	Copy
	// Edit has ids that were forgotten, preloaded or taken in from another partition.
	Edit
)

const (
	// A record has valuesVersion only if one of its ids has a value.
	version, valuesVersion = 1, 2
	// partIDs and partBytes keep a record under MaxRecordBytes, however its numbers differ.
	partIDs, maxIDBytes = 2048, 16 + 2*binary.MaxVarintLen64
	partBytes           = partIDs * maxIDBytes
	// MaxRecordBytes is more than any record takes.
	MaxRecordBytes = 128 << 10
	// CopyBytes is about what an id takes in a Copy, without its value.
	CopyBytes = 24
)

// CopySize is about what some ids take in a Copy.
func CopySize(ids []store.Entry) (bytes int) {
	for i := range ids {
		bytes += CopyBytes + len(ids[i].Value)
	}
	return bytes
}

var keyPrefix = []byte("dedup-state/")

// ErrForeign says that a record is no part of an entry.
var ErrForeign = errors.New("not a record of a state topic")

// Part is one record of an entry. It aliases that record.
type Part struct {
	Epoch, Number, Index int64
	Kind                 Kind
	mark, ids            []byte
	hasValues            bool
}

// IsHead reports whether the part is its entry's first.
func (p *Part) IsHead() bool { return p.Index == 0 }

// Mark returns what a head holds.
func (p *Part) Mark() (*mark.Mark, error) { return mark.Parse(string(p.mark)) }

// Parse fails with ErrForeign, or else for a record that this release cannot read.
func Parse(record *stream.Record) (p Part, err error) {
	rest, ok := bytes.CutPrefix(record.Key, keyPrefix)
	if !ok {
		return p, ErrForeign
	}
	value := record.Value
	if len(value) < 2 || value[0] != version && value[0] != valuesVersion || Kind(value[1]) < Batch || Kind(value[1]) > Edit {
		return p, fmt.Errorf("the entry begins with the bytes %q, and this release reads up to format %d", value[:min(len(value), 2)], valuesVersion)
	}
	for _, number := range [...]*int64{&p.Epoch, &p.Number, &p.Index} {
		var text []byte
		text, rest, _ = bytes.Cut(rest, []byte("/"))
		if *number, err = strconv.ParseInt(string(text), 10, 64); err != nil {
			return p, fmt.Errorf("the entry's key %.80q is malformed", record.Key)
		}
	}
	length, size := binary.Uvarint(value[2:])
	if size <= 0 || length > uint64(len(value)-2-size) {
		return p, errMalformed
	}
	p.Kind, p.mark, p.ids = Kind(value[1]), value[2+size:][:length], value[2+size:][length:]
	p.hasValues = value[0] == valuesVersion
	return p, nil
}

var errMalformed = errors.New("the entry is malformed")

// AppendIDs appends the part's ids to dst.
func (p *Part) AppendIDs(dst []store.Entry) ([]store.Entry, error) {
	var id store.Entry
	for data := p.ids; len(data) > 0; dst = append(dst, id) {
		if len(data) < 16 {
			return dst, errMalformed
		}
		id.Hi, id.Lo, data = binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:]), data[16:]
		for _, number := range [...]*int64{&id.Offset, &id.Clock} {
			difference, size := binary.Varint(data)
			if size <= 0 {
				return dst, errMalformed
			}
			*number, data = *number+difference, data[size:]
		}
		if !p.hasValues {
			continue
		}
		length, size := binary.Uvarint(data)
		if size <= 0 || length > uint64(min(len(data)-size, store.MaxValueBytes)) {
			return dst, errMalformed
		}
		id.Value, data = string(data[size:][:length]), data[size:][length:]
	}
	return dst, nil
}

// Writer makes the records of one entry.
type Writer struct {
	pipeline string
	link     mark.Link
	kind     Kind
	before   string
	header   []byte
	bytes    int64
	value    []byte
}

// NewWriter begins the entry that follows a committed mark.
func NewWriter(pipeline string, partition int32, committed *mark.Mark, kind Kind) *Writer {
	return &Writer{
		pipeline: pipeline, link: mark.Link{Epoch: committed.State.Epoch, Number: committed.State.Last.Number + 1}, kind: kind, before: committed.String(),
		header: mark.AppendHeader(nil, &offsets.Provenance{
			Pipeline: pipeline, Hash: committed.Hash(), Origin: committed.Origin.Output, Partition: partition, Offset: committed.Input, Clock: committed.Clock,
		}),
	}
}

// Write passes the records for some ids to send, one at a time. Each is valid during
// that call. The first Write makes the head, even if there is no id.
func (w *Writer) Write(ids []store.Entry, wallMs int64, send func([]stream.Record) error) error {
	for len(ids) > 0 || w.link.Parts == 0 {
		count, format := nextPart(ids)
		w.value = binary.AppendUvarint(append(w.value[:0], format, byte(w.kind)), uint64(len(w.before)))
		w.value = appendIDs(append(w.value, w.before...), ids[:count], format)
		// Each key is used once, also among pipelines, so compaction would remove nothing that was committed.
		key := fmt.Appendf(nil, "%s%d/%d/%d/%s", keyPrefix, w.link.Epoch, w.link.Number, w.link.Parts, w.pipeline)
		record := stream.Record{Key: key, Value: w.value, TimestampMs: wallMs, Headers: []stream.Header{{Name: []byte(offsets.HeaderName), Value: w.header}}}
		if err := send([]stream.Record{record}); err != nil {
			return err
		}
		ids, w.before = ids[count:], ""
		w.link.Parts, w.bytes = w.link.Parts+1, w.bytes+int64(len(key)+len(w.value)+len(w.header))
	}
	return nil
}

// nextPart returns how many ids go into the next record, and the version that they need.
func nextPart(ids []store.Entry) (count int, format byte) {
	format = version
	for room := partBytes; count < len(ids); count++ {
		value := ids[count].Value
		if room -= maxIDBytes + len(value); room < 0 {
			break
		}
		if value != "" {
			format = valuesVersion
		}
	}
	return count, format
}

// Finish puts the entry in the state of the mark that will commit it. Its records are
// accepted, and lie before end.
func (w *Writer) Finish(state *mark.State, end int64) {
	state.Last, state.End, state.Written = w.link, end, state.Written+w.bytes
}

// appendIDs writes each number as its difference from the one before, which in a batch is a byte.
func appendIDs(dst []byte, ids []store.Entry, format byte) []byte {
	dst = append(dst, make([]byte, len(ids)*maxIDBytes)...)[:len(dst)]
	var before store.Entry
	for _, id := range ids {
		dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Hi), id.Lo)
		dst = binary.AppendVarint(binary.AppendVarint(dst, id.Offset-before.Offset), id.Clock-before.Clock)
		if before = id; format == valuesVersion {
			dst = append(binary.AppendUvarint(dst, uint64(len(id.Value))), id.Value...)
		}
	}
	return dst
}
