package confluent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent/batch"
	"example.com/kafka-dedup/offsets"
)

type reader struct {
	client   *Client
	consumer *ckafka.Consumer
	source   *batch.Source
	at       ckafka.TopicPartition
	next     int64
	release  func()
}

// assigning is held while a reader starts or ends. Those calls wait for
// librdkafka's main thread, and Go would start a thread for each one that waits.
var assigning sync.Mutex

// Follow implements kafka.Cluster.
func (c *Client) Follow(partition int32, from int64) (kafka.Reader, error) {
	narrow, err := c.narrow()
	if err != nil {
		return nil, err
	}
	r, err := c.follow(narrow, c.buffers.FetchBytes, partition, from, func() {})
	if err != nil {
		return nil, err
	}
	// One answer serves all partitions, and librdkafka keeps it up to date. The
	// request may have to wait behind a fetch, so the caller does not wait for it.
	// Further topics are left to librdkafka, which asks about them together.
	if r.source.First() {
		c.pending.Go(r.findLeaders)
	}
	if c.buffers.WidePartitions == 0 {
		return r, nil
	}
	lanes := &laneReader{narrow: narrow}
	lanes.current.Store(r)
	return lanes, nil
}

// follow reads the input through a consumer that has bytes for each partition.
func (c *Client) follow(consumer *ckafka.Consumer, bytes int64, partition int32, from int64, release func()) (*reader, error) {
	return c.newReader(consumer, batch.Fetching{UnpackBytes: c.unpackBytes(bytes), Pace: c.pace(bytes)}, c.options.Input, partition, from, release)
}

// Scan implements kafka.Cluster, with a consumer of its own.
func (c *Client) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	return c.scan("read_committed", topic, partition, from)
}

// ScanAll is Scan that also yields the records of aborted and open transactions.
func (c *Client) ScanAll(topic string, partition int32, from int64) (kafka.Reader, error) {
	return c.scan("read_uncommitted", topic, partition, from)
}

func (c *Client) scan(isolation, topic string, partition int32, from int64) (kafka.Reader, error) {
	consumer, err := ckafka.NewConsumer(c.nonMemberConfig(isolation, fetchDefaults(c.buffers.ScanBytes, 10*time.Millisecond)))
	if err != nil {
		return nil, err
	}
	ctx, release := context.WithCancel(context.Background())
	c.pending.Go(func() {
		c.poll(ctx, consumer)
		_ = consumer.Close() // It has no group to leave and nothing to commit.
	})
	r, err := c.newReader(consumer, batch.Fetching{UnpackBytes: c.unpackBytes(c.buffers.ScanBytes)}, topic, partition, from, release)
	if err != nil {
		return nil, err
	}
	r.findLeaders()
	return r, nil
}

// newReader calls release when the consumer is no longer needed.
func (c *Client) newReader(consumer *ckafka.Consumer, fetching batch.Fetching, topic string, partition int32, from int64, release func()) (*reader, error) {
	assigning.Lock()
	defer assigning.Unlock()
	source, err := batch.NewSource(consumer, topic, partition, fetching)
	if err != nil {
		release()
		return nil, err
	}
	r := &reader{c, consumer, source, ckafka.TopicPartition{Topic: &topic, Partition: partition, Offset: ckafka.Offset(from)}, from, release}
	if err := consumer.IncrementalAssign([]ckafka.TopicPartition{r.at}); err != nil {
		r.unassign()
		return nil, classify("starting to read topic "+topic, err)
	}
	return r, nil
}

// findLeaders asks for the topic's leaders. Left alone, librdkafka does that only
// once a second. If the request fails, reading merely starts that much later.
func (r *reader) findLeaders() { _, _ = r.consumer.GetMetadata(r.at.Topic, false, 250) }

func (r *reader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	records, end, err := r.source.Read(limit, wait)
	if bad, is := errors.AsType[*batch.Unreadable](err); is && bad.Offset > r.next {
		// Markers or aborted records come first. Let the caller advance past them,
		// so that its position is the bad record when the next read fails.
		end = bad.Offset
	} else if is {
		return kafka.Batch{}, r.stop(bad)
	} else if err != nil {
		r.client.topics.outdate(*r.at.Topic) // It may have been deleted.
		return kafka.Batch{}, fmt.Errorf("reading topic %s at offset %d: %w", *r.at.Topic, r.next, needing(err, kafka.OnTopic(kafka.Read, *r.at.Topic)))
	}
	if len(records) > 0 {
		r.next = max(r.next, records[len(records)-1].Offset+1)
	}
	r.next = max(r.next, end)
	return kafka.Batch{Records: records, Next: r.next, End: r.source.High()}, nil
}

// Interrupt makes the Read that waits now, or else the next one, return at once
// with whatever there is. Any goroutine may call it, also after Close.
func (r *reader) Interrupt() { r.source.Interrupt() }

// stop names the limit that a record exceeds, and what to do about it.
func (r *reader) stop(bad *batch.Unreadable) *offsets.Stop {
	const setting, defaultBytes = "receive.message.max.bytes", 100_000_000
	where := fmt.Sprintf("offset %d of topic %s, partition %d,", bad.Offset, *r.at.Topic, r.at.Partition)
	stop := &offsets.Stop{Cause: offsets.InputUnreadable}
	if bad.Batch != nil {
		stop.Cause = offsets.BatchTooLarge
		// Where a batch does not give its size, librdkafka tries buffers that
		// triple in size, and gives up at the first that is over the limit.
		stop.Detail = fmt.Sprintf("the batch at %s cannot be unpacked. With zstd, that means that it needs a buffer of more than %s (%d), "+
			"which a batch of a third of that size can (%v)", where, setting, r.client.number(setting, defaultBytes), bad.Batch)
		stop.WayOut = "start again with the Kafka setting " + setting + "=2000000000, and with memory for the whole batch on top of the memory budget; " +
			"have the producer send smaller batches"
		return stop
	}
	stop.Detail = fmt.Sprintf("the record at %s has more than %d headers, which is the most that librdkafka reads", where, batch.MaxHeaders)
	stop.WayOut = "copy the record with another Kafka client if you need it, then run `dedup resolve` to skip it"
	if *r.at.Topic != r.client.options.Input {
		stop.WayOut = "restore a backup that was made after the record, or delete the topic's records up to and including it, " +
			"so that their ids are read from the input instead"
	}
	return stop
}

// Close unassigns the partition, which makes librdkafka discard what it has
// fetched, so a later reader sees nothing of this one's.
func (r *reader) Close() {
	assigning.Lock()
	defer assigning.Unlock()
	r.unassign()
}

func (r *reader) unassign() {
	// If this fails the partition stays assigned, and no later reader starts.
	_ = r.consumer.IncrementalUnassign([]ckafka.TopicPartition{r.at})
	r.source.Close()
	r.release()
}
