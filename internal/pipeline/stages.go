package pipeline

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

// SecondStage returns the pipeline that reads the intermediate topic, which
// keeps the name, the stores and three quarters of the memory. Without
// --repartition that is the whole pipeline.
func (c Config) SecondStage() Config {
	if c.Repartition {
		whole := c
		c.Whole, c.Repartition, c.Spec = &whole, false, repartition.Receiver(c.Spec)
		c.MemoryBytes, c.ExitAtEnd = c.MemoryBytes/4*3, false
	}
	return c
}

// FirstStage returns the router's pipeline, less what only Session.route knows.
func (c *Config) FirstStage() Config {
	return Config{
		Spec: repartition.Router(c.Spec, 0), Whole: c,
		Brokers: c.Brokers, Settings: c.Settings, StateDir: filepath.Join(c.PipelineDir(), "repartition"),
		ExitAtEnd: c.ExitAtEnd, CommitInterval: c.CommitInterval, Log: c.Log.With("stage", "repartition"),
		// The second stage's share pays for the code and the runtimes.
		MemoryBytes: c.MemoryBytes/4 + baseBytes,
	}
}

// Stages is a pipeline's sessions in the order that records pass them: one, or
// two under --repartition.
type Stages []*Session

// ConnectStages is Connect for every stage.
func ConnectStages(ctx context.Context, config Config) (Stages, error) {
	last, err := Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	if last.Whole == nil {
		return Stages{last}, nil
	}
	router, err := connect(ctx, last.Whole.FirstStage(), false)
	if err != nil {
		last.Close()
		return nil, err
	}
	stages := Stages{router, last}
	if err := router.route(ctx, false); err != nil {
		stages.Close()
		return nil, err
	}
	return stages, nil
}

// Close ends the sessions.
func (stages Stages) Close() {
	for _, session := range stages {
		session.Close()
	}
}

// route fits the router to the intermediate topic, whose partition count stays
// what it was at the first start. It may be called again.
func (s *Session) route(ctx context.Context, create bool) error {
	if s.InputPartitions > repartition.MaxSources {
		return fmt.Errorf("topic %s has %d partitions, and --repartition takes at most %d; partition it by the id instead",
			s.Input, s.InputPartitions, repartition.MaxSources)
	}
	topic, err := s.Client.Topic(ctx, s.Output)
	if errors.Is(err, kafka.ErrNoTopic) && create {
		topic, err = s.createTopic(ctx, s.Output, repartition.TopicConfig())
	}
	if err != nil {
		return err
	}
	config, err := s.Client.Config(ctx, s.Output)
	if err != nil {
		return err
	}
	if config["message.timestamp.type"] != "LogAppendTime" {
		return fmt.Errorf("the intermediate topic %s needs message.timestamp.type=LogAppendTime; set that, or let dedup create it", s.Output)
	}
	s.Spec = repartition.Router(s.Whole.Spec, topic.Partitions)
	for number := int32(0); number < topic.Partitions && !s.Start.Lost && err == nil; number++ {
		var bounds offsets.Range
		bounds, err = s.Client.Bounds(ctx, s.Output, number)
		s.Start.Lost = bounds.Start > 0
	}
	return err
}

// RenewIntermediate replaces the intermediate topic with an empty one.
func (s *Session) RenewIntermediate(ctx context.Context) (partitions int32, err error) {
	old, err := s.Client.Topic(ctx, s.Output)
	if err == nil {
		err = s.Client.DeleteTopic(ctx, s.Output)
	}
	for topic := old; err == nil && topic.ID == old.ID; time.Sleep(100 * time.Millisecond) {
		topic, err = s.createTopic(ctx, s.Output, repartition.TopicConfig())
	}
	return s.InputPartitions, err
}
