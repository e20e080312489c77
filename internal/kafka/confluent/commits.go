package confluent

import (
	"context"
	"errors"
	"fmt"
	"maps"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
)

// Committed implements kafka.Cluster.
func (c *Client) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	commits, err := c.AllCommitted(ctx, []int32{partition})
	return commits[partition], err
}

// AllCommitted implements kafka.Cluster. The fetcher is read_committed, which
// makes it wait for stable offsets.
func (c *Client) AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	commits, err := wait.Call(ctx, &c.pending, func() (map[int32]mark.Commit, error) { return c.readCommits(c.fetcher, partitions) })
	if hasCode(err, ckafka.ErrTimedOut, ckafka.ErrUnstableOffsetCommit) || errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", kafka.ErrUnstable, err)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the offset of group %s: %w", c.options.Name, needing(err, c.onOffsets()...))
	}
	return commits, nil
}

// LastCommit implements kafka.Cluster.
func (c *Client) LastCommit(ctx context.Context, partition int32) (mark.Commit, error) {
	commits, err := c.peek(ctx, []int32{partition})
	return commits[partition], err
}

// LastCommits implements kafka.Cluster.
func (c *Client) LastCommits(ctx context.Context) (map[int32]mark.Commit, error) {
	input, err := c.Topic(ctx, c.options.Input)
	if err != nil {
		return nil, err
	}
	all := make([]int32, input.Partitions)
	for i := range all {
		all[i] = int32(i)
	}
	commits, err := c.peek(ctx, all)
	maps.DeleteFunc(commits, func(_ int32, commit mark.Commit) bool { return commit.Offset < 0 })
	return commits, err
}

func (c *Client) peek(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	commits, err := wait.Call(ctx, &c.pending, func() (map[int32]mark.Commit, error) {
		peeker, err := c.peeker()
		if err != nil {
			return nil, err
		}
		return c.readCommits(peeker, partitions)
	})
	return commits, classify("reading the offsets of group "+c.options.Name, needing(err, c.onOffsets()...))
}

// peeker returns a consumer that does not wait for stable offsets. The admin
// client's ListConsumerGroupOffsets cannot be used: it crashes the process if
// the group's coordinator has moved (librdkafka issue 5040).
func (c *Client) peeker() (*ckafka.Consumer, error) {
	c.peeking.Lock()
	defer c.peeking.Unlock()
	if c.peeking.consumer == nil {
		consumer, err := ckafka.NewConsumer(c.nonMemberConfig("read_uncommitted", nil))
		if err != nil {
			return nil, err
		}
		c.peeking.consumer = consumer
		c.pending.Go(func() { c.poll(c.open, consumer) })
	}
	return c.peeking.consumer, nil
}

// readCommits has an entry for each partition, or else an error.
func (c *Client) readCommits(consumer *ckafka.Consumer, partitions []int32) (map[int32]mark.Commit, error) {
	query, commits := make([]ckafka.TopicPartition, len(partitions)), make(map[int32]mark.Commit, len(partitions))
	for i, partition := range partitions {
		query[i], commits[partition] = ckafka.TopicPartition{Topic: &c.options.Input, Partition: partition}, mark.Commit{Offset: -1}
	}
	entries, err := consumer.Committed(query, timeoutMs)
	if err == nil && len(entries) != len(query) {
		err = errors.New("the broker's answer does not name each partition")
	}
	if err := unlessMissingGroup(err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// A partition's own error is easily missed.
		if err := unlessMissingGroup(entry.Error); err != nil {
			return nil, err
		}
		if entry.Offset >= 0 {
			commit := mark.Commit{Offset: int64(entry.Offset)}
			if entry.Metadata != nil {
				commit.Metadata = *entry.Metadata
			}
			commits[entry.Partition] = commit
		}
	}
	return commits, nil
}
