// Package demo runs the real worker and store against an embedded broker.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/worker"
)

const (
	input  = "orders"
	output = "orders-unique"
)

// The orders that are sent before and after the disk is lost.
var (
	before = strings.Fields("A-17 B-42 A-17 C-08 B-42 B-42 D-93")
	after  = strings.Fields("C-08 E-55 A-17 F-61 E-55 D-93")
)

// demo has an in-memory Kafka at address. Its client plays the producers and the reader.
type demo struct {
	out      io.Writer
	address  string
	client   *kgo.Client
	stateDir string
}

// withDemo gives do a broker and a state directory, and removes both afterwards.
func withDemo(out io.Writer, partitions int32, do func(*demo) error) error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, input))
	if err != nil {
		return err
	}
	defer cluster.Close()
	address := cluster.ListenAddrs()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic(input))
	if err != nil {
		return err
	}
	defer client.Close()
	stateDir, err := os.MkdirTemp("", "dedup-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stateDir)
	return do(&demo{out, address, client, stateDir})
}

// quietLog leaves out warnings, such as that the embedded broker is not Kafka.
func quietLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}

// Run tells its story to out, and fails unless each order came out once.
func Run(ctx context.Context, out io.Writer) error {
	return withDemo(out, 1, func(d *demo) error { return d.run(ctx) })
}

func (d *demo) run(ctx context.Context) error {
	d.say("An embedded broker is up. The job is:\n\n  dedup run --input %s --output %s --id json:order\n", input, output)
	if err := d.round(ctx, "1. Producers send orders, and retry some", before); err != nil {
		return err
	}
	d.say("2. The worker stops, and its disk is deleted.")
	if err := os.RemoveAll(d.stateDir); err != nil {
		return err
	}
	if err := d.round(ctx, "3. A new worker rebuilds its store from the output. More orders come, old ones among them", after); err != nil {
		return err
	}
	return d.check(ctx, slices.Concat(before, after))
}

func (d *demo) say(format string, arguments ...any) { fmt.Fprintf(d.out, format+"\n", arguments...) }

func (d *demo) round(ctx context.Context, story string, orders []string) error {
	d.say("%s:\n     %s", story, strings.Join(orders, " "))
	if err := d.send(ctx, orders); err != nil {
		return err
	}
	config := worker.Config{
		Brokers: d.address, Input: input, Output: output, StateDir: d.stateDir, Partitions: []int32{0}, ExitAtEnd: true,
		Log: quietLog(),
	}
	return cmp.Or(worker.Run(ctx, config, dedup.New(dedup.Fields("json:order"), dedup.Options{})), ctx.Err())
}

func (d *demo) check(ctx context.Context, sent []string) error {
	got, err := d.readOutput(ctx)
	if err != nil {
		return err
	}
	d.say("4. A read_committed reader of %s gets:\n     %s\n", output, strings.Join(got, " "))
	var want []string
	for _, order := range sent {
		if !slices.Contains(want, order) {
			want = append(want, order)
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the output should have been %s", strings.Join(want, " "))
	}
	d.say("Checked: %d records went in, %d came out, each order once and in the order first sent.", len(sent), len(got))
	return nil
}
