package confluent

import (
	"context"
	"fmt"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// presence compares what the group's consumer believes with what the coordinator
// says. No event tells a member with no partitions that it has been dropped,
// nor under KIP-848 that it has joined.
type presence struct {
	mutex sync.Mutex
	id    string
	// The coordinator's answers from absentFrom to absentTo have all lacked the member.
	absentFrom, absentTo time.Time
}

// update records the consumer's member id, and returns how long it has been absent.
func (p *presence) update(id string) time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.id = id
	return p.absentTo.Sub(p.absentFrom)
}

func (p *presence) memberID() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.id
}

// observe records the coordinator's list, and reports whether the member is on it.
func (p *presence) observe(members []ckafka.MemberDescription) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if hasMember(members, p.id) {
		p.absentFrom, p.absentTo = time.Time{}, time.Time{}
		return true
	}
	p.absentTo = time.Now()
	if p.absentFrom.IsZero() {
		p.absentFrom = p.absentTo
	}
	return false
}

// reset forgets an absence.
func (p *presence) reset() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.absentFrom, p.absentTo = time.Time{}, time.Time{}
}

// CheckSpare returns nil if this process has no partitions for a good reason:
// it is a member of the group, and the members have all of them.
func (c *Client) CheckSpare(ctx context.Context) error {
	group, err := c.inspectGroup(ctx, c.options.Name)
	if err != nil {
		return err
	}
	if !c.health.presence.observe(group.Members) {
		return fmt.Errorf("the coordinator has not admitted this process to group %s, whose state is %s", c.options.Name, group.State)
	}
	unowned, all, err := c.unassignedIn(ctx, group)
	if err == nil && unowned > 0 {
		return fmt.Errorf("group %s has given %d of %d partitions to nobody, and its state is %s", c.options.Name, unowned, all, group.State)
	}
	return err
}
