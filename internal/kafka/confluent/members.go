package confluent

import (
	"cmp"
	"context"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
)

// MembersOf returns the hosts of the processes that are in a pipeline's group.
func (c *Client) MembersOf(ctx context.Context, name string) (hosts []string, err error) {
	group, err := c.inspectGroup(ctx, name)
	for _, member := range group.Members {
		hosts = append(hosts, member.Host)
	}
	return hosts, err
}

// inspectGroup asks through a client of its own, which finds the coordinator
// afresh: an older client may keep asking the former coordinator.
func (c *Client) inspectGroup(ctx context.Context, name string) (group ckafka.ConsumerGroupDescription, _ error) {
	base, err := c.newProducer(c.producerConfig(nil, nil))
	if err != nil {
		return group, err
	}
	defer c.pending.Go(base.Close)
	admin, err := ckafka.NewAdminClientFromProducer(base.Producer)
	if err != nil {
		return group, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := admin.DescribeConsumerGroups(ctx, []string{name}, ckafka.SetAdminOptionIncludeAuthorizedOperations(true))
	if err == nil {
		group = result.ConsumerGroupDescriptions[0]
		// The error's own text is empty.
		err = unlessMissingGroup(ckafka.NewError(group.Error.Code(), group.Error.Code().String(), false))
	}
	return group, classify("describing group "+name, needing(err, onGroup(name)))
}

// LastCommits returns the group's entries for the input, by partition. It does
// not wait for open transactions, so nothing that must be exact may rest on it.
func (c *Client) LastCommits(ctx context.Context) (map[int32]mark.Commit, error) {
	input, err := c.Topic(ctx, c.options.Input)
	if err != nil {
		return nil, err
	}
	query := make([]ckafka.TopicPartition, input.Partitions)
	for i := range query {
		query[i] = ckafka.TopicPartition{Topic: &c.options.Input, Partition: int32(i)}
	}
	entries, err := wait.Call(ctx, &c.pending, func() ([]ckafka.TopicPartition, error) {
		peeker, err := c.peeker()
		if err != nil {
			return nil, err
		}
		return peeker.Committed(query, timeoutMs)
	})
	err = unlessMissingGroup(err)
	commits := map[int32]mark.Commit{}
	for _, entry := range entries {
		if err = cmp.Or(err, entry.Error); entry.Offset >= 0 {
			commits[entry.Partition] = committedOf(entry)
		}
	}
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

func unlessMissingGroup(err error) error {
	if hasCode(err, ckafka.ErrNoError, ckafka.ErrGroupIDNotFound) {
		return nil
	}
	return err
}

func committedOf(entry ckafka.TopicPartition) mark.Commit {
	committed := mark.Commit{Offset: int64(entry.Offset)}
	if entry.Metadata != nil {
		committed.Metadata = *entry.Metadata
	}
	return committed
}
