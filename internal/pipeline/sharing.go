package pipeline

import (
	"runtime"

	"golang.org/x/sync/semaphore"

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

// share lets the group's tasks write through shared producers.
func (g *Group) share() {
	s := g.Session
	g.options.AcquireTurns = semaphore.NewWeighted(acquiresAtOnce)
	g.options.Shared = shared.NewPool(shared.Options{
		Cluster: s.Cluster, Group: s.Client, Input: s.Config.Input, Output: s.Config.Output, CommitInterval: s.Config.CommitInterval,
		Producers: sharedProducers(), QueueBytes: s.budget.queueBytes() / int64(sharedProducers()),
		OnDenied: func() {
			g.log.Warn("the Kafka user may not use a shared producer, so each partition has its own, which is slower; "+
				"to share one, allow Write on all transactional ids with this prefix", "prefix", kafka.SharedID(s.Config.Name, ""))
		},
	})
}
