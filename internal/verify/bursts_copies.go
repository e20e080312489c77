package verify

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file reads what a debounce pipeline has sent. bursts.go judges it.

// ending is what a destination says has become of an input record.
type ending uint8

const (
	// unsent has no copy.
	unsent ending = iota
	endedBurst
	superseded
	// sentOnArrival had no id, and schemaUnknown had none at the time.
	sentOnArrival
	schemaUnknown
)

// burstCopy is a copy of an input record in one of the destinations.
type burstCopy struct {
	written
	ending ending
	// position is the last offset that the stage had read. For a superseded record, that is its successor.
	position   int64
	deadLetter bool
}

func burstCopyLess(a, b *burstCopy) bool { return writtenLess(&a.written, &b.written) }

// destination is one partition of the output or of a side topic, while it is read.
type destination struct {
	shard
	generation *generation
	header     offsets.Provenance
	// first is the position of the first copy that survives, and last that of the latest, or none.
	first, last, lastRead int64
	// heldFrom is the oldest held offset that a header has given.
	heldFrom int64
	// later has the least offset of each source that was read after first.
	later map[shard]int64
}

func (j *burstAudit) readDestinations(ctx context.Context, g *generation) error {
	if j.comparesTimestamps = g.settings["message.timestamp.type"] != "LogAppendTime"; !j.comparesTimestamps {
		j.gap(outputTopic, g.partition, g.output, whyAppendTime)
	}
	d, err := j.read(ctx, g, scanRange{outputTopic, g.partition, g.output, mayBeHeldBack(g.output, g.Output, g.Sent)})
	if err != nil {
		return err
	}
	if g.unreadable = isUnreadable(g.output, d.lastRead, g.Sent); g.unreadable {
		j.gap(outputTopic, g.partition, *g.Sent, whyUnreadable)
	}
	if !g.committed || g.unreadable {
		g.Input, g.Holding.From = max(d.last+1, g.Origin.Input), d.heldFrom
	}
	if g.outputDeleted {
		j.gap(outputTopic, g.partition, offsets.Range{Start: g.Origin.Output, End: g.output.Start}, whyDeleted)
		j.noteDeleted(d)
	}
	if g.Compacted > g.output.Start || j.isRouted() && len(g.Resolved) > 0 {
		j.noteDeleted(&destination{first: none})
	}
	names := j.Spec.Sides()
	for _, side := range g.Sides {
		names = append(names, side.Topic)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := j.readSide(ctx, g, name); err != nil {
			return err
		}
	}
	return nil
}

func (j *burstAudit) readSide(ctx context.Context, g *generation, name string) error {
	if !slices.Contains(j.topics, name) {
		j.topics = append(j.topics, name)
	}
	left := scanRange{topic: topicIndex(slices.Index(j.topics, name)), partition: g.partition}
	found, err := j.Cluster.Topic(ctx, name)
	if err == nil && g.partition < found.Partitions {
		left.Range, err = j.bounds(ctx, left.topic, g.partition)
	}
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	committed := mark.Side{ID: found.ID}
	if i := slices.IndexFunc(g.Sides, func(side mark.Side) bool { return side.Topic == name }); i >= 0 {
		committed = g.Sides[i]
	}
	left.optional = mayBeHeldBack(left.Range, left.End, committed.Sent)
	d, err := j.read(ctx, g, left)
	recreated := committed.ID != found.ID && !mark.SameTopic(committed.ID, found.ID)
	if !recreated && isUnreadable(left.Range, d.lastRead, committed.Sent) {
		j.gap(left.topic, g.partition, *committed.Sent, whyUnreadable)
		d.first, d.later, recreated = none, nil, true
	}
	if name != j.Spec.Reports && (left.Start > 0 || recreated) {
		j.noteDeleted(d)
	}
	return err
}

// noteDeleted says that the copies before the first of a destination are gone.
func (j *burstAudit) noteDeleted(d *destination) {
	for from := range j.sources {
		below, known := d.later[from]
		if !j.isRouted() && d.first != none {
			below = d.first + 1
		} else if !known {
			below = math.MaxInt64
		}
		j.copiesGoneBelow[from] = max(j.copiesGoneBelow[from], below)
	}
}

