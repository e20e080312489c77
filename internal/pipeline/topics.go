package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
)

// longSegmentMs keeps old timestamps from rolling a segment for each batch.
const longSegmentMs = 100 * 365 * 24 * 60 * 60 * 1000

// topicWait is how long the brokers may take to hear of a new topic or partition.
const topicWait = 30 * time.Second

// HeaderSlack is room in a destination for the headers that are added.
const HeaderSlack = 16 << 10

// prepareTopics creates the destinations that are missing and checks the rest.
func prepareTopics(ctx context.Context, s *Session) error {
	if s.Config.Routes {
		return s.route(ctx, true)
	}
	input, err := s.inputConfig(ctx)
	if err != nil {
		return err
	}
	input["max.message.bytes"] = strconv.FormatInt(max(input.MaxMessageBytes(), s.Config.RecordBytes), 10)
	config, err := s.prepareStateTopic(ctx, input)
	if err != nil {
		return err
	}
	for _, name := range append([]string{s.Config.Output}, s.Config.Sides()...) {
		topic, err := s.ensureTopic(ctx, name, config)
		if err != nil {
			return err
		}
		if topic.Partitions < s.InputPartitions && !s.inputHasGrown(ctx) {
			return fmt.Errorf("topic %s has %d partitions and the input has %d; records keep their partition, so add partitions to it",
				name, topic.Partitions, s.InputPartitions)
		}
		config = sideConfig(input)
	}
	_, err = awaitTopic(ctx, s.Config.Output, s.Client.Config)
	return err
}

// CreateSides creates the side topics that are missing, as a start would. No
// partition can be fenced without them.
func (s *Session) CreateSides(ctx context.Context) error {
	for _, name := range s.Config.Sides() {
		_, err := s.Client.Topic(ctx, name)
		if errors.Is(err, kafka.ErrNoTopic) {
			var input kafka.Config
			if input, err = s.inputConfig(ctx); err == nil {
				_, err = s.createTopic(ctx, name, sideConfig(input))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CreateOutput creates the output if it is missing, as a start would.
func (s *Session) CreateOutput(ctx context.Context) error {
	_, err := s.Client.Topic(ctx, s.Config.Output)
	if errors.Is(err, kafka.ErrNoTopic) {
		return prepareTopics(ctx, s)
	}
	return err
}

// AddPartitions gives a topic as many partitions as the input has, and waits until the last is served.
func (s *Session) AddPartitions(ctx context.Context, name string) error {
	if err := s.Client.AddPartitions(ctx, name, s.InputPartitions); err != nil {
		return err
	}
	for deadline := time.Now().Add(topicWait); wait.Sleep(ctx, 50*time.Millisecond); {
		topic, err := s.Client.Topic(ctx, name)
		if err == nil && topic.Partitions < s.InputPartitions {
			err = fmt.Errorf("topic %s still has %d partitions, after it was given %d", name, topic.Partitions, s.InputPartitions)
		} else if err == nil {
			_, err = s.Client.Bounds(ctx, name, s.InputPartitions-1)
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
	return ctx.Err()
}

// inputConfig returns the settings that the destinations must match.
func (s *Session) inputConfig(ctx context.Context) (kafka.Config, error) {
	if s.Config.Whole == nil {
		return awaitTopic(ctx, s.Config.Input, s.Client.Config)
	}
	input, err := s.realInputConfig(ctx)
	return input.Routed(s.Config.WindowMs), err
}

// inputHasGrown reports whether the input has gained partitions. The tasks then stop,
// and explain that better than an error about a destination would.
func (s *Session) inputHasGrown(ctx context.Context) bool {
	m := s.committedMark(ctx, 0)
	return m != nil && !m.Reset && m.Partitions < s.InputPartitions
}

// ensureTopic creates a topic if it is missing, and waits until the brokers know it.
func (s *Session) ensureTopic(ctx context.Context, name string, config kafka.Config) (kafka.Topic, error) {
	if topic, err := s.Client.Topic(ctx, name); !errors.Is(err, kafka.ErrNoTopic) {
		return topic, err
	}
	return s.createTopic(ctx, name, config)
}

func (s *Session) createTopic(ctx context.Context, name string, config kafka.Config) (kafka.Topic, error) {
	if err := s.Client.CreateTopic(ctx, name, s.InputPartitions, config); err != nil {
		return kafka.Topic{}, err
	}
	s.Config.Log.Info("created a topic", "topic", name, "partitions", s.InputPartitions, "cleanup.policy", config["cleanup.policy"], "retention.ms", config["retention.ms"])
	return awaitTopic(ctx, name, s.Client.Topic)
}

// awaitTopic asks about a topic that may be new. Brokers hear of one at
// different times, and each question may go to another.
func awaitTopic[Answer any](ctx context.Context, name string, ask func(context.Context, string) (Answer, error)) (Answer, error) {
	for deadline := time.Now().Add(topicWait); ; time.Sleep(20 * time.Millisecond) {
		answer, err := ask(ctx, name)
		if !errors.Is(err, kafka.ErrNoTopic) || time.Now().After(deadline) {
			return answer, err
		}
	}
}

// outputConfig accepts any record that the input did, and keeps it long enough.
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
		"max.message.bytes": strconv.FormatInt(min(input.MaxMessageBytes()+HeaderSlack, math.MaxInt32), 10),
	}
}

// FindFault asks for each of the stage's topics. It returns why one cannot be
// used, or nil.
func (s *Session) FindFault(ctx context.Context) *stall.Stall {
	for i, name := range append([]string{s.Config.Input, s.Config.Output}, s.Config.Sides()...) {
		_, err := s.Client.Topic(ctx, name)
		if confluent.IsOutage(err) {
			s.Client.RefreshBrokers(ctx)
		}
		switch role := []string{"input", "output", "side"}[min(i, 2)]; {
		case err == nil:
		case errors.Is(err, kafka.ErrNoTopic):
			return &stall.Stall{Cause: stall.Topic, Detail: fmt.Sprintf("the %s topic %s does not exist", role, name)}
		case kafka.IsDenied(err):
			return &stall.Stall{Cause: stall.Topic, Detail: err.Error()}
		default:
			return &stall.Stall{Cause: stall.Brokers, Detail: s.describeOutage(err)}
		}
	}
	return nil
}

// describeOutage adds to a time-out what the connections last reported.
func (s *Session) describeOutage(err error) string {
	detail := fmt.Sprintf("no answer from the brokers at %s: %v", s.Config.Brokers, err)
	if last := s.Client.LastError(); last != nil && confluent.IsOutage(err) {
		detail += fmt.Sprintf("; the last connection error was: %v", last)
	}
	return detail
}
