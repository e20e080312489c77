package confluent

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/wait"
)

// restlessMember gains a topic some polls after it has lost its partitions, when it is trying to join again.
type restlessMember struct {
	owned, askedSinceLoss atomic.Int32
	lost                  atomic.Bool
}

const pollsToRejoin = 20

func (m *restlessMember) Topics() []string {
	if m.lost.Load() && m.askedSinceLoss.Add(1) > pollsToRejoin {
		return []string{"a", "b"}
	}
	return []string{"a"}
}

func (m *restlessMember) Assign(partitions []kafka.Address, _ bool) {
	m.owned.Add(int32(len(partitions)))
}

func (m *restlessMember) Revoke(partitions []kafka.Address, lost bool) {
	m.owned.Add(-int32(len(partitions)))
	m.lost.CompareAndSwap(false, lost)
}

func TestTopicsCanChangeWhileAnEvictedMemberJoinsAgain(t *testing.T) {
	t.Parallel()
	cluster, err := ckafka.NewMockCluster(1)
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	expect.NoError(t, cluster.CreateTopic("a", 1, 1))
	expect.NoError(t, cluster.CreateTopic("b", 1, 1))
	c, err := Connect(Options{Brokers: cluster.BootstrapServers(), Name: "p", Input: "a", ByTopic: true, Log: slog.New(slog.DiscardHandler)})
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	var member restlessMember
	defer wait.Go(t.Context(), func(ctx context.Context) {
		if err := c.Join(ctx, &member); err != nil {
			t.Error(err)
		}
	})()

	expect.Eventually(t, "the first topic is assigned", func() bool { return member.owned.Load() == 1 })
	expect.NoError(t, cluster.SetRoundtripDuration(1, 10*time.Second))
	expect.Eventually(t, "the topics have changed", func() bool { return member.askedSinceLoss.Load() > pollsToRejoin+2 })
	expect.NoError(t, cluster.SetRoundtripDuration(1, 0))
	expect.Eventually(t, "both topics are assigned", func() bool { return member.owned.Load() == 2 })
}
