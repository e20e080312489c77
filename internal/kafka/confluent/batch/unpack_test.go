//go:build linux && !dynamic

package batch_test

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/kafka-dedup/internal/kafka/confluent/batch"
)

const (
	topic = "packed"
	// idle is a partition without records. Its fetches show that librdkafka
	// has had the chance to fetch more of the others.
	idle       = 2
	shareBytes = 256 << 10
	patience   = time.Minute
)

// rig is a real librdkafka on a broker that notes how far it has asked. That
// is how much it has unpacked.
type rig struct {
	t        *testing.T
	brokers  string
	consumer *kafka.Consumer
	pace     batch.Pace

	mutex    sync.Mutex
	asked    [idle + 1]int64
	requests int
	fetches  []fetch
	// stride is the most records that one fetch has brought.
	stride atomic.Int64
}

// fetch is a request's wait, and the offset that it asks of partition 0, or -1.
type fetch struct {
	wait   time.Duration
	offset int64
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig { return newPacedRig(t, batch.Pace{}) }

func newPacedRig(t *testing.T, pace batch.Pace) *rig {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(idle+1, topic),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": "100000000"}))
	must(t, err)
	t.Cleanup(broker.Close)
	r := &rig{t: t, brokers: broker.ListenAddrs()[0], pace: pace}
	broker.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.requests++
		seen := fetch{time.Duration(request.(*kmsg.FetchRequest).MaxWaitMillis) * time.Millisecond, -1}
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			for _, partition := range topic.Partitions {
				r.stride.Store(max(r.stride.Load(), partition.FetchOffset-r.asked[partition.Partition]))
				r.asked[partition.Partition] = partition.FetchOffset
				if partition.Partition == 0 {
					seen.offset = partition.FetchOffset
				}
			}
		}
		r.fetches = append(r.fetches, seen)
		return nil, nil, false
	})
	r.consumer, err = kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": r.brokers, "group.id": "none", "log_level": 4, "enable.auto.commit": false, "queued.max.messages.kbytes": 64,
		"queued.min.messages": 1000, "fetch.wait.max.ms": 1, "fetch.queue.backoff.ms": 1, "fetch.error.backoff.ms": 1,
		"enable.partition.eof": true,
	})
	must(t, err)
	t.Cleanup(func() { must(t, r.consumer.Close()) })
	r.open(idle)
	return r
}

// produce writes batches of numbered records, which fill completes.
func (r *rig) produce(partition int32, codec kgo.CompressionCodec, batches, each int, fill func(*kgo.Record)) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(),
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(50<<20))
	must(r.t, err)
	defer client.Close()
	for i := range batches * each {
		record := &kgo.Record{Topic: topic, Partition: partition, Value: []byte(strconv.Itoa(i))}
		fill(record)
		client.Produce(r.t.Context(), record, func(_ *kgo.Record, err error) {
			if err != nil {
				r.t.Error(err)
			}
		})
		if (i+1)%each == 0 {
			must(r.t, client.Flush(r.t.Context()))
		}
	}
}

// sender returns a function that writes one record to partition 0.
func (r *rig) sender() func(*kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return func(record *kgo.Record) {
		if err := client.ProduceSync(r.t.Context(), record).FirstErr(); err != nil {
			r.t.Error(err)
		}
	}
}

func (r *rig) open(partition int32) *batch.Source {
	source, err := batch.NewSource(r.consumer, topic, partition, batch.Fetching{UnpackBytes: shareBytes, Pace: r.pace})
	must(r.t, err)
	r.t.Cleanup(source.Close)
	must(r.t, r.consumer.IncrementalAssign([]kafka.TopicPartition{{Topic: new(topic), Partition: partition}}))
	_, err = r.consumer.GetMetadata(new(topic), false, int(patience.Milliseconds()))
	must(r.t, err)
	return source
}

// settle waits for some more fetches, and returns how far they have come.
func (r *rig) settle() (asked [idle + 1]int64) {
	for first, deadline := -1, time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		r.mutex.Lock()
		asked, requests := r.asked, r.requests
		r.mutex.Unlock()
		if first < 0 {
			first = requests
		} else if requests > first+20 {
			return asked
		}
	}
	r.t.Fatal("librdkafka has stopped fetching")
	return asked
}

// expect reads the records from one offset up to another, each once and in order.
func (r *rig) expect(source *batch.Source, from, to int64, fill func(*kgo.Record)) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); from < to; {
		records, _, err := source.Read(int(to-from), 100*time.Millisecond)
		must(r.t, err)
		for _, got := range records {
			want := &kgo.Record{Value: []byte(strconv.FormatInt(from, 10))}
			if fill(want); got.Offset != from || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
				r.t.Fatalf("offset %d with a value of %d bytes stands in the place of %d", got.Offset, len(got.Value), from)
			}
			from++
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("offset %d never came", from)
		}
	}
}

var padding = make([]byte, 10_000)

func inValue(record *kgo.Record) { record.Value = append(record.Value, padding...) }

func TestAFetchUnpacksOnlyItsShare(t *testing.T) {
	for name, c := range map[string]struct {
		codec      kgo.CompressionCodec
		each, most int64
		fill       func(*kgo.Record)
	}{
		"zstd":   {kgo.ZstdCompression(), 10, 40, inValue},
		"gzip":   {kgo.GzipCompression(), 10, 40, inValue},
		"lz4":    {kgo.Lz4Compression(), 10, 40, inValue},
		"snappy": {kgo.SnappyCompression(), 10, 40, inValue},
		"keys":   {kgo.ZstdCompression(), 10, 40, func(r *kgo.Record) { r.Key = padding }},
		"headers": {kgo.ZstdCompression(), 10, 40, func(r *kgo.Record) {
			r.Headers = []kgo.RecordHeader{{Key: "padding", Value: padding}}
		}},
		"tiny records": {kgo.NoCompression(), 200, 1600, func(*kgo.Record) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const batches = 15
			r := newRig(t)
			r.produce(0, c.codec, batches, int(c.each), c.fill)
			source := r.open(0)
			r.expect(source, 0, 1, c.fill)
			for next := int64(1); next < batches*c.each; next += c.each {
				if ahead := r.settle()[0] - next; ahead > c.most {
					t.Fatalf("%d records were unpacked ahead of offset %d", ahead, next)
				}
				r.expect(source, next, min(next+c.each, batches*c.each), c.fill)
			}
			if end := r.settle()[0]; end != batches*c.each || r.stride.Load() > c.most {
				t.Errorf("one fetch unpacked %d records, and the last asked for offset %d", r.stride.Load(), end)
			}
		})
	}
}

func TestOtherPartitionsWaitWhileAHugeBatchIsUnpacked(t *testing.T) {
	const records = 3000
	r := newRig(t)
	r.produce(0, kgo.ZstdCompression(), 1, records, inValue)
	r.produce(1, kgo.ZstdCompression(), 1, records, inValue)
	first := r.open(0)
	r.expect(first, 0, 1, inValue)
	second := r.open(1)
	for range 5 {
		r.settle()
		if early, _, err := second.Read(1, 0); len(early) > 0 || err != nil {
			t.Fatalf("both batches were in memory at once (%v)", err)
		}
	}
	r.expect(first, 1, records, inValue)
	_, _, err := first.Read(1, 0) // This says that the last records are done with.
	must(t, err)
	r.expect(second, 0, records, inValue)
}
