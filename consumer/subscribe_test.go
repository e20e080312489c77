package consumer_test

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func ignore(context.Context, consumer.Record) error { return nil }

func (f *fixture) failure() error {
	f.Helper()
	return f.pool(consumer.Pool{}, ignore).wait()
}

func TestBuildsWithoutRocksDB(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "list", "-deps", "./...", "../examples/mailer", "../examples/ledger", "../examples/pool").Output()
	expect.NoError(t, err)
	if imports := string(output); strings.Contains(imports, "rocks") || !strings.Contains(imports, "confluent-kafka-go") {
		t.Fatalf("the imports are:\n%s", imports)
	}
}

// It runs alone, to count goroutines.
func TestSubscribesAgainAndLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(0, 3, 1)
	expect.Equal(t, "the first run", offsetsOf(f.read(3)), []int64{0, 1, 2})
	f.fill(0, 2, 1)
	expect.Equal(t, "the second run", offsetsOf(f.read(2)), []int64{3, 4})
	f.pool(consumer.Pool{DeadLetterTopic: "unused"}, ignore).stop()
	expect.Eventually(t, "the library's goroutines to end", func() bool {
		stacks := make([]byte, 1<<20)
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "kafka-dedup/consumer.")
	})
}

func TestReadsSeveralTopicsUnchanged(t *testing.T) {
	f, other := parallel(t, 1), newFixture(t, 2)
	message := f.message(0, "", "")
	message.Value, message.Timestamp = nil, time.Now().Add(-time.Minute)
	message.Headers = []kafka.Header{{Key: "a", Value: []byte("1")}, {Key: "a"}}
	f.send(producer, message)
	other.fill(1, 1, 1)
	f.config.Topics = []string{f.topic, other.topic}
	found := map[consumer.TopicPartition]consumer.Record{}
	for _, record := range f.read(2) {
		found[record.TopicPartition] = record
	}
	want := consumer.Record{TopicPartition: f.partition(0), Group: f.config.Group, Record: stream.Record{
		Key: []byte{}, TimestampMs: message.Timestamp.UnixMilli(),
		Headers: []stream.Header{{Name: []byte("a"), Value: []byte("1")}, {Name: []byte("a")}},
	}}
	expect.Equal(t, "the record", found[f.partition(0)], want)
	expect.Equal(t, "the other topic's key", string(found[other.partition(1)].Key), "0")
}

func TestSkipsAbortedRecordsAndCommitsPastMarkers(t *testing.T) {
	f := parallel(t, 1)
	writer, err := newProducer(kafka.ConfigMap{"transactional.id": f.topic})
	expect.NoError(t, err)
	defer writer.Close()
	expect.NoError(t, writer.InitTransactions(t.Context()))
	for _, end := range []func(context.Context) error{writer.AbortTransaction, writer.CommitTransaction, writer.AbortTransaction} {
		expect.NoError(t, writer.BeginTransaction())
		f.send(writer, f.message(0, "k", "v"))
		expect.NoError(t, end(t.Context()))
	}
	var records journal[consumer.Record]
	r := f.batches(consumer.Batches{}, func(ctx context.Context, batch *consumer.Batch) error {
		for _, record := range batch.Records {
			records.add(record)
		}
		return batch.Commit(ctx)
	})
	records.await(t, 1)
	f.fill(0, 1, 1)
	f.awaitCommitted(0, 7)
	expect.NoError(t, writer.BeginTransaction())
	f.send(writer, f.message(0, "k", "v"))
	expect.NoError(t, writer.AbortTransaction(t.Context()))
	f.awaitCommitted(0, 9)
	r.stop()
	expect.Equal(t, "the offsets", offsetsOf(records.all()), []int64{2, 6})
}

func TestCallerKeepsTheOffsetsOfAssignedPartitions(t *testing.T) {
	f := parallel(t, 2)
	f.fill(0, 5, 1)
	f.fill(1, 1, 1)
	var revoked consumer.Offsets
	f.config.OnAssign = func(context.Context, []consumer.TopicPartition) (consumer.Offsets, error) {
		return consumer.Offsets{f.partition(0): 3}, nil
	}
	f.config.OnRevoke = func(confirmed consumer.Offsets, _ bool) { revoked = confirmed }
	expect.Equal(t, "records", len(f.read(3)), 3)
	expect.Equal(t, "the revoked offsets", revoked, consumer.Offsets{f.partition(0): 5, f.partition(1): 1})
	expect.Equal(t, "Kafka has an offset", max(f.committed(0), f.committed(1)) >= 0, false)
}

func TestFixedPartitionsWithOffsetsInKafka(t *testing.T) {
	f := parallel(t, 2)
	f.pin(1)
	f.fill(0, 9, 1)
	for _, want := range [][]int64{{0, 1}, {2, 3}} {
		f.fill(1, 2, 1)
		expect.Equal(t, "the offsets", offsetsOf(f.read(2)), want)
	}
	expect.Equal(t, "the other partition has an offset", f.committed(0) >= 0, false)
}

