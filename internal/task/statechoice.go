package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// This file turns a partition's state topic on and off. It is on if it is named, if the output is
// compacted, or if repeats renew ids. Once on, it stays on until the output alone has every live id.

// tryOffEvery is how often a task looks whether it can do without a topic that is not named.
const tryOffEvery = time.Minute

// chooseStateTopic takes the output's settings. No batch may be open.
func (a *attempt) chooseStateTopic(ctx context.Context, output kafka.Config) error {
	spec, state := a.state.Spec, &a.mark.State
	if spec.Holds() {
		return a.leaveStateTopic(ctx)
	}
	guard := guardFor(output, spec)
	topic := cmp.Or(spec.StateTopic, state.Topic)
	if topic == "" && guard == mark.AgainstCompaction { //rule:compaction-needs-state
		topic = spec.StateTopicOrDefault()
	}
	if topic == "" && spec.Judging.Renew { //rule:renewals-need-state
		topic = spec.StateTopicOrDefault()
	}
	if topic == "" {
		return nil
	}
	if topic != state.Topic || !state.Chained() {
		if topic == state.Topic {
			a.state.Log.Warn("the state topic no longer has the partition's ids, as after it was deleted or cut", "topic", topic)
		}
		err := a.beginChain(ctx, topic)
		if (kafka.IsDenied(err) || mark.StopIn(err) != nil) && spec.StateTopic == "" && !state.On() && guard == mark.AgainstCompaction {
			stop := recovery.CompactedOutput(spec, err)
			return cmp.Or(a.noteCompaction(ctx, stop), error(stop))
		} else if err != nil {
			return err
		}
	}
	if guard != state.Guard {
		if state.Guard = guard; guard == mark.AgainstCompaction {
			a.mark.NoteOutputCompacted(a.mark.Output)
		}
		if err := a.commitSealed(ctx); err != nil { //rule:commit-guard
			return err
		}
	}
	// Each owner first shows its claim in the topic, which also passes what earlier ones left there.
	if a.upkeep.offTried.IsZero() { //rule:seal-at-start
		if err := a.seal(ctx); err != nil {
			return err
		}
	}
	return a.tryWithoutState(ctx)
}

// leaveStateTopic is for a stage that holds records, which may have taken over from one with a state topic.
func (a *attempt) leaveStateTopic(ctx context.Context) error {
	topic := a.mark.State.Topic
	if topic == "" {
		return nil
	}
	// The last mark there must not be taken for the partition's by a later `dedup run`.
	var bounds offsets.Range
	found, err := a.state.Cluster.Topic(ctx, topic)
	if err == nil && a.state.Number < found.Partitions {
		bounds, err = a.state.Cluster.Bounds(ctx, topic, a.state.Number)
	}
	if err == nil && !bounds.Empty() {
		a.trim(ctx, topic, bounds.End)
	} else if err != nil && !errors.Is(err, kafka.ErrNoTopic) && !kafka.IsDenied(err) {
		return err
	}
	a.mark.State = mark.State{}
	if err := a.commit(ctx); err != nil {
		return err
	}
	a.state.Log.Info("the state topic is no longer used, since this stage remembers no ids", "topic", topic)
	return nil
}

func guardFor(output kafka.Config, spec *stage.Spec) mark.Guard {
	switch {
	case output.Compacted():
		return mark.AgainstCompaction
	case output.DeletesWithin(spec.WindowMs): //rule:guard-against-retention
		return mark.AgainstRetention
	case spec.Judging.Renew: //rule:guard-renewals
		return mark.ForRenewals
	}
	return ""
}

// beginChain saves the store on both sides of the commit. Until the chain is whole, it
// serves only a store that has seen its beginning.
func (a *attempt) beginChain(ctx context.Context, topic string) error {
	before := a.mark.State
	if err := a.state.BeginChain(ctx, &a.mark, topic); err != nil {
		return err
	}
	a.state.Log.Info("writing the partition's ids to the state topic", "topic", topic)
	a.mark.State.Guard = before.Guard
	a.upkeep = upkeep{inspected: time.Now(), offTried: a.upkeep.offTried}
	if err := a.state.Use((*store.Store).Save); err != nil {
		return err
	}
	if err := a.commitSealed(ctx); err != nil {
		return err
	}
	return a.state.Use((*store.Store).Save) //rule:save-at-chain-start
}

func (a *attempt) tryWithoutState(ctx context.Context) error {
	state, first := a.mark.State, a.upkeep.offTried.IsZero()
	if !a.isDue(a.upkeep.offTried, tryOffEvery) {
		return nil
	}
	a.upkeep.offTried = time.Now()
	if a.state.Spec.StateTopic != "" || state.Guard != "" {
		return nil
	}
	serves := false
	if !a.mark.EditsMatter() {
		var err error
		if serves, err = a.state.OutputServes(ctx); err != nil {
			return err
		}
	}
	if !serves { //rule:off-only-if-output-serves
		if first && !a.task.again {
			a.state.Log.Info("the state topic stays on, since it has ids that the output cannot give", "topic", state.Topic)
		}
		return nil
	}
	a.mark.State = mark.State{}
	if err := a.commit(ctx); err != nil {
		return err
	}
	a.state.Log.Info("the state topic is no longer used, since the output has every id", "topic", state.Topic)
	// Its last mark must not be taken for the partition's if the group loses its offsets.
	a.trim(ctx, state.Topic, state.End) //rule:empty-unused-state
	return nil
}
