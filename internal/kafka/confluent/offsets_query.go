package confluent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
)

// mergedTimeoutMs is short, since one partition without a leader holds up a whole query.
const mergedTimeoutMs = 1000

// offsetLister is a consumer or a producer.
type offsetLister interface {
	OffsetsForTimes(query []ckafka.TopicPartition, timeoutMs int) ([]ckafka.TopicPartition, error)
	GetMetadata(topic *string, all bool, timeoutMs int) (*ckafka.Metadata, error)
}

// queryKind is all of a query but its partitions. Queries of one kind can be merged.
type queryKind struct {
	client offsetLister
	which  ckafka.Offset
	// leader is that of all the partitions, or anyLeader.
	leader int
}

const anyLeader = -1

type offsetAnswers = map[kafka.Address]outcome[int64]

// offsetQueries has a batcher for each kind. The zero value is ready.
type offsetQueries struct {
	mutex sync.Mutex
	kinds map[queryKind]*batcher[kafka.Address, int64]
}

func (q *offsetQueries) of(kind queryKind) *batcher[kafka.Address, int64] {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.kinds == nil {
		q.kinds = map[queryKind]*batcher[kafka.Address, int64]{}
	}
	if q.kinds[kind] == nil {
		q.kinds[kind] = &batcher[kafka.Address, int64]{}
	}
	return q.kinds[kind]
}

// list is listOffsets. The request that gives its answer begins after the call.
func (q *offsetQueries) list(ctx context.Context, calls *sync.WaitGroup, kind queryKind, topic string, partitions []int32) ([]int64, error) {
	addresses := kafka.Addresses(topic, partitions)
	answers, merged, err := q.of(kind).ask(ctx, calls, addresses, func(all []kafka.Address, merged bool) (offsetAnswers, error) {
		if merged {
			return askOffsets(kind.client, all, kind.which, mergedTimeoutMs)
		}
		return askLeaders(kind.client, all, kind.which)
	})
	found, err := offsetsIn(answers, addresses, err)
	if err == nil || !merged {
		return found, needing(err, kafka.OnTopic(kafka.Read, topic))
	}
	// The fault may be that of another caller's partition.
	return wait.Call(ctx, calls, func() ([]int64, error) { return listOffsets(kind.client, topic, partitions, kind.which) })
}

// listOffsets returns an offset for each partition, or the first error.
func listOffsets(client offsetLister, topic string, partitions []int32, which ckafka.Offset) ([]int64, error) {
	addresses := kafka.Addresses(topic, partitions)
	answers, err := askLeaders(client, addresses, which)
	found, err := offsetsIn(answers, addresses, err)
	return found, needing(err, kafka.OnTopic(kafka.Read, topic))
}

// offsetsIn takes the answers to a request and its error.
func offsetsIn(answers offsetAnswers, addresses []kafka.Address, err error) ([]int64, error) {
	found := make([]int64, len(addresses))
	for i, at := range addresses {
		found[i], err = answers[at].value, cmp.Or(err, answers[at].err)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// askLeaders is askOffsets that retries while a leader is new or moving, which librdkafka does not.
func askLeaders(client offsetLister, addresses []kafka.Address, which ckafka.Offset) (offsetAnswers, error) {
	for deadline := time.Now().Add(requestTimeout / 2); ; time.Sleep(50 * time.Millisecond) {
		answers, err := askOffsets(client, addresses, which, timeoutMs)
		_, first := offsetsIn(answers, addresses, err)
		if !hasCode(first, ckafka.ErrNotLeaderForPartition, ckafka.ErrLeaderNotAvailable) || time.Now().After(deadline) {
			return answers, err
		}
	}
}

var errNoOffset = errors.New("the partition's leader gave no offset")

func isUnknown(err error) bool {
	return hasCode(err, ckafka.ErrUnknownPartition, ckafka.ErrUnknownTopic, ckafka.ErrUnknownTopicOrPart)
}

// askOffsets makes one request. Unless all of it fails, each partition has an answer.
func askOffsets(client offsetLister, addresses []kafka.Address, which ckafka.Offset, timeoutMs int) (offsetAnswers, error) {
	query, answers := make([]ckafka.TopicPartition, len(addresses)), offsetAnswers{}
	for i, at := range addresses {
		query[i] = ckafka.TopicPartition{Topic: &at.Topic, Partition: at.Partition, Offset: which}
		answers[at] = outcome[int64]{err: errNoOffset}
	}
	entries, err := client.OffsetsForTimes(query, timeoutMs)
	// A broker that has just started may deny a topic. librdkafka keeps that answer for
	// 15 minutes, and fails every query meanwhile without asking again.
	unknown := isUnknown(err) || slices.ContainsFunc(entries, func(entry ckafka.TopicPartition) bool { return isUnknown(entry.Error) })
	if unknown && !slices.ContainsFunc(addresses, func(at kafka.Address) bool { return at.Topic != addresses[0].Topic }) {
		if _, refreshErr := client.GetMetadata(&addresses[0].Topic, false, timeoutMs); refreshErr == nil {
			entries, err = client.OffsetsForTimes(query, timeoutMs)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Offset >= 0 || entry.Error != nil {
			answers[addressOf(entry)] = outcome[int64]{int64(entry.Offset), entry.Error}
		}
	}
	return answers, nil
}

func addressOf(entry ckafka.TopicPartition) kafka.Address {
	return kafka.Address{Topic: *entry.Topic, Partition: entry.Partition}
}
