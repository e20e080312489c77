package verify

import (
	"bytes"
	"hash/maphash"
	"strconv"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// written is a copy of an input record in one of the destinations.
type written struct {
	source, at place
	print      fingerprint
	clock      int64
	// overtaker is the output offset of an earlier record with a later source,
	// or negative.
	overtaker int64
	verdict   verdict
	// withoutID says that the pipeline remembers no id for a record in the output.
	withoutID bool
	// rules and doubted are those of a record that passed.
	rules   rules
	doubted bool
	// late says that a record which passed was late.
	late bool
	// missesTruncate says that the doubt is about a truncate that went elsewhere.
	missesTruncate bool
	// omitted says that a side topic took only a note of the record.
	omitted bool
	// old says that a side record may be from an earlier generation. It can explain a
	// missing record, but is no evidence of a fault.
	old bool
	// byOther says that another pipeline wrote it, perhaps from another input.
	byOther bool
}

func writtenLess(a, b *written) bool {
	switch {
	case a.source.topic != b.source.topic:
		return a.source.topic < b.source.topic
	case a.source.partition != b.source.partition:
		return a.source.partition < b.source.partition
	case a.source.offset != b.source.offset:
		return a.source.offset < b.source.offset
	case a.byOther != b.byOther:
		return b.byOther
	case a.old != b.old:
		return b.old
	case a.isReport() != b.isReport():
		return b.isReport()
	}
	return a.at.compare(b.at) < 0
}

// isReport says that the copy is in the topic for duplicates. That is not final:
// if the commit after it is lost, the record is judged again.
func (w *written) isReport() bool {
	return (w.verdict == duplicate || w.verdict == lateDrop) && w.at.topic != outputTopic
}

// verdict is what the pipeline says that a record is.
type verdict uint8

const (
	passed verdict = iota
	duplicate
	bad
	// unexplained is a dead letter whose header gives no reason. It had no id then,
	// perhaps only because its schema was missing.
	unexplained
	// refused is a dead letter that may well have an id.
	refused
	// lateDrop was dropped because it was late, and lateLetter is a dead letter for that reason.
	lateDrop
	lateLetter
)

func verdictOf(note []byte, topic topicIndex) verdict {
	switch first, _, _ := bytes.Cut(note, []byte(";")); {
	case bytes.HasPrefix(note, []byte(stage.DuplicateNote)):
		return duplicate
	case string(first) == stage.LateNote:
		return lateDrop
	case topic == outputTopic:
		return passed
	case bytes.HasPrefix(note, []byte(stage.RefusedNote)), bytes.HasPrefix(note, []byte(stage.UnknownSchemaNote)):
		return refused
	case len(note) == 0:
		return unexplained
	}
	return bad
}

// hasPassedID reports whether the pipeline remembers an output record's id.
func hasPassedID(note []byte) bool {
	return verdictOf(note, outputTopic) == passed && !bytes.HasPrefix(note, []byte(stage.UnknownSchemaNote))
}

// fingerprint summarises a record's content. Each audit has a new seed, so a hash
// collision does not hide the same change twice.
type fingerprint struct {
	key, value, headers uint64
	timestampMs         int64
}

func (a *audit) fingerprint(record *stream.Record) fingerprint {
	result := fingerprint{key: a.hash(record.Key), value: a.hash(record.Value), timestampMs: record.TimestampMs}
	for _, header := range record.Headers {
		result.headers = maphash.Comparable(a.seed, [...]uint64{result.headers, maphash.Bytes(a.seed, header.Name), a.hash(header.Value)})
	}
	return result
}

// hash tells null from empty.
func (a *audit) hash(data []byte) uint64 {
	if data == nil {
		return 0
	}
	return maphash.Bytes(a.seed, data)
}

// difference returns how a copy differs from its source, if it does.
func (a *audit) difference(source fingerprint, w *written) (_ cause, differs bool) {
	// librdkafka cannot write a timestamp of 0.
	sameTime := w.print.timestampMs == source.timestampMs || source.timestampMs == 0 && w.print.timestampMs == 1
	switch {
	case w.omitted:
		return 0, false
	case w.print.key != source.key:
		return alteredKey, true
	case w.print.value != source.value:
		return alteredValue, true
	case w.print.headers != source.headers:
		return alteredHeaders, true
	}
	return alteredTimestamp, !sameTime && (a.comparesTimestamps || w.at.topic != outputTopic)
}

// restoreSide turns a side record back into the input record, and returns the value of
// its source header. The provenance header must have been removed.
func restoreSide(record *stream.Record) (source []byte, omitted, ok bool) {
	headers := record.Headers
	if last := len(headers) - 1; last >= 0 && string(headers[last].Name) == stage.OmittedHeader {
		headers, omitted = headers[:last], true
	}
	// The reason or the winner comes first, then the source and the timestamp.
	own := len(headers) - 3
	if own < 0 || string(headers[own+1].Name) != stage.SourceHeader || string(headers[own+2].Name) != stage.TimestampHeader {
		return nil, false, false
	}
	timestampMs, err := strconv.ParseInt(string(headers[own+2].Value), 10, 64)
	record.Headers, record.TimestampMs = headers[:own], timestampMs
	return headers[own+1].Value, omitted, err == nil
}
