package recovery

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/cluster"
	"example.com/kafka-dedup/internal/resume"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// scanOwn is scan for this partition's own records in a destination. They are
// passed without their provenance header, and valid during the call.
func (p *Partition) scanOwn(ctx context.Context, topic string, within offsets.Range,
	visit func(*stream.Record, *offsets.Provenance) error, reached func(next int64) error,
) error {
	header := offsets.Provenance{Pipeline: p.Spec.Name}
	return p.scan(ctx, topic, within, func(records []stream.Record, next int64) error {
		for i := range records {
			record, last := &records[i], len(records[i].Headers)-1
			if last < 0 || string(record.Headers[last].Name) != offsets.HeaderName {
				continue
			}
			err := resume.ParseHeader(&header, record.Headers[last].Value)
			switch {
			case err == nil && header.Partition == p.Number:
				record.Headers = record.Headers[:last]
				if err := visit(record, &header); err != nil {
					return err
				}
			case err != nil && !errors.Is(err, resume.ErrOtherPipeline):
				return resume.Unreadable(fmt.Sprintf("offset %d of topic %s", record.Offset, topic), err)
			}
		}
		if reached == nil {
			return nil
		}
		return reached(next)
	})
}

func (p *Partition) first(ctx context.Context, within offsets.Range) (found *offsets.Provenance, err error) {
	err = p.scanOwn(ctx, p.Spec.Output, within, func(_ *stream.Record, header *offsets.Provenance) error {
		found = keep(found, header)
		return cluster.ErrEnough
	}, nil)
	return found, err
}

// last reads ever longer stretches from the end, since the answer is near it.
func (p *Partition) last(ctx context.Context, within offsets.Range) (found *offsets.Provenance, err error) {
	for length := int64(4096); found == nil && err == nil && !within.Empty(); length *= 8 {
		stretch := offsets.Range{Start: max(within.Start, within.End-length), End: within.End}
		err = p.scanOwn(ctx, p.Spec.Output, stretch, func(_ *stream.Record, header *offsets.Provenance) error {
			found = keep(found, header)
			return nil
		}, nil)
		within.End = stretch.Start
	}
	return found, err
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
