package confluent

import (
	"context"
	"errors"
	"fmt"
	"sync"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/wait"
)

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
// A leader that is missing or silent spoils only its own partitions' answers.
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
	var asking sync.WaitGroup
	var mutex sync.Mutex
	for leader, numbers := range led {
		asking.Go(func() {
			entries, err := c.listEdges(ctx, topic, numbers, edge)
			mutex.Lock()
			defer mutex.Unlock()
			for _, number := range numbers {
				answer := answerAbout(number, entries, err)
				answer.Err = classify(fmt.Sprintf("asking broker %d for the offsets of topic %s", leader, topic), answer.Err)
				answers[number] = answer
			}
		})
	}
	asking.Wait()
	return answers, nil
}

// RefreshBrokers asks any broker which are up. librdkafka sends admin requests
// to one broker, and keeps to a dead one until it next hears such an answer.
func (c *Client) RefreshBrokers(ctx context.Context) {
	// If this fails, no broker answers, which the caller knows already.
	_, _ = wait.Call(ctx, &c.pending, func() (*ckafka.Metadata, error) { return c.base.GetMetadata(nil, false, 1000) })
}

func (c *Client) listEdges(ctx context.Context, topic string, partitions []int32, edge Edge) ([]ckafka.TopicPartition, error) {
	ask, which := c.base.OffsetsForTimes, ckafka.OffsetEnd
	switch edge {
	case LogStart:
		which = ckafka.OffsetBeginning
	case StableEnd:
		ask = c.fetcher.OffsetsForTimes // The answer follows the client's isolation level.
	}
	query := make([]ckafka.TopicPartition, len(partitions))
	for i, number := range partitions {
		query[i] = ckafka.TopicPartition{Topic: &topic, Partition: number, Offset: which}
	}
	return wait.Call(ctx, &c.pending, func() ([]ckafka.TopicPartition, error) { return ask(query, timeoutMs) })
}

func answerAbout(partition int32, entries []ckafka.TopicPartition, err error) Answer {
	if err != nil {
		return Answer{Err: err}
	}
	for _, entry := range entries {
		if entry.Partition == partition && (entry.Offset >= 0 || entry.Error != nil) {
			return Answer{int64(entry.Offset), entry.Error}
		}
	}
	return Answer{Err: errors.New("it gave no offset")}
}
