package confluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent/batch"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/stream"
)

// maxRecordBytes stays under the largest request that a broker takes by default.
const maxRecordBytes = 100_000_000

// offsetsBytes bounds a request with offsets. The coordinator writes it as one batch, and
// a broker's default limit for that is 1 MB.
const offsetsBytes = 512 << 10

type producer struct {
	client *Client
	kafka  *servedProducer
	sink   *batch.Sink
	group  *ckafka.ConsumerGroupMetadata
	id     string
	// partition is that of Send, End and SendOffset. A shared producer has none of them.
	partition int32
	// compression is the codec's name.
	compression string
	// timeout is nine tenths of the transaction's, so that we give up before
	// a record can time out, which librdkafka reports a moment too late.
	timeout time.Duration

	// deadline is that of the open transaction, or zero.
	deadline time.Time
	calls    sync.WaitGroup
	room     allowance
	// unflushed are the topics that have yet to accept records.
	unflushed []string
}

// Fence implements kafka.Cluster.
func (c *Client) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	return c.fenceOwn(ctx, partition, c.options.ByTopic)
}

// FenceOther implements kafka.Cluster.
func (c *Client) FenceOther(ctx context.Context, partition int32) (kafka.Producer, error) {
	return c.fenceOwn(ctx, partition, !c.options.ByTopic)
}

