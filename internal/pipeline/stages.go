package pipeline

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

// SecondStage returns the pipeline that reads the intermediate topic, which
// keeps the name, the stores and three quarters of the memory. Without
// repartitioning it returns the whole pipeline.
func (c Config) SecondStage() Config {
	if c.Repartition {
		whole := c
		c.Whole, c.Repartition, c.Spec = &whole, false, repartition.Receiver(c.Spec)
		c.MemoryBytes, c.ExitAtEnd = c.MemoryBytes/4*3, false
		if whole.Merges && !whole.HasManyInputs() {
			c.Inputs, c.InputPattern, c.pattern = nil, "", nil
		} else if whole.HasManyInputs() {
			c.Input = ""
		}
	}
	return c
}

// FirstStage returns the router's pipeline. Session.route adds the partition count.
func (c *Config) FirstStage() Config {
	log := c.Log.With("stage", "repartition")
	if c.Merges && c.Feed != "" {
		log = log.With("input", c.Feed)
	}
	return Config{
		Spec: repartition.Router(c.Spec, 0), Inputs: c.Inputs, InputPattern: c.InputPattern, Whole: c, CommandLine: c.CommandLine,
		Brokers: c.Brokers, Settings: c.Settings, StateDir: filepath.Join(c.PipelineDir(), "repartition"),
		ExitAtEnd: c.ExitAtEnd, CommitInterval: c.CommitInterval, PerPartition: c.PerPartition, Log: log,
		// The second stage's share pays for the code and the runtimes.
		MemoryBytes: c.MemoryBytes/4 + baseBytes,
	}
}

// Stages is a pipeline's sessions in the order that records pass them: one, or
// two if it is repartitioned.
type Stages []*Session

// Last returns the stage that writes the output.
func (stages Stages) Last() *Session { return stages[len(stages)-1] }

// WithStages is Connect for every stage. The sessions end when do returns.
func WithStages(ctx context.Context, config Config, do func(Stages) error) error {
	last, err := Connect(ctx, config)
	if err != nil {
		return err
	}
	defer last.Close()
	if last.Config.Whole == nil {
		return do(Stages{last})
	}
	router, err := connect(ctx, last.Config.Whole.FirstStage(), false)
	if err != nil {
		return err
	}
	defer router.Close()
	if err := router.route(ctx, false); err != nil {
		return err
	}
	return do(Stages{router, last})
}

// WithPlannedStages is WithStages for a repartitioned pipeline whose intermediate topic
// does not exist yet. The last stage's session cannot be asked about its input.
func WithPlannedStages(ctx context.Context, config Config, do func(Stages) error) error {
	router, err := connect(ctx, config.FirstStage(), false)
	if err != nil {
		return err
	}
	defer router.Close()
	router.Config.Spec = repartition.Router(config.Spec, router.InputPartitions)
	// A session needs an input that exists, so connect with the real one.
	second := config.SecondStage()
	second.Input = config.Input
	last, err := connect(ctx, second, false)
	if err != nil {
		return err
	}
	defer last.Close()
	last.Config.Input = router.Config.Output
	return do(Stages{router, last})
}

// route fits the router to the intermediate topic, whose partition count stays
// what it was at the first start. It may be called again.
func (s *Session) route(ctx context.Context, create bool) error {
	if s.InputPartitions > repartition.MaxSources {
		return setting.Repartition.Errorf("topic %s has %d partitions, and repartitioning takes at most %d; partition it by the id instead",
			s.Config.Input, s.InputPartitions, repartition.MaxSources)
	}
	topic, err := s.Client.Topic(ctx, s.Config.Output)
	if errors.Is(err, kafka.ErrNoTopic) && create {
		topic, err = s.createTopic(ctx, s.Config.Output, repartition.TopicConfig())
	}
	if err != nil {
		return err
	}
	config, err := s.Client.Config(ctx, s.Config.Output)
	if err != nil {
		return err
	}
	if config["message.timestamp.type"] != "LogAppendTime" {
		return fmt.Errorf("the intermediate topic %s needs message.timestamp.type=LogAppendTime; set that, or let dedup create it", s.Config.Output)
	}
	s.Config.Spec = repartition.Router(s.Config.Whole.Spec, topic.Partitions)
	for number := int32(0); number < topic.Partitions && !s.Config.Start.Lost && err == nil; number++ {
		var bounds offsets.Range
		bounds, err = s.Client.Bounds(ctx, s.Config.Output, number)
		s.Config.Start.Lost = bounds.Start > 0
	}
	return err
}

// RenewIntermediate replaces the intermediate topic with an empty one.
func (s *Session) RenewIntermediate(ctx context.Context) (partitions int32, err error) {
	old, err := s.Client.Topic(ctx, s.Config.Output)
	if err == nil {
		err = s.Client.DeleteTopic(ctx, s.Config.Output)
	}
	for topic := old; err == nil && topic.ID == old.ID; time.Sleep(100 * time.Millisecond) {
		topic, err = s.createTopic(ctx, s.Config.Output, repartition.TopicConfig())
	}
	return s.InputPartitions, err
}
