package confluent

import (
	"context"
	"fmt"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// seat compares what the group's consumer believes with what the coordinator
// says. No event tells a member with no partitions that it has been dropped,
// nor under KIP-848 that it has joined.
type seat struct {
	mutex sync.Mutex
	id    string
	// The coordinator's answers from absentFrom to absentTo have all lacked the member.
	absentFrom, absentTo time.Time
}

// claim takes the consumer's member id, and returns for how long it was absent.
func (s *seat) claim(id string) time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.id = id
	return s.absentTo.Sub(s.absentFrom)
}

// isAmong takes an answer of the coordinator.
func (s *seat) isAmong(members []ckafka.MemberDescription) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if hasMember(members, s.id) {
		s.absentFrom, s.absentTo = time.Time{}, time.Time{}
		return true
	}
	s.absentTo = time.Now()
	if s.absentFrom.IsZero() {
		s.absentFrom = s.absentTo
	}
	return false
}

// reset forgets an absence.
func (s *seat) reset() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.absentFrom, s.absentTo = time.Time{}, time.Time{}
}

// CheckSpare returns nil if this process has no partitions for a good reason:
// it is a member of the group, and the members have all of them.
func (c *Client) CheckSpare(ctx context.Context) error {
	input, err := c.Topic(ctx, c.options.Input)
	if err != nil {
		return err
	}
	group, err := c.inspectGroup(ctx, c.options.Name)
	if err != nil {
		return err
	}
	if !c.health.seat.isAmong(group.Members) {
		return fmt.Errorf("the coordinator has not admitted this process to group %s, whose state is %s", c.options.Name, group.State)
	}
	unowned := int(input.Partitions)
	for _, member := range group.Members {
		unowned -= len(member.Assignment.TopicPartitions)
	}
	if unowned > 0 {
		return fmt.Errorf("group %s has given %d of %d partitions to nobody, and its state is %s", c.options.Name, unowned, input.Partitions, group.State)
	}
	return nil
}
