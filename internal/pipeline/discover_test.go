package pipeline

import (
	"testing"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestAnOutputIsNotReadAfterItsInputIsDeleted(t *testing.T) {
	cluster, err := ckafka.NewMockCluster(1)
	expect.NoError(t, err)
	defer cluster.Close()
	for _, topic := range []string{"shop.a", "shop.a.unique", "shop.deleted.unique", "other"} {
		expect.NoError(t, cluster.CreateTopic(topic, 1, 1))
	}
	c := shopConfig("{topic}.unique", `shop\..*`)
	c.Brokers, c.StateDir = cluster.BootstrapServers(), t.TempDir()
	expect.NoError(t, c.Complete())
	s, err := NewSession(c)
	expect.NoError(t, err)
	defer s.Close()
	found, err := s.Select(t.Context(), []string{"shop.a"})
	expect.NoError(t, err)
	expect.Equal(t, "the inputs", found.Inputs, []string{"shop.a"})
	expect.Equal(t, "its own topics", found.Own, []string{"shop.a.unique", "shop.deleted.unique"})
}
