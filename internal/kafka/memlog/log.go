// Package memlog is Kafka in memory, for simulations and test drivers: topics,
// group offsets, and transactions in the protocol that librdkafka speaks.
//
// It starts no goroutine and makes no random choice, so it may be created and
// used inside a testing/synctest bubble. Nothing happens by itself: retention,
// expiry and transaction timeouts are calls.
package memlog

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Log is a cluster. It is safe for concurrent use.
type Log struct {
	wallMs func() int64

	mutex        sync.Mutex
	topics       map[string]*topic
	created      int
	groups       map[groupEntry]mark.Commit
	transactions map[string]*transaction
	// skips is nil if every marker is written.
	skips func(transactionalID, topic string) bool
	// changed is closed at the next change, if anyone waits for one.
	changed chan struct{}
}

type topic struct {
	id         string
	config     kafka.Config
	partitions []*partition
}

// address names a partition. Like Kafka's clients and its transaction
// coordinator, it does not tell a topic from an earlier one of the same name.
type address struct {
	topic     string
	partition int32
}

type groupEntry struct {
	group string
	address
}

// New returns an empty cluster whose brokers read the time from wallMs, or
// from the system's clock if that is nil.
func New(wallMs func() int64) *Log {
	if wallMs == nil {
		wallMs = func() int64 { return time.Now().UnixMilli() }
	}
	return &Log{
		wallMs: wallMs, topics: map[string]*topic{},
		groups: map[groupEntry]mark.Commit{}, transactions: map[string]*transaction{},
	}
}

// CreateTopic creates a topic with a new id, unless it exists. The settings
// that take effect are max.message.bytes, message.timestamp.type,
// message.timestamp.before.max.ms, message.timestamp.after.max.ms, and
// cleanup.policy=compact in that it refuses a record without a key.
func (l *Log) CreateTopic(name string, partitions int32, config kafka.Config) {
	defer l.change()()
	if l.topics[name] == nil {
		l.created++
		t := &topic{id: fmt.Sprint("topic-", l.created), config: kafka.Config{"cleanup.policy": "delete"}}
		maps.Copy(t.config, config)
		t.grow(partitions)
		l.topics[name] = t
	}
}

// DeleteTopic deletes a topic and every group's offsets in it.
func (l *Log) DeleteTopic(name string) {
	defer l.change()()
	delete(l.topics, name)
	maps.DeleteFunc(l.groups, func(entry groupEntry, _ mark.Commit) bool { return entry.topic == name })
}

// Configure changes some of a topic's settings.
func (l *Log) Configure(name string, config kafka.Config) error {
	return l.withTopic(name, func(t *topic) { maps.Copy(t.config, config) })
}

// Grow raises a topic's number of partitions.
func (l *Log) Grow(name string, partitions int32) error {
	return l.withTopic(name, func(t *topic) { t.grow(partitions) })
}

func (t *topic) grow(partitions int32) {
	for len(t.partitions) < int(partitions) {
		t.partitions = append(t.partitions, &partition{})
	}
}

// Append writes copies of records outside any transaction, all or none, and
// returns the offset of the first.
func (l *Log) Append(topic string, partition int32, records ...stream.Record) (int64, error) {
	defer l.change()()
	return l.append(address{topic, partition}, Clone(records), nil)
}

// Records returns what a read_committed reader finds in a partition. The
// caller must not change the bytes or headers.
func (l *Log) Records(topic string, number int32) (records []stream.Record, err error) {
	defer l.view()()
	p, err := l.partition(address{topic, number})
	if err == nil {
		records, _ = p.read(nil, p.start, len(p.entries), false)
	}
	return records, err
}

// Bounds returns a partition's log start and high watermark.
func (l *Log) Bounds(topic string, number int32) (offsets.Range, error) {
	defer l.view()()
	p, err := l.partition(address{topic, number})
	if err != nil {
		return offsets.Range{}, err
	}
	return offsets.Range{Start: p.start, End: p.end()}, nil
}

// DeleteBefore raises a partition's log start, as retention does.
func (l *Log) DeleteBefore(topic string, number int32, offset int64) error {
	return l.withPartition(address{topic, number}, func(p *partition) {
		count := min(max(offset, p.start), p.end()) - p.start
		p.entries, p.start = p.entries[count:], p.start+count
	})
}

// Compact does what the log cleaner does. It removes aborted records, each committed one
// whose key a later one has, and tombstones that were written delete.retention.ms ago.
// It returns how many committed records it has removed.
func (l *Log) Compact(topic string, number int32) (removed int, err error) {
	err = l.withPartition(address{topic, number}, func(p *partition) {
		removed = p.compact(l.wallMs() - l.topics[topic].config.Int("delete.retention.ms", (24*time.Hour).Milliseconds()))
	})
	return removed, err
}

// Truncate lowers a partition's high watermark, as an unclean election does.
func (l *Log) Truncate(topic string, number int32, end int64) error {
	return l.withPartition(address{topic, number}, func(p *partition) { p.truncate(end) })
}

// Offset returns a group's entry as it is now, whatever transaction is open.
func (l *Log) Offset(group, topic string, partition int32) mark.Commit {
	defer l.view()()
	return l.offset(groupEntry{group, address{topic, partition}})
}

func (l *Log) offset(entry groupEntry) mark.Commit {
	if committed, ok := l.groups[entry]; ok {
		return committed
	}
	return mark.Commit{Offset: -1}
}

// SetOffset writes a group's entry from outside, as a reset does. A negative
// offset removes it, as expiry does.
func (l *Log) SetOffset(group, topic string, partition int32, committed mark.Commit) {
	defer l.change()()
	entry := groupEntry{group, address{topic, partition}}
	if l.groups[entry] = committed; committed.Offset < 0 {
		delete(l.groups, entry)
	}
}

func (l *Log) topic(name string) (*topic, error) {
	if t := l.topics[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("topic %s: %w", name, kafka.ErrNoTopic)
}

func (l *Log) partition(at address) (*partition, error) {
	t, err := l.topic(at.topic)
	if err != nil {
		return nil, err
	}
	if at.partition < 0 || int(at.partition) >= len(t.partitions) {
		return nil, fmt.Errorf("topic %s has no partition %d", at.topic, at.partition)
	}
	return t.partitions[at.partition], nil
}

func (l *Log) withTopic(name string, do func(*topic)) error {
	defer l.change()()
	t, err := l.topic(name)
	if err == nil {
		do(t)
	}
	return err
}

func (l *Log) withPartition(at address, do func(*partition)) error {
	defer l.change()()
	p, err := l.partition(at)
	if err == nil {
		do(p)
	}
	return err
}

// view locks the log and returns the way to unlock it.
func (l *Log) view() (unlock func()) {
	l.mutex.Lock()
	return l.mutex.Unlock
}

// change is view for a caller whose work may end somebody's wait.
func (l *Log) change() (unlock func()) {
	l.mutex.Lock()
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	return l.mutex.Unlock
}

// await calls ready, with the log locked, now and after each change. It
// reports whether that returned true before ctx or the wait ended.
func (l *Log) await(ctx context.Context, wait time.Duration, ready func() bool) bool {
	var timeout <-chan time.Time
	for {
		l.mutex.Lock()
		if done := ready(); done || wait <= 0 {
			l.mutex.Unlock()
			return done
		}
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.mutex.Unlock()
		if timeout == nil {
			timeout = time.After(wait)
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
