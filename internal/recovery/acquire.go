package recovery

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Kafka skips the marker of a partition that has no leader when it is due
// (KAFKA-20734). The transaction then hangs in that partition, whatever the
// coordinator has decided, until the same producer id's next marker ends it.
//
// A commit marker comes only with a record that readers would see. So Acquire ends
// what hangs with an abort, and then writes again what had been committed. The log does
// not show whose transaction it is, so both ids abort: the own and the shared one.

// acquireRounds is how many producers Acquire goes through before it gives up: one to
// abort, one to write again, one to keep, the same once more, and one to change ids.
const acquireRounds = 7

var errMovedID = errors.New("the partition has moved to its other transactional id")

// Acquire fences every earlier owner and returns the partition's own producer, which
// has sent nothing. By then no transaction of the partition hangs, and readers
// can see every record that its last commit covers. An *offsets.Stop says
// that such a record cannot be written again.
//
// confirm is asked before each fence but the first, since another process may own the
// partition by then.
func (p *Partition) Acquire(ctx context.Context, confirm func(context.Context) error) (kafka.Producer, error) {
	p.acquired = true //rule:late-hang
	for round := 1; ; round++ {
		fenced, err := p.fence(ctx, confirm)
		if err != nil {
			return nil, err
		}
		found, err := p.repair(ctx, fenced)
		if err == nil && found == nil {
			return fenced.own, nil
		}
		// A late commit could publish an abort record, so no producer is used twice.
		fenced.own.Close()
		if err == nil && round == acquireRounds {
			err = fmt.Errorf("%w, and writing another has not helped. If that lasts, abort the transaction with kafka-transactions.sh; "+
				"what it had committed is then written again", found)
		}
		if err == nil && !errors.Is(found, errMovedID) {
			p.Log.Warn("repairing a transaction", "found", found)
		}
		if err == nil {
			err = confirm(ctx) //rule:confirm-between-fences
		}
		if err != nil {
			return nil, err
		}
	}
}

// Commit commits an offset and its metadata in a transaction of their own.
func (p *Partition) Commit(ctx context.Context, producer kafka.Producer, commit mark.Commit) error {
	if err := producer.SendOffset(ctx, commit); err != nil {
		return err
	}
	if err := producer.Commit(ctx); err != nil {
		return err
	}
	return p.AwaitCommit(ctx, commit)
}

// AwaitCommit returns once the group shows what was just committed. Until
// then its marker may be missing, and an abort could take the commit back.
func (p *Partition) AwaitCommit(ctx context.Context, commit mark.Commit) error {
	committed, err := p.Cluster.Committed(ctx, p.Number)
	if err == nil && committed != commit {
		err = fmt.Errorf("input offset %d was committed, but the group has another commit, at offset %d", commit.Offset, committed.Offset)
	}
	return err
}

// repair returns what it has found and acted on, or nil if all is well.
func (p *Partition) repair(ctx context.Context, fenced writers) (found, err error) {
	// The fence has ended any open transaction, so an offset that is not stable hangs.
	brief, cancel := context.WithTimeout(ctx, kafka.MarkerTimeout)
	defer cancel()
	committed, err := p.Cluster.Committed(brief, p.Number)
	if errors.Is(err, kafka.ErrUnstable) && ctx.Err() == nil { //rule:abort-hanging-offset
		return fmt.Errorf("%w, so the group's offset cannot be read", kafka.ErrHanging), p.abortOffset(ctx, fenced)
	}
	if err != nil {
		return nil, err
	}
	// A coordinator that had just lost its place may have given an older mark.
	if shared := committed.Shared(); shared != "" && shared != fenced.shared { //rule:same-named-producer
		return nil, errors.New("the last mark names another shared producer than it did a moment ago")
	}
	if committed.OtherID != fenced.otherID { //rule:same-own-id
		return nil, errors.New("the last commit was made under another transactional id than it seemed a moment ago")
	}
	var sent []mark.SentRange
	last, err := p.lastMark(ctx, committed) //rule:repair-from-state
	if err != nil {
		return nil, err
	} else if last != nil {
		sent = last.SentRanges(p.Spec.Output)
	}
	for _, topic := range p.destinations(last) {
		if hanging, err := p.hanging(ctx, topic, fenced); err != nil {
			return nil, err
		} else if hanging != nil { //rule:abort-hanging-records
			return fmt.Errorf("%w, so readers of topic %s wait", kafka.ErrHanging, topic), p.abortRecords(ctx, fenced, topic, hanging)
		}
	}
	if found, err := p.resend(ctx, fenced.own, sent); found != nil || err != nil || !fenced.otherID { //rule:move-through-other-id
		return found, err
	}
	committed.OtherID = false
	return errMovedID, p.Commit(ctx, fenced.own, committed)
}

