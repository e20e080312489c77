package confluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// Committed implements kafka.Cluster. Its request is its own, since the partition may
// have a transaction that hangs.
func (c *Client) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	commits, err := c.stable(ctx, &batcher[kafka.Address, mark.Commit]{}, []int32{partition})
	return commits[partition], err
}

// AllCommitted implements kafka.Cluster.
func (c *Client) AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	return c.stable(ctx, &c.stableCommits, partitions)
}

// stable asks through the fetcher, which is read_committed and so waits for stable offsets.
func (c *Client) stable(ctx context.Context, requests *batcher[kafka.Address, mark.Commit], partitions []int32) (map[int32]mark.Commit, error) {
	answers, _, err := requests.ask(ctx, &c.pending, kafka.Addresses(c.options.Input, partitions), func(all []kafka.Address, _ bool) (commitAnswers, error) {
		return c.readCommits(c.fetcher, all)
	})
	commits, err := c.commitsIn(answers, partitions, err)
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
	answers, err := c.peekAt(ctx, kafka.Addresses(c.options.Input, partitions))
	commits, err := c.commitsIn(answers, partitions, err)
	return commits, classify("reading the offsets of group "+c.options.Name, needing(err, c.onOffsets()...))
}

// LastCommitsAt is LastCommits for partitions of any topics. It leaves out those that the user may not see.
func (c *Client) LastCommitsAt(ctx context.Context, addresses []kafka.Address) (map[kafka.Address]mark.Commit, error) {
	commits := map[kafka.Address]mark.Commit{}
	for some := range slices.Chunk(addresses, keysAtOnce) {
		answers, err := c.peekAt(ctx, some)
		for _, at := range some {
			if answer := answers[at]; answer.err != nil && !hasCode(answer.err, ckafka.ErrTopicAuthorizationFailed) && !isUnknown(answer.err) {
				err = answer.err
			} else if answer.err == nil && answer.value.Offset >= 0 {
				commits[at] = answer.value
			}
		}
		if err != nil {
			return nil, classify("reading the offsets of group "+c.options.Name, needing(err, onGroup(c.options.Name)))
		}
	}
	return commits, nil
}

func (c *Client) peekAt(ctx context.Context, addresses []kafka.Address) (commitAnswers, error) {
	answers, _, err := c.lastCommits.ask(ctx, &c.pending, addresses, func(all []kafka.Address, _ bool) (commitAnswers, error) {
		peeker, err := c.peeker()
		if err != nil {
			return nil, err
		}
		return c.readCommits(peeker, all)
	})
	return answers, err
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

type commitAnswers = map[kafka.Address]outcome[mark.Commit]

// commitsIn takes the answers to a request and its error. It returns an entry for each
// partition of the input, or else an error.
func (c *Client) commitsIn(answers commitAnswers, partitions []int32, err error) (map[int32]mark.Commit, error) {
	commits := make(map[int32]mark.Commit, len(partitions))
	for _, at := range kafka.Addresses(c.options.Input, partitions) {
		commits[at.Partition], err = answers[at].value, cmp.Or(err, answers[at].err)
	}
	if err != nil {
		return nil, err
	}
	return commits, nil
}

// readCommits has an answer for each partition, or else an error.
func (c *Client) readCommits(consumer *ckafka.Consumer, addresses []kafka.Address) (commitAnswers, error) {
	query, answers := make([]ckafka.TopicPartition, len(addresses)), make(commitAnswers, len(addresses))
	for i, at := range addresses {
		query[i], answers[at] = ckafka.TopicPartition{Topic: &at.Topic, Partition: at.Partition}, outcome[mark.Commit]{value: mark.Commit{Offset: -1}}
	}
	entries, err := consumer.Committed(query, timeoutMs)
	if err == nil && len(entries) != len(query) {
		err = errUnanswered
	}
	if err := unlessMissingGroup(err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// A partition's own error is easily missed.
		if err := unlessMissingGroup(entry.Error); err != nil {
			answers[addressOf(entry)] = outcome[mark.Commit]{err: err}
		} else if entry.Offset >= 0 {
			commit := mark.Commit{Offset: int64(entry.Offset)}
			if entry.Metadata != nil {
				commit.Metadata = *entry.Metadata
			}
			answers[addressOf(entry)] = outcome[mark.Commit]{value: commit.AsRead(c.options.ByTopic)}
		}
	}
	return answers, nil
}
