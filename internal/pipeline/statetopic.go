package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/offsets"
)

// StateOperations are what a pipeline does to its state topic.
var StateOperations = []kafka.Operation{kafka.Read, kafka.Write, kafka.DescribeConfigs, kafka.Delete}

// stateTopics implements recovery.StateTopics.
type stateTopics struct {
	session *Session
	// creating makes one task create the topic for all.
	creating sync.Mutex

	mutex sync.Mutex
	trims map[int32]TrimStatus
}

// TrimStatus is how the trimming of a partition of the state topic has gone in this process.
type TrimStatus struct {
	Failures int64
	// Err is the error of the last attempt.
	Err error
}

// Ensure also fails if the topic cannot be used, so that no mark comes to name it.
func (t *stateTopics) Ensure(ctx context.Context, topic string) error {
	t.creating.Lock()
	defer t.creating.Unlock()
	s := t.session
	if _, err := s.inspectStateTopic(ctx, topic); err != nil {
		return err
	}
	if _, err := s.ensureTopic(ctx, topic, StateTopicConfig()); err != nil {
		return err
	}
	if _, err := awaitTopic(ctx, topic, s.Client.Config); err != nil {
		return err
	}
	// The brokers say what a user may do only once the topic exists.
	_, err := s.inspectStateTopic(ctx, topic)
	return err
}

func (t *stateTopics) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	err := t.session.Client.Trim(ctx, topic, partition, below)
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.trims == nil {
		t.trims = map[int32]TrimStatus{}
	}
	status := t.trims[partition]
	if status.Err = err; err != nil {
		status.Failures++
	}
	t.trims[partition] = status
	return err
}

// TrimStatus may be called from any goroutine.
func (s *Session) TrimStatus(partition int32) TrimStatus {
	s.stateTopics.mutex.Lock()
	defer s.stateTopics.mutex.Unlock()
	return s.stateTopics.trims[partition]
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

// checkStateName stops a pipeline whose default state topic, or the one in its marks, has a
// name that Complete would have refused. Trimming it could delete the pipeline's own records.
func (c *Config) checkStateName(topic string) error {
	stop := &offsets.Stop{Cause: offsets.StateUnusable, WayOut: "name a state topic that does not exist yet, and start again"}
	switch {
	case !isLegal(topic):
		stop.Detail = "the state topic is named after the pipeline, whose name is too long for that"
	case topic == c.Input || topic == c.Output || slices.Contains(c.Sides(), topic) || slices.Contains(cmp.Or(c.Whole, c).AllInputs(), topic):
		stop.Detail = "state topic " + topic + " has another role in the pipeline"
	default:
		return nil
	}
	return stop
}

// inspectStateTopic fails if the topic's name or the user's permissions rule it out. A
// denial lists all that is lacking, so that one round of granting is enough.
func (s *Session) inspectStateTopic(ctx context.Context, topic string) (missing bool, _ error) {
	if err := s.Config.checkStateName(topic); err != nil {
		return false, err
	}
	found, err := s.Client.Inspect(ctx, topic, StateOperations)
	if len(found.Lacks) == 0 {
		return found.Missing, err
	}
	if found.Partitions == 0 {
		// The topic is hidden from the user, so these must be tried.
		_, configErr := s.Client.Config(ctx, topic)
		for _, err := range []error{configErr, s.Client.TryCreating(ctx, topic, max(s.InputPartitions, 1))} {
			denied, _ := errors.AsType[kafka.Denied](err)
			found.Lacks = append(found.Lacks, denied...)
		}
	}
	return false, found.Lacks
}

// TryStateTopic returns the error that Ensure would meet, as far as that shows without creating the topic.
func (s *Session) TryStateTopic(ctx context.Context, topic string) error {
	missing, err := s.inspectStateTopic(ctx, topic)
	if missing {
		return s.Client.TryCreating(ctx, topic, max(s.InputPartitions, 1))
	}
	return err
}

// compactionSettings are those that a compacted output takes from its input.
var compactionSettings = []string{
	"cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms", "min.cleanable.dirty.ratio",
	"segment.ms", "segment.bytes", "retention.ms", "retention.bytes",
}

// prepareStateTopic acts on ChooseState, and returns the settings for an output that is missing.
func (s *Session) prepareStateTopic(ctx context.Context, input kafka.Config) (kafka.Config, error) {
	config, c := outputConfig(input, s.Config.ReachMs()), &s.Config
	if need, err := s.stateNeed(ctx); err != nil || need == "" && c.StateTopic == "" {
		return config, err
	}
	marks, err := s.LastStageMarks(ctx)
	if err != nil {
		return nil, err
	}
	choice, err := s.ChooseState(ctx, marks)
	if err == nil && choice.Used() != "" {
		err = s.stateTopics.Ensure(ctx, choice.Topic)
		if err != nil && choice.Why != StateNamed && !confluent.IsOutage(err) {
			choice.Unavailable, err = err, nil
		}
	}
	if err != nil {
		return nil, err
	}
	if c.Judging.Renew && choice.Unavailable != nil {
		return nil, setting.About(fmt.Errorf("state topic %s is needed, since %s, but %w; allow that topic, or name another", choice.Topic, StateRenewals, choice.Unavailable),
			setting.StateTopic, setting.Renew)
	}
	s.logChoice(choice)
	if choice.Used() == "" {
		return config, nil
	}
	// The tasks turn the topic on by themselves only for a compacted output, and for renewals.
	if choice.Why == StateShortRetention {
		c.StateTopic = choice.Topic
	}
	for _, name := range compactionSettings {
		if value, ok := input[name]; ok && choice.CompactsOutput {
			config[name] = value
		}
	}
	return config, nil
}

// logChoice leaves a compacted output with no state topic to the tasks, which stop. A short
// retention is left to the checks at the start.
func (s *Session) logChoice(choice StateChoice) {
	switch log := s.Config.Log; {
	case choice.Used() != "":
		log.Info("using a state topic, since "+string(choice.Why), "topic", choice.Topic)
	case choice.Why == StateCompactedInput:
		log.Warn("the input is compacted, but the output will not be, since that takes a state topic; deleted rows stay in the output",
			"error", choice.Unavailable, setting.Attr(setting.StateTopic))
	case choice.Why == StateShortRetention && !errors.Is(choice.Unavailable, ErrRunsWithout):
		log.Warn("the output may delete records within the window, and there can be no state topic; a lost disk may stop the pipeline",
			"error", choice.Unavailable, setting.Attr(setting.StateTopic))
	}
}
