package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
)

// longSegmentMs keeps old timestamps from rolling a segment for each batch.
const longSegmentMs = 100 * 365 * 24 * 60 * 60 * 1000

// PrepareTopics creates the destinations that are missing and checks the rest.
func (s *Session) PrepareTopics(ctx context.Context) error {
	if s.Routes {
		return s.route(ctx, true)
	}
	input, err := s.inputConfig(ctx)
	if err != nil {
		return err
	}
	if s.Holds() {
		input["max.message.bytes"] = strconv.FormatInt(max(input.MaxMessageBytes(), s.RecordBytes), 10)
	}
	if err := s.ensureTopic(ctx, s.Output, outputConfig(input, s.ReachMs())); err != nil {
		return err
	}
	for _, topic := range s.Sides() {
		if err := s.ensureTopic(ctx, topic, sideConfig(input)); err != nil {
			return err
		}
	}
	if _, err := awaitTopic(ctx, s.Output, s.Client.Config); err != nil {
		return err
	}
	return s.Inspector().RequireTopicPermissions(ctx)
}

// CreateSides creates the side topics that are missing, as a start would. No
// partition can be taken without them.
func (s *Session) CreateSides(ctx context.Context) error {
	for _, topic := range s.Sides() {
		_, err := s.Client.Topic(ctx, topic)
		if errors.Is(err, kafka.ErrNoTopic) {
			var input kafka.Config
			if input, err = s.inputConfig(ctx); err == nil {
				_, err = s.createTopic(ctx, topic, sideConfig(input))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inputConfig returns the settings that the destinations must match.
func (s *Session) inputConfig(ctx context.Context) (kafka.Config, error) {
	if s.Whole == nil {
		return awaitTopic(ctx, s.Input, s.Client.Config)
	}
	input, err := s.Client.Config(ctx, s.Whole.Input)
	return input.Routed(s.WindowMs), err
}

func (s *Session) ensureTopic(ctx context.Context, name string, config kafka.Config) error {
	topic, err := s.Client.Topic(ctx, name)
	if errors.Is(err, kafka.ErrNoTopic) {
		topic, err = s.createTopic(ctx, name, config)
	}
	if err == nil && topic.Partitions < s.InputPartitions && !s.inputHasGrown(ctx) {
		err = fmt.Errorf("topic %s has %d partitions and the input has %d; records keep their partition, so add partitions to it",
			name, topic.Partitions, s.InputPartitions)
	}
	return err
}

// inputHasGrown reports whether the workers will stop for that reason, which
// says more than a destination's partition count does.
func (s *Session) inputHasGrown(ctx context.Context) bool {
	mark, err := s.CommittedMark(ctx, 0)
	return err == nil && mark != nil && !mark.Reset && mark.Partitions < s.InputPartitions
}

// createTopic returns once the brokers have heard of the new topic.
func (s *Session) createTopic(ctx context.Context, name string, config kafka.Config) (kafka.Topic, error) {
	if err := s.Client.CreateTopic(ctx, name, s.InputPartitions, config); err != nil {
		return kafka.Topic{}, err
	}
	s.Log.Info("created a topic", "topic", name, "partitions", s.InputPartitions, "retention.ms", config["retention.ms"])
	return awaitTopic(ctx, name, s.Client.Topic)
}

// awaitTopic asks about a topic that may be new. Brokers hear of one at
// different times, and each question may go to another.
func awaitTopic[Answer any](ctx context.Context, name string, ask func(context.Context, string) (Answer, error)) (Answer, error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		answer, err := ask(ctx, name)
		if !errors.Is(err, kafka.ErrNoTopic) || time.Now().After(deadline) {
			return answer, err
		}
	}
}

// outputConfig takes whatever the input took, and keeps it long enough.
// Timestamps are copied, and retention goes by them.
func outputConfig(input kafka.Config, windowMs int64) kafka.Config {
	config := sideConfig(input)
	config["message.timestamp.type"] = "CreateTime"
	config["message.timestamp.before.max.ms"] = strconv.FormatInt(math.MaxInt64, 10)
	if ahead, ok := input["message.timestamp.after.max.ms"]; ok {
		config["message.timestamp.after.max.ms"] = ahead
	}
	config["segment.ms"] = strconv.Itoa(longSegmentMs)
	config["retention.bytes"], config["retention.ms"] = "-1", "-1"
	if needed := input.OutputRetentionMs(windowMs); needed != math.MaxInt64 {
		config["retention.ms"] = strconv.FormatInt(needed, 10)
	}
	return config
}

func sideConfig(input kafka.Config) kafka.Config {
	return kafka.Config{
		"cleanup.policy":    "delete",
		"max.message.bytes": strconv.FormatInt(min(input.MaxMessageBytes()+check.HeaderSlack, math.MaxInt32), 10),
	}
}
