package confluent

import (
	"context"
	"errors"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
)

// This file asks the coordinator whether the process is in the group. The consumer
// itself may hear of an eviction much later, or not at all while it is cut off.

const (
	// membershipMaxAge is how long the coordinator's answer is trusted. It is well under the
	// time that a handover takes.
	membershipMaxAge = time.Second
	// joinWait is how long a process may take to appear in its group.
	joinWait = 2 * time.Second
)

var errEvicted = errors.New("the group has evicted this process, so the partition may have another owner")

// assignment says that the coordinator gave partitions to the member id at a time.
type assignment struct {
	id string
	at time.Time
}

// ConfirmMembership returns nil if the coordinator still counts this process as
// the member that got its partitions. Then they are its own, since both
// protocols move a member's partition only after it has given that up.
func (c *Client) ConfirmMembership(ctx context.Context) error {
	assigned := c.assigned.Load()
	if assigned == nil {
		return kafka.ErrNoMember
	}
	if time.Since(assigned.at) < membershipMaxAge {
		return nil
	}
	return c.ConfirmMember(ctx, assigned.id)
}

// MemberID returns the id under which the process is in its group, or kafka.ErrNoMember.
// The classic protocol never gives an id twice, so there it serves before any assignment.
func (c *Client) MemberID(ctx context.Context) (string, error) {
	for {
		if assigned := c.assigned.Load(); assigned != nil {
			return assigned.id, nil
		}
		if id := c.health.presence.memberID(); c.isClassic() && id != "" && c.ConfirmMember(ctx, id) == nil {
			return id, nil
		}
		if !c.isClassic() || time.Since(c.firstAsked()) > joinWait {
			return "", kafka.ErrNoMember
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return "", ctx.Err()
		}
	}
}

// ConfirmMember returns nil if the coordinator has listed the member in answer to a
// question that was asked at most a second ago.
func (c *Client) ConfirmMember(ctx context.Context, id string) error {
	_, err := c.confirmed.get(ctx, &c.pending, id, membershipMaxAge, func(id string) (struct{}, error) {
		group, err := c.describeOwnGroup()
		// A coordinator that moves must not cost every partition a recovery.
		for began := time.Now(); hasCode(err, coordinatorMoves...) && time.Since(began) < requestTimeout && wait.Sleep(c.open, 100*time.Millisecond); {
			group, err = c.describeOwnGroup()
		}
		if err == nil && !hasMember(group.Members, id) {
			err = errEvicted
		}
		return struct{}{}, err
	})
	return err
}

// groupWatch is the client through which the pipeline's own group is described. It is
// replaced after an error, since it may keep asking a former coordinator.
type groupWatch struct {
	mutex  sync.Mutex
	client *servedProducer
}

func (c *Client) describeOwnGroup() (group ckafka.ConsumerGroupDescription, err error) {
	w := &c.groupWatch
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.client == nil {
		if w.client, err = c.newProducer(c.producerConfig(nil, nil)); err != nil {
			return group, err
		}
	}
	if group, err = describeGroup(c.open, w.client, c.options.Name); err != nil {
		c.pending.Go(w.client.Close)
		w.client = nil
	}
	return group, err
}
