package repartition

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const sourceCount, routeCount = 3, 2

const noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// history is both stages on a log in memory, under faults that one seed decides.
type history struct {
	*rand.Rand
	t       *testing.T
	log     *memlog.Log
	spec    stage.Spec
	nodes   []*node
	faulty  bool
	reached map[string]int
	// ids has the id of each input record by its value, or "".
	ids map[string]string
	// inputs has the partition count of each, and order their names.
	inputs     map[string]int32
	order      []string
	noTopicIDs bool
	// laterMs is added to the wall clock of each process.
	laterMs int64
	// piecemeal says that a recovery reads a few records at a time, and that some of those reads fail.
	piecemeal bool
}

// node runs one partition of either stage.
type node struct {
	spec   stage.Spec
	number int32
	routes bool
	disk   *memdb.Dir
	worker *task.Manual
}

func TestBothStagesUnderFaults(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed, reached)
			h.addInput("in", sourceCount)
			h.read("in")
			for range 150 {
				h.act(h.nodes[h.IntN(len(h.nodes))])
			}
			h.finish()
			h.judge()
		})
	}
	for _, event := range []string{"late commit in the router", "late commit in the receiver", "trim", "routed twice", "skipped marker"} {
		if reached[event] == 0 {
			t.Errorf("no history has reached %q", event)
		}
	}
	t.Log(reached)
}

func newHistory(t *testing.T, seed uint64, reached map[string]int) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, log: memlog.New(wallMs), faulty: true, reached: reached, ids: map[string]string{}, inputs: map[string]int32{}}
	h.spec = stage.Spec{Name: "p", Output: "out", Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{}))}
	h.log.CreateTopic(Name(h.spec.Name), routeCount, TopicConfig())
	h.log.CreateTopic(h.spec.Output, routeCount, nil)
	h.log.SkipMarkers(func(id, topic string) bool {
		skips := h.faulty && strings.HasPrefix(id, Name(h.spec.Name)) && topic != memlog.OffsetsTopic && seed%2 == 0 && h.IntN(6) == 0
		if skips {
			h.reached["skipped marker"]++
		}
		return skips
	})
	return h
}

func (h *history) addInput(name string, partitions int32) {
	h.log.CreateTopic(name, partitions, nil)
	h.inputs[name], h.order = partitions, append(h.order, name)
}

// read starts the pipeline with these inputs. A partition that was running keeps its disk.
func (h *history) read(inputs ...string) {
	before, spec := h.nodes, h.spec
	h.nodes, spec.Merges = nil, len(inputs) > 1
	for _, spec.Input = range inputs {
		if spec.Merges {
			spec.Feed = spec.Input
		}
		for number := range h.inputs[spec.Input] {
			h.nodes = append(h.nodes, &node{spec: Router(spec, routeCount), number: number, routes: true})
		}
	}
	for number := range int32(routeCount) {
		h.nodes = append(h.nodes, &node{spec: Receiver(spec), number: number})
	}
	for _, n := range h.nodes {
		disk := &memdb.Dir{}
		for _, old := range before {
			if old.spec.Input == n.spec.Input && old.number == n.number {
				disk = old.disk.Clone()
			}
		}
		h.start(n, disk)
	}
}

func wallMs() int64 { return 1_700_000_000_000 }

// start leaves the node's earlier process as a kill would.
func (h *history) start(n *node, disk *memdb.Dir) {
	n.disk = disk
	n.worker = &task.Manual{Task: task.New(h.state(n, disk), task.Options{Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)})}
}

func (h *history) state(n *node, disk *memdb.Dir) *recovery.Partition {
	connect := h.log.Client
	if n.spec.Feed != "" {
		connect = h.log.ClientByTopic
	}
	var client kafka.Cluster = delaying{connect(n.spec.Name, n.spec.Input), h, n}
	if n.routes {
		client = kafka.Routed(client, n.spec.Output)
	}
	return &recovery.Partition{
		Cluster: client, Spec: &n.spec, Number: n.number, Disk: disk, Share: store.NewMemory(0, 1<<20).Share(),
		WallMs: func() int64 { return wallMs() + h.laterMs }, Log: slog.New(slog.DiscardHandler),
	}
}

