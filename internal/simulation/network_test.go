package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// network puts the world between a process and Kafka.
type network struct {
	*process
	client *memlog.Client
}

func (n network) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	return ask(ctx, n.process, "Topic", func() (kafka.Topic, error) { return n.client.Topic(ctx, name) })
}

func (n network) Config(ctx context.Context, topic string) (kafka.Config, error) {
	return ask(ctx, n.process, "Config", func() (kafka.Config, error) { return n.client.Config(ctx, topic) })
}

func (n network) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	return ask(ctx, n.process, "Bounds", func() (offsets.Range, error) { return n.client.Bounds(ctx, topic, partition) })
}

func (n network) Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error) {
	return ask(ctx, n.process, "Undecided", func() ([]offsets.Range, error) { return n.client.Undecided(ctx, topic, partitions...) })
}

func (n network) OffsetAt(ctx context.Context, topic string, partition int32, timeMs int64) (int64, error) {
	return ask(ctx, n.process, "OffsetAt", func() (int64, error) { return n.client.OffsetAt(ctx, topic, partition, timeMs) })
}

// Committed times out at once, since only the world may wake a process.
func (n network) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	return ask(ctx, n.process, "Committed", func() (mark.Commit, error) { return n.client.Committed(impatient, partition) })
}

func (n network) AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	return ask(ctx, n.process, "AllCommitted", func() (map[int32]mark.Commit, error) { return n.client.AllCommitted(impatient, partitions) })
}

func (n network) LastCommit(ctx context.Context, partition int32) (mark.Commit, error) {
	return ask(ctx, n.process, "LastCommit", func() (mark.Commit, error) { return n.client.LastCommit(ctx, partition) })
}

func (n network) LastCommits(ctx context.Context) (map[int32]mark.Commit, error) {
	return ask(ctx, n.process, "LastCommits", func() (map[int32]mark.Commit, error) { return n.client.LastCommits(ctx) })
}

func (n network) Follow(partition int32, from int64) (kafka.Reader, error) {
	return n.open("Follow", func() (kafka.Reader, error) { return n.client.Follow(partition, from) })
}

func (n network) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	return n.open("Scan", func() (kafka.Reader, error) { return n.client.Scan(topic, partition, from) })
}

func (n network) ScanAll(topic string, partition int32, from int64) (kafka.Reader, error) {
	return n.open("ScanAll", func() (kafka.Reader, error) { return n.client.ScanAll(topic, partition, from) })
}

func (n network) open(call string, open func() (kafka.Reader, error)) (kafka.Reader, error) {
	r := &reader{process: n.process, interrupted: make(chan struct{}, 1)}
	err := n.do(context.Background(), call, func() (err error) {
		r.Reader, err = open()
		return err
	})
	if err == nil {
		return r, nil
	}
	if r.Reader != nil {
		r.Close()
	}
	return nil, err
}

func (n network) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	return n.fence(ctx, partition, n.client.Fence, false)
}

func (n network) FenceOther(ctx context.Context, partition int32) (kafka.Producer, error) {
	n.world.notes.count("other id fenced")
	return n.fence(ctx, partition, n.client.FenceOther, true)
}

func (n network) fence(ctx context.Context, partition int32, fence func(context.Context, int32) (kafka.Producer, error), other bool) (kafka.Producer, error) {
	return ask(ctx, n.process, "Fence", func() (kafka.Producer, error) {
		n.checkMayTake("Fence", "fenced")
		n.claimed, n.batchOpen, n.exposed = false, false, false
		if n.edit != nil {
			n.edit.next = nil
		}
		inner, err := fence(ctx, partition)
		return producer{process: n.process, inner: inner.(*memlog.Producer), other: other}, err
	})
}

// reader cuts batches anywhere, and delivers some records again.
type reader struct {
	kafka.Reader
	process     *process
	previous    []stream.Record
	interrupted chan struct{}
}

func (r *reader) Interrupt() {
	select {
	case r.interrupted <- struct{}{}:
	default:
	}
}

