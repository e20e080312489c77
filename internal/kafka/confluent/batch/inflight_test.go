//go:build linux && !dynamic

package batch_test

import (
	"encoding/binary"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// dam keeps a broker from seeing produce requests until it opens, and counts them.
type dam struct {
	net.Listener
	open chan struct{}
	held atomic.Int32
}

func (d *dam) Accept() (net.Conn, error) {
	client, err := d.Listener.Accept()
	if err != nil {
		return nil, err
	}
	broker, inner := net.Pipe()
	requests := make(chan []byte, 1000)
	go func() {
		defer close(requests)
		for size := make([]byte, 4); ; {
			if _, err := io.ReadFull(client, size); err != nil {
				return
			}
			request := append(append([]byte{}, size...), make([]byte, binary.BigEndian.Uint32(size))...)
			if _, err := io.ReadFull(client, request[4:]); err != nil {
				return
			}
			if produces(request) {
				d.held.Add(1)
			}
			requests <- request
		}
	}()
	go func() {
		defer inner.Close()
		for request := range requests {
			if produces(request) {
				<-d.open
			}
			_, _ = inner.Write(request) // A failure shows as a missing answer.
		}
	}()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, inner)
	}()
	return broker, nil
}

func produces(request []byte) bool {
	return kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Produce
}

func TestRequestsInFlightAreLimitedForEachPartition(t *testing.T) {
	const partitions, batches = 12, 8
	for name, c := range map[string]struct {
		settings kafka.ConfigMap
		want     int32
	}{
		"by default":            {nil, partitions * 5},
		"with the user's limit": {kafka.ConfigMap{"max.in.flight": 3}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := &dam{open: make(chan struct{})}
			broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic),
				kfake.ListenFn(func(network, address string) (_ net.Listener, err error) {
					d.Listener, err = net.Listen(network, address)
					return d, err
				}))
			must(t, err)
			defer broker.Close()
			config := kafka.ConfigMap{
				"bootstrap.servers": broker.ListenAddrs()[0], "transactional.id": "one", "log_level": 3,
				"batch.num.messages": 1, "linger.ms": 0, "go.delivery.reports": false,
			}
			maps.Copy(config, c.settings)
			producer, err := kafka.NewProducer(&config)
			must(t, err)
			defer producer.Close()
			release := sync.OnceFunc(func() { close(d.open) })
			defer release()
			must(t, producer.InitTransactions(t.Context()))
			_, err = producer.GetMetadata(new(topic), false, int(patience.Milliseconds()))
			must(t, err)
			must(t, producer.BeginTransaction())
			for i := range int32(partitions * batches) {
				must(t, producer.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: new(topic), Partition: i % partitions}}, nil))
			}
			for deadline := time.Now().Add(patience / 2); d.held.Load() < c.want && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond) // This gives any more the time to come.
			if held := d.held.Load(); held != c.want {
				t.Fatalf("%d requests are in flight, want %d", held, c.want)
			}
			release()
			must(t, producer.CommitTransaction(t.Context()))
			if sent := d.held.Load(); sent != partitions*batches {
				t.Errorf("%d batches took %d requests", partitions*batches, sent)
			}
		})
	}
}
