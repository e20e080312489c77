package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file is what commands do to a state topic without recovering its partition.

// maxTopicName is Kafka's limit, which the default name may exceed.
const maxTopicName = 249

// CheckStateTopic returns the stop that beginning a chain in an existing topic would
// meet. It changes nothing. Call it after Facts.
func (p *Partition) CheckStateTopic(ctx context.Context, name string) error {
	topics := p.StateTopics
	p.StateTopics = nil
	defer func() { p.StateTopics = topics }()
	return p.BeginChain(ctx, &mark.Mark{}, name)
}

// StateTopicStop is CheckStateTopic without the errors that a start need not meet: it creates
// a topic that is missing, and may have other permissions.
func (p *Partition) StateTopicStop(ctx context.Context, name string) error {
	if stop := mark.StopIn(p.CheckStateTopic(ctx, name)); stop != nil && stop.Cause == offsets.StateUnusable {
		return stop
	}
	return nil
}

// EmptyStateTopics deletes the partition's entries, so that no mark among them can stand in for
// a commit that is lost. It takes the last mark, or nil. The partition must be fenced.
//
// It leaves alone a topic that a successor has taken over, and one that may be another's by now.
func (p *Partition) EmptyStateTopics(ctx context.Context, last *mark.Mark) error {
	var names []string
	if last != nil && last.Successor != "" || !p.Spec.CanKeepState() {
		return nil
	} else if last != nil && last.State.On() {
		names, p.former = append(names, last.State.Topic), last.Former
	}
	if name := p.Spec.StateTopicOrDefault(); !slices.Contains(names, name) && name != p.Spec.Input && !slices.Contains(p.destinations(nil), name) {
		names = append(names, name)
	}
	for _, name := range names {
		known := name == p.Spec.StateTopic || last != nil && name == last.State.Topic
		end, err := p.ownEntriesEnd(ctx, name, last)
		if errors.Is(err, kafka.ErrNoTopic) || !known && (kafka.IsDenied(err) || len(name) > maxTopicName) {
			continue // A pipeline without a state topic needs no permission on one.
		}
		if err == nil && end > 0 {
			err = p.StateTopics.Trim(ctx, name, p.Number, end)
		}
		if err != nil {
			return fmt.Errorf("state topic %s cannot be emptied; delete it, or mend this: %w", name, err)
		}
	}
	return nil
}

// ownEntriesEnd returns the end of a topic that has entries of the last mark, or whose last
// records are the partition's. For any other it returns 0.
func (p *Partition) ownEntriesEnd(ctx context.Context, name string, last *mark.Mark) (int64, error) {
	topic, err := p.Cluster.Topic(ctx, name)
	if err != nil || topic.Partitions <= p.Number {
		return 0, err
	}
	bounds, err := p.Cluster.Bounds(ctx, name, p.Number)
	if err != nil {
		return 0, err
	}
	if last != nil && last.State.Topic == name && last.State.ID == topic.ID && !mark.NoTopicID(topic.ID) && bounds.Start < last.State.End {
		return bounds.End, nil
	}
	if stranger, err := p.lastStranger(ctx, topicRange{name, bounds}); err != nil || stranger != "" {
		return 0, err
	}
	// The pipeline's name is also on the records of a side topic that it once had.
	if head, err := p.lastHead(ctx, topicRange{name, bounds}); head == nil {
		return 0, err
	}
	return bounds.End, nil
}
