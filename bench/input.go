package main

import (
	"context"
	"fmt"
	"log"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// input is a topic that holds the beginning of a sequence.
type input struct {
	sequence
	brokers, topic string
	// end is the next offset of each active partition.
	end int64
}

// input returns the workload's topic, which it loads on first use. Recoveries
// add a few records to it, so trials go by its end, not by the workload's size.
func (b *bench) input(ctx context.Context, w workload) (*input, error) {
	if known := b.inputs[w]; known != nil {
		return known, nil
	}
	log.Printf("loading %s records into %d partitions", formatNumber(float64(w.Records), 0), w.Partitions)
	perPartition := w.Records / int64(w.Active)
	in := &input{
		sequence: sequence{workload: w, startMs: time.Now().Add(-time.Hour).UnixMilli() - 2*perPartition},
		brokers:  b.cluster.Brokers(), topic: b.newName("input"),
	}
	if err := b.createTopic(ctx, in.topic, w.Partitions); err != nil {
		return nil, err
	}
	if err := in.extend(ctx, perPartition); err != nil {
		return nil, err
	}
	syscall.Sync() // Or the first contender would pay for writing it to disk.
	b.inputs[w] = in
	return in, nil
}

func (in *input) records() int64 { return in.end * int64(in.Active) }

func (in *input) newProducer(linger time.Duration, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more,
		kgo.SeedBrokers(in.brokers), kgo.DefaultProduceTopic(in.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[in.Packing.Codec]), kgo.ProducerBatchMaxBytes(max(in.Packing.BatchBytes, int32(in.ValueBytes)*2, 256<<10)),
		kgo.ProducerLinger(linger), kgo.MaxBufferedRecords(20_000), kgo.MaxBufferedBytes(200<<20), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(-1),
	)...)
}

func (s *sequence) record(partition int32, offset int64) *kgo.Record {
	if s.Holding.Stage != "" {
		return s.heldRecord(partition, offset)
	}
	const keyBytes = 36
	key := s.appendKey(make([]byte, 0, keyBytes+s.ValueBytes), partition, offset)
	return &kgo.Record{
		Partition: partition, Key: key, Value: s.appendValue(key[keyBytes:], key, partition, offset),
		Timestamp: time.UnixMilli(s.timestampMs(offset)),
	}
}

// extend adds count records to each active partition.
func (in *input) extend(ctx context.Context, count int64) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for partition := range in.Active {
		group.Go(func() error { return in.load(ctx, partition, count) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("loading topic %s: %w", in.topic, err)
	}
	in.end += count
	return nil
}

func (in *input) load(ctx context.Context, partition int32, count int64) error {
	producer, err := in.newProducer(50 * time.Millisecond)
	if err != nil {
		return err
	}
	defer producer.Close()
	return in.produce(ctx, producer, partition, count)
}

// extendAtOnce is extend in one transaction, which it commits after calling loaded.
// The marker takes an offset, so nothing more can be added to the input.
func (in *input) extendAtOnce(ctx context.Context, count int64, loaded func() error) error {
	producer, err := in.newProducer(50*time.Millisecond, kgo.TransactionalID(in.topic), kgo.TransactionTimeout(stallLimit))
	if err != nil {
		return err
	}
	defer producer.Close()
	err = producer.BeginTransaction()
	for partition := int32(0); partition < in.Active && err == nil; partition++ {
		err = in.produce(ctx, producer, partition, count)
	}
	if err == nil {
		err = loaded()
	}
	if err == nil {
		err = producer.EndTransaction(ctx, kgo.TryCommit)
	}
	if err != nil {
		return fmt.Errorf("loading topic %s: %w", in.topic, err)
	}
	in.end += count
	return nil
}

func (in *input) produce(ctx context.Context, producer *kgo.Client, partition int32, count int64) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	for offset := in.end; offset < in.end+count && ctx.Err() == nil; offset++ {
		producer.Produce(ctx, in.record(partition, offset), done)
	}
	_ = producer.Flush(ctx) // It fails only with ctx.
	return context.Cause(ctx)
}
