package confluent

import (
	"context"
	"errors"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// Bounds implements cluster.Cluster.
func (c *Client) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	bounds, err := wait.Call(ctx, &c.pending, func() (bounds offsets.Range, err error) {
		if bounds.Start, err = listOffset(c.base, topic, partition, ckafka.OffsetBeginning); err == nil {
			bounds.End, err = listOffset(c.base, topic, partition, ckafka.OffsetEnd)
		}
		return bounds, err
	})
	return bounds, classify("reading the offsets of topic "+topic, err)
}

// Undecided implements cluster.Cluster.
func (c *Client) Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error) {
	ranges, err := wait.Call(ctx, &c.pending, func() ([]offsets.Range, error) {
		stable, err := listOffsets(c.committedBase, topic, partitions, ckafka.OffsetEnd)
		if err != nil {
			return nil, err
		}
		ends, err := listOffsets(c.base, topic, partitions, ckafka.OffsetEnd)
		ranges := make([]offsets.Range, len(ends))
		for i, end := range ends {
			ranges[i] = offsets.Range{Start: stable[i], End: end}
		}
		return ranges, err
	})
	return ranges, classify("reading the offsets of topic "+topic, err)
}

// OffsetAt implements cluster.Cluster.
func (c *Client) OffsetAt(ctx context.Context, topic string, partition int32, timeMs int64) (int64, error) {
	entry, err := wait.Call(ctx, &c.pending, func() (ckafka.TopicPartition, error) {
		query := ckafka.TopicPartition{Topic: &topic, Partition: partition, Offset: ckafka.Offset(max(timeMs, 0))}
		return only(c.base.OffsetsForTimes([]ckafka.TopicPartition{query}, timeoutMs))
	})
	return int64(entry.Offset), classify("finding a time in topic "+topic, needing(err, kafka.OnTopic(kafka.Read, topic)))
}

func listOffset(client *servedProducer, topic string, partition int32, which ckafka.Offset) (int64, error) {
	found, err := listOffsets(client, topic, []int32{partition}, which)
	if err != nil {
		return 0, err
	}
	return found[0], nil
}

// listOffsets returns an offset for each partition. It waits out a new or moving
// leader, which librdkafka does not.
func listOffsets(client *servedProducer, topic string, partitions []int32, which ckafka.Offset) ([]int64, error) {
	for deadline := time.Now().Add(requestTimeout / 2); ; time.Sleep(50 * time.Millisecond) {
		found, err := askOffsets(client, topic, partitions, which)
		cause, _ := errors.AsType[ckafka.Error](err)
		if cause.Code() != ckafka.ErrNotLeaderForPartition && cause.Code() != ckafka.ErrLeaderNotAvailable || time.Now().After(deadline) {
			return found, needing(err, kafka.OnTopic(kafka.Read, topic))
		}
	}
}

func askOffsets(client *servedProducer, topic string, partitions []int32, which ckafka.Offset) ([]int64, error) {
	query := make([]ckafka.TopicPartition, len(partitions))
	for i, partition := range partitions {
		query[i] = ckafka.TopicPartition{Topic: &topic, Partition: partition, Offset: which}
	}
	entries, err := client.OffsetsForTimes(query, timeoutMs)
	if err != nil {
		return nil, err
	}
	answers := map[int32]ckafka.TopicPartition{}
	for _, entry := range entries {
		answers[entry.Partition] = entry
	}
	found := make([]int64, len(partitions))
	for i, partition := range partitions {
		entry, ok := answers[partition]
		if entry.Error != nil {
			return nil, entry.Error
		}
		if !ok || entry.Offset < 0 {
			return nil, errors.New("the partition's leader gave no offset")
		}
		found[i] = int64(entry.Offset)
	}
	return found, nil
}
