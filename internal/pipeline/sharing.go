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

// share returns the group's shared producers. Each feed takes its seats through Pool.For.
func (g *Group) share() *shared.Pool {
	s := g.Session
	return shared.NewPool(shared.Options{
		Group: s.Client, CommitInterval: s.Config.CommitInterval, Concurrent: true,
		Producers: sharedProducers(), QueueBytes: s.budget.queueBytes() / int64(sharedProducers()),
		BatchBytes: func(ctx context.Context, output string) (int64, error) {
			config, err := s.Client.Config(ctx, output)
			return config.BatchBytes(), err
		},
		OnDenied: func() {
			g.log.Warn("the Kafka user may not use a shared producer, so each partition has its own, which is slower; "+
				"to share one, allow Write on all transactional ids with this prefix", "prefix", kafka.SharedID(s.Config.Name, ""))
		},
	})
}
