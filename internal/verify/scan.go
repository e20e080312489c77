package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// stallAfter is how long a scan waits before it asks why nothing comes.
const stallAfter = 5 * time.Second

// errDeletedMeanwhile makes an audit start again, since what it set out to read is gone.
var errDeletedMeanwhile = errors.New("records were deleted while they were being read")

// scanRange is a range of a partition to read.
type scanRange struct {
	topic     topicIndex
	partition int32
	offsets.Range
	// optional is how many offsets at the end are not waited for if an open
	// transaction holds them back.
	optional int64
}

// scan passes each committed record of a range to visit, which may change it.
func (a *audit) scan(ctx context.Context, left scanRange, visit func(*stream.Record) error) error {
	if left.Empty() {
		return nil
	}
	open := a.Cluster.Scan
	if left.topic == stateTopic {
		open = a.Cluster.ScanAll // An entry counts however its transaction ended.
	}
	reader, err := open(a.topics[left.topic], left.partition, left.Start)
	if err != nil {
		return err
	}
	defer reader.Close()
	err = kafka.RangeReader{
		Visit: func(records []stream.Record, next int64) error {
			for i := range records {
				if err := visit(&records[i]); err != nil {
					return err
				}
			}
			a.shared.offsetsRead.Add(next - left.Start)
			left.Start = next
			return a.failure()
		},
		Stalled:  func(_ offsets.Range, end int64) error { return a.explainStall(ctx, left, end) },
		Patience: stallAfter,
	}.Read(ctx, reader, left.Range)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errDeletedMeanwhile) {
		return errors.Join(err, a.checkStillThere(ctx, left))
	}
	return err
}

// scanBackwards scans ever longer parts from the end of a range, each in order, until visit has returned true.
func (a *audit) scanBackwards(ctx context.Context, left scanRange, visit func(*stream.Record) (found bool)) (err error) {
	for found, length := false, int64(4096); !found && err == nil && !left.Empty(); length *= 8 {
		part := left
		part.Start = max(left.Start, left.End-length)
		err = a.scan(ctx, part, func(record *stream.Record) error {
			found = visit(record) || found
			return nil
		})
		left.End = part.Start
	}
	return err
}

// explainStall is called when nothing arrives. It ends the scan if the rest is optional or deleted.
func (a *audit) explainStall(ctx context.Context, left scanRange, end int64) error {
	if left.Len() <= left.optional && end >= left.End {
		a.gap(left.topic, left.partition, left.Range, whyHeldBack)
		return kafka.ErrEnough
	}
	a.Log.Warn("waiting to read a topic; an open transaction can hold it back",
		"topic", a.topics[left.topic], "partition", left.partition, "offset", left.Start)
	return a.checkStillThere(ctx, left)
}

func (a *audit) checkStillThere(ctx context.Context, left scanRange) error {
	bounds, err := a.bounds(ctx, left.topic, left.partition)
	if err == nil && (bounds.Start > left.Start || bounds.End < left.End) {
		err = fmt.Errorf("topic %s, partition %d, offsets %v: %w", a.topics[left.topic], left.partition, left.Range, errDeletedMeanwhile)
	}
	return err
}

func (a *audit) bounds(ctx context.Context, topic topicIndex, partition int32) (offsets.Range, error) {
	return a.Cluster.Bounds(ctx, a.topics[topic], partition)
}
