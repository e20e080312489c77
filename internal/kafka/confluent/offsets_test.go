package confluent

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// scriptedLister gives its answers one after another.
type scriptedLister [][]ckafka.TopicPartition

func (s *scriptedLister) OffsetsForTimes(query []ckafka.TopicPartition, _ int) (answer []ckafka.TopicPartition, _ error) {
	answer, *s = (*s)[0], (*s)[1:]
	for i := range answer {
		answer[i].Topic = query[0].Topic
	}
	return answer, nil
}

func (*scriptedLister) GetMetadata(*string, bool, int) (*ckafka.Metadata, error) {
	return &ckafka.Metadata{}, nil
}

func TestATopicThatWasDeniedOnceIsAskedForAgain(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	expect.NoError(t, err)
	defer broker.Close()
	client, err := Connect(Options{Brokers: broker.ListenAddrs()[0], Name: "p", Log: slog.New(slog.DiscardHandler)})
	expect.NoError(t, err)
	defer client.Close()
	if _, err := client.Bounds(t.Context(), "late", 0); err == nil {
		t.Fatal("a topic that does not exist has offsets")
	}
	expect.NoError(t, client.CreateTopic(t.Context(), "late", 1, nil))
	_, err = client.Bounds(t.Context(), "late", 0)
	expect.NoError(t, err)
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
