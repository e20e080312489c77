package confluent

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// Bounds implements kafka.Cluster.
func (c *Client) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	ranges, err := c.ranges(ctx, queryKind{c.base, ckafka.OffsetBeginning, anyLeader}, topic, []int32{partition})
	if err != nil {
		return offsets.Range{}, err
	}
	return ranges[0], nil
}

// Undecided implements kafka.Cluster.
func (c *Client) Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error) {
	return c.ranges(ctx, queryKind{c.committedBase, ckafka.OffsetEnd, anyLeader}, topic, partitions)
}

// ranges asks at once where each range starts and for the high watermarks. A start that
// was read later may lie beyond its end, and was then a high watermark too.
func (c *Client) ranges(ctx context.Context, start queryKind, topic string, partitions []int32) ([]offsets.Range, error) {
	var starts []int64
	var startErr error
	var asking sync.WaitGroup
	asking.Go(func() { starts, startErr = c.queries.list(ctx, &c.pending, start, topic, partitions) })
	ends, err := c.queries.list(ctx, &c.pending, queryKind{c.base, ckafka.OffsetEnd, anyLeader}, topic, partitions)
	if asking.Wait(); startErr != nil || err != nil {
		return nil, classify("reading the offsets of topic "+topic, cmp.Or(startErr, err))
	}
	ranges := make([]offsets.Range, len(ends))
	for i, end := range ends {
		ranges[i] = offsets.Range{Start: starts[i], End: max(starts[i], end)}
	}
	return ranges, nil
}

// OffsetAt implements kafka.Cluster.
func (c *Client) OffsetAt(ctx context.Context, topic string, partition int32, timeMs int64) (int64, error) {
	entry, err := wait.Call(ctx, &c.pending, func() (ckafka.TopicPartition, error) {
		query := ckafka.TopicPartition{Topic: &topic, Partition: partition, Offset: ckafka.Offset(max(timeMs, 0))}
		return only(c.base.OffsetsForTimes([]ckafka.TopicPartition{query}, timeoutMs))
	})
	return int64(entry.Offset), classify("finding a time in topic "+topic, needing(err, kafka.OnTopic(kafka.Read, topic)))
}

// Edge is one of the offsets that bound a partition.
type Edge int

// The edges, in the order of their offsets.
const (
	LogStart Edge = iota
	// StableEnd is where the oldest open transaction begins, which is as far
	// as a read_committed reader gets. With none open it is the high watermark.
	StableEnd
	HighWatermark
)

// Answer is a partition's offset, or why its leader has given none.
type Answer struct {
	Offset int64
	Err    error
}

// Edges asks for one edge of many partitions, with one request to each leader.
// If a leader is missing or does not answer, only its own partitions get an error.
func (c *Client) Edges(ctx context.Context, topic string, partitions []int32, edge Edge) (map[int32]Answer, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	description, err := c.describeTopic(ctx, topic)
	if err != nil {
		return nil, classify("describing topic "+topic, err)
	}
	leaders := map[int32]*ckafka.Node{}
	for _, partition := range description.Partitions {
		leaders[int32(partition.Partition)] = partition.Leader
	}
	answers, led := map[int32]Answer{}, map[int][]int32{}
	for _, number := range partitions {
		if leader := leaders[number]; leader != nil && leader.ID >= 0 {
			led[leader.ID] = append(led[leader.ID], number)
		} else {
			answers[number] = Answer{Err: fmt.Errorf("partition %d of topic %s has no leader", number, topic)}
		}
	}
	client, which := offsetLister(c.base), ckafka.OffsetEnd
	switch edge {
	case LogStart:
		which = ckafka.OffsetBeginning
	case StableEnd:
		client = c.committedBase // The answer follows the client's isolation level.
	}
	var asking sync.WaitGroup
	var mutex sync.Mutex
	for leader, numbers := range led {
		asking.Go(func() {
			addresses := kafka.Addresses(topic, numbers)
			found, _, err := c.queries.of(queryKind{client, which, leader}).ask(ctx, &c.pending, addresses,
				func(all []kafka.Address, _ bool) (offsetAnswers, error) {
					return askOffsets(client, all, which, timeoutMs)
				})
			mutex.Lock()
			defer mutex.Unlock()
			for _, at := range addresses {
				answer := Answer{found[at].value, cmp.Or(err, found[at].err)}
				if answer.Err != nil {
					answer.Err = classify(fmt.Sprintf("asking broker %d for the offsets of topic %s", leader, topic), answer.Err)
				}
				answers[at.Partition] = answer
			}
		})
	}
	asking.Wait()
	return answers, nil
}
