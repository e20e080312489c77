package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// fixture is a topic, and a group of the same name.
type fixture struct {
	*testing.T
	topic   string
	config  consumer.Config
	log     *journal[string]
	offsets *kafka.Consumer
}

// parallel returns a fixture for a test that runs beside the others.
func parallel(t *testing.T, partitions int) *fixture {
	t.Parallel()
	return newFixture(t, partitions)
}

func newFixture(t *testing.T, partitions int) *fixture {
	f := &fixture{T: t, topic: fmt.Sprint("topic-", fixtures.Add(1)), log: &journal[string]{}}
	f.config = consumer.Config{
		Brokers: cluster.Brokers(), Group: f.topic, Topics: []string{f.topic},
		Kafka: map[string]string{"heartbeat.interval.ms": "300"},
		Log:   slog.New(slog.NewTextHandler(logWriter{f.log}, nil)),
	}
	f.create(f.topic, partitions, nil)
	t.Cleanup(func() {
		if lines := f.log.all(); t.Failed() {
			t.Log(strings.Join(lines[max(len(lines)-30, 0):], ""))
		}
	})
	return f
}

type logWriter struct{ lines *journal[string] }

func (w logWriter) Write(line []byte) (int, error) {
	w.lines.add(string(line))
	return len(line), nil
}

func (f *fixture) awaitLog(text string) {
	f.Helper()
	expect.Eventually(f, "the log to say "+text, func() bool { return strings.Contains(strings.Join(f.log.all(), ""), text) })
}

func (f *fixture) create(topic string, partitions int, settings map[string]string) {
	f.Helper()
	results, err := admin.CreateTopics(f.Context(), []kafka.TopicSpecification{{Topic: topic, NumPartitions: partitions, Config: settings}})
	expect.NoError(f, err)
	if results[0].Error.Code() != kafka.ErrNoError {
		f.Fatal(results[0].Error)
	}
	expect.Eventually(f, "the topic to be served", func() bool {
		metadata, err := producer.GetMetadata(&topic, false, 5000)
		return err == nil && len(metadata.Topics[topic].Partitions) == partitions
	})
}

func (f *fixture) partition(number int32) consumer.TopicPartition {
	return consumer.TopicPartition{Topic: f.topic, Partition: number}
}

// pin makes the fixture's consumers read fixed partitions.
func (f *fixture) pin(numbers ...int32) {
	f.config.Topics = nil
	for _, number := range numbers {
		f.config.Partitions = append(f.config.Partitions, f.partition(number))
	}
}

func (f *fixture) message(partition int32, key, value string) *kafka.Message {
	return &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &f.topic, Partition: partition}, Key: []byte(key), Value: []byte(value)}
}

func (f *fixture) send(through *kafka.Producer, messages ...*kafka.Message) {
	f.Helper()
	reports := make(chan kafka.Event, len(messages))
	for _, message := range messages {
		expect.NoError(f, through.Produce(message, reports))
	}
	for range messages {
		expect.NoError(f, (<-reports).(*kafka.Message).TopicPartition.Error)
	}
}

// fill adds records of 100 bytes to a partition, with keys that go round.
func (f *fixture) fill(partition int32, count, keys int) {
	f.Helper()
	messages := make([]*kafka.Message, count)
	for i := range messages {
		key := strconv.Itoa(i % keys)
		messages[i] = f.message(partition, key, strings.Repeat("v", 100-len(key)))
	}
	f.send(producer, messages...)
}

// committed is negative if the group has no offset for the partition.
func (f *fixture) committed(partition int32) (offset int64) {
	f.Helper()
	expect.Eventually(f, "the group's offsets", func() bool {
		found, err := f.outsider().Committed(f.at(partition, kafka.OffsetInvalid), 5000)
		if err != nil {
			return false
		}
		offset = int64(found[0].Offset)
		return found[0].Error == nil
	})
	return offset
}

// outsider reads and sets the group's offsets without joining it. The admin
// client would crash on a NOT_COORDINATOR answer (librdkafka#5040).
func (f *fixture) outsider() *kafka.Consumer {
	if f.offsets == nil {
		var err error
		f.offsets, err = kafka.NewConsumer(&kafka.ConfigMap{
			"bootstrap.servers": cluster.Brokers(), "group.id": f.config.Group, "enable.auto.commit": false, "log_level": 0,
		})
		expect.NoError(f, err)
		f.Cleanup(func() { _ = f.offsets.Close() })
	}
	return f.offsets
}

func (f *fixture) at(partition int32, offset kafka.Offset) []kafka.TopicPartition {
	return []kafka.TopicPartition{{Topic: &f.topic, Partition: partition, Offset: offset}}
}

func (f *fixture) awaitCommitted(partition int32, offset int64) {
	f.Helper()
	expect.Eventually(f, fmt.Sprint("a commit of offset ", offset), func() bool { return f.committed(partition) == offset })
}

// run is a consumer in the background.
type run struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func (f *fixture) start(consume func(context.Context) error) *run {
	ctx, cancel := context.WithCancel(f.Context())
	r := &run{t: f.T, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.err = consume(ctx)
	}()
	f.Cleanup(func() {
		if err := r.wait(); f.Failed() {
			f.Log("a run ended with", err)
		}
	})
	return r
}

func (f *fixture) pool(pool consumer.Pool, handler consumer.Handler) *run {
	config := f.config
	return f.start(func(ctx context.Context) error { return pool.Run(ctx, config, handler) })
}

func (f *fixture) batches(batches consumer.Batches, handler consumer.BatchHandler) *run {
	config := f.config
	return f.start(func(ctx context.Context) error { return batches.Run(ctx, config, handler) })
}

// read runs a consumer until it has handled count records.
func (f *fixture) read(count int) []consumer.Record {
	f.Helper()
	var records journal[consumer.Record]
	config := f.config
	r := f.start(func(ctx context.Context) error { return consumer.Run(ctx, config, records.handle) })
	records.await(f, count)
	r.stop()
	return records.all()
}

func (r *run) wait() error {
	r.t.Helper()
	receive(r.t, r.ended)
	return r.err
}

func (r *run) stop() {
	r.t.Helper()
	r.cancel()
	expect.NoError(r.t, r.wait())
}

func receive[T any](t testing.TB, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(expect.Patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func offsetsOf(records []consumer.Record) (offsets []int64) {
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}
