package repartition

import (
	"context"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Scatter returns the cluster as a router's worker must see it. Its output
// looks empty, since no one partition of it says where to resume; records go
// where their stamps say; and the input may gain partitions. Nothing hangs in an
// output without partitions: the router sends such records again, and that
// commit ends their transaction.
func Scatter(inner kafka.Cluster, router *stage.Spec) kafka.Cluster {
	return scattering{inner, router}
}

type scattering struct {
	kafka.Cluster
	router *stage.Spec
}

func (s scattering) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := s.Cluster.Topic(ctx, name)
	topic.Partitions = 0
	return topic, err
}

func (s scattering) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	if topic == s.router.Output {
		return offsets.Range{}, nil
	}
	return s.Cluster.Bounds(ctx, topic, partition)
}

func (s scattering) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	producer, err := s.Cluster.Fence(ctx, partition)
	if err != nil {
		return nil, err
	}
	return &scatteringProducer{Producer: producer, unread: newUnread(s.Cluster, s.router, partition)}, nil
}

type scatteringProducer struct {
	kafka.Producer
	*unread
	groups [][]stream.Record
}

func (p *scatteringProducer) Send(ctx context.Context, topic string, records []stream.Record) error {
	for i := range records {
		destination, err := destinationOf(&records[i])
		if err != nil {
			return err
		}
		for int(destination) >= len(p.groups) {
			p.groups = append(p.groups, nil)
		}
		p.groups[destination] = append(p.groups[destination], records[i])
	}
	for destination, group := range p.groups {
		if p.groups[destination] = group[:0]; len(group) == 0 {
			continue
		}
		p.note(int32(destination), group[0].Offset)
		if err := p.SendTo(ctx, topic, int32(destination), group); err != nil {
			return err
		}
	}
	return nil
}

func (*scatteringProducer) End(context.Context, string) (int64, error) { return 0, nil }
