package harness

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// Broker is a running cluster and the tests' own connection to it.
type Broker struct {
	*testbroker.Cluster
	Admin *kadm.Client

	options []kgo.Opt
}

// StartBroker starts a cluster for one test that needs special settings or
// kills a node. The client options, such as TLS, are for the tests' own
// clients. It costs seconds of CPU, so prefer New.
func StartBroker(t testing.TB, options testbroker.Options, client ...kgo.Opt) *Broker {
	t.Helper()
	broker, err := startBroker(options, client...)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, node := range broker.Nodes {
				t.Logf("broker %d:\n%s", node.ID, shorten(string(node.Log())))
			}
		}
		broker.stop()
	})
	return broker
}

func startBroker(options testbroker.Options, client ...kgo.Opt) (*Broker, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	cluster, err := testbroker.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	var seeds []string
	for _, node := range cluster.Nodes {
		seeds = append(seeds, node.Address)
	}
	broker := &Broker{Cluster: cluster, options: append([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(16 << 20),
		kgo.ProducerLinger(5 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
	}, client...)}
	if broker.Admin, err = kadm.NewOptClient(broker.options...); err != nil {
		cluster.Stop()
		return nil, errors.Join(errors.New("connecting to the test broker"), err)
	}
	return broker, nil
}

// Client returns a new client that is closed with the test. It produces to the
// partition that each record names.
func (b *Broker) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	// Each client needs its own compression option, since the library changes it in place.
	client, err := kgo.NewClient(slices.Concat(b.options, []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}, options)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (b *Broker) stop() {
	b.Admin.Close()
	b.Stop()
}