// hanging returns the partitions of a topic in which a transaction of this one hangs.
func (p *Partition) hanging(ctx context.Context, topic string, fenced writers) ([]int32, error) {
	if p.Spec.Routes && (p.MayShare || fenced.shared != "") { //rule:abort-hanging-routes
		return p.hangingRoutes(ctx)
	}
	if p.Spec.Routes && fenced.otherID { //rule:abort-routes-of-other-id
		return p.hangingRoutes(ctx)
	}
	if hangs, err := p.hangs(ctx, topic); !hangs {
		return nil, err
	}
	return []int32{p.Number}, nil
}

// Writer tells the partition's records from those of other producers.
func (p *Partition) Writer() kafka.Writer {
	writer := kafka.Writer{Pipeline: p.Spec.Name, Partition: p.Number}
	if p.Spec.Merges {
		writer.Input = p.Spec.Feed
	}
	return writer
}

// destinations returns the topics that the partition writes to, and those that it
// wrote to under a mark, which may be nil.
func (p *Partition) destinations(m *mark.Mark) []string {
	topics := append(p.Spec.Sides(), p.Spec.Output)
	if m != nil && m.State.On() { //rule:abort-hanging-entries
		topics = append(topics, m.State.Topic)
	}
	if m != nil {
		for _, side := range m.Sides {
			if !slices.Contains(topics, side.Topic) {
				topics = append(topics, side.Topic)
			}
		}
	}
	return topics
}

// exists reports whether a topic has this partition, and gives its id. A broker that
// has just started may deny a topic. So one that is in use must be there, and any
// other counts as deleted only if that lasts.
func (p *Partition) exists(ctx context.Context, name string) (id string, exists bool, _ error) {
	topic, err := p.Cluster.Topic(ctx, name)
	for began := time.Now(); errors.Is(err, kafka.ErrNoTopic) && time.Since(began) < kafka.MarkerTimeout; {
		if !wait.Sleep(ctx, time.Second/4) {
			return "", false, ctx.Err()
		}
		topic, err = p.Cluster.Topic(ctx, name)
	}
	if errors.Is(err, kafka.ErrNoTopic) && !slices.Contains(p.destinations(nil), name) {
		return "", false, nil
	}
	return topic.ID, err == nil && p.Number < topic.Partitions, err
}

// hangs reports whether a transaction of the partition holds a topic's readers
// back. It waits for those of other producers, behind which one could hide.
func (p *Partition) hangs(ctx context.Context, topic string) (bool, error) {
	if _, exists, err := p.exists(ctx, topic); !exists {
		return false, err
	}
	for end := int64(math.MaxInt64); ; {
		now, err := p.Cluster.Undecided(ctx, topic, p.Number)
		if err != nil {
			return false, err
		}
		end = min(end, now[0].End)
		undecided := offsets.Range{Start: now[0].Start, End: end}
		if undecided.Empty() {
			return false, nil
		}
		if blocks, err := p.Writer().Blocks(ctx, p.Cluster, topic, p.Number, undecided); blocks || err != nil {
			return blocks, err
		}
		undecided.End = undecided.Start + 1
		if err := p.scan(ctx, topic, undecided, func([]stream.Record, int64) error { return nil }); err != nil {
			return false, err
		}
	}
}

// abortOffset adds the group to transactions that are never committed. Should one
// ever be, it only sets the offset back.
func (p *Partition) abortOffset(ctx context.Context, fenced writers) error {
	addOwn := func() error { return fenced.own.SendOffset(ctx, mark.Commit{}) }
	return p.abortBoth(ctx, fenced.shared, addOwn, func(producer kafka.SharedProducer) error {
		return producer.SendOffsets(ctx, map[kafka.Address]mark.Commit{{Topic: p.Spec.Input, Partition: p.Number}: {}})
	})
}

// recordSender is either kind of producer.
type recordSender interface {
	SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error
	Flush(ctx context.Context) error
}

// abortRecords adds partitions to transactions that are never committed. A record
// that the topic refuses does that too.
func (p *Partition) abortRecords(ctx context.Context, fenced writers, topic string, partitions []int32) error {
	add := func(producer recordSender) (err error) {
		for i := 0; i < len(partitions) && err == nil; i++ {
			err = producer.SendTo(ctx, topic, partitions[i], []stream.Record{p.Writer().AbortRecord(p.WallMs())})
		}
		if err == nil {
			err = producer.Flush(ctx)
		}
		if kafka.IsRefusal(err) {
			return nil
		}
		return err
	}
	addOwn := func() error { return add(fenced.own) }
	return p.abortBoth(ctx, fenced.shared, addOwn, func(producer kafka.SharedProducer) error { return add(producer) })
}
