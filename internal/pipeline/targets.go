package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stage"
)

// This file has what commands need beside Targets.

// UnknownRule is NoStage for a repartitioned pipeline, which is known to be of the dedup stage.
var UnknownRule = stage.Seal(stage.Definition{Kind: "run", IDs: field.Rule{}})

// MayRead reports whether a topic is an input, as far as the settings show. The Config must be complete.
func (c *Config) MayRead(topic string) bool {
	if topic == c.Input || slices.Contains(c.Inputs, topic) {
		return true
	}
	return c.isAskedFor(topic) && !strings.HasPrefix(topic, "__") && isLegal(topic) && !c.ownTopics()(topic)
}

// Reach connects to the cluster for no pipeline in particular, and returns the partition count of each topic.
func Reach(ctx context.Context, config Config) (_ *Session, partitions map[string]int32, err error) {
	config.Brokers = strings.Join(strings.Fields(strings.ReplaceAll(config.Brokers, ",", " ")), ",")
	if config.Brokers == "" {
		return nil, nil, UsageError{setting.Brokers.Errorf("the brokers are required")}
	} else if err := confluent.CheckSettings(config.Settings); err != nil {
		return nil, nil, UsageError{err}
	}
	config.Name = "dedup"
	s, err := NewSession(config)
	if err != nil {
		return nil, nil, err
	}
	err = s.awaitBrokers(ctx, false, func(brief context.Context) (err error) {
		partitions, err = s.Client.ListTopics(brief)
		return err
	})
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	return s, partitions, nil
}

// OwnTopic is the input of a target that is one of many with ids of their own, and otherwise "".
func (c *Config) OwnTopic() string {
	if c.Merges {
		return ""
	}
	return c.Feed
}

// About makes an error name the input of such a target. It returns nil for nil.
func (c *Config) About(err error) error {
	if err == nil || c.OwnTopic() == "" {
		return err
	}
	return fmt.Errorf("input %s: %w", c.Feed, err)
}

// StoreTargets is Targets for a command that works on stores or their backups. Inputs that
// merge share those, so need not be found.
func StoreTargets(ctx context.Context, config Config) (targets []Config, refused, err error) {
	if err := config.Complete(); err != nil || config.Merges {
		return []Config{config}, nil, err
	}
	return Targets(ctx, config)
}

// LocalTargets is StoreTargets without the brokers: a pattern is matched against the state directory.
func LocalTargets(ctx context.Context, config Config) (targets []Config, refused, err error) {
	if err := config.Complete(); err != nil || config.Merges || config.pattern == nil {
		return StoreTargets(ctx, config)
	}
	inputs := append(slices.DeleteFunc(config.LocalFeeds(), func(input string) bool { return !config.MayRead(input) }), config.Inputs...)
	for _, input := range slices.Compact(slices.Sorted(slices.Values(inputs))) {
		targets = append(targets, config.For(input))
	}
	if len(targets) == 0 {
		return nil, nil, config.NoStoreError("work on")
	}
	return targets, nil, nil
}
