package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/worker"
)

const (
	liveWindow = time.Minute
	// retention keeps the broker, which holds all in memory, from growing.
	retention = 3 * liveWindow
	sendEvery = 50 * time.Millisecond
)

// Live deduplicates made-up traffic and serves the status page until ctx ends.
func Live(ctx context.Context, out io.Writer, listen string, partitions int32) error {
	return withDemo(out, partitions, func(d *demo) error { return d.live(ctx, listen) })
}

func (d *demo) live(ctx context.Context, listen string) error {
	st := dedup.New(dedup.Fields("json:order"), dedup.Options{Window: liveWindow})
	config := worker.Config{Name: "demo", Brokers: d.address, Input: input, Output: output, StateDir: d.stateDir, Listen: listen, Log: quietLog()}
	commandLine := pipeline.CommandLine{Opened: func(_ int64, url string) {
		d.say("\nLive traffic is flowing. Watch it at %s and end with Ctrl-C.", url)
	}}
	jobs, running := errgroup.WithContext(ctx)
	jobs.Go(func() error { return worker.Run(pipeline.WithCommandLines(running, commandLine), config, st) })
	jobs.Go(func() error { return every(running, sendEvery, (&traffic{client: d.client, began: time.Now()}).send) })
	jobs.Go(func() error { return every(running, liveWindow, d.trim) })
	return jobs.Wait()
}

// every does a job at intervals until it fails or ctx ends.
func every(ctx context.Context, interval time.Duration, job func(context.Context) error) error {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := job(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// traffic is orders that come in waves, with a storm of retries now and then.
type traffic struct {
	client *kgo.Client
	began  time.Time
	orders int
}

func (t *traffic) send(ctx context.Context) error {
	const recentOrders = 2000
	seconds := time.Since(t.began).Seconds()
	storm := math.Pow(math.Sin(seconds/12), 20)
	perSecond := 2000 + 500*math.Sin(seconds/7) + 800*storm + 600*rand.Float64()
	records := make([]*kgo.Record, int(perSecond*sendEvery.Seconds()))
	for i := range records {
		order := t.orders - rand.N(min(t.orders, recentOrders)+1)
		if rand.Float64() > 0.08+0.25*storm {
			t.orders++
			order = t.orders
		}
		// The key keeps an order's repeats on one partition.
		records[i] = kgo.KeyStringRecord(fmt.Sprint(order), fmt.Sprintf(`{"order":"L-%d"}`, order))
	}
	return t.client.ProduceSync(ctx, records...).FirstErr()
}

// trim deletes what is older than the retention.
func (d *demo) trim(ctx context.Context) error {
	admin := kadm.NewClient(d.client)
	old, err := admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-retention).UnixMilli(), input, output)
	if err == nil {
		_, err = admin.DeleteRecords(ctx, old.Offsets())
	}
	return err
}