func (h *history) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *history) act(n *node) {
	var err error
	switch choice := h.IntN(20); {
	case choice < 5:
		h.write()
	case choice < 8:
		err = n.worker.Advance(h.t.Context())
	case choice < 15:
		err = n.worker.Commit(h.t.Context())
	case choice == 15:
		h.start(n, n.disk.Clone())
	case choice == 16:
		h.start(n, &memdb.Dir{})
	case choice == 17:
		h.log.SetOffset(n.spec.Name, n.spec.Input, n.number, mark.Commit{Offset: -1})
		h.start(n, []*memdb.Dir{n.disk.Clone(), {}}[h.IntN(2)])
	case !n.routes:
		h.trim(n)
	}
	if _, stops := errors.AsType[*offsets.Stop](err); stops {
		h.t.Fatal(err)
	}
}

// write adds records of which some have no id, since deduplication would hide a
// repeat of the others.
func (h *history) write() {
	for range 1 + h.IntN(8) {
		input := h.order[h.IntN(len(h.order))]
		record := stream.Record{Value: fmt.Append(nil, len(h.ids), " of ", input), TimestampMs: wallMs()}
		if h.IntN(3) > 0 {
			record.Key = fmt.Append(nil, "id", h.IntN(60))
		}
		h.ids[string(record.Value)] = string(record.Key)
		_, err := h.log.Append(input, h.Int32N(h.inputs[input]), record)
		h.must(err)
	}
}

func (h *history) trim(n *node) {
	if mark, err := mark.Parse(h.log.Offset(n.spec.Name, n.spec.Input, n.number).Metadata); err == nil && Trimmable(mark) > 0 {
		h.reached["trim"]++
		h.must(h.log.DeleteBefore(n.spec.Input, n.number, Trimmable(mark)))
	}
}

func (h *history) finish() {
	h.faulty = false
	for _, n := range h.nodes[:len(h.nodes)-routeCount] {
		h.start(n, n.disk.Clone()) // So would a router that has waited in vain for a marker.
	}
	for _, n := range h.nodes {
		_ = n.worker.Commit(h.t.Context()) // It may meet the last fault.
		h.must(n.worker.Commit(h.t.Context()))
	}
}

func (h *history) values(topic string) (values []string) {
	for number := range int32(routeCount) {
		records, err := h.log.Records(topic, number)
		h.must(err)
		for _, record := range records {
			values = append(values, string(record.Value))
		}
	}
	return values
}

// judge wants one record of each id, and each record that has none once.
func (h *history) judge() {
	name := func(value string) string { return max(h.ids[value], value) } // Letters follow digits.
	got, want, routed := map[string]int{}, map[string]int{}, map[string]bool{}
	for value := range h.ids {
		want[name(value)] = 1
	}
	for _, value := range h.values(h.spec.Output) {
		got[name(value)]++
	}
	if !maps.Equal(got, want) {
		h.t.Errorf("the output has\n%v, not\n%v", got, want)
	}
	for _, value := range h.values(Name(h.spec.Name)) {
		if routed[value] {
			h.reached["routed twice"]++
		}
		routed[value] = true
	}
}

// delaying lets a late commit end a transaction when part of it has been written.
type delaying struct {
	kafka.Cluster
	history *history
	node    *node
}

func (d delaying) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := d.Cluster.Topic(ctx, name)
	if d.history.noTopicIDs {
		topic.ID = noTopicID
	}
	return topic, err
}

func (d delaying) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	producer, err := d.Cluster.Fence(ctx, partition)
	return delayingProducer{producer.(*memlog.Producer), d}, err
}

type delayingProducer struct {
	*memlog.Producer
	delaying
}

func (p delayingProducer) Flush(ctx context.Context) error {
	p.mayTear()
	defer p.mayTear()
	return p.Producer.Flush(ctx)
}

func (p delayingProducer) Commit(ctx context.Context) error {
	p.mayTear()
	err := p.Producer.Commit(ctx)
	if p.history.faulty && p.history.IntN(20) == 0 {
		return errors.New("the answer to the commit was lost")
	}
	return err
}

func (p delayingProducer) mayTear() {
	h := p.history
	if !h.faulty || h.IntN(8) > 0 {
		return
	}
	for queue, count := range p.Queued() {
		p.Deliver(queue, h.IntN(count+1))
	}
	if p.HoldCommit().Arrive() {
		h.reached[map[bool]string{true: "late commit in the router", false: "late commit in the receiver"}[p.node.routes]]++
	}
}
