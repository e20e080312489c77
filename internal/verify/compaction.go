package verify

import (
	"context"
	"math"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file finds the input records whose copies compaction may have removed. It removes a
// record only for a later one with its key, and a tombstone also once that has expired.

// keyRounds bounds how often the end of a growing output is read for its keys.
const keyRounds = 3

// keyed is a record of the input or the output, by its key.
type keyed struct {
	key uint64
	// offset is that of the input record. For a record of the output, it removes the copies of those below.
	offset int64
	kind   keyedKind
}

type keyedKind uint8

const (
	inputRecord keyedKind = iota
	expirableTombstone
	outputRecord
)

// keyedLess puts the later records of a key first.
func keyedLess(a, b *keyed) bool {
	switch {
	case a.key != b.key:
		return a.key < b.key
	case a.offset != b.offset:
		return a.offset > b.offset
	}
	return a.kind < b.kind
}

// hasHoles reports whether compaction may have removed some of the output that is read.
func (g *generation) hasHoles() bool { return g.Compacted > g.output.Start }

func (a *audit) noteCompaction(g *generation) {
	why := whyWasCompacted
	if g.settings.Compacted() {
		why, g.Compacted = whyIsCompacted, max(g.Compacted, g.output.End)
	}
	a.gap(outputTopic, g.partition, offsets.Range{Start: g.output.Start, End: min(g.Compacted, g.output.End)}, why)
}

// noteKey takes a record of the output, which follows the copies of the input below an offset.
func (r *outputReader) noteKey(record *stream.Record, below int64) {
	if r.generation.hasHoles() && !r.isRouted() {
		r.keys.add(keyed{r.keyOf(record), below, outputRecord})
	}
}

// readLaterKeys reads what was written while the output was read, since that may have removed records too.
func (r *outputReader) readLaterKeys(ctx context.Context) error {
	g := r.generation
	for round, read := 0, g.output.End; round < keyRounds && g.hasHoles() && !r.isRouted(); round++ {
		bounds, err := r.bounds(ctx, outputTopic, g.partition)
		later := offsets.Range{Start: read, End: bounds.End}
		if err != nil || later.Empty() {
			return err
		}
		err = r.scan(ctx, scanRange{outputTopic, g.partition, later, later.Len()}, func(record *stream.Record) error {
			r.noteKey(record, math.MaxInt64)
			return nil
		})
		if read = later.End; err != nil {
			return err
		}
	}
	return nil
}

// findRemovable reads the input's keys, and fills a.removable.
func (d *direct) findRemovable(ctx context.Context) error {
	defer d.keys.close()
	s := d.source
	if s.holesBelow <= s.Judged.Start {
		return nil
	}
	err := d.scan(ctx, scanRange{topic: inputTopic, partition: s.Partition, Range: s.Judged}, func(record *stream.Record) error {
		k := keyed{d.keyOf(record), record.Offset, inputRecord}
		if record.Value == nil && d.mayHaveExpired(record.TimestampMs) {
			k.kind = expirableTombstone
		}
		d.keys.add(k)
		return nil
	})
	if err != nil {
		return err
	}
	// Compaction also drops the records that have no key, which is key 0.
	key, overwritten := uint64(0), true
	return d.keys.each(ctx, func(k *keyed) {
		overwritten = overwritten && k.key == key || k.kind != inputRecord
		if key = k.key; overwritten && k.kind != outputRecord && k.offset < s.holesBelow {
			d.removable.add(k.offset)
		}
	})
}

// mayHaveExpired goes by the earliest time at which a tombstone can have been written to the output.
func (d *direct) mayHaveExpired(timestampMs int64) bool {
	writtenMs := max(d.wall.low, 0)
	if timestampMs <= d.wall.high {
		writtenMs = max(writtenMs, timestampMs-futureMs)
	}
	settings := d.generation.settings
	return !settings.Compacted() || d.wall.high-writtenMs >= settings.Int("delete.retention.ms", 0)
}

// mayBeRemoved is asked in the order of the offsets.
func (p *pairing) mayBeRemoved(offset int64) bool {
	for p.removed.peek() != nil && *p.removed.peek() < offset {
		p.removed.pop()
	}
	return p.removed.peek() != nil && *p.removed.peek() == offset
}
