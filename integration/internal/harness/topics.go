package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CreateTopic creates a topic with as many partitions as the input and
// settings such as "retention.ms=-1", and waits until it is served.
func (p *Pipeline) CreateTopic(topic string, settings ...string) {
	p.t.Helper()
	config := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		config[name] = &value
	}
	_, err := p.Broker.Admin.CreateTopic(Context(p.t), p.Partitions, -1, config, topic)
	Must(p.t, err)
	p.Ends(topic)
}

// DeleteTopic deletes a topic and waits until it is gone. Deleting the input
// also clears Sent.
func (p *Pipeline) DeleteTopic(topic string) {
	p.t.Helper()
	ctx := Context(p.t)
	_, err := p.Broker.Admin.DeleteTopic(ctx, topic)
	Must(p.t, err)
	Eventually(p.t, func() error {
		topics, err := p.Broker.Admin.ListTopics(ctx, topic)
		if err == nil && !errors.Is(topics[topic].Err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %s still exists", topic)
		}
		return err
	})
	if topic == p.Input {
		// A client holds on to the id of a topic that it has written to.
		*p.history = history{producer: p.Broker.Client(p.t)}
	}
}

// Grow gives topics more partitions, and waits until they are served. It leaves
// Partitions as it is.
func (p *Pipeline) Grow(partitions int, topics ...string) {
	p.t.Helper()
	responses, err := p.Broker.Admin.UpdatePartitions(Context(p.t), partitions, topics...)
	Must(p.t, err, responses.Error())
	for _, topic := range topics {
		Eventually(p.t, func() error {
			if served := len(p.Ends(topic)); served < partitions {
				return fmt.Errorf("topic %s has %d partitions, want %d", topic, served, partitions)
			}
			return nil
		})
	}
}

// DeleteRecords deletes a partition's records below an offset, as retention does.
func (p *Pipeline) DeleteRecords(topic string, partition int32, below int64) {
	p.t.Helper()
	responses, err := p.Broker.Admin.DeleteRecords(Context(p.t), oneOffset(topic, partition, below))
	Must(p.t, err, responses.Error())
}

// Empty deletes all records of some topics.
func (p *Pipeline) Empty(topics ...string) {
	p.t.Helper()
	for _, topic := range topics {
		for partition, end := range p.Ends(topic) {
			p.DeleteRecords(topic, int32(partition), end)
		}
	}
}

// Config returns a topic's settings.
func (p *Pipeline) Config(topic string) map[string]string {
	p.t.Helper()
	resources, err := p.Broker.Admin.DescribeTopicConfigs(Context(p.t), topic)
	Must(p.t, err)
	Must(p.t, resources[0].Err)
	config := map[string]string{}
	for _, entry := range resources[0].Configs {
		config[entry.Key] = entry.MaybeValue()
	}
	return config
}

// SetConfig changes a topic's setting, and waits until the broker has it.
func (p *Pipeline) SetConfig(topic, name, value string) {
	p.t.Helper()
	responses, err := p.Broker.Admin.AlterTopicConfigs(Context(p.t), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	Must(p.t, err)
	Must(p.t, responses[0].Err)
	Eventually(p.t, func() error {
		if now := p.Config(topic)[name]; now != value {
			return fmt.Errorf("%s of topic %s is %s, want %s", name, topic, now, value)
		}
		return nil
	})
}

// Ends returns each partition's high watermark, once the topic exists.
func (p *Pipeline) Ends(topic string) []int64 {
	p.t.Helper()
	return p.list(topic, p.Broker.Admin.ListEndOffsets)
}

// Starts returns each partition's first offset, once the topic exists.
func (p *Pipeline) Starts(topic string) []int64 {
	p.t.Helper()
	return p.list(topic, p.Broker.Admin.ListStartOffsets)
}

func (p *Pipeline) list(topic string, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (offsets []int64) {
	p.t.Helper()
	ctx := Context(p.t)
	Eventually(p.t, func() error {
		listed, err := list(ctx, topic)
		if err := errors.Join(err, listed.Error()); err != nil || len(listed[topic]) == 0 {
			return errors.Join(fmt.Errorf("topic %s has no offsets", topic), err)
		}
		offsets = make([]int64, len(listed[topic]))
		for partition, entry := range listed[topic] {
			offsets[partition] = entry.Offset
		}
		return nil
	})
	return offsets
}

func oneOffset(topic string, partition int32, offset int64) kadm.Offsets {
	return kadm.Offsets{topic: {partition: {Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1}}}
}

// Read returns what a read_committed reader gets from a topic, by partition
// and then by offset. It waits for the transactions that are open to end.
func (p *Pipeline) Read(topic string) []*kgo.Record {
	p.t.Helper()
	return p.read(topic, kgo.ReadCommitted())
}

// ReadAll is Read for a read_uncommitted reader.
func (p *Pipeline) ReadAll(topic string) []*kgo.Record {
	p.t.Helper()
	return p.read(topic, kgo.ReadUncommitted())
}

// Aborted counts the aborted records in each partition of a topic that nobody is writing to.
func (p *Pipeline) Aborted(topic string) []int {
	p.t.Helper()
	counts := make([]int, p.Partitions)
	for _, record := range p.Read(topic) {
		counts[record.Partition]--
	}
	for _, record := range p.ReadAll(topic) {
		counts[record.Partition]++
	}
	return counts
}

func (p *Pipeline) read(topic string, isolation kgo.IsolationLevel) []*kgo.Record {
	p.t.Helper()
	ends := p.Ends(topic)
	unread := map[int32]kgo.Offset{}
	for partition, start := range p.Starts(topic) {
		if start < ends[partition] {
			unread[int32(partition)] = kgo.NewOffset().At(start)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	// Markers are kept to see the end, which is often one.
	client := p.Broker.Client(p.t, kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}))
	defer client.Close()
	var records []*kgo.Record
	ctx, done := Context(p.t), map[int32]bool{}
	for len(done) < len(unread) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			p.t.Fatalf("reading topic %s up to %v, with partitions %v done: %v", topic, ends, done, err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if record.Offset >= ends[record.Partition]-1 {
				done[record.Partition] = true
			}
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
		})
	}
	slices.SortStableFunc(records, ByPosition)
	return records
}

// ByPosition orders records by partition and then by offset.
func ByPosition(a, b *kgo.Record) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}
