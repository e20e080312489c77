package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// noPartition is that of the calls which a pool and its producers make.
const noPartition = -1

// errStale, from a node's hook, makes LastCommit answer as a former coordinator might.
var errStale = errors.New("the answer is out of date")

// wire puts a fleet between one task or pool and Kafka. Each call takes a time that
// follows from the seed, so goroutines hardly ever run at the same instant.
type wire struct {
	*memlog.Client
	node *node
	at   slot
}

// wireCall is what a node's hook sees. producer is nil unless the call is a producer's.
type wireCall struct {
	name      string
	partition int32
	producer  *memlog.Producer
}

func (n *node) wire(at slot) wire {
	spec := &n.fleet.stages[at.stage]
	return wire{n.fleet.log.Client(spec.Name, spec.Input), n, at}
}

func (w wire) cluster() kafka.Cluster {
	if spec := &w.node.fleet.stages[w.at.stage]; spec.Routes {
		return kafka.Routed(w, spec.Output)
	}
	return w
}

// draw returns a number below limit that depends on the seed, the time and the names alone.
func (f *fleet) draw(limit uint64, names ...any) uint64 {
	hash := fnv.New64()
	_, _ = fmt.Fprint(hash, names...) // A hash cannot fail.
	return rand.New(rand.NewPCG(hash.Sum64()+f.seed, uint64(time.Now().UnixNano()))).Uint64N(limit)
}

func (w wire) draw(what string, limit uint64) uint64 {
	return w.node.fleet.draw(limit, w.node.name, w.at.stage, w.at.partition, what)
}

func (w wire) strikes(fault string, oneIn uint64) bool {
	return w.node.fleet.faulty.Load() && w.draw(fault, oneIn) == 0
}

func (w wire) do(name string, producer *memlog.Producer, effect func() error) error {
	time.Sleep(time.Duration(1 + w.draw(name, uint64(time.Millisecond))))
	if before := w.node.before.Load(); before != nil {
		if err := (*before)(wireCall{name, w.at.partition, producer}); err != nil {
			return err
		}
	}
	if w.node.dead.Load() || w.strikes("error before", 600) {
		return errInjected
	}
	if err := effect(); err != nil || !w.strikes("error after", 600) {
		return err
	}
	return errInjected
}

func over[T any](w wire, name string, effect func() (T, error)) (result T, err error) {
	err = w.do(name, nil, func() (err error) {
		result, err = effect()
		return err
	})
	return result, err
}

func (w wire) MemberID(context.Context) (string, error) { return w.node.name, nil }

func (w wire) ConfirmMember(context.Context, string) error {
	n := w.node
	if time.Since(time.Unix(0, n.confirmedNs.Load())) < trust {
		return nil
	}
	return w.do("ConfirmMember", nil, func() error {
		if n.evicted.Load() {
			return errors.New("the group has evicted this process")
		}
		n.confirmedNs.Store(time.Now().UnixNano())
		return nil
	})
}

func (w wire) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := w.Client.Topic(ctx, name)
	if w.node.fleet.noIDs {
		topic.ID = mark.Identity{}.WithoutInputID().InputID
	}
	return topic, err
}

func (w wire) Config(ctx context.Context, topic string) (kafka.Config, error) {
	if w.node.fleet.noLimits {
		return kafka.Config{}, nil
	}
	return w.Client.Config(ctx, topic)
}

func (w wire) Ensure(_ context.Context, topic string) error {
	return w.do("Ensure", nil, func() error {
		w.node.fleet.log.CreateTopic(topic, fleetPartitions, nil)
		return nil
	})
}

func (w wire) Trim(_ context.Context, topic string, partition int32, below int64) error {
	return w.do("Trim", nil, func() error {
		w.node.fleet.notes.count("state topic trimmed")
		return w.node.fleet.log.DeleteBefore(topic, partition, below)
	})
}

func (w wire) Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error) {
	return over(w, "Undecided", func() ([]offsets.Range, error) { return w.Client.Undecided(ctx, topic, partitions...) })
}

func (w wire) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	return over(w, "Committed", func() (mark.Commit, error) { return w.Client.Committed(ctx, partition) })
}

