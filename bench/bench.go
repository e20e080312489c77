package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/internal/wait"
)

// bench is what the scenarios of one run share: the broker, the loaded
// topics and the baseline results.
type bench struct {
	options
	cluster *testbroker.Cluster
	admin   *kadm.Client
	dir     string
	// far is where the broker is reached through the delay line.
	far net.Listener

	names   int
	inputs  map[workload]*input
	known   map[string]*result
	results []*result
}

func startBench(ctx context.Context, o options) (*bench, error) {
	log.Print("starting a broker")
	far, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	var behindFar string
	cluster, err := testbroker.Start(ctx, testbroker.Options{
		Fast: true, Settings: map[string]string{"log.segment.delete.delay.ms": "500", "log.initial.task.delay.ms": "500"},
		Configure: func(_ *testbroker.Node, settings map[string]string) {
			behindFar = testbroker.AddListener(settings, "FAR", far.Addr().String())
		},
	})
	if err != nil {
		far.Close()
		return nil, err
	}
	go serveDelayed(far, behindFar, farRoundTrip)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()))
	if err != nil {
		far.Close()
		cluster.Stop()
		return nil, err
	}
	b := &bench{
		options: o, cluster: cluster, admin: kadm.NewClient(client), far: far,
		inputs: map[workload]*input{}, known: map[string]*result{},
	}
	if b.dir, err = os.MkdirTemp("", "dedup-bench-"); err == nil {
		err = b.warmUp(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// warmUp spares the first contender the creation of the broker's internal
// topics and its cold JIT compiler, which triples its CPU for millions of records.
// Scenarios that time no backlog do without those millions.
func (b *bench) warmUp(ctx context.Context) error {
	w := tinyBacklog(4)
	if slices.ContainsFunc(b.scenarios, func(s scenario) bool { return s.needs != noBacklog }) {
		w = b.standard()
	}
	_, err := b.trial(ctx, bareCopy().named("warm-up"), w)
	b.results = nil
	return err
}

func (b *bench) close() {
	b.admin.Close()
	b.far.Close()
	b.cluster.Stop()
	_ = os.RemoveAll(b.dir) // It is a temporary directory.
}

// standard is the workload from which all others differ in one respect.
func (b *bench) standard() workload {
	return workload{Records: b.records, Partitions: 4, Active: 4, ValueBytes: 200, RepeatsInTen: 1}
}

func (b *bench) wide() workload {
	w := b.standard()
	w.Partitions, w.Active = 48, 48
	return w
}

// tinyBacklog starts every partition, and is just enough for a JVM to compile
// the path that a record takes. It does not follow -records.
func tinyBacklog(partitions int32) workload {
	return workload{Records: 38_400, Partitions: partitions, Active: partitions, ValueBytes: 200, RepeatsInTen: 1}
}

func (b *bench) brokerProc() proc { return proc(b.cluster.Nodes[0].PID()) }

// awaitQuietBroker gives the broker a while to finish creating and deleting
// topics, so that a contender does not pay for that.
func (b *bench) awaitQuietBroker(ctx context.Context) error {
	const pause, limit, quietCores = 600 * time.Millisecond, 15 * time.Second, 0.1
	for since := time.Now(); time.Since(since) < limit; {
		before, err := b.brokerProc().cpuSeconds()
		if err != nil {
			return err
		}
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
		if after, err := b.brokerProc().cpuSeconds(); err != nil || after-before < quietCores*pause.Seconds() {
			return err
		}
	}
	return nil
}

// newName returns a name that is no prefix of another.
func (b *bench) newName(kind string) string {
	b.names++
	return fmt.Sprintf("%s-%03d", kind, b.names)
}

func (b *bench) createTopic(ctx context.Context, name string, partitions int32, more ...string) error {
	settings := map[string]*string{"retention.ms": new("-1"), "segment.ms": new("31536000000"), "max.message.bytes": new("33554432")}
	for _, setting := range more {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = &value
	}
	if _, err := b.admin.CreateTopic(ctx, partitions, 1, settings, name); err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	return nil
}

// dropInputs deletes the topics that no other scenario can use.
func (b *bench) dropInputs(ctx context.Context) error {
	for w := range b.inputs {
		if w == b.standard() || w == b.wide() {
			continue
		}
		if err := b.dropInput(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) dropInput(ctx context.Context, w workload) error {
	topic := b.inputs[w].topic
	delete(b.inputs, w)
	if _, err := b.admin.DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("deleting topic %s: %w", topic, err)
	}
	return nil
}
