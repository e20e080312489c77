// Package kafka says what a task needs of Kafka, so that the protocol can
// also run on an in-memory log or behind injected faults.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Errors that callers act on. Any other is worth another try.
var (
	// ErrFenced says that another producer took the transactional id, or that
	// the broker timed the transaction out.
	ErrFenced = errors.New("the producer was fenced")
	// ErrTooLarge, ErrTimestamp and ErrInvalid say that a topic refused a record.
	ErrTooLarge  = errors.New("too large")
	ErrTimestamp = errors.New("timestamp out of range")
	ErrInvalid   = errors.New("invalid record")
	// ErrNoTopic says that the topic does not exist.
	ErrNoTopic = errors.New("no such topic")
	// ErrHanging says that a partition never got the marker that ends a transaction.
	ErrHanging = errors.New("Kafka has left out the marker that ends a transaction") //nolint:staticcheck // It is a name.
	// ErrNoMember says that the process has never been in its consumer group.
	ErrNoMember = errors.New("the process has not joined its group yet")
	// ErrUnstable says that Committed has given up waiting.
	ErrUnstable = errors.New("a transaction that may change the offset has not ended, or the coordinator does not answer")
)

// IsRefusal reports whether an error says that a topic refused a record.
func IsRefusal(err error) bool {
	return errors.Is(err, ErrTooLarge) || errors.Is(err, ErrTimestamp) || errors.Is(err, ErrInvalid)
}

// Cluster is one pipeline's view of Kafka, for one of its inputs. It is safe for concurrent use.
type Cluster interface {
	// Topic describes a topic as it was at most a moment ago.
	Topic(ctx context.Context, name string) (Topic, error)
	// Config returns a topic's settings as they were at most a moment ago.
	Config(ctx context.Context, topic string) (Config, error)
	// Bounds returns a partition's log start and high watermark.
	Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error)
	// Undecided returns for each partition the offsets from its last stable one
	// to its high watermark. An open transaction keeps readers from them.
	Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error)
	// OffsetAt returns the first offset whose timestamp is timeMs or later,
	// or a negative number if there is none.
	OffsetAt(ctx context.Context, topic string, partition int32, timeMs int64) (int64, error)
	// Committed returns the group's commit for an input partition, once no
	// transaction that could change it is open.
	Committed(ctx context.Context, partition int32) (mark.Commit, error)
	// AllCommitted is Committed for many partitions. It waits for all of them.
	AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error)
	// LastCommit is Committed without the wait, so an open transaction may yet change it.
	LastCommit(ctx context.Context, partition int32) (mark.Commit, error)
	// LastCommits is LastCommit for all partitions that have a commit.
	LastCommits(ctx context.Context) (map[int32]mark.Commit, error)
	// Follow reads an input partition for its task: one reader at a time.
	Follow(partition int32, from int64) (Reader, error)
	// Scan reads any partition, independently of every other reader.
	Scan(topic string, partition int32, from int64) (Reader, error)
	// ScanAll is Scan that also yields the records of aborted and open transactions.
	ScanAll(topic string, partition int32, from int64) (Reader, error)
	// Fence ends the transaction of every earlier producer of the partition,
	// bars them from another, and returns the new one.
	Fence(ctx context.Context, partition int32) (Producer, error)
	// FenceOther is Fence for the other id that OwnID can give the partition. Its producer's
	// commits still count as made under the id of Fence.
	FenceOther(ctx context.Context, partition int32) (Producer, error)
	// FenceShared is Fence for the transactional id that SharedID gives for a name.
	FenceShared(ctx context.Context, name string) (SharedProducer, error)
}

// Address names a partition.
type Address struct {
	Topic     string
	Partition int32
}

// Addresses returns those of some partitions of a topic.
func Addresses(topic string, partitions []int32) []Address {
	addresses := make([]Address, len(partitions))
	for i, partition := range partitions {
		addresses[i] = Address{topic, partition}
	}
	return addresses
}

// OwnID returns the transactional id of an input partition. byTopic is for a pipeline that may
// have several inputs. No name has an @ in it, so no two pipelines share an id.
func OwnID(pipeline string, input Address, byTopic bool) string {
	id := fmt.Sprintf("%s-%d", pipeline, input.Partition)
	if byTopic { //rule:own-id-by-topic
		id += "@" + input.Topic
	}
	return id
}

// SharedID returns the transactional id of a pipeline's shared producer.
func SharedID(pipeline, name string) string { return pipeline + "-shared-" + name }

// Topic is what tells a topic from an earlier one of the same name.
type Topic struct {
	ID         string
	Partitions int32
}

// Reader yields a partition's committed records. After an error, close it.
type Reader interface {
	// Read returns at most limit records as soon as there are any, or none
	// after wait. They are valid until the next call.
	Read(limit int, wait time.Duration) (Batch, error)
	// Interrupt ends the wait of the present Read, or else that of the next. Any
	// goroutine may call it at any time.
	Interrupt()
	Close()
}

// Batch is the result of one read.
type Batch struct {
	Records []stream.Record
	// Next is where reading goes on. It passes markers and aborted records.
	Next int64
	// End is the high watermark when it was last heard of, or negative.
	End int64
}

// Producer writes one partition's transactions. A transaction begins with the
// first Send or SendOffset. After any error, close the producer: a producer that
// outlived an abort could have its next transaction ended by a late request.
type Producer interface {
	// Send queues copies of the records for the producer's partition of a topic.
	Send(ctx context.Context, topic string, records []stream.Record) error
	// SendTo is Send for any partition.
	SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error
	// PackedBytes returns about the size of a batch of this record alone in a topic
	// with these settings, after any compression, and a size that it is sure to reach.
	PackedBytes(record *stream.Record, topic Config) (about, least int64)
	// Flush returns once all that was sent has been accepted.
	Flush(ctx context.Context) error
	// End returns the high watermark of the producer's partition of a topic.
	End(ctx context.Context, topic string) (int64, error)
	// SendOffset adds the input offset to the transaction.
	SendOffset(ctx context.Context, offset mark.Commit) error
	// Commit ends the transaction. After an error its outcome is unknown.
	Commit(ctx context.Context) error
	// Close tries to abort an open transaction. It does not wait.
	Close()
}

// SharedProducer is a Producer that belongs to no one partition.
type SharedProducer interface {
	SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error
	// PackedBytes may be called from any goroutine, also after Close.
	PackedBytes(record *stream.Record, topic Config) (about, least int64)
	Flush(ctx context.Context) error
	// SendOffsets adds the offsets of input partitions to the transaction.
	SendOffsets(ctx context.Context, offsets map[Address]mark.Commit) error
	Commit(ctx context.Context) error
	Close()
}

// Within returns the records in a range of offsets, each once even if it was
// delivered again. It reuses the batch's slice.
func (b Batch) Within(wanted offsets.Range) []stream.Record {
	kept := 0
	for i := range b.Records {
		offset := b.Records[i].Offset
		delivered := offset < wanted.Start //rule:skip-redelivered
		if !delivered && offset < wanted.End {
			if kept != i {
				b.Records[kept] = b.Records[i]
			}
			kept, wanted.Start = kept+1, offset+1
		}
	}
	return b.Records[:kept]
}

// RawBytes is more than the size of an uncompressed batch of this record alone.
func RawBytes(record *stream.Record) int64 {
	const framing, headerFraming = 128, 10
	size := framing + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerFraming + len(header.Name) + len(header.Value)
	}
	return int64(size)
}
