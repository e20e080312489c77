package admin

import (
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
)

// view is the cluster as `dedup resolve` needs recovery to see it. It can hide the input's
// growth, which would stop every recovery. For a plan, it can also show the output as it will
// be once it is created or given more partitions.
type view struct {
	kafka.Cluster
	session *pipeline.Session
	// inputPartitions, unless 0, replaces the input's partition count.
	inputPartitions int32
	// noOutput says that the output is missing. outputPartitions, unless 0, is how many it has.
	noOutput         bool
	outputPartitions int32
}

// viewOf only replaces the input's partition count.
func viewOf(s *pipeline.Session, inputPartitions int32) view {
	return view{Cluster: s.Cluster, session: s, inputPartitions: inputPartitions}
}

// newView is the view for a plan.
func newView(ctx context.Context, s *pipeline.Session) (view, error) {
	v := viewOf(s, 0)
	output, err := s.Cluster.Topic(ctx, s.Config.Output)
	if v.noOutput, v.outputPartitions = errors.Is(err, kafka.ErrNoTopic), output.Partitions; v.noOutput {
		err = nil
	}
	return v, err
}

// partition only reads the local store. Pass it to pipeline.Release.
func (v view) partition(number int32) *recovery.Partition {
	state := v.session.Partition(number)
	state.Cluster, state.Disk = v, &rocks.ReadOnly{Dir: v.session.Config.StoreDir(number)}
	return state
}

func (v view) lacks(topic string, partition int32) bool {
	return topic == v.session.Config.Output && (v.noOutput || v.outputPartitions > 0 && partition >= v.outputPartitions)
}

func (v view) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	if v.lacks(name, 0) {
		return kafka.Topic{ID: "a topic that is yet to be created", Partitions: v.session.InputPartitions}, nil
	}
	topic, err := v.Cluster.Topic(ctx, name)
	// Further growth is not hidden, since nothing was planned for it.
	if name == v.session.Config.Input && v.inputPartitions > 0 && topic.Partitions <= v.session.InputPartitions {
		topic.Partitions = v.inputPartitions
	}
	return topic, err
}

func (v view) Config(ctx context.Context, topic string) (kafka.Config, error) {
	if v.lacks(topic, 0) {
		return kafka.Config{"cleanup.policy": "delete"}, nil
	}
	return v.Cluster.Config(ctx, topic)
}

func (v view) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	if v.lacks(topic, partition) {
		return offsets.Range{}, nil
	}
	return v.Cluster.Bounds(ctx, topic, partition)
}

func (v view) Undecided(ctx context.Context, topic string, partitions ...int32) ([]offsets.Range, error) {
	if v.lacks(topic, 0) {
		return make([]offsets.Range, len(partitions)), nil
	}
	return v.Cluster.Undecided(ctx, topic, partitions...)
}
