package pipeline

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// stateTopics implements recovery.StateTopics.
type stateTopics struct {
	session *Session
	// creating makes one task create the topic for all.
	creating sync.Mutex
}

func (t *stateTopics) Ensure(ctx context.Context, topic string) error {
	t.creating.Lock()
	defer t.creating.Unlock()
	if _, err := t.session.ensureTopic(ctx, topic, StateTopicConfig()); err != nil {
		return err
	}
	_, err := awaitTopic(ctx, topic, t.session.Client.Config)
	return err
}

func (t *stateTopics) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	return t.session.Client.Trim(ctx, topic, partition, below)
}

// StateTopicConfig is a state topic's settings. Its tasks trim it, so retention is off.
func StateTopicConfig() kafka.Config {
	return kafka.Config{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
		"max.message.bytes": strconv.Itoa(kafka.MaxBatchBytes + HeaderSlack),
		// Small segments let trimming free the disk.
		"segment.bytes": strconv.Itoa(64 << 20),
	}
}

// compactionSettings are those that a compacted output takes from its input.
var compactionSettings = []string{
	"cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms", "min.cleanable.dirty.ratio",
	"segment.ms", "segment.bytes", "retention.ms", "retention.bytes",
}

// prepareStateTopic creates the state topic if it is named, or if the output needs one and
// the pipeline is free to begin with it. It returns the settings for an output that is missing.
// A compacted output that exists is left to the tasks, which also notice one that becomes so.
func (s *Session) prepareStateTopic(ctx context.Context, input kafka.Config) (kafka.Config, error) {
	config, c := outputConfig(input, s.Config.ReachMs()), &s.Config
	if !c.CanKeepState() {
		return config, nil
	}
	output, err := s.Client.Config(ctx, c.Output)
	missing := errors.Is(err, kafka.ErrNoTopic)
	if err != nil && !missing {
		return nil, err
	}
	// Behind a router a key's records lie in several partitions, where compaction keeps them all.
	compacts := missing && input.Compacted() && c.Whole == nil
	forgets := !missing && !output.Compacted() && output.DeletesWithin(c.WindowMs)
	if c.StateTopic == "" {
		if !compacts && !forgets {
			return config, nil
		}
		if isNew, err := s.mayBeginWithState(ctx); !isNew {
			return config, err
		}
	}
	err = s.stateTopics.Ensure(ctx, c.StateTopicOrDefault())
	if kafka.IsDenied(err) && c.StateTopic == "" {
		if compacts {
			c.Log.Warn("the input is compacted, but the output will not be, since the state topic cannot be created; deleted rows stay in it", "error", err)
		} else {
			c.Log.Warn("the output keeps records for less than the window, and the state topic cannot be created; a lost disk may stop the pipeline", "error", err)
		}
		return config, nil
	}
	if forgets {
		c.StateTopic = c.StateTopicOrDefault()
	}
	for _, name := range compactionSettings {
		if value, ok := input[name]; ok && compacts {
			config[name] = value
		}
	}
	return config, err
}

// mayBeginWithState reports whether the pipeline is new, or has only begun to use the default
// state topic. Any other may have instances of an earlier release, or lack the permissions.
func (s *Session) mayBeginWithState(ctx context.Context) (bool, error) {
	commits, err := s.Client.LastCommits(ctx)
	var marks []*mark.Mark
	for _, commit := range commits {
		if m := commit.Mark(); m != nil && m.State.On() {
			return m.State.Topic == s.Config.StateTopicOrDefault(), nil
		} else if m != nil && !m.Reset {
			marks = append(marks, m)
		}
	}
	return err == nil && len(marks) == 0 && len(s.Config.LocalStores()) == 0, err
}
