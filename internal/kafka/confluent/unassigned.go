package confluent

import (
	"cmp"
	"context"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

// Under the classic protocol, a static member that is back within its session gets its old
// partitions with no rebalance. If the input has grown meanwhile, nobody gets the new ones.

// unassignedLooks is how often in a row partitions must be found unassigned. Some are for a
// few seconds, between the two rounds of a rebalance.
const unassignedLooks = 4

// assignmentCheck makes such a member leave and join again, until all partitions are assigned.
type assignmentCheck struct {
	client    *Client
	consumer  *ckafka.Consumer
	subscribe func() error

	done, left bool
	looks      int
	looked     time.Time
}

// run takes the number of partitions that the member has.
func (a *assignmentCheck) run(ctx context.Context, owned int) error {
	if a.done || a.client.assigned.Load() == nil || time.Since(a.looked) < membershipMaxAge {
		return nil
	}
	a.looked = time.Now()
	if a.left {
		if a.left = owned > 0; a.left {
			return nil
		}
		return a.subscribe()
	}
	unassigned, known := a.client.countUnassigned(ctx)
	if !known || unassigned <= 0 {
		a.done, a.looks = known, 0
		return nil
	}
	if a.looks++; a.looks < unassignedLooks {
		return nil
	}
	a.client.options.Log.Info("joining the group afresh, since it has given the input's new partitions to nobody")
	a.left, a.looks = true, 0
	return a.consumer.Unsubscribe() // Unlike Close, this takes a static member out of the group.
}

// countUnassigned does not know while the group rebalances, or after an error.
func (c *Client) countUnassigned(ctx context.Context) (count int, known bool) {
	group, err := c.describeOwnGroup()
	if err == nil {
		count, _, err = c.unassignedIn(ctx, group)
	}
	return count, err == nil && group.State == ckafka.ConsumerGroupStateStable
}

// unassignedIn counts the partitions of the subscribed topics that no member has, and all of them.
func (c *Client) unassignedIn(ctx context.Context, group ckafka.ConsumerGroupDescription) (unassigned, all int, _ error) {
	subscribed := c.subscribed.Load()
	if subscribed == nil || len(*subscribed) == 0 {
		return 0, 0, kafka.ErrNoMember
	}
	topics, err := c.describeTopics(ctx, *subscribed)
	for _, topic := range topics {
		if all += len(topic.value.Partitions); !c.options.ByTopic {
			err = cmp.Or(err, topic.err)
		}
	}
	unassigned = all
	for _, member := range group.Members {
		for _, partition := range member.Assignment.TopicPartitions {
			if len(topics[*partition.Topic].value.Partitions) > 0 {
				unassigned--
			}
		}
	}
	return unassigned, all, classify("describing the input", err)
}
