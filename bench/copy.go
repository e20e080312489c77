package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	// copyCommand, as the first argument, makes this program the bare copy.
	copyCommand    = "copy"
	commitInterval = 100 * time.Millisecond
	copyBatch      = 4096
)

// runCopy copies a topic from its start, in transactions and on dedup's own
// Kafka clients, with a provenance header but no store: dedup's upper bound.
func runCopy(ctx context.Context, arguments []string) error {
	if len(arguments) != 5 {
		return errors.New("usage: bench copy BROKERS NAME INPUT OUTPUT PARTITIONS")
	}
	partitions, err := strconv.ParseInt(arguments[4], 10, 32)
	if err != nil || partitions < 1 {
		return errors.New("PARTITIONS must be a positive number")
	}
	options := confluent.Options{
		Brokers: arguments[0], Name: arguments[1], Input: arguments[2], Output: arguments[3],
		TransactionTimeout: time.Minute, Log: slog.Default(),
	}
	client, err := confluent.Connect(options)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Start(confluent.Buffers{FetchBytes: 256 << 20 / partitions, SendBytes: 128 << 20 / partitions}); err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	for partition := range int32(partitions) {
		c := &copier{output: options.Output, provenance: offsets.Provenance{Pipeline: options.Name, Hash: "00000000", Partition: partition}}
		group.Go(func() error { return c.run(running, client) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// copier copies one partition.
type copier struct {
	output     string
	provenance offsets.Provenance
	reader     kafka.Reader
	producer   kafka.Producer
	headers    [copyBatch]stream.Header
}

func (c *copier) run(ctx context.Context, client kafka.Cluster) (err error) {
	if c.producer, err = client.Fence(ctx, c.provenance.Partition); err != nil {
		return err
	}
	defer c.producer.Close()
	if c.reader, err = client.Follow(c.provenance.Partition, 0); err != nil {
		return err
	}
	defer c.reader.Close()
	for err == nil && ctx.Err() == nil {
		err = c.transact(ctx)
	}
	return err
}

// transact copies for one commit interval, and commits if anything came.
func (c *copier) transact(ctx context.Context) error {
	var next int64
	for deadline := time.Now().Add(commitInterval); time.Now().Before(deadline); {
		batch, err := c.reader.Read(copyBatch, time.Until(deadline))
		if err != nil {
			return err
		}
		if len(batch.Records) == 0 {
			continue
		}
		c.stamp(batch.Records)
		if err := c.producer.Send(ctx, c.output, batch.Records); err != nil {
			return err
		}
		next = batch.Next
	}
	if next == 0 {
		return nil
	}
	if err := c.producer.SendOffset(ctx, mark.Commit{Offset: next}); err != nil {
		return err
	}
	return c.producer.Commit(ctx)
}

// stamp gives each record its one header; the workloads have none of their own.
func (c *copier) stamp(records []stream.Record) {
	for i := range records {
		record, header := &records[i], &c.headers[i]
		c.provenance.Offset, c.provenance.Clock = record.Offset, record.TimestampMs
		header.Name = append(header.Name[:0], offsets.HeaderName...)
		header.Value = mark.AppendHeader(header.Value[:0], &c.provenance)
		record.Headers = c.headers[i : i+1]
	}
}
