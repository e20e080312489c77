//go:build linux && !dynamic

package batch_test

import (
	"encoding/binary"
	"encoding/json"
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
	open   func()
	opened chan struct{}
	// held counts their batches.
	requests, held atomic.Int32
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
				d.requests.Add(1)
				d.held.Add(batchesIn(request))
			}
			requests <- request
		}
	}()
	go func() {
		defer inner.Close()
		for request := range requests {
			if produces(request) {
				<-d.opened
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

func batchesIn(frame []byte) (count int32) {
	const clientAt = 12
	request := kmsg.ProduceRequest{Version: int16(binary.BigEndian.Uint16(frame[6:]))}
	body := frame[clientAt+2+int(binary.BigEndian.Uint16(frame[clientAt:]))+1:]
	_ = request.ReadFrom(body) // A failure shows in the count.
	for _, topic := range request.Topics {
		count += int32(len(topic.Partitions))
	}
	return count
}

const dammedPartitions, dammedBatches = 12, 8

// dammed returns a producer whose open transaction has batches for many
// partitions, once so many requests are held.
func dammed(t *testing.T, settings kafka.ConfigMap, held int32) (*kafka.Producer, *dam) {
	d := &dam{opened: make(chan struct{})}
	d.open = sync.OnceFunc(func() { close(d.opened) })
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(dammedPartitions, topic),
		kfake.ListenFn(func(network, address string) (_ net.Listener, err error) {
			d.Listener, err = net.Listen(network, address)
			return d, err
		}))
	must(t, err)
	t.Cleanup(broker.Close)
	config := kafka.ConfigMap{
		"bootstrap.servers": broker.ListenAddrs()[0], "transactional.id": "one", "log_level": 3,
		"batch.num.messages": 1, "linger.ms": 0, "go.delivery.reports": false,
	}
	maps.Copy(config, settings)
	producer, err := kafka.NewProducer(&config)
	must(t, err)
	t.Cleanup(producer.Close)
	t.Cleanup(d.open)
	must(t, producer.InitTransactions(t.Context()))
	_, err = producer.GetMetadata(new(topic), false, int(patience.Milliseconds()))
	must(t, err)
	must(t, producer.BeginTransaction())
	for i := range int32(dammedPartitions * dammedBatches) {
		must(t, producer.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: new(topic), Partition: i % dammedPartitions}}, nil))
	}
	for deadline := time.Now().Add(patience / 2); d.held.Load() < held; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d requests are in flight, want %d", d.held.Load(), held)
		}
	}
	return producer, d
}

func TestRequestsInFlightAreLimitedForEachPartition(t *testing.T) {
	for name, c := range map[string]struct {
		settings kafka.ConfigMap
		want     int32
	}{
		"by default":            {nil, dammedPartitions * 5},
		"with the user's limit": {kafka.ConfigMap{"max.in.flight": 3}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			producer, d := dammed(t, c.settings, c.want)
			time.Sleep(100 * time.Millisecond) // This gives any more the time to come.
			if held := d.held.Load(); held != c.want {
				t.Fatalf("%d requests are in flight, want %d", held, c.want)
			}
			d.open()
			must(t, producer.CommitTransaction(t.Context()))
			if sent := d.held.Load(); sent != dammedPartitions*dammedBatches {
				t.Errorf("%d batches were sent as %d", dammedPartitions*dammedBatches, sent)
			}
		})
	}
}

// A slow machine wakes less often, so this cannot fail wrongly.
func TestABatchThatWaitsForAnAnswerDoesNotSpin(t *testing.T) {
	t.Parallel()
	producer, _ := dammed(t, kafka.ConfigMap{"statistics.interval.ms": 100}, dammedPartitions*5)
	for len(producer.Events()) > 0 {
		<-producer.Events()
	}
	sample := func() (ms, wakeups int64) {
		for event := range producer.Events() {
			if stats, is := event.(*kafka.Stats); is {
				var parsed struct {
					Micros  int64 `json:"ts"`
					Brokers map[string]struct{ Wakeups int64 }
				}
				must(t, json.Unmarshal([]byte(stats.String()), &parsed))
				for _, broker := range parsed.Brokers {
					wakeups += broker.Wakeups
				}
				return parsed.Micros / 1000, wakeups
			}
		}
		return 0, 0
	}
	began, before := sample()
	sample()
	if ended, after := sample(); before == 0 || after-before > ended-began+500 {
		t.Errorf("the wake-ups went from %d to %d in %d ms", before, after, ended-began)
	}
}
