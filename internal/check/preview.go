package check

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

const (
	// stableTimeout is far longer than a live task keeps an offset in a transaction.
	stableTimeout = 3 * time.Second
	// missingID is the id of a topic that has yet to be created.
	missingID = "none: the topic is missing"
)

var errOnlyReads = errors.New("a check only reads")

// preview is the cluster as a task would find it once it has started, shown
// without creating a topic or fencing a producer.
type preview struct {
	kafka.Cluster
	run *dryRun
}

// Topic shows a missing topic as the new one that a start would create.
func (p preview) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := p.Cluster.Topic(ctx, name)
	if errors.Is(err, kafka.ErrNoTopic) {
		return kafka.Topic{ID: missingID, Partitions: p.run.session.InputPartitions}, nil
	}
	return topic, err
}

func (p preview) Config(ctx context.Context, topic string) (kafka.Config, error) {
	config, err := p.Cluster.Config(ctx, topic)
	if errors.Is(err, kafka.ErrNoTopic) {
		return kafka.Config{"cleanup.policy": "delete"}, nil
	}
	return config, err
}

// Bounds shows a missing partition as an empty one.
func (p preview) Bounds(ctx context.Context, name string, partition int32) (offsets.Range, error) {
	topic, err := p.Topic(ctx, name)
	if err != nil || topic.ID == missingID || topic.Partitions > 0 && partition >= topic.Partitions {
		return offsets.Range{}, err
	}
	return p.Cluster.Bounds(ctx, name, partition)
}

func (p preview) Undecided(ctx context.Context, name string, partitions ...int32) ([]offsets.Range, error) {
	if topic, err := p.Topic(ctx, name); err != nil || topic.ID == missingID {
		return make([]offsets.Range, len(partitions)), err
	}
	return p.Cluster.Undecided(ctx, name, partitions...)
}

func (p preview) LastCommits(ctx context.Context) (map[int32]mark.Commit, error) {
	if p.run.inputMissing {
		return nil, nil
	}
	return p.run.session.Client.LastCommits(ctx)
}

// Committed does not wait for the transaction of a process that has died. A
// task would abort that, which leaves the last commit.
func (p preview) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	none := mark.Commit{Offset: -1}
	if p.run.inputMissing {
		return none, nil
	}
	brief, cancel := context.WithTimeout(ctx, stableTimeout)
	defer cancel()
	committed, err := p.Cluster.Committed(brief, partition)
	if err == nil || brief.Err() == nil && !errors.Is(err, kafka.ErrUnstable) {
		return committed, err
	}
	commits, err := p.LastCommits(ctx)
	if committed, ok := commits[partition]; ok {
		return committed, err
	}
	return none, err
}

func (preview) FenceShared(context.Context, string) (kafka.SharedProducer, error) {
	return nil, errOnlyReads
}

func (preview) FenceOther(context.Context, int32) (kafka.Producer, error) {
	return nil, errOnlyReads
}

// Fence keeps a check from disturbing a worker, whatever recovery comes to ask for.
func (preview) Fence(context.Context, int32) (kafka.Producer, error) {
	return nil, errOnlyReads
}