func (j *burstAudit) read(ctx context.Context, g *generation, left scanRange) (*destination, error) {
	d := &destination{shard: shard{left.partition, left.topic}, generation: g, first: none, last: none, lastRead: none, later: map[shard]int64{}}
	return d, j.scan(ctx, left, func(record *stream.Record) error {
		at, isOutput := d.at(record.Offset), d.topic == outputTopic
		d.lastRead = record.Offset
		switch by := g.takeHeader(record, &d.header, j.Spec.Name); {
		case by == damagedHeader:
			j.faults.add(fault{at: at, cause: alteredProvenance})
		case by == thisPipeline && g.wrote(&d.header) && (!isOutput || record.Offset >= g.Replayable.Output):
			j.addCopy(d, record)
		case isOutput && by == thisPipeline:
			j.cannotJudge(at, whyEarlierRule)
		case isOutput:
			j.cannotJudge(at, whyNotOurs)
		}
		return nil
	})
}

// addCopy takes a record without its provenance header.
func (j *burstAudit) addCopy(d *destination, record *stream.Record) {
	g, header, writtenMs, own := d.generation, &d.header, record.TimestampMs, mark.SourceOf(&d.header)
	c := burstCopy{written: written{at: d.at(record.Offset)}, ending: endingOf(header, record), position: header.Offset}
	ok := j.restore(&c, d, record)
	if !j.isRouted() {
		c.source = place{own, header.Partition, inputTopic}
	}
	switch s := j.sources[c.source.shard()]; {
	case !ok || own > header.Offset:
		j.faults.add(fault{at: c.at, cause: alteredProvenance})
	case c.source.topic == 0:
		j.cannotJudge(c.at, whyOtherInput)
	case s != nil && d.topic != outputTopic && writtenMs < max(g.Generation, g.Rebased, s.rebasedMs)-skewMs:
	case s != nil && d.topic == outputTopic && s.via != nil && !bytes.Contains(header.Note, s.via):
		j.cannotJudge(c.at, whyEarlierRule)
	case s == nil:
		j.faults.add(fault{source: c.source, at: c.at, cause: noSource})
	default:
		// Within the margin of the clocks, a side record may be from before a reset.
		c.old = d.topic != outputTopic && writtenMs < max(g.Generation, g.Rebased, s.rebasedMs)
		c.print = j.fingerprint(record)
		j.sent.add(c)
		d.note(&c, own)
	}
}

func endingOf(header *offsets.Provenance, record *stream.Record) ending {
	_, released := mark.Released(header)
	switch _, duplicate := header.DuplicateOf(); {
	case duplicate:
		return superseded
	case released:
		return endedBurst
	case bytes.Contains(record.Header(stage.ErrorHeader), []byte(field.ErrUnknownSchema.Error())):
		return schemaUnknown
	}
	return sentOnArrival
}

// restore turns a record back into its source, and notes where that is.
func (j *burstAudit) restore(c *burstCopy, d *destination, record *stream.Record) (ok bool) {
	if d.topic == outputTopic {
		const statusAndError = 2
		if c.ending == sentOnArrival || c.ending == schemaUnknown {
			record.Headers = record.Headers[:max(len(record.Headers)-statusAndError, 0)]
		}
		c.source, ok = j.sourceOfOutput(&d.header)
		return ok
	}
	added := record.Headers
	text, omitted, ok := restoreSide(record)
	if ok {
		c.omitted, c.deadLetter = omitted, string(added[len(record.Headers)].Name) == stage.ErrorHeader
		c.source, ok = j.sourceOfSide(&d.header, text)
	}
	return ok
}

// note takes the record's offset in the topic that the stage reads.
func (d *destination) note(c *burstCopy, own int64) {
	if d.first == none {
		d.first = c.position
	}
	if held, ok := mark.HeldBefore(&d.header); ok {
		d.heldFrom = max(d.heldFrom, held.From)
	}
	if from := c.source.shard(); own > d.first {
		least, known := d.later[from]
		if !known || c.source.offset < least {
			d.later[from] = c.source.offset
		}
	}
	d.last = max(d.last, c.position)
}
