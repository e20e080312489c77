package memlog

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/stream"
)

// maxMetadataBytes is the default of the broker's offset.metadata.max.bytes.
const maxMetadataBytes = 4096

var errClosed = errors.New("the producer is closed")

// Producer is one epoch of a transactional id. Records wait in its queues until
// Flush or Commit, or until Deliver sends some ahead.
type Producer struct {
	log         *Log
	entry       groupEntry
	transaction *transaction
	epoch       int
	byTopic     bool

	// queues has one for each partition of what the producer takes to be the
	// open transaction; began says that it has told the coordinator of one.
	queues []*queue
	began  bool
	// failure has doomed the transaction. Every later call returns it.
	failure error
}

type queue struct {
	address
	records    []stream.Record
	registered bool
}

// Fence implements kafka.Cluster. The result is a *Producer.
func (c *Client) Fence(_ context.Context, partition int32) (kafka.Producer, error) {
	return c.fence(kafka.OwnID(c.name, kafka.Address{Topic: c.input, Partition: partition}, c.byTopic), partition), nil
}

// FenceOther implements kafka.Cluster. The result is a *Producer.
func (c *Client) FenceOther(_ context.Context, partition int32) (kafka.Producer, error) {
	return c.fence(kafka.OwnID(c.name, kafka.Address{Topic: c.input, Partition: partition}, !c.byTopic), partition), nil
}

// FenceShared implements kafka.Cluster. The result is a *Producer.
func (c *Client) FenceShared(_ context.Context, name string) (kafka.SharedProducer, error) {
	return c.fence(kafka.SharedID(c.name, name), -1), nil
}

func (c *Client) fence(id string, partition int32) *Producer {
	defer c.log.change()()
	t := c.log.transactions[id]
	if t == nil {
		t = newTransaction(id)
		c.log.transactions[id] = t
	}
	c.log.fence(t)
	return &Producer{log: c.log, entry: c.entry(partition), transaction: t, epoch: t.epoch, byTopic: c.byTopic}
}

func (p *Producer) fenced() bool { return p.epoch != p.transaction.epoch }

// Send implements kafka.Producer.
func (p *Producer) Send(ctx context.Context, topic string, records []stream.Record) error {
	return p.SendTo(ctx, topic, p.entry.partition, records)
}

// SendTo is Send for any partition.
func (p *Producer) SendTo(_ context.Context, topic string, partition int32, records []stream.Record) error {
	defer p.log.view()()
	if p.failure != nil || len(records) == 0 {
		return p.failure
	}
	at := address{topic, partition}
	i := slices.IndexFunc(p.queues, func(q *queue) bool { return q.address == at })
	if i < 0 {
		i, p.queues = len(p.queues), append(p.queues, &queue{address: at})
	}
	for _, record := range Clone(records) {
		if record.TimestampMs == 0 {
			record.TimestampMs = 1 // As package confluent does, since librdkafka reads 0 as now.
		}
		p.queues[i].records = append(p.queues[i].records, record)
	}
	return nil
}

// PackedBytes implements kafka.Producer. Nothing is compressed here.
func (*Producer) PackedBytes(record *stream.Record, _ kafka.Config) (about, least int64) {
	return batchBytes(record), batchBytes(record)
}

// Queued returns how many records wait for each partition of the transaction.
func (p *Producer) Queued() []int {
	defer p.log.view()()
	counts := make([]int, len(p.queues))
	for i, q := range p.queues {
		counts[i] = len(q.records)
	}
	return counts
}

// Deliver sends the first count records of one of the queues that Queued
// lists, as one batch. A failure shows in the producer's next call.
func (p *Producer) Deliver(queue, count int) {
	defer p.log.change()()
	p.deliver(p.queues[queue], count)
}

func (p *Producer) deliver(q *queue, count int) {
	batch := q.records[:count]
	if q.records = q.records[count:]; count == 0 || p.check() != nil {
		return
	}
	t := p.transaction
	if !q.registered {
		p.begin()
		q.registered, t.partitions = true, append(t.partitions, q.address)
	}
	// The leader verifies that the partition is in an open transaction.
	if p.failure = errTransactionState; slices.Contains(t.partitions, q.address) {
		_, p.failure = p.log.append(q.address, batch, t.outcomeIn(q.address))
	}
}

func (p *Producer) begin() {
	p.began = true
	p.transaction.begin(p.log.wallMs())
}

// check is the start of every request.
func (p *Producer) check() error {
	if p.failure == nil && p.fenced() {
		p.failure = kafka.ErrFenced
	}
	return p.failure
}

// Flush implements kafka.Producer.
func (p *Producer) Flush(context.Context) error {
	defer p.log.change()()
	return p.flush()
}

func (p *Producer) flush() error {
	for _, q := range p.queues {
		p.deliver(q, len(q.records))
	}
	return p.failure
}

// End implements kafka.Producer.
func (p *Producer) End(_ context.Context, topic string) (int64, error) {
	bounds, err := p.log.Bounds(topic, p.entry.partition)
	return bounds.End, err
}

// SendOffset implements kafka.Producer. It does not wait for queued records.
func (p *Producer) SendOffset(ctx context.Context, offset mark.Commit) error {
	return p.SendOffsets(ctx, map[kafka.Address]mark.Commit{{Topic: p.entry.topic, Partition: p.entry.partition}: offset})
}

// SendOffsets implements kafka.SharedProducer.
func (p *Producer) SendOffsets(_ context.Context, offsets map[kafka.Address]mark.Commit) error {
	defer p.log.change()()
	for _, offset := range offsets {
		if p.check() == nil && len(offset.AsWritten(p.byTopic).Metadata) > maxMetadataBytes {
			p.failure = offset.TooLarge()
		}
	}
	if p.failure != nil {
		return p.failure
	}
	for at, offset := range offsets {
		p.begin()
		entry := groupEntry{p.entry.group, address{at.Topic, at.Partition}}
		p.transaction.addsOffsets, p.transaction.offsets[entry] = true, offset.AsWritten(p.byTopic)
	}
	return nil
}

// Commit implements kafka.Producer.
func (p *Producer) Commit(context.Context) error {
	defer p.log.change()()
	if p.flush() == nil && p.began && p.check() == nil {
		p.failure = p.log.end(p.transaction, committed)
	}
	p.queues, p.began = nil, false
	return p.failure
}

// Close implements kafka.Producer. A crash is a producer that is not closed.
func (p *Producer) Close() {
	defer p.log.change()()
	if p.began && !p.fenced() {
		_ = p.log.end(p.transaction, aborted) // A late commit may have come first.
	}
	p.queues, p.began, p.failure = nil, false, errClosed //rule:closed-for-good
}

// HoldCommit returns a copy of the request that Commit sends, to arrive later.
func (p *Producer) HoldCommit() EndTxn { return EndTxn{p, committed} }

// HoldAbort returns a copy of the request that Close sends, to arrive later.
func (p *Producer) HoldAbort() EndTxn { return EndTxn{p, aborted} }
