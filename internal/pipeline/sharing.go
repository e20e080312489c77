package pipeline

import (
	"context"
	"runtime"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/shared"
)

// acquiresAtOnce is how many tasks may have their own producer for the sake of a recovery.
// Each takes about a dozen threads meanwhile, with the consumers that it reads through.
const acquiresAtOnce = 6

// SharesTransactions reports whether the tasks write through shared producers. Pinned
// ones cannot, since only a consumer group can tell them that a mark may have been lost.
func (c *Config) SharesTransactions() bool { return !c.PerPartition && len(c.Partitions) == 0 }

// sharedProducers is one for every four cores, which is about as many as one can keep busy.
func sharedProducers() int { return min((runtime.GOMAXPROCS(0)+3)/4, 8) }

// share lets the feed's tasks write through the group's shared producers. A producer has one
// size of batch, so outputs that take only smaller ones get other producers.
func (f *Feed) share(ctx context.Context, s *Session) error {
	if !s.Config.SharesTransactions() {
		return nil
	}
	output, err := awaitTopic(ctx, s.Config.Output, s.Client.Config)
	if err != nil {
		return err
	}
	g, size := f.group, output.BatchBytes()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.pools[size] == nil {
		g.pools[size] = shared.NewPool(shared.Options{
			Group: g.Session.Client, CommitInterval: s.Config.CommitInterval, Concurrent: true,
			Producers: sharedProducers(), QueueBytes: s.budget.queueBytes() / int64(sharedProducers()),
			OnDenied: func() {
				g.log.Warn("the Kafka user may not use a shared producer, so each partition has its own, which is slower; "+
					"to share one, allow Write on all transactional ids with this prefix", "prefix", kafka.SharedID(s.Config.Name, ""))
			},
		})
	}
	f.shared = g.pools[size].For(s.Cluster, s.Config.Input, s.Config.Output)
	return nil
}
