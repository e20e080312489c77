//go:build faults

package faults

import (
	"context"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/stream"
)

func (c *faultyCluster) FenceShared(ctx context.Context, name string) (kafka.SharedProducer, error) {
	inner, err := acquire(c.plan, "FenceShared", anyPartition, func() (kafka.SharedProducer, error) { return c.Cluster.FenceShared(ctx, name) })
	if err != nil {
		return nil, err
	}
	return &faultyShared{SharedProducer: inner, cluster: c}, nil
}

func (c *faultyCluster) LastCommit(ctx context.Context, partition int32) (mark.Commit, error) {
	return ask(c, "LastCommit", partition, func() (mark.Commit, error) { return c.Cluster.LastCommit(ctx, partition) })
}

func (c *faultyCluster) AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	return ask(c, "AllCommitted", anyPartition, func() (map[int32]mark.Commit, error) { return c.Cluster.AllCommitted(ctx, partitions) })
}

// faultyShared counts a call as one of each partition in its transaction.
type faultyShared struct {
	kafka.SharedProducer
	cluster *faultyCluster
	// partitions are those of the open transaction, and sent says that it holds records.
	partitions []int32
	sent       bool
}

func (p *faultyShared) around(method string, do func() error) error {
	return p.cluster.plan.aroundAll(method, p.partitions, p.sent, do)
}

func (p *faultyShared) SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error {
	if !p.sent {
		p.cluster.open.Add(1)
	}
	p.partitions, p.sent = append(p.partitions, partition), true
	return p.cluster.plan.around("Send", partition, true, func() error { return p.SharedProducer.SendTo(ctx, topic, partition, records) })
}

func (p *faultyShared) Flush(ctx context.Context) error {
	return p.around("Flush", func() error { return p.SharedProducer.Flush(ctx) })
}

func (p *faultyShared) SendOffsets(ctx context.Context, offsets map[kafka.Address]mark.Commit) error {
	for at := range offsets {
		p.partitions = append(p.partitions, at.Partition)
	}
	return p.around("SendOffset", func() error { return p.SharedProducer.SendOffsets(ctx, offsets) })
}

func (p *faultyShared) Commit(ctx context.Context) error {
	defer p.ended()
	return p.around("Commit", func() error { return p.SharedProducer.Commit(ctx) })
}

func (p *faultyShared) Close() {
	p.ended()
	p.SharedProducer.Close()
}

func (p *faultyShared) ended() {
	if p.sent {
		p.cluster.open.Add(-1)
	}
	p.partitions, p.sent = nil, false
}
