//go:build faults

package faults

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Wrap puts the faults of TEST_FAULTS in front of a cluster. It ends the
// process if they are malformed, so that a typo cannot pass for a test.
func Wrap(inner kafka.Cluster) kafka.Cluster {
	faults, err := parse(os.Getenv("TEST_FAULTS"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "TEST_FAULTS:", err)
		os.Exit(2)
	}
	return &faultyCluster{Cluster: inner, plan: faults}
}

type faultyCluster struct {
	kafka.Cluster
	plan plan
	// open counts the transactions that hold records.
	open atomic.Int32
}

// ask makes a call that has a result.
func ask[T any](c *faultyCluster, method string, partition int32, do func() (T, error)) (result T, err error) {
	err = c.plan.around(method, partition, c.open.Load() > 0, func() (err error) {
		result, err = do()
		return err
	})
	return result, err
}

func (c *faultyCluster) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	return ask(c, "Topic", anyPartition, func() (kafka.Topic, error) { return c.Cluster.Topic(ctx, name) })
}

func (c *faultyCluster) Config(ctx context.Context, topic string) (kafka.Config, error) {
	return ask(c, "Config", anyPartition, func() (kafka.Config, error) { return c.Cluster.Config(ctx, topic) })
}

func (c *faultyCluster) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	return ask(c, "Bounds", partition, func() (offsets.Range, error) { return c.Cluster.Bounds(ctx, topic, partition) })
}

func (c *faultyCluster) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	return ask(c, "Committed", partition, func() (mark.Commit, error) { return c.Cluster.Committed(ctx, partition) })
}

func (c *faultyCluster) Follow(partition int32, from int64) (kafka.Reader, error) {
	return c.read("Follow", partition, func() (kafka.Reader, error) { return c.Cluster.Follow(partition, from) })
}

func (c *faultyCluster) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	return c.read("Scan", partition, func() (kafka.Reader, error) { return c.Cluster.Scan(topic, partition, from) })
}

// acquire makes a call whose result must be closed. It closes the result itself if a
// fault turns the call into an error.
func acquire[T interface{ Close() }](p plan, method string, partition int32, do func() (T, error)) (result T, err error) {
	acquired := false
	err = p.around(method, partition, false, func() (err error) {
		result, err = do()
		acquired = err == nil
		return err
	})
	if err != nil && acquired {
		result.Close()
	}
	return result, err
}

func (c *faultyCluster) read(method string, partition int32, open func() (kafka.Reader, error)) (kafka.Reader, error) {
	inner, err := acquire(c.plan, method, partition, open)
	if err != nil {
		return nil, err
	}
	return &faultyReader{Reader: inner, plan: c.plan, method: method + ".Read", partition: partition}, nil
}

func (c *faultyCluster) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	return c.fence(partition, func() (kafka.Producer, error) { return c.Cluster.Fence(ctx, partition) })
}

func (c *faultyCluster) FenceOther(ctx context.Context, partition int32) (kafka.Producer, error) {
	return c.fence(partition, func() (kafka.Producer, error) { return c.Cluster.FenceOther(ctx, partition) })
}

func (c *faultyCluster) fence(partition int32, do func() (kafka.Producer, error)) (kafka.Producer, error) {
	inner, err := acquire(c.plan, "Fence", partition, do)
	if err != nil {
		return nil, err
	}
	return &faultyProducer{Producer: inner, cluster: c, partition: partition}, nil
}

type faultyProducer struct {
	kafka.Producer
	cluster   *faultyCluster
	partition int32
	// sent says that the open transaction holds records.
	sent atomic.Bool
}

func (p *faultyProducer) around(method string, do func() error) error {
	return p.cluster.plan.around(method, p.partition, p.sent.Load(), do)
}

func (p *faultyProducer) Send(ctx context.Context, topic string, records []stream.Record) error {
	return p.SendTo(ctx, topic, p.partition, records)
}

func (p *faultyProducer) SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error {
	if len(records) > 0 && !p.sent.Swap(true) {
		p.cluster.open.Add(1)
	}
	return p.around("Send", func() error { return p.Producer.SendTo(ctx, topic, partition, records) })
}

func (p *faultyProducer) Flush(ctx context.Context) error {
	return p.around("Flush", func() error { return p.Producer.Flush(ctx) })
}

func (p *faultyProducer) End(ctx context.Context, topic string) (end int64, err error) {
	err = p.around("End", func() (err error) {
		end, err = p.Producer.End(ctx, topic)
		return err
	})
	return end, err
}

func (p *faultyProducer) SendOffset(ctx context.Context, offset mark.Commit) error {
	return p.around("SendOffset", func() error { return p.Producer.SendOffset(ctx, offset) })
}

func (p *faultyProducer) Commit(ctx context.Context) error {
	defer p.ended()
	return p.around("Commit", func() error { return p.Producer.Commit(ctx) })
}

func (p *faultyProducer) Close() {
	p.ended()
	p.Producer.Close()
}

func (p *faultyProducer) ended() {
	if p.sent.Swap(false) {
		p.cluster.open.Add(-1)
	}
}
