package recovery

import (
	"context"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file looks for the holes that compaction leaves. A reader sees neither a marker nor
// a record that was removed, so only the offsets around them tell the two apart.

// shape answers decide.Shape.
func (p *Partition) shape(ctx context.Context, within offsets.Range) (answer decide.Answer, _ error) {
	next := within.Start
	err := p.read(ctx, p.Cluster.ScanAll, p.Spec.Output, within, func(records []stream.Record, _ int64) error {
		for i := range records {
			_, own := p.Writer().Wrote(&records[i])
			answer.Foreign = answer.Foreign || !own && !kafka.IsAbortRecord(&records[i])
			answer.Gaps, next = answer.Gaps || records[i].Offset > next+1, records[i].Offset+1
		}
		return nil
	})
	answer.Gaps = answer.Gaps || within.End > next+1
	return answer, err
}

// unbrokenRun answers decide.Run.
func (p *Partition) unbrokenRun(ctx context.Context, within offsets.Range) (answer decide.Answer, _ error) {
	err := p.scanOwn(ctx, p.Spec.Output, "", within, func(record *stream.Record, header *offsets.Provenance) error {
		if answer.Header == nil {
			answer.Run = offsets.Range{Start: record.Offset, End: record.Offset}
		}
		if answer.Found = record.Offset == answer.Run.End; !answer.Found {
			return kafka.ErrEnough
		}
		answer.Run.End, answer.Header = record.Offset+1, keep(answer.Header, header)
		return nil
	}, nil)
	return answer, err
}
