package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
)

// This file says whether a pipeline that starts now has a state topic. A start acts on
// that, and `dedup check` reports it.

// StateReason is why a pipeline has a state topic, or should have. It completes "since ...".
type StateReason string

// The reasons. A topic that is StateInUse is known only from the marks.
const (
	StateNamed           StateReason = "it is named"
	StateCompactedOutput StateReason = "the output is compacted"
	StateCompactedInput  StateReason = "the input is compacted, and a new output should be too"
	StateShortRetention  StateReason = "the output may delete records within the window"
	StateRenewals        StateReason = "repeats renew their ids, which the output does not show"
	StateInUse           StateReason = "the pipeline has used it so far"
)

// ErrRunsWithout says that a pipeline has run without a state topic, and is not given one
// unasked. It may have instances of an earlier release, which could not read its marks.
var ErrRunsWithout = errors.New("the pipeline has run without one")

// StateChoice is whether a pipeline has a state topic. It is zero if nothing calls for one.
type StateChoice struct {
	Topic string
	Why   StateReason
	// Unavailable, unless nil, is why the pipeline must do without a topic that is not named.
	Unavailable error
	// CompactsOutput says that the output is missing, and is created with the input's compaction.
	CompactsOutput bool
}

// Used returns the state topic, or "" if there will be none.
func (c StateChoice) Used() string {
	if c.Unavailable != nil {
		return ""
	}
	return c.Topic
}

// ChooseState changes nothing. It takes what LastStageMarks returns.
func (s *Session) ChooseState(ctx context.Context, marks []*mark.Mark) (StateChoice, error) {
	c := &s.Config
	need, err := s.stateNeed(ctx)
	if err != nil || !c.CanKeepState() {
		return StateChoice{}, err
	}
	choice := StateChoice{Topic: c.StateTopicOrDefault(), Why: need}
	inUse := slices.IndexFunc(marks, func(m *mark.Mark) bool { return m.State.On() })
	switch {
	case c.StateTopic != "":
		choice.Why = StateNamed
	case inUse >= 0:
		choice.Topic = marks[inUse].State.Topic
		if need == "" || need == StateCompactedInput {
			choice.Why = StateInUse
		}
	case need == "":
		return StateChoice{}, nil
	case need != StateCompactedOutput && !c.Judging.Renew && !s.isNew(ctx, marks):
		choice.Unavailable = ErrRunsWithout
	default:
		if choice.Unavailable = s.TryStateTopic(ctx, choice.Topic); confluent.IsOutage(choice.Unavailable) {
			return StateChoice{}, choice.Unavailable
		}
	}
	choice.CompactsOutput = need == StateCompactedInput && choice.Unavailable == nil
	return choice, ctx.Err()
}

// stateNeed returns what the rule or the topics' settings give as a reason for a state topic, or "".
func (s *Session) stateNeed(ctx context.Context) (StateReason, error) {
	need, err := s.topicsNeed(ctx)
	if need == "" && s.Config.Judging.Renew {
		need = StateRenewals
	}
	return need, err
}

func (s *Session) topicsNeed(ctx context.Context) (StateReason, error) {
	c := &s.Config
	if !c.CanKeepState() {
		return "", nil
	}
	output, err := s.Client.Config(ctx, c.Output)
	switch {
	case output.Compacted():
		return StateCompactedOutput, nil
	case err == nil && output.DeletesWithin(c.WindowMs):
		return StateShortRetention, nil
	case !errors.Is(err, kafka.ErrNoTopic):
		return "", err
	case c.Repartition || c.Whole != nil:
		return "", nil // Behind a router a key's records lie in several partitions, where compaction keeps them all.
	}
	input, err := awaitTopic(ctx, c.Input, s.Client.Config)
	if input.Compacted() {
		return StateCompactedInput, nil
	}
	return "", err
}

// isNew reports whether a pipeline whose marks name no state topic may begin with one. A
// task commits once before it turns the topic on, so a start that has got no further counts too.
func (s *Session) isNew(ctx context.Context, marks []*mark.Mark) bool {
	if len(marks) == 0 && len(s.Config.LocalStores()) == 0 {
		return true
	}
	if slices.ContainsFunc(marks, func(m *mark.Mark) bool { return m.Input > m.Origin.Input }) {
		return false
	}
	_, err := s.Client.Topic(ctx, s.Config.StateTopicOrDefault())
	return err == nil
}

// LastStageMarks returns, in the order of their partitions, the last marks of the stage that
// writes the output. It leaves out those of a reset, and waits for no open transaction.
func (s *Session) LastStageMarks(ctx context.Context) (marks []*mark.Mark, _ error) {
	if s.Config.Repartition {
		last, err := NewSessionIn(ctx, s.Config.SecondStage())
		if err != nil {
			return nil, err
		}
		defer last.Close()
		return last.LastStageMarks(ctx)
	}
	// A user who may not see the group gets no coordinator, and so would wait for a time-out.
	if err := s.Client.TryGroup(ctx, s.Config.Name); kafka.IsDenied(err) {
		return nil, err
	}
	commits, err := s.Client.LastCommits(ctx)
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil, nil // The intermediate topic has yet to be created.
	}
	for _, number := range slices.Sorted(maps.Keys(commits)) {
		if m := commits[number].Mark(); m != nil && !m.Reset {
			marks = append(marks, m)
		}
	}
	return marks, err
}

// stateIsReady reports whether a mark has the state topic that is named, if any, and is not filling one.
func (c *Config) stateIsReady(m *mark.Mark) bool {
	return !m.State.Filling() && (c.StateTopic == "" || m.State.Topic == c.StateTopic && m.State.Whole)
}