func TestFixedPartitionsFromGivenOffsets(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 5, 1)
	f.config.Topics, f.config.Offsets = nil, consumer.Offsets{f.partition(0): 3}
	expect.Equal(t, "the offsets", offsetsOf(f.read(2)), []int64{3, 4})
	expect.Equal(t, "Kafka has an offset", f.committed(0) >= 0, false)

	f.config.Offsets[f.partition(0)] = 6
	expect.Error(t, f.failure(), "does not reach offset 6")
}

func TestDeletedRecordsAreReported(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 5, 1)
	_, err := admin.DeleteRecords(t.Context(), f.at(0, 3))
	expect.NoError(t, err)
	f.config.Topics, f.config.Offsets = nil, consumer.Offsets{f.partition(0): 1}
	expect.Equal(t, "the offsets", offsetsOf(f.read(2)), []int64{3, 4})
	f.awaitLog("Offset out of range")

	f.config.Kafka["auto.offset.reset"] = "error"
	expect.Error(t, f.failure(), "Offset out of range")
}

func TestStartsAtTheEnd(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 3, 1)
	f.config.StartAtEnd = true
	r := f.pool(consumer.Pool{}, func(context.Context, consumer.Record) error { return consumer.Permanent(errors.New("an old record")) })
	f.awaitCommitted(0, 3)
	r.stop()
	f.fill(0, 1, 1)
	expect.Equal(t, "the offsets", offsetsOf(f.read(1)), []int64{3})
}

func TestWaitsForAMissingTopic(t *testing.T) {
	f := parallel(t, 1)
	f.topic += "-late"
	f.config.Topics, f.config.Kafka["topic.metadata.refresh.interval.ms"] = []string{f.topic}, "500"
	var records journal[consumer.Record]
	r := f.pool(consumer.Pool{}, records.handle)
	f.awaitLog("Unknown topic")
	f.create(f.topic, 1, nil)
	f.fill(0, 1, 1)
	records.await(t, 1)
	r.stop()
}

func TestFailedOnAssignEndsTheRun(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 1, 1)
	f.config.OnAssign = func(context.Context, []consumer.TopicPartition) (consumer.Offsets, error) { panic("no database") }
	var records journal[consumer.Record]
	expect.Error(t, f.pool(consumer.Pool{}, records.handle).wait(), "OnAssign: panic: no database")
	expect.Equal(t, "records", len(records.all()), 0)
}

func TestRefusedLoginIsFatal(t *testing.T) {
	f := parallel(t, 1)
	f.fill(0, 1, 1)
	f.config.Brokers = loginAddress
	f.config.Kafka = map[string]string{"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "ada", "sasl.password": "right"}
	f.read(1)
	f.config.Kafka["sasl.password"] = "wrong"
	expect.Error(t, f.failure(), "Invalid username or password")
	f.pin(0)
	expect.Error(t, f.failure(), "Invalid username or password")
}

func TestRefusesBadOptions(t *testing.T) {
	t.Parallel()
	type config = consumer.Config
	one := consumer.TopicPartition{Topic: "t"}
	setting := func(name, value string) func(*config) {
		return func(c *config) { c.Kafka = map[string]string{name: value} }
	}
	valid := config{Brokers: cluster.Brokers(), Group: "g", Topics: []string{"t"}}
	for text, change := range map[string]func(*config){
		"Config.Brokers is empty":  func(c *config) { c.Brokers = " " },
		"Config.Group is empty":    func(c *config) { c.Group = "" },
		"exactly one of":           func(c *config) { c.Offsets = consumer.Offsets{one: 0} },
		`"a, b" is not a topic`:    func(c *config) { c.Topics = []string{"a, b"} },
		"t/0 is negative or given": func(c *config) { c.Topics, c.Partitions = nil, []consumer.TopicPartition{one, one} },
		"Config.MaxWait is -1s":    func(c *config) { c.MaxWait = -time.Second },
		"the group waits only 5m":  func(c *config) { c.DrainTimeout = time.Hour },
		"only confirmed records":   setting("enable.auto.commit", "true"),
		"use Config.StartAtEnd":    setting("auto.offset.reset", "latest"),
		"no.such.setting":          setting("no.such.setting", "1"),
	} {
		changed := valid
		change(&changed)
		expect.Error(t, consumer.Run(t.Context(), changed, ignore), text)
	}
	for text, pool := range map[string]consumer.Pool{
		"Pool.Workers is -1": {Workers: -1}, "Pool.Order is 3": {Order: 3},
		"round for ever": {DeadLetterTopic: "t"}, "is not a topic": {DeadLetterTopic: "a b"},
	} {
		expect.Error(t, pool.Run(t.Context(), valid, ignore), text)
	}
	expect.Error(t, consumer.Run(t.Context(), valid, nil), "handler is nil")
	expect.Error(t, consumer.Batches{}.Run(t.Context(), valid, nil), "handler is nil")
	expect.NoError(t, consumer.Permanent(nil))
}
