package confluent

import (
	"context"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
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
	return describeGroup(ctx, base, name)
}

func describeGroup(ctx context.Context, base *servedProducer, name string) (group ckafka.ConsumerGroupDescription, _ error) {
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

func unlessMissingGroup(err error) error {
	if hasCode(err, ckafka.ErrNoError, ckafka.ErrGroupIDNotFound) {
		return nil
	}
	return err
}