func (c *Client) fenceOwn(ctx context.Context, partition int32, byTopic bool) (kafka.Producer, error) {
	p, err := c.fence(ctx, kafka.OwnID(c.options.Name, kafka.Address{Topic: c.options.Input, Partition: partition}, byTopic), partition, c.buffers.SendBytes)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// FenceShared implements kafka.Cluster.
func (c *Client) FenceShared(ctx context.Context, name string) (kafka.SharedProducer, error) {
	p, err := c.fence(ctx, kafka.SharedID(c.options.Name, name), 0, c.buffers.SharedSendBytes)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (c *Client) fence(ctx context.Context, id string, partition int32, sendBytes int64) (*producer, error) {
	// A pipeline whose output is gone can still be reset.
	output, err := c.Config(ctx, c.options.Output)
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return nil, err
	}
	// The fetcher is in no generation, so a rebalance cannot fail a commit.
	// Safety rests on the transactional id alone.
	group, err := c.fetcher.GetConsumerGroupMetadata()
	if err != nil {
		return nil, err
	}
	config := c.transactionalConfig(id, output)
	timeoutMs, err := strconv.Atoi(fmt.Sprint((*config)["transaction.timeout.ms"]))
	if err != nil {
		return nil, fmt.Errorf("transaction.timeout.ms: %w", err)
	}
	p := &producer{client: c, group: group, id: id, partition: partition, timeout: time.Duration(timeoutMs) * time.Millisecond * 9 / 10}
	p.compression = strings.ToLower(fmt.Sprint((*config)["compression.type"]))
	p.room = allowance{ownBytes: sendBytes, spare: c.spare}
	if p.kafka, err = c.newProducer(config); err != nil {
		return nil, err
	}
	if p.sink, err = batch.NewSink(p.kafka.Producer); err == nil {
		err = p.initialise(ctx, output != nil)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// initialise waits in short turns: a call that outlived ctx would fence the
// partition's next owner whenever it reached a broker.
func (p *producer) initialise(ctx context.Context, outputExists bool) error {
	const turn = 250 * time.Millisecond
	if outputExists {
		// librdkafka drops its first connection once it knows the brokers, and
		// sleeps 500 ms if it then has none over which to find the coordinator.
		// This request, whose answer does not matter, opens one that lasts.
		_, _ = wait.Call(ctx, &p.calls, func() ([]ckafka.TopicPartition, error) {
			return p.kafka.OffsetsForTimes([]ckafka.TopicPartition{{Topic: &p.client.options.Output, Partition: p.partition, Offset: ckafka.OffsetEnd}}, 1000)
		})
	}
	for deadline := time.Now().Add(p.timeout); ; {
		err := p.call(ctx, time.Now().Add(turn), "starting transactions", p.kafka.InitTransactions)
		if cause, ok := errors.AsType[ckafka.Error](err); !ok || !cause.IsRetriable() || time.Now().After(deadline) {
			return err
		}
	}
}

func (c *Client) transactionalConfig(id string, output kafka.Config) *ckafka.ConfigMap {
	return c.producerConfig(ckafka.ConfigMap{
		"transaction.timeout.ms": int(c.options.TransactionTimeout.Milliseconds()),
		"compression.type":       "lz4",
		"linger.ms":              50, // A commit does not wait for it.
		"message.max.bytes":      maxRecordBytes,
		"batch.num.messages":     100_000,
		"batch.size":             int(output.BatchBytes()),
	}, ckafka.ConfigMap{"transactional.id": id})
}

// classify also names the permission that a transaction lacks. A denied topic
// is one that is being written to, or else the input, whose offset is sent last.
func (p *producer) classify(doing string, err error) error {
	if err == nil {
		return nil
	}
	var writes []kafka.Permission
	for _, topic := range p.unflushed {
		writes = append(writes, kafka.OnTopic(kafka.Write, topic))
	}
	err = needing(needing(err, writes...), p.client.onOffsets()...)
	return classify(doing, needing(err, onTransactions(p.id)))
}

// call runs a transaction call, of whose context only the deadline reaches C.
func (p *producer) call(ctx context.Context, deadline time.Time, doing string, call func(context.Context) error) error {
	_, err := wait.Call(ctx, &p.calls, func() (struct{}, error) {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		return struct{}{}, call(ctx)
	})
	return p.classify(doing, err)
}

func (p *producer) begin() error {
	if !p.deadline.IsZero() {
		return nil
	}
	p.deadline = time.Now().Add(p.timeout)
	return p.classify("beginning a transaction", p.kafka.BeginTransaction())
}

// failure returns the error that has failed the open transaction, or nil. BeginTransaction
// is the only call that reports it without side effects.
func (p *producer) failure() error {
	err := p.kafka.BeginTransaction()
	if cause, ok := errors.AsType[ckafka.Error](err); ok && cause.Code() == ckafka.ErrState && !cause.IsFatal() && !cause.TxnRequiresAbort() {
		return nil
	}
	if err == nil {
		return errors.New("the transaction has ended by itself")
	}
	return p.classify("writing records", err)
}

func (p *producer) Send(ctx context.Context, topic string, records []stream.Record) error {
	return p.SendTo(ctx, topic, p.partition, records)
}

func (p *producer) SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error {
	if err := p.begin(); err != nil {
		return err
	}
	if !slices.Contains(p.unflushed, topic) {
		p.unflushed = append(p.unflushed, topic)
	}
	// librdkafka's own limit would also be the limit for a single record.
	if !p.room.covers(int64(p.kafka.Len()) * queuedBytes(records)) {
		if err := p.drain(ctx); err != nil {
			return err
		}
	}
	if err := p.sink.Write(topic, partition, records, func() error { return p.drain(ctx) }); err != nil {
		if cause := p.failure(); cause != nil {
			return cause
		}
		return p.classify("writing records", err)
	}
	return nil
}

func (p *producer) Flush(ctx context.Context) error {
	if len(p.unflushed) > 0 {
		// A record that was placed by a new partition count must not be committed on an answer from
		// before it was read. The next request runs while the records are on their way.
		for _, input := range p.inputs() {
			p.client.topics.outdate(input)
		}
	}
	err := p.drain(ctx)
	if err == nil {
		p.unflushed = p.unflushed[:0]
	}
	return err
}

// inputs returns those that the unflushed records come from.
func (p *producer) inputs() (inputs []string) {
	if !p.client.options.ByTopic {
		return []string{p.client.options.Input}
	}
	for _, topic := range p.unflushed {
		inputs = append(inputs, p.client.inputs.of(topic)...)
	}
	return inputs
}

// drain waits until the records that are queued have been accepted.
func (p *producer) drain(ctx context.Context) error {
	ctx, stop := p.client.unlessDeleted(ctx, p.unflushed)
	defer stop()
	checked := append(p.inputs(), p.client.options.Output)
	if p.client.options.ByTopic {
		checked = append(p.inputs(), p.unflushed...)
	}
	for !p.deadline.IsZero() {
		p.client.renewTopics(checked)
		flushed := p.sink.Flush(50 * time.Millisecond)
		switch err := p.failure(); {
		case err != nil:
			return err
		case time.Now().After(p.deadline):
			return fmt.Errorf("writing records: the transaction was not done within %v", p.timeout)
		case flushed:
			p.room.giveBack()
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
	}
	return nil
}

func (p *producer) End(ctx context.Context, topic string) (int64, error) {
	ends, err := wait.Call(ctx, &p.calls, func() ([]int64, error) { return listOffsets(p.kafka, topic, []int32{p.partition}, ckafka.OffsetEnd) })
	if err != nil {
		return 0, classify("reading the end of topic "+topic, err)
	}
	return ends[0], nil
}

func (p *producer) SendOffset(ctx context.Context, offset mark.Commit) error {
	return p.SendOffsets(ctx, map[kafka.Address]mark.Commit{{Topic: p.client.options.Input, Partition: p.partition}: offset})
}

func (p *producer) SendOffsets(ctx context.Context, offsets map[kafka.Address]mark.Commit) error {
	if err := p.begin(); err != nil {
		return err
	}
	var inputs []string
	for at := range offsets {
		inputs = append(inputs, at.Topic)
	}
	ctx, stop := p.client.unlessDeleted(ctx, inputs)
	defer stop()
	var entries []ckafka.TopicPartition
	var largest mark.Commit
	left, bytes := len(offsets), 0
	for at, offset := range offsets {
		offset = offset.AsWritten(p.client.options.ByTopic)
		entries = append(entries, ckafka.TopicPartition{
			Topic: &at.Topic, Partition: at.Partition, Offset: ckafka.Offset(offset.Offset), Metadata: &offset.Metadata,
		})
		if len(offset.Metadata) >= len(largest.Metadata) {
			largest = offset
		}
		left, bytes = left-1, bytes+len(offset.Metadata)+len(p.client.options.Name)+len(at.Topic)
		if left > 0 && bytes < offsetsBytes {
			continue
		}
		request := entries
		err := p.call(ctx, p.deadline, "adding the offset to the transaction", func(ctx context.Context) error {
			return p.kafka.SendOffsetsToTransaction(ctx, request, p.group)
		})
		if hasCode(err, ckafka.ErrOffsetMetadataTooLarge) {
			return largest.TooLarge()
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		entries, bytes = nil, 0
	}
	return nil
}

func (p *producer) Commit(ctx context.Context) error {
	err := p.call(ctx, p.deadline, "committing", p.kafka.CommitTransaction)
	p.deadline = time.Time{}
	return err
}

func (p *producer) Close() {
	p.client.pending.Go(func() {
		p.calls.Wait()
		// Left open, a transaction would hold readers back until it times out.
		// The next Fence ends it too, so a failure here does no harm.
		if !p.deadline.IsZero() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = p.kafka.AbortTransaction(ctx)
		}
		p.sink.Close()
		p.kafka.Close()
		p.room.giveBack()
	})
}