func (r *reader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	w := r.process.world
	batch, err := ask(context.Background(), r.process, "Read", func() (kafka.Batch, error) {
		batch, err := r.Reader.Read(min(limit, pick(w, 1, 3, 8, 30, limit)), 0)
		fresh := slices.Clone(batch.Records)
		if len(r.previous) > 0 && !w.healed && w.oneIn(20) {
			w.notes.reach("redelivery")
			batch.Records = slices.Concat(r.previous, fresh)
		}
		r.previous = fresh
		return batch, err
	})
	if err == nil && len(batch.Records) == 0 && batch.Next >= batch.End && wait > 0 {
		select {
		case <-time.After(wait):
		case <-r.interrupted:
			r.process.afterWait("reader")
		}
	}
	return batch, err
}

// producer lets queued records reach their partitions in pieces, in any order.
type producer struct {
	*process
	inner *memlog.Producer
	// shared is nil for a partition's own producer.
	shared *sharedProducer
	// other says that it has the id of the other naming. Its commit claims nothing.
	other bool
}

// call names the calls of a shared producer apart.
func (p producer) call(name string) string {
	if p.shared != nil {
		return "shared " + name
	}
	return name
}

func (p producer) trickle() {
	for queue, count := range p.inner.Queued() {
		if p.world.oneIn(2) {
			p.inner.Deliver(queue, p.world.random.IntN(count+1))
		}
	}
}

func (p producer) Send(ctx context.Context, topic string, records []stream.Record) error {
	return p.SendTo(ctx, topic, 0, records)
}

func (p producer) SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error {
	return p.do(ctx, p.call("Send"), func() error {
		defer p.trickle()
		p.batchOpen = true
		p.shared.noteSend()
		return p.inner.SendTo(ctx, topic, partition, records)
	})
}

func (p producer) PackedBytes(record *stream.Record, topic kafka.Config) (about, least int64) {
	return p.inner.PackedBytes(record, topic)
}

func (p producer) Flush(ctx context.Context) error {
	return p.do(ctx, p.call("Flush"), func() error {
		if slices.ContainsFunc(p.inner.Queued(), func(count int) bool { return count > 0 }) {
			p.shared.noteSend()
		}
		return p.inner.Flush(ctx)
	})
}

func (p producer) End(ctx context.Context, topic string) (int64, error) {
	return ask(ctx, p.process, "End", func() (int64, error) { return p.inner.End(ctx, topic) })
}

func (p producer) SendOffset(ctx context.Context, offset mark.Commit) error {
	return p.do(ctx, "SendOffset", func() error {
		if p.other && offset.Metadata != "" {
			p.world.notes.reach("moved to the other id")
		} else if !p.claimed && offset.Metadata != "" {
			p.checkMayTake("SendOffset", "claimed")
			p.claimed = true
		}
		p.world.history.committing = p.process
		if p.edit != nil {
			p.world.state.noteOffset(p.edit, offset)
		}
		return p.inner.SendOffset(ctx, offset)
	})
}

// Commit leaves a copy of its request in the network, as a retry would. A task that
// knows that it has lost the partition must not get here.
func (p producer) Commit(ctx context.Context) error {
	err := p.do(ctx, p.call("Commit"), func() error {
		defer p.world.history.observe()
		if cause := context.Cause(p.ctx); errors.Is(cause, task.ErrLost) {
			p.world.fail(fmt.Errorf("%s commits although it knows that it has lost the partition", p.name))
		} else if p.batchOpen && p.member != nil && p.member.revoked {
			p.world.notes.reach("commit after a revoke")
		}
		p.batchOpen = false
		return p.inner.Commit(ctx)
	})
	if errors.Is(err, kafka.ErrFenced) {
		p.world.notes.reach("fenced " + p.call("commit"))
	}
	if !p.dead {
		p.world.hold(heldEnd{p.inner.HoldCommit(), p.shared, true})
	}
	return err
}

// Close aborts now, or never; either way its request may still arrive later.
func (p producer) Close() {
	_ = p.do(context.Background(), p.call("Close"), func() error {
		p.inner.Close()
		return nil
	})
	if !p.dead {
		p.world.hold(heldEnd{p.inner.HoldAbort(), p.shared, false})
	}
}
