package confluent

import (
	"errors"
	"slices"
	"testing"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// scriptedLister gives its answers one after another.
type scriptedLister [][]ckafka.TopicPartition

func (s *scriptedLister) OffsetsForTimes([]ckafka.TopicPartition, int) (answer []ckafka.TopicPartition, _ error) {
	answer, *s = (*s)[0], (*s)[1:]
	return answer, nil
}

func TestListingOffsetsRetriesOnlyForAMovingLeader(t *testing.T) {
	lister := &scriptedLister{
		{{Partition: 0, Offset: 5}, {Partition: 1, Error: ckafka.NewError(ckafka.ErrNotLeaderForPartition, "", false)}},
		{{Partition: 1, Offset: 7}, {Partition: 0, Offset: 5}},
		{{Partition: 0, Offset: 5}, {Partition: 1, Offset: ckafka.OffsetEnd}},
	}
	if got, err := listOffsets(lister, "orders", []int32{0, 1}, ckafka.OffsetEnd); err != nil || !slices.Equal(got, []int64{5, 7}) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := listOffsets(lister, "orders", []int32{0, 1}, ckafka.OffsetEnd); !errors.Is(err, errNoOffset) {
		t.Errorf("without an offset, got %v, %v", got, err)
	}
}
