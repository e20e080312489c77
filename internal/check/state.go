package check

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/offsets"
)

const stateSubject = "state-topic"

// checkState adds whether there will be a state topic, and what is wrong with its settings.
// What an output lacks without one is left to the checks of compaction and retention.
func (r *Report) checkState(f facts) {
	choice := f.state
	switch {
	case !f.config.CanKeepState():
	case choice.Topic == "":
		r.add(OK, stateSubject, "", "there is none, so the output is the only record of the ids")
	case choice.Unavailable == nil:
		r.add(OK, stateSubject, "", "topic %s keeps the ids, since %s", choice.Topic, choice.Why)
		r.checkStateSettings(f.topics.first(state), f.marks)
		if choice.Topic != f.config.StateTopicOrDefault() {
			r.add(Warning, stateSubject, "name it as the state topic, unless you are turning it off",
				"only the commits and the stores say that topic %s has the ids, so it would not be found if both were lost", choice.Topic).about(setting.StateTopic)
		}
	case f.config.Judging.Renew:
		r.add(Fault, stateSubject, fixForState(choice), "there must be one, since %s, but %v", pipeline.StateRenewals, choice.Unavailable).about(setting.StateTopic, setting.Renew)
	case choice.Why == pipeline.StateCompactedInput:
		r.add(Warning, stateSubject, fixForState(choice), "the input is compacted, but the output will not be, so deleted rows stay in it; "+
			"that would take a state topic, but %v", choice.Unavailable).about(setting.StateTopic)
	case choice.Why == pipeline.StateShortRetention && !errors.Is(choice.Unavailable, pipeline.ErrRunsWithout):
		r.add(Warning, stateSubject, fixForState(choice), "there should be one, since %s, but %v", choice.Why, choice.Unavailable).about(setting.StateTopic)
	}
}

// fixForState says how a pipeline gets the state topic that it must do without.
func fixForState(choice pipeline.StateChoice) string {
	denied, _ := errors.AsType[kafka.Denied](choice.Unavailable)
	if denied == nil {
		return "name a state topic"
	}
	var operations strings.Builder
	for _, p := range denied {
		fmt.Fprintf(&operations, " --operation %s", p.Operation)
	}
	return fmt.Sprintf("before the first run: kafka-acls.sh --add --allow-principal User:USER%s --topic %s", &operations, choice.Topic)
}

func (r *Report) checkStateSettings(t topic, marks []*mark.Mark) {
	if t.Missing && slices.ContainsFunc(marks, func(m *mark.Mark) bool { return m.State.Topic == t.name }) {
		r.add(Warning, stateSubject, "keep the state directories until `dedup status` says that it has all ids again",
			"topic %s was deleted; the pipeline creates it again, and fills it from its stores", t.name)
	}
	if t.config.Compacted() {
		r.add(Warning, stateSubject, "set cleanup.policy=delete on topic "+t.name,
			"topic %s is compacted, which can keep it from being trimmed and remove entries that a recovery needs", t.name)
	}
	if t.config.DeletesWithin(math.MaxInt64) {
		r.add(Warning, stateSubject, "set retention.ms=-1 and retention.bytes=-1 on topic "+t.name,
			"the retention of topic %s could delete ids that are still needed; dedup trims it by itself", t.name)
	}
	if limit := t.config.MaxMessageBytes(); limit < kafka.MaxBatchBytes {
		r.addStop(offsets.StateUnusable, stateSubject, fmt.Sprintf("set max.message.bytes=%d on topic %s", pipeline.StateTopicConfig().MaxMessageBytes(), t.name),
			"topic %s takes %d bytes at once, and the pipeline writes up to %d", t.name, limit, kafka.MaxBatchBytes)
	}
}

// checkStateSize estimates what the brokers hold. The entries are written again once they
// take twice the size of the live ids.
func (r *Report) checkStateSize(s *Sample, spec *stage.Spec) {
	const subject = "state-size"
	windowMs, each := spec.WindowMs, statelog.CopyBytes+valueBytes(&spec.Judging)
	size := func(seconds float64) string {
		return units.FormatSize(int64(min(s.IDsPerSecond*seconds*float64(each), 1<<62)))
	}
	switch seconds := float64(windowMs) / 1000; {
	case r.state.Used() == "":
	case s.IDsPerSecond == 0:
		r.add(OK, subject, "", "each replica of the state topic takes %d to %d bytes for each id in the window", each, 2*each)
	case windowMs == mark.Forever:
		r.add(OK, subject, "", "each replica of the state topic grows by %s to %s a day, for ever", size(secondsPerDay), size(2*secondsPerDay))
	default:
		r.add(OK, subject, "", "each replica of the state topic takes %s to %s, over all partitions", size(seconds), size(2*seconds))
	}
}

// tryStateTopic returns the stop that a partition would meet once it has recovered by a plan. It
// logs a warning for a state topic that has lost records, or that others write to.
func (d *dryRun) tryStateTopic(ctx context.Context, partition *recovery.Partition, plan *recovery.Plan) error {
	name, resume := d.state.Used(), &plan.Resume.State
	if name == "" {
		return nil
	}
	// A topic that is missing has a finding of its own.
	if last := plan.Facts.Committed.Mark(); last != nil && last.State.Whole && !resume.Whole && plan.Facts.State.ID != missingID {
		partition.Log.Warn("the state topic has lost records, so the ids are written to it again; until then a lost disk may stop the partition",
			"topic", last.State.Topic)
	}
	err := partition.CheckStateTopic(ctx, name)
	if stop := mark.StopIn(err); stop != nil && resume.Chained() && resume.Topic == name {
		partition.Log.Warn(stop.Detail) // A task asks only when it begins to use a topic.
		return nil
	}
	return err
}
