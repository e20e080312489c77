package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/wait"
)

// rebalance runs inside Poll and Close. It must always assign or unassign, or
// the binding does so in its own way; and the binding ignores its result.
func (s *subscription) rebalance(client *kafka.Consumer, event kafka.Event) error {
	assign, unassign := client.IncrementalAssign, client.IncrementalUnassign
	if client.GetRebalanceProtocol() == "EAGER" {
		assign, unassign = client.Assign, func([]kafka.TopicPartition) error { return client.Unassign() }
	}
	switch event := event.(type) {
	case kafka.AssignedPartitions:
		ids := make([]TopicPartition, len(event.Partitions))
		for i, assigned := range event.Partitions {
			ids[i] = partitionOf(assigned)
		}
		s.assign(ids, assign)
	case kafka.RevokedPartitions:
		s.revoke(event.Partitions)
		if err := unassign(event.Partitions); err != nil && s.running.Err() == nil {
			s.fail(fmt.Errorf("giving up partitions: %w", err))
		}
	}
	return nil
}

// assign starts reading partitions. If the run ends meanwhile, the client gets
// them all the same, but nothing takes their records.
func (s *subscription) assign(ids []TopicPartition, assign func([]kafka.TopicPartition) error) {
	offsets, err := s.startOffsets(ids)
	if err != nil && s.running.Err() == nil {
		s.fail(err)
	}
	starts := make([]kafka.TopicPartition, len(ids))
	for i, id := range ids {
		start, known := offsets[id]
		if starts[i] = id.at(start); !known || start < 0 {
			start, starts[i].Offset = unknown, kafka.OffsetBeginning
			if s.StartAtEnd {
				starts[i].Offset = kafka.OffsetEnd
			}
		}
		if err == nil {
			s.locked(func() { s.partitions[id] = newPartition(s.running, id, start) })
		}
	}
	if err := assign(starts); err != nil && s.running.Err() == nil {
		s.fail(fmt.Errorf("taking partitions: %w", err))
	}
}

func (s *subscription) startOffsets(ids []TopicPartition) (offsets Offsets, err error) {
	if err := s.running.Err(); err != nil || len(ids) == 0 {
		return nil, err
	}
	if s.offsetsInKafka() {
		return s.awaitCommitted(ids)
	}
	if err := catchPanic(func() error {
		offsets, err = s.OnAssign(s.running, slices.Clone(ids))
		return err
	}); err != nil {
		return nil, fmt.Errorf("OnAssign: %w", err)
	}
	return offsets, nil
}

// awaitCommitted does not leave the look-up to librdkafka, which gives up on a
// partition after one failure and then reads nothing from it.
func (s *subscription) awaitCommitted(ids []TopicPartition) (Offsets, error) {
	for {
		offsets, err := s.readCommitted(ids)
		if err == nil {
			return offsets, nil
		}
		// Without a poll, which only fixed partitions allow here, a refused
		// login would look like silence.
		for len(s.Topics) == 0 {
			event := s.client.Poll(0)
			if event == nil {
				break
			}
			s.receive(event)
		}
		s.report(fmt.Errorf("fetching the group's offsets from %s: %w", s.Brokers, err))
		if !wait.Sleep(s.running, 200*time.Millisecond) {
			return nil, s.running.Err()
		}
	}
}

func (s *subscription) readCommitted(ids []TopicPartition) (Offsets, error) {
	const timeoutMs = 3000
	wanted := make([]kafka.TopicPartition, len(ids))
	for i, id := range ids {
		wanted[i] = id.at(int64(kafka.OffsetInvalid))
	}
	found, err := s.client.Committed(wanted, timeoutMs)
	offsets := Offsets{}
	for _, one := range found {
		offsets[partitionOf(one)] = int64(one.Offset)
	}
	return offsets, errors.Join(err, firstError(found))
}

func firstError(results []kafka.TopicPartition) error {
	for _, result := range results {
		if result.Error != nil {
			return fmt.Errorf("partition %s: %w", partitionOf(result).name(), result.Error)
		}
	}
	return nil
}
