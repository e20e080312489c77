package kafka

import (
	"context"

	"example.com/kafka-dedup/offsets"
)

// Routed returns a cluster as the tasks of a stage that routes must see it. Their
// output looks empty, since no one partition of it says where to resume. No topic
// has a partition count, so the input may grow, and recovery finds nothing hanging
// in the output: it sends those records again, and that commit ends their transaction.
func Routed(cluster Cluster, output string) Cluster { return routed{cluster, output} }

type routed struct {
	Cluster
	output string
}

func (r routed) Topic(ctx context.Context, name string) (Topic, error) {
	topic, err := r.Cluster.Topic(ctx, name)
	topic.Partitions = 0
	return topic, err
}

func (r routed) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	if topic == r.output {
		return offsets.Range{}, nil
	}
	return r.Cluster.Bounds(ctx, topic, partition)
}
