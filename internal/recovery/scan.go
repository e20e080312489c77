package recovery

import (
	"context"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// stallAfter is how long a scan waits before it asks why nothing comes.
const stallAfter = 5 * time.Second

// scan passes the committed records within a range to visit, each once, with
// the offset that the scan has reached. The records are visit's to change.
func (p *Partition) scan(ctx context.Context, topic string, within offsets.Range, visit func(records []stream.Record, next int64) error) error {
	return p.read(ctx, p.Cluster.Scan, topic, within, visit)
}

// opener is a cluster's way to start a reader.
type opener func(topic string, partition int32, from int64) (kafka.Reader, error)

// read is scan through any kind of reader.
func (p *Partition) read(ctx context.Context, open opener, topic string, within offsets.Range, visit func(records []stream.Record, next int64) error) error {
	if within.Empty() {
		return nil
	}
	reader, err := open(topic, p.Number, within.Start)
	if err != nil {
		return err
	}
	defer reader.Close()
	stalled := func(left offsets.Range, _ int64) error { return p.explainStall(ctx, topic, left) }
	watch := stall.Of(ctx)
	advance := func(records []stream.Record, next int64) error {
		watch.Advance()
		return visit(records, next)
	}
	return kafka.RangeReader{Visit: advance, Stalled: stalled, Patience: stallAfter}.Read(ctx, reader, within)
}

// explainStall fails if what is left of a scan will never come.
func (p *Partition) explainStall(ctx context.Context, topic string, left offsets.Range) error {
	bounds, err := p.Cluster.Bounds(ctx, topic, p.Number)
	if err != nil {
		return err
	}
	if bounds.End < left.End || bounds.Start > left.Start {
		return fmt.Errorf("topic %s shrank to offsets %v while offsets %v were being read", topic, bounds, left)
	}
	if err := p.checkOwnBlock(ctx, topic, left.Start); err != nil {
		return err
	}
	p.Log.Warn("waiting to read a topic; another producer's open transaction can hold it back", "topic", topic, "offset", left.Start)
	stall.Of(ctx).Note(stall.OpenTransaction, stall.HeldBack(topic, left.Start).Detail)
	return nil
}

// checkOwnBlock fails if a scan waits at an offset for a transaction of a partition
// that this process has acquired. Another owner that came and went, or a late request, can
// leave one hanging after Acquire has looked, and only another Acquire ends it.
func (p *Partition) checkOwnBlock(ctx context.Context, topic string, offset int64) error {
	if !p.acquired {
		return nil
	}
	now, err := p.Cluster.Undecided(ctx, topic, p.Number)
	if err != nil || now[0].Empty() || now[0].Start > offset {
		return err
	}
	blocks, err := p.Writer().Blocks(ctx, p.Cluster, topic, p.Number, now[0])
	if blocks {
		return fmt.Errorf("%w, so topic %s cannot be read beyond offset %d", kafka.ErrHanging, topic, now[0].Start)
	}
	return err
}
