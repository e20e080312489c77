package confluent

import (
	"cmp"
	"context"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// This file looks at the consumer groups of the whole cluster.

// ListGroups returns the names of those that the user may see, in order. It fails if any broker does not answer.
func (c *Client) ListGroups(ctx context.Context) (names []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.ListConsumerGroups(ctx)
	for _, group := range result.Valid {
		names = append(names, group.GroupID)
	}
	slices.Sort(names)
	return slices.Compact(names), classify("listing the consumer groups", cmp.Or(err, cmp.Or(result.Errors...)))
}

// Membership is who is in a group, and what they have been given.
type Membership struct {
	Hosts    []string
	Assigned []kafka.Address
}

// MembershipOf is empty for a group that does not exist.
func (c *Client) MembershipOf(ctx context.Context, name string) (m Membership, _ error) {
	group, err := c.inspectGroup(ctx, name)
	for _, member := range group.Members {
		m.Hosts = append(m.Hosts, member.Host)
		for _, entry := range member.Assignment.TopicPartitions {
			m.Assigned = append(m.Assigned, addressOf(entry))
		}
	}
	return m, err
}

// CommitsOf is LastCommitsAt for any group. The partitions must be named, since the only call
// that finds them is the one that peeker warns of. OtherID says that a commit names its topic.
func (c *Client) CommitsOf(ctx context.Context, group string, addresses []kafka.Address) (map[kafka.Address]mark.Commit, error) {
	options := c.options
	options.Name, options.ByTopic, options.Input = group, false, ""
	other, err := Connect(options)
	if err != nil {
		return nil, err
	}
	defer other.Close()
	return other.LastCommitsAt(ctx, addresses)
}

// TopicsByID returns the names of those of the topics that can be described.
func (c *Client) TopicsByID(ctx context.Context, topics []string) (map[string]string, error) {
	names := map[string]string{}
	for some := range slices.Chunk(topics, keysAtOnce) {
		answers, err := c.describeTopics(ctx, some)
		if err != nil {
			return nil, classify("describing the topics", err)
		}
		for name, answer := range answers {
			if id := answer.value.TopicID.String(); answer.err == nil && !mark.NoTopicID(id) {
				names[id] = name
			}
		}
	}
	return names, nil
}
