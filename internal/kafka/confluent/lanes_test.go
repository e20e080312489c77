package confluent

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// backlogged returns a client with one wide place, for an input that has so many records in each of two partitions.
func backlogged(t *testing.T, count int) *Client {
	cluster, err := ckafka.NewMockCluster(1)
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	expect.NoError(t, cluster.CreateTopic("in", 2, 1))
	producer, err := ckafka.NewProducer(&ckafka.ConfigMap{"bootstrap.servers": cluster.BootstrapServers(), "go.delivery.reports": false})
	expect.NoError(t, err)
	defer producer.Close()
	for i := range 2 * count {
		at := ckafka.TopicPartition{Topic: new("in"), Partition: int32(i % 2)}
		expect.NoError(t, producer.Produce(&ckafka.Message{TopicPartition: at, Value: fmt.Append(nil, i/2)}, nil))
	}
	expect.Eventually(t, "the records are written", func() bool { return producer.Flush(10) == 0 })
	c, err := Connect(Options{Brokers: cluster.BootstrapServers(), Name: "p", Input: "in", Log: slog.New(slog.DiscardHandler)})
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	expect.NoError(t, c.Start(Buffers{FetchBytes: 64 << 10, WideFetchBytes: 1 << 20, WidePartitions: 1}))
	return c
}

// laneFollower fails the test unless it gets each record once, in order.
type laneFollower struct {
	*laneReader
	t    *testing.T
	next int
}

func newLaneFollower(t *testing.T, c *Client, partition int32) *laneFollower {
	r, err := c.Follow(partition, 0)
	expect.NoError(t, err)
	t.Cleanup(r.Close)
	return &laneFollower{laneReader: r.(*laneReader), t: t}
}

func (f *laneFollower) readTo(end int, wantWide bool) {
	f.t.Helper()
	expect.Eventually(f.t, "the records are read", func() bool {
		batch, err := f.Read(min(100, end-f.next), 100*time.Millisecond)
		expect.NoError(f.t, err)
		for _, record := range batch.Records {
			if string(record.Value) != fmt.Sprint(f.next) {
				f.t.Fatalf("record %s comes in the place of %d", record.Value, f.next)
			}
			f.next++
		}
		return f.next == end
	})
	current := f.current.Load()
	expect.Equal(f.t, "whether it is in the wide lane", current.consumer != current.client.fetcher, wantWide)
}

func TestAPartitionChangesLanesWithoutLosingItsPlace(t *testing.T) {
	const count = 1000
	c := backlogged(t, count)
	first, second := newLaneFollower(t, c, 0), newLaneFollower(t, c, 1)
	first.readTo(count-100, true)
	second.readTo(300, false)
	first.lastBehind = time.Now().Add(-wideFor)
	first.readTo(count, false)
	second.readTo(count, true)
	second.Close()
	expect.Equal(t, "the readers in the wide lane", c.wide.readers, 0)
}
