package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// SecondStage returns the pipeline that reads the intermediate topic, which
// keeps the name, the stores and three quarters of the memory. Without
// repartitioning it returns the whole pipeline.
func (c Config) SecondStage() Config {
	if c.Repartition {
		if c.Merges && c.Merged == nil {
			c.Merged = listedInputs(c.Inputs)
		}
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

// Stages is a pipeline's sessions in the order that records pass them. If it is
// repartitioned, a router for each input comes before the last.
type Stages []*Session

// Last returns the stage that writes the output.
func (stages Stages) Last() *Session { return stages[len(stages)-1] }

// Routers returns all stages but the last, in the order of their inputs.
func (stages Stages) Routers() Stages { return stages[:len(stages)-1] }

// Widest returns the first of those whose input has the most partitions. Among routers, that
// is the one which creates the intermediate topic.
func (stages Stages) Widest() *Session {
	return slices.MaxFunc(stages, func(a, b *Session) int { return cmp.Compare(a.InputPartitions, b.InputPartitions) })
}

// connectRouters gives them one connection, which ends when any one of them is closed.
func connectRouters(ctx context.Context, whole Config) (routers Stages, _ error) {
	inputs := whole.AllInputs()
	first, err := connect(ctx, new(whole.For(inputs[0])).FirstStage(), false)
	if err != nil {
		return nil, err
	}
	routers = Stages{first}
	for _, input := range inputs[1:] {
		router, err := first.Beside(ctx, new(whole.For(input)).FirstStage(), false)
		if err != nil {
			first.Close()
			return nil, err
		}
		routers = append(routers, router)
	}
	return routers, nil
}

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
	routers, err := connectRouters(ctx, *last.Config.Whole)
	if err != nil {
		return err
	}
	defer routers[0].Close()
	for _, router := range routers {
		if err := router.route(ctx, false); err != nil {
			return err
		}
	}
	return do(append(routers, last))
}

// WithPlannedStages is WithStages for a repartitioned pipeline whose intermediate topic
// does not exist yet. The last stage's session cannot be asked about its input.
func WithPlannedStages(ctx context.Context, config Config, do func(Stages) error) error {
	routers, err := connectRouters(ctx, config)
	if err != nil {
		return err
	}
	defer routers[0].Close()
	widest := routers.Widest()
	for _, router := range routers {
		router.Config.Spec = repartition.Router(router.Config.Whole.Spec, widest.InputPartitions)
	}
	// A session needs an input that exists, so connect with a real one.
	second := config.SecondStage()
	second.Input = widest.Config.Input
	last, err := connect(ctx, second, false)
	if err != nil {
		return err
	}
	defer last.Close()
	last.Config.Input = widest.Config.Output
	return do(append(routers, last))
}

// route fits the router to the intermediate topic, whose partition count stays
// what it was at the first start. It may be called again.
func (s *Session) route(ctx context.Context, create bool) error {
	if s.InputPartitions > repartition.MaxSources {
		return setting.Repartition.Errorf("topic %s has %d partitions, and repartitioning takes at most %d; partition it by the id instead",
			s.Config.Input, s.InputPartitions, repartition.MaxSources)
	}
	topic, err := s.Client.Topic(ctx, s.Config.Output)
	if create && (err == nil || errors.Is(err, kafka.ErrNoTopic)) {
		if err := s.checkSameIntermediate(ctx, err == nil); err != nil {
			return err
		}
	}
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
	s.Config.Start.Lost, err = s.mayHaveRouted(ctx, topic.Partitions)
	return err
}

// mayHaveRouted reports whether a router has run before, as far as the intermediate topic shows.
// It takes that topic's partition count.
func (s *Session) mayHaveRouted(ctx context.Context, partitions int32) (bool, error) {
	for number := range partitions {
		switch bounds, err := s.Client.Bounds(ctx, s.Config.Output, number); {
		case err != nil:
			return false, err
		case bounds.Start > 0 && s.Config.Merges:
			isNew, err := s.joinsMerge(ctx, partitions)
			return !isNew, err
		case bounds.Start > 0:
			return true, nil
		}
	}
	return false, nil
}

// checkSameIntermediate refuses a router whose input was routed to the pipeline's other kind of
// intermediate topic. Its tasks would stop, and resolving that would skip what is still unread there.
func (s *Session) checkSameIntermediate(ctx context.Context, ownExists bool) error {
	spec := s.Config.Whole.Spec
	spec.Feed, spec.Merges = s.Config.Input, s.Config.Feed != "" && !s.Config.Merges
	other, err := s.Client.Topic(ctx, repartition.Topic(&spec))
	if err != nil || ownExists && mark.NoTopicID(other.ID) {
		return nil //nolint:nilerr // There is mostly no such topic, and the user need not be allowed to see it.
	}
	commits, err := s.Client.LastCommits(ctx)
	for _, commit := range commits {
		if m := commit.Mark(); m != nil && !m.Reset && m.OutputID == other.ID {
			return UsageError{setting.About(fmt.Errorf("input %s has been repartitioned through topic %s, and these settings would use %s, since they add or drop %s; "+
				"go on with the earlier settings, and run further inputs in another pipeline", s.Config.Input, repartition.Topic(&spec), s.Config.Output, Placeholder),
				setting.Output, setting.Repartition)}
		}
	}
	return err
}

// RenewIntermediate replaces the intermediate topic, if there is one, with an empty one.
func (stages Stages) RenewIntermediate(ctx context.Context) error {
	if len(stages.Routers()) == 0 {
		return nil
	}
	s := stages.Routers().Widest()
	old, err := s.Client.Topic(ctx, s.Config.Output)
	if err == nil {
		err = s.Client.DeleteTopic(ctx, s.Config.Output)
	}
	for topic := old; err == nil && topic.ID == old.ID; time.Sleep(100 * time.Millisecond) {
		topic, err = s.createTopic(ctx, s.Config.Output, repartition.TopicConfig())
	}
	stages.Last().InputPartitions = s.InputPartitions
	for _, router := range stages.Routers() {
		router.Config.RouteCount = min(router.Config.RouteCount, s.InputPartitions) // The widest input may have been removed.
	}
	return err
}
