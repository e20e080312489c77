package pipeline

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stall"
)

// FindFault asks for each of the stage's topics. It returns why one cannot be
// used, or nil.
func (s *Session) FindFault(ctx context.Context) *stall.Stall {
	for i, name := range append([]string{s.Input, s.Output}, s.Sides()...) {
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
	detail := fmt.Sprintf("no answer from the brokers at %s: %v", s.Brokers, err)
	if last := s.Client.LastError(); last != nil && confluent.IsOutage(err) {
		detail += fmt.Sprintf("; the last connection error was: %v", last)
	}
	return detail
}
