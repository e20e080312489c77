package memlog

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/stream"
)

// outcome is what became of a transaction. Its records share one.
type outcome int

const (
	undecided outcome = iota
	committed
	aborted
)

// entry takes one offset: a record, or the marker that ends a transaction.
type entry struct {
	record stream.Record
	// marker is also set where compaction has left a hole.
	marker bool
	// outcome is nil outside a transaction.
	outcome *outcome
	// writtenMs is the broker's time when a record was appended.
	writtenMs int64
}

type partition struct {
	start   int64
	entries []entry
	// settled is at most the last stable offset.
	settled int64
}

func (p *partition) end() int64 { return p.start + int64(len(p.entries)) }

func (p *partition) add(e entry) {
	e.record.Offset = p.end()
	p.entries = append(p.entries, e)
}

func (p *partition) truncate(end int64) {
	p.start = min(p.start, max(end, 0))
	p.entries = p.entries[:min(max(end-p.start, 0), int64(len(p.entries)))]
	p.settled = p.start
}

func (e *entry) committed() bool { return !e.marker && (e.outcome == nil || *e.outcome == committed) }

// read appends records from an offset within the log. Unless it is to take all,
// it takes the committed ones and goes no further than the last stable offset:
// the first of any open transaction.
func (p *partition) read(dst []stream.Record, from int64, limit int, all bool) (records []stream.Record, next int64) {
	end := p.stable()
	if all {
		end = p.end()
	}
	for next = from; next < end && len(dst) < limit; next++ {
		if e := &p.entries[next-p.start]; e.committed() || all && !e.marker {
			dst = append(dst, e.record)
		}
	}
	return dst, next
}

// compact leaves the tombstones that were written after expiredMs.
func (p *partition) compact(expiredMs int64) (removed int) {
	later := map[string]bool{}
	for i := p.stable() - p.start - 1; i >= 0; i-- {
		e := &p.entries[i]
		if !e.committed() {
			e.marker = true
			continue
		}
		if e.marker = later[string(e.record.Key)] || e.record.Value == nil && e.writtenMs <= expiredMs; e.marker {
			removed++
		}
		later[string(e.record.Key)] = true
	}
	return removed
}

func (p *partition) stable() int64 {
	p.settled = min(max(p.settled, p.start), p.end())
	for ; p.settled < p.end(); p.settled++ {
		if outcome := p.entries[p.settled-p.start].outcome; outcome != nil && *outcome == undecided {
			break
		}
	}
	return p.settled
}

// append writes one batch, which it keeps: all of it, or none if the topic
// refuses a record.
func (l *Log) append(at address, records []stream.Record, result *outcome) (first int64, err error) {
	p, err := l.partition(at)
	if err != nil {
		return 0, err
	}
	config, wallMs := l.topics[at.topic].config, l.wallMs()
	if err := refusal(config, records, wallMs); err != nil {
		return 0, fmt.Errorf("topic %s: %w", at.topic, err)
	}
	first = p.end()
	for _, record := range records {
		if stampsOnAppend(config) {
			record.TimestampMs = wallMs
		}
		p.add(entry{record: record, outcome: result, writtenMs: wallMs})
	}
	return first, nil
}

func stampsOnAppend(config kafka.Config) bool {
	return config["message.timestamp.type"] == "LogAppendTime"
}

func refusal(config kafka.Config, records []stream.Record, wallMs int64) error {
	maxBytes, needsKey, checksTime := config.MaxMessageBytes(), config.Compacted(), !stampsOnAppend(config)
	aheadMs := config.Int("message.timestamp.after.max.ms", math.MaxInt64)
	behindMs := config.Int("message.timestamp.before.max.ms", math.MaxInt64)
	for i := range records {
		switch record := &records[i]; {
		case batchBytes(record) > maxBytes:
			return kafka.ErrTooLarge
		case needsKey && record.Key == nil:
			return kafka.ErrInvalid
		case checksTime && record.TimestampMs >= 0 && (record.TimestampMs-wallMs > aheadMs || wallMs-record.TimestampMs > behindMs):
			return kafka.ErrTimestamp
		}
	}
	return nil
}

// batchBytes is about the size of an uncompressed batch of this record alone.
func batchBytes(record *stream.Record) int64 {
	const batchFraming, recordFraming, headerFraming = 61, 9, 2
	size := batchFraming + recordFraming + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerFraming + len(header.Name) + len(header.Value)
	}
	return int64(size)
}

// Clone copies records deeply, keeping null apart from empty.
func Clone(records []stream.Record) []stream.Record {
	records = slices.Clone(records)
	for i := range records {
		record := &records[i]
		record.Key, record.Value = bytes.Clone(record.Key), bytes.Clone(record.Value)
		record.Headers = slices.Clip(slices.Clone(record.Headers))
		for j, header := range record.Headers {
			record.Headers[j] = stream.Header{Name: bytes.Clone(header.Name), Value: bytes.Clone(header.Value)}
		}
	}
	return records
}
