package recovery

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// visitor takes a record without its provenance header. Both are valid during the call.
type visitor func(*stream.Record, *offsets.Provenance) error

// scanOwn is scan for this partition's own records in a destination. Among them
// are those that the pipeline wrote under its former name, which may be "".
//
// In the output that is any name with the same input and rule. A side topic is
// another matter, since pipelines with different outputs may share it.
func (p *Partition) scanOwn(ctx context.Context, topic, former string, within offsets.Range, visit visitor, reached func(next int64) error) error {
	own, other := offsets.Provenance{Pipeline: p.Spec.Name}, offsets.Provenance{}
	return p.scan(ctx, topic, within, func(records []stream.Record, next int64) error {
		for i := range records {
			record, header := &records[i], &own
			value := mark.HeaderOf(record)
			if err := mark.ParseHeader(header, value); errors.Is(err, mark.ErrOtherPipeline) {
				if header = &other; value == nil || header.Parse(value) != nil {
					continue
				}
				if header.Pipeline != former && (topic != p.Spec.Output || header.Hash != p.hash) {
					p.neighbour = keep(p.neighbour, header)
					continue
				}
			} else if err != nil {
				return mark.Unreadable(fmt.Sprintf("offset %d of topic %s", record.Offset, topic), err)
			}
			if header.Partition != p.Number {
				continue
			}
			record.Headers = record.Headers[:len(record.Headers)-1]
			if err := visit(record, header); err != nil {
				return err
			}
		}
		if reached == nil {
			return nil
		}
		return reached(next)
	})
}

// topicRange is some offsets of a destination.
type topicRange struct {
	topic  string
	within offsets.Range
}

// scanResults is scanOwn for the records of one generation of the pipeline.
func (p *Partition) scanResults(ctx context.Context, from topicRange, generation *mark.Mark, visit func(*stream.Record, *offsets.Provenance) error) error {
	hash := generation.Hash()
	return p.scanOwn(ctx, from.topic, generation.Former, from.within, func(record *stream.Record, header *offsets.Provenance) error {
		if header.Hash != hash || header.Origin != generation.Origin.Output {
			return nil
		}
		return visit(record, header)
	}, nil)
}

func (p *Partition) first(ctx context.Context, within offsets.Range) (found *offsets.Provenance, err error) {
	err = p.scanOwn(ctx, p.Spec.Output, "", within, func(_ *stream.Record, header *offsets.Provenance) error {
		found = keep(found, header)
		return kafka.ErrEnough
	}, nil)
	return found, err
}

func (p *Partition) last(ctx context.Context, within offsets.Range) (found *offsets.Provenance, err error) {
	err = p.scanEnd(ctx, within, func(_ *stream.Record, header *offsets.Provenance) { found = keep(found, header) })
	return found, err
}

// scanEnd visits some of the output's records in order, up to its last one. It
// reads ever longer ranges from the end, since that record is near it.
func (p *Partition) scanEnd(ctx context.Context, within offsets.Range, visit func(*stream.Record, *offsets.Provenance)) (err error) {
	for length, found := int64(4096), false; !found && err == nil && !within.Empty(); length *= 8 {
		part := offsets.Range{Start: max(within.Start, within.End-length), End: within.End}
		err = p.scanOwn(ctx, p.Spec.Output, "", part, func(record *stream.Record, header *offsets.Provenance) error {
			found = true
			visit(record, header)
			return nil
		}, nil)
		within.End = part.Start
	}
	return err
}

// keep copies a header out of a scan, into dst if that is not nil.
func keep(dst, header *offsets.Provenance) *offsets.Provenance {
	if dst == nil {
		dst = new(offsets.Provenance)
	}
	note := append(dst.Note[:0], header.Note...)
	*dst = *header
	dst.Note = note
	return dst
}
