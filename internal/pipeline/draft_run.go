package pipeline

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
)

// Run takes the partition as a pinned task, and judges the input before an offset and no
// more. It keeps the window and the state topic of the draft, which must be caught up. The
// store is closed afterwards.
func (d *Draft) Run(ctx context.Context, until int64) error {
	spec, m := *d.Partition.Spec, d.Partition.Store().Mark()
	spec.WindowMs, spec.StateTopic = m.Window(m.Input).LengthMs, m.State.Topic
	d.Partition.Spec, d.Partition.Cluster, d.Partition.Editing = &spec, endingAt{d.Partition.Cluster, until}, false
	options := task.Options{
		Owner: processName(), Pinned: true, CommitInterval: d.session.Config.CommitInterval, Until: until, Rebuilds: semaphore.NewWeighted(1),
	}
	if stop := task.New(d.Partition, options).Run(ctx); stop != nil {
		return stop
	}
	return ctx.Err()
}

// endingAt hides the input from an offset on, since a task finishes the batch that reaches its end.
type endingAt struct {
	kafka.Cluster
	end int64
}

func (c endingAt) Follow(partition int32, from int64) (kafka.Reader, error) {
	reader, err := c.Cluster.Follow(partition, from)
	if err != nil {
		return nil, err
	}
	return endingReader{reader, c.end}, nil
}

type endingReader struct {
	kafka.Reader
	end int64
}

func (r endingReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	batch, err := r.Reader.Read(limit, wait)
	return kafka.Batch{Records: batch.Within(offsets.Range{End: r.end}), Next: min(batch.Next, r.end), End: min(batch.End, r.end)}, err
}
