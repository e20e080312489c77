package memlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// requestTimeout is how long Committed waits for an open transaction.
const requestTimeout = 10 * time.Second

// Client is one process's view of the log for one pipeline.
type Client struct {
	log         *Log
	name, input string
	byTopic     bool
	// following is guarded by the log's mutex.
	following map[int32]bool
}

var _ kafka.Cluster = (*Client)(nil)

// Client returns a new connection for the pipeline that reads input. Its group
// is name, and its transactional ids are NAME-PARTITION.
func (l *Log) Client(name, input string) *Client {
	return &Client{log: l, name: name, input: input, following: map[int32]bool{}}
}

// ClientByTopic is Client for one input of a pipeline that may have several.
func (l *Log) ClientByTopic(name, input string) *Client {
	c := l.Client(name, input)
	c.byTopic = true
	return c
}

// Topic implements kafka.Cluster.
func (c *Client) Topic(_ context.Context, name string) (kafka.Topic, error) {
	defer c.log.view()()
	t, err := c.log.topic(name)
	if err != nil {
		return kafka.Topic{}, err
	}
	return kafka.Topic{ID: t.id, Partitions: int32(len(t.partitions))}, nil
}

// Config implements kafka.Cluster.
func (c *Client) Config(_ context.Context, name string) (kafka.Config, error) {
	defer c.log.view()()
	t, err := c.log.topic(name)
	if err != nil {
		return nil, err
	}
	return maps.Clone(t.config), nil
}

// Bounds implements kafka.Cluster.
func (c *Client) Bounds(_ context.Context, topic string, partition int32) (offsets.Range, error) {
	return c.log.Bounds(topic, partition)
}

// Undecided implements kafka.Cluster.
func (c *Client) Undecided(_ context.Context, topic string, partitions ...int32) (ranges []offsets.Range, _ error) {
	defer c.log.view()()
	for _, number := range partitions {
		p, err := c.log.partition(address{topic, number})
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, offsets.Range{Start: p.stable(), End: p.end()})
	}
	return ranges, nil
}

// OffsetAt implements kafka.Cluster.
func (c *Client) OffsetAt(_ context.Context, topic string, partition int32, timeMs int64) (int64, error) {
	defer c.log.view()()
	p, err := c.log.partition(address{topic, partition})
	if err != nil {
		return 0, err
	}
	for i := range p.entries {
		if record := &p.entries[i].record; record.TimestampMs >= max(timeMs, 0) {
			return record.Offset, nil
		}
	}
	return -1, nil
}

// Committed implements kafka.Cluster.
func (c *Client) Committed(ctx context.Context, partition int32) (found mark.Commit, err error) {
	entry := c.entry(partition)
	stable := c.log.await(ctx, requestTimeout, func() bool {
		found = c.log.offset(entry)
		return !c.log.pending(entry)
	})
	if !stable {
		return mark.Commit{}, errors.Join(kafka.ErrUnstable, ctx.Err())
	}
	return found.AsRead(c.byTopic), nil
}

// AllCommitted implements kafka.Cluster.
func (c *Client) AllCommitted(ctx context.Context, partitions []int32) (commits map[int32]mark.Commit, err error) {
	commits = map[int32]mark.Commit{}
	for _, partition := range partitions {
		if commits[partition], err = c.Committed(ctx, partition); err != nil {
			return nil, err
		}
	}
	return commits, nil
}

// LastCommit implements kafka.Cluster.
func (c *Client) LastCommit(_ context.Context, partition int32) (mark.Commit, error) {
	return c.log.Offset(c.name, c.input, partition).AsRead(c.byTopic), nil
}

// LastCommits implements kafka.Cluster.
func (c *Client) LastCommits(context.Context) (map[int32]mark.Commit, error) {
	defer c.log.view()()
	commits := map[int32]mark.Commit{}
	for entry, committed := range c.log.groups {
		if entry == c.entry(entry.partition) {
			commits[entry.partition] = committed.AsRead(c.byTopic)
		}
	}
	return commits, nil
}

func (c *Client) entry(partition int32) groupEntry {
	return groupEntry{c.name, address{c.input, partition}}
}

// Follow implements kafka.Cluster.
func (c *Client) Follow(partition int32, from int64) (kafka.Reader, error) {
	defer c.log.view()()
	if c.following[partition] {
		return nil, fmt.Errorf("partition %d is being followed already", partition)
	}
	c.following[partition] = true
	return &reader{log: c.log, at: address{c.input, partition}, next: from, following: c.following}, nil
}

// Scan implements kafka.Cluster.
func (c *Client) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	return &reader{log: c.log, at: address{topic, partition}, next: from}, nil
}

// ScanAll implements kafka.Cluster.
func (c *Client) ScanAll(topic string, partition int32, from int64) (kafka.Reader, error) {
	return &reader{log: c.log, at: address{topic, partition}, next: from, all: true}, nil
}

// reader reads on through a recreated topic without a word, as librdkafka does.
type reader struct {
	log       *Log
	at        address
	next      int64
	all       bool
	records   []stream.Record
	following map[int32]bool
	// interrupted is guarded by the log's mutex.
	interrupted bool
}

func (r *reader) Interrupt() {
	defer r.log.change()()
	r.interrupted = true
}

func (r *reader) Read(limit int, wait time.Duration) (batch kafka.Batch, err error) {
	r.log.await(context.Background(), wait, func() bool {
		batch, err = r.fetch(limit)
		done := batch.Next > r.next || err != nil || r.interrupted
		r.next, r.interrupted = max(r.next, batch.Next), false
		return done
	})
	return batch, err
}

func (r *reader) fetch(limit int) (kafka.Batch, error) {
	p, err := r.log.partition(r.at)
	if err != nil {
		return kafka.Batch{}, err
	}
	if r.next < p.start || r.next > p.end() {
		return kafka.Batch{}, fmt.Errorf("reading topic %s: offset %d is out of range", r.at.topic, r.next)
	}
	records, next := p.read(r.records[:0], r.next, limit, r.all)
	r.records = records
	return kafka.Batch{Records: records, Next: next, End: p.end()}, nil
}

func (r *reader) Close() {
	defer r.log.view()()
	delete(r.following, r.at.partition)
	r.following = nil
}
