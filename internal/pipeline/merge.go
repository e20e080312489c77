package pipeline

import (
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// This file is what the stages of a pipeline whose inputs merge need to know of all of them.

// AllInputs returns the inputs of a Config that has one output: those that merge, or its only one.
func (c *Config) AllInputs() []string {
	if c.Merges && len(c.Inputs) > 0 {
		return c.Inputs
	}
	return []string{c.Input}
}

// listedInputs is Spec.Merged for a command.
func listedInputs(names []string) func() []stage.MergedInput {
	return func() (inputs []stage.MergedInput) {
		for _, name := range names {
			inputs = append(inputs, stage.MergedInput{Name: name})
		}
		return inputs
	}
}

// routedInputs is Spec.Merged for a pipeline that runs.
func (p *Pipeline) routedInputs() (inputs []stage.MergedInput) {
	for _, f := range p.Router.Feeds() {
		input := stage.MergedInput{Name: f.Session.Config.Input}
		if id := f.Session.inputID; !mark.NoTopicID(id) {
			input.Hash = mark.Identity{InputID: id, Rule: f.Session.Config.RuleHash()}.Hash()
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// joinsMerge reports whether a router's input is sure to be new to a pipeline that has run with
// others. What retention has deleted of it is then no loss. It takes the intermediate topic's partition count.
func (s *Session) joinsMerge(ctx context.Context, partitions int32) (bool, error) {
	// A user who may not see the group gets no coordinator, and so would wait for a time-out.
	if err := s.Client.TryGroup(ctx, s.Config.Name); kafka.IsDenied(err) {
		return false, err
	}
	if own, err := s.Client.LastCommits(ctx); err != nil || len(own) > 0 {
		return false, err
	}
	topics, err := s.Client.ListTopics(ctx)
	if err != nil {
		return false, err
	}
	var routed []kafka.Address
	for _, input := range s.Config.Whole.AllInputs() {
		routed = append(routed, kafka.Addresses(input, numbersBelow(topics[input]))...)
	}
	others, err := s.lastMarksAt(ctx, routed)
	if err != nil {
		return false, err
	}
	last, err := NewSession(s.Config.Whole.SecondStage())
	if err != nil {
		return false, err
	}
	defer last.Close()
	if err := last.Client.TryGroup(ctx, last.Config.Name); kafka.IsDenied(err) {
		return false, err
	}
	receivers, err := last.lastMarksAt(ctx, kafka.Addresses(s.Config.Output, numbersBelow(partitions)))
	return err == nil && repartition.NeverReceived(s.Config.Input, receivers, others), err
}

// lastMarksAt gives nil for a partition that has none.
func (s *Session) lastMarksAt(ctx context.Context, addresses []kafka.Address) (marks []*mark.Mark, _ error) {
	commits, err := s.Client.LastCommitsAt(ctx, addresses)
	for _, at := range addresses {
		marks = append(marks, commits[at].Mark())
	}
	return marks, err
}

// realInputConfig returns the settings of the input behind a router, or what all that merge need
// together. One that cannot be read holds up no other.
func (s *Session) realInputConfig(ctx context.Context) (all kafka.Config, unread error) {
	for _, input := range s.Config.Whole.AllInputs() {
		config, err := s.Client.Config(ctx, input)
		switch {
		case errors.Is(err, kafka.ErrNoTopic) || kafka.IsDenied(err):
			unread = err
		case err != nil:
			return nil, err
		default:
			all = all.Merged(config)
		}
	}
	if all == nil {
		return nil, unread
	}
	return all, nil
}