func (w wire) AllCommitted(ctx context.Context, partitions []int32) (map[int32]mark.Commit, error) {
	return over(w, "AllCommitted", func() (map[int32]mark.Commit, error) { return w.Client.AllCommitted(ctx, partitions) })
}

func (w wire) LastCommit(ctx context.Context, partition int32) (mark.Commit, error) {
	commit, err := over(w, "LastCommit", func() (mark.Commit, error) { return w.Client.LastCommit(ctx, partition) })
	if errors.Is(err, errStale) {
		return mark.Commit{Offset: -1}, nil
	}
	return commit, err
}

func (w wire) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	return over(w, "Scan", func() (kafka.Reader, error) { return w.Client.Scan(topic, partition, from) })
}

func (w wire) Follow(partition int32, from int64) (kafka.Reader, error) {
	reader, err := w.Client.Follow(partition, from)
	return wireReader{reader, w, time.Now()}, err
}

// wireReader is delayed after it has read, so a paused task wakes with records in hand.
type wireReader struct {
	kafka.Reader
	wire   wire
	opened time.Time
}

func (r wireReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	// The first fetch from a broker in trouble comes late.
	if r.wire.at.partition == 0 && r.wire.node.fleet.unwritable.Load() && time.Since(r.opened) < 3*time.Second {
		time.Sleep(max(wait, time.Millisecond))
		return kafka.Batch{End: -1}, nil
	}
	batch, err := r.Reader.Read(limit, wait)
	return batch, r.wire.do("Read", nil, func() error { return err })
}

func (w wire) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	inner, err := over(w, "Fence", func() (kafka.Producer, error) { return w.Client.Fence(ctx, partition) })
	if err != nil {
		return nil, err
	}
	return &wireProducer{Producer: inner.(*memlog.Producer), wire: w}, nil
}

func (w wire) FenceShared(ctx context.Context, name string) (kafka.SharedProducer, error) {
	inner, err := over(w, "FenceShared", func() (kafka.SharedProducer, error) { return w.Client.FenceShared(ctx, name) })
	if err != nil {
		return nil, err
	}
	return &wireProducer{Producer: inner.(*memlog.Producer), wire: w}, nil
}

type wireProducer struct {
	*memlog.Producer
	wire wire
	// asked says that it has sent a commit request, of which a copy may come late.
	asked bool
}

func (p *wireProducer) do(name string, effect func() error) error {
	return p.wire.do(name, p.Producer, func() error {
		if p.asked && p.wire.strikes(lateEnd, 60) {
			for queue, count := range p.Queued() {
				p.Deliver(queue, int(p.wire.draw(fmt.Sprint("queue ", queue), uint64(count+1))))
			}
			if p.HoldCommit().Arrive() {
				p.wire.node.fleet.notes.count(lateEnd)
			}
		}
		return effect()
	})
}

func (p *wireProducer) SendTo(ctx context.Context, topic string, partition int32, records []stream.Record) error {
	if partition == 0 && p.wire.node.fleet.unwritable.Load() {
		return errInjected
	}
	return p.Producer.SendTo(ctx, topic, partition, records)
}

func (p *wireProducer) Send(ctx context.Context, topic string, records []stream.Record) error {
	return p.SendTo(ctx, topic, p.wire.at.partition, records)
}

func (p *wireProducer) Flush(ctx context.Context) error {
	return p.do("Flush", func() error { return p.Producer.Flush(ctx) })
}

func (p *wireProducer) SendOffset(ctx context.Context, offset mark.Commit) error {
	return p.do("SendOffset", func() error { return p.Producer.SendOffset(ctx, offset) })
}

func (p *wireProducer) SendOffsets(ctx context.Context, commits map[kafka.Address]mark.Commit) error {
	return p.do("SendOffsets", func() error {
		p.wire.node.fleet.notes.count(fmt.Sprint("offsets sent together: ", len(commits)))
		return cmp.Or(ctx.Err(), p.Producer.SendOffsets(ctx, commits))
	})
}

func (p *wireProducer) Commit(ctx context.Context) error {
	return p.do("Commit", func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		p.asked = true
		return p.Producer.Commit(ctx)
	})
}

func (p *wireProducer) Close() {
	_ = p.do("Close", func() error { // The transaction is then left to time out.
		p.Producer.Close()
		return nil
	})
}
