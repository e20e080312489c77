package confluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent/batch"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// rejoinEvery paces a static member whose place is still taken.
	rejoinEvery = 2 * time.Second
	// absenceLimit is how long the coordinator may leave a member off its list before
	// the consumer is replaced. A session that times out while the
	// coordinator is moving can leave librdkafka outside the group for good.
	absenceLimit = 20 * time.Second
)

var errAbsent = errors.New("the coordinator does not know this member")

// Member is told which partitions the group gives this process. The calls
// come one at a time.
type Member interface {
	// Topics returns the inputs, in order. It is asked often, and a change is subscribed to.
	Topics() []string
	// Assign adds partitions. If whole is true, every other partition has been
	// given to a live member; if not, some may still wait for a dead one.
	Assign(partitions []kafka.Address, whole bool)
	// Revoke returns once another process may take the partitions. If lost is
	// true, one may have done so already.
	Revoke(partitions []kafka.Address, lost bool)
}

// Join keeps the process in the consumer group until ctx ends. The group only
// decides where tasks run: its consumer fetches and commits nothing.
func (c *Client) Join(ctx context.Context, member Member) error {
	for admitted := c.isClassic(); ; {
		err := c.join(ctx, member, admitted)
		if err == nil {
			return nil
		}
		if errors.Is(err, errAbsent) {
			c.options.Log.Warn("the group's coordinator does not know this process; joining afresh")
			admitted = true
			continue
		}
		cause, _ := errors.AsType[ckafka.Error](err)
		if cause.Code() != ckafka.ErrUnreleasedInstanceID {
			return fmt.Errorf("consumer group %s: %s%w", c.options.Name, adviceOnGroup(cause.Code()), err)
		}
		// Under KIP-848 a static member that was killed keeps its place.
		c.options.Log.Warn("waiting for the session of another process with this group.instance.id to end")
		if !wait.Sleep(ctx, rejoinEvery) {
			return nil
		}
	}
}

func adviceOnGroup(code ckafka.ErrorCode) string {
	switch code {
	case ckafka.ErrFencedInstanceID:
		return "another process has joined with the same group.instance.id; give each its own: "
	case ckafka.ErrUnsupportedFeature, ckafka.ErrUnsupportedVersion:
		return needsKafka4 + ": "
	}
	return ""
}

func (c *Client) isClassic() bool {
	return !strings.EqualFold(c.options.Settings["group.protocol"], "consumer")
}

func (c *Client) memberConfig() *ckafka.ConfigMap {
	// Refreshing is how new partitions are noticed.
	defaults := ckafka.ConfigMap{"topic.metadata.refresh.interval.ms": 30_000}
	if c.isClassic() {
		defaults["group.protocol"], defaults["partition.assignment.strategy"] = "classic", "cooperative-sticky"
		defaults["session.timeout.ms"], defaults["heartbeat.interval.ms"] = 6000, 500
	}
	return c.consumerConfig(defaults)
}

// join runs one consumer until ctx ends or it fails. admitted says that the
// brokers are known to speak the group's protocol.
func (c *Client) join(ctx context.Context, member Member, admitted bool) error {
	consumer, err := ckafka.NewConsumer(c.memberConfig())
	if err != nil {
		return err
	}
	defer c.pending.Go(func() { _ = consumer.Close() }) // If leaving fails, the session expires.

	ctx, leave := context.WithCancel(ctx)
	defer leave()
	owned := 0
	c.health.presence.reset()
	onRebalance := func(_ *ckafka.Consumer, event ckafka.Event) error {
		if ctx.Err() == nil {
			owned += c.rebalance(consumer, event, member)
			c.health.presence.reset()
		}
		if _, assigned := event.(ckafka.AssignedPartitions); assigned {
			return consumer.IncrementalAssign([]ckafka.TopicPartition{})
		}
		return consumer.IncrementalUnassign([]ckafka.TopicPartition{})
	}
	subscribe := func() error {
		topics := member.Topics()
		if c.subscribed.Store(&topics); len(topics) == 0 {
			return consumer.Unsubscribe()
		}
		// librdkafka aborts the process if the topics change while an evicted member is joining
		// again. Such a member has no id and no partitions, so it can end its subscription first.
		if id, _ := batch.MemberID(consumer); id == "" && owned == 0 {
			if err := consumer.Unsubscribe(); err != nil {
				return err
			}
		}
		return consumer.SubscribeTopics(topics, onRebalance)
	}
	err = subscribe()
	static := c.isClassic() && c.options.Settings["group.instance.id"] != ""
	assignments := assignmentCheck{client: c, consumer: consumer, subscribe: subscribe, done: !static}
	admission := admission{client: c, consumer: consumer, admitted: admitted, checked: time.Now()}
	for noted := time.Now(); err == nil && ctx.Err() == nil; {
		if time.Since(noted) > membershipMaxAge || c.assigned.Load() == nil {
			noted = time.Now()
			id, _ := batch.MemberID(consumer) // Without it, the process does not count as a spare.
			if absence := c.health.presence.update(id); absence > absenceLimit && owned == 0 {
				return errAbsent
			}
		}
		event := consumer.Poll(100)
		if cause, ok := event.(ckafka.Error); ok && cause.IsFatal() {
			return cause
		}
		if denied := c.denialOf(event); denied != nil {
			if c.assigned.Load() == nil {
				return denied // At a start, that is not worth waiting for.
			}
			event = ckafka.NewError(ckafka.ErrGroupAuthorizationFailed, denied.Error(), false)
		}
		c.serve(consumer, event)
		if !slices.Equal(member.Topics(), *c.subscribed.Load()) {
			err = subscribe()
		} else if len(member.Topics()) > 0 {
			err = cmp.Or(admission.check(ctx), assignments.run(ctx, owned))
		}
	}
	return err
}

// denialOf returns the permissions that an event reports as missing, or nil.
func (c *Client) denialOf(event ckafka.Event) kafka.Denied {
	cause, _ := event.(ckafka.Error)
	needs := c.onOffsets()
	if c.options.ByTopic {
		needs = needs[:1] // One topic must not end the rest, and its tasks report it.
	}
	denied, _ := errors.AsType[kafka.Denied](needing(cause, needs...))
	return denied
}

// rebalance returns how many partitions the member has gained.
func (c *Client) rebalance(consumer *ckafka.Consumer, event ckafka.Event, member Member) (gained int) {
	switch event := event.(type) {
	case ckafka.AssignedPartitions:
		id, _ := batch.MemberID(consumer) // Where this fails no task can start, and each says why.
		c.assigned.Store(&assignment{id, time.Now()})
		member.Assign(addresses(event.Partitions), c.isClassic())
		gained = len(event.Partitions)
	case ckafka.RevokedPartitions:
		member.Revoke(addresses(event.Partitions), consumer.AssignmentLost())
		gained = -len(event.Partitions)
	}
	return gained
}

func addresses(partitions []ckafka.TopicPartition) []kafka.Address {
	result := make([]kafka.Address, len(partitions))
	for i, partition := range partitions {
		result[i] = addressOf(partition)
	}
	return result
}
