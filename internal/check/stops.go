package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

const (
	stopsSubject    = "stops"
	concurrentPlans = 8
	// planTries is how often a stop or an error must be met. Beside a live task,
	// one try can mix old facts with new, or miss a file that has been merged away.
	planTries = 3
	// planTimeout ends the questions when no partition has had an answer for so
	// long. It is more than a silent backup target is waited for.
	planTimeout = 25 * time.Second
)

// dryRun plans the recovery of one stage, as it would start from this state directory.
type dryRun struct {
	session *pipeline.Session
	// routed says that the input is the intermediate topic, and inputMissing that this does not exist yet.
	routed, inputMissing bool
	stopsAtBadRecord     bool
	// maxMarkBytes is the brokers' limit on a commit's metadata, or 0 if it is not known.
	maxMarkBytes int64
	state        pipeline.StateChoice
}

// errUnanswered is the outcome of a partition that was given up on.
var errUnanswered = errors.New("no answer")

// outcomes returns how the recovery of each chosen partition would end.
func (d *dryRun) outcomes(ctx context.Context) []error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(planTimeout, cancel)
	defer watchdog.Stop()
	outcomes := make([]error, len(d.session.Chosen()))
	// The errors are in outcomes.
	_ = d.session.EachChosen(ctx, concurrentPlans, func(ctx context.Context, i int, number int32) error {
		outcomes[i] = d.confirmed(ctx, number)
		watchdog.Reset(planTimeout)
		return nil
	})
	return outcomes
}

// confirmed returns nil if any try does, and else the last error that was not cut short.
func (d *dryRun) confirmed(ctx context.Context, number int32) error {
	outcome := errUnanswered
	for try := 0; try < planTries && wait.Sleep(ctx, time.Duration(try)*20*time.Millisecond); try++ {
		if err := d.try(ctx, number); err == nil {
			return nil
		} else if ctx.Err() == nil {
			outcome = err
		}
	}
	return outcome
}

func (d *dryRun) try(ctx context.Context, number int32) error {
	state := d.session.ReadOnly(number)
	defer pipeline.Release(state)
	var warnings strings.Builder
	state.Cluster, state.Log = preview{state.Cluster, d}, warningsTo(&warnings)
	plan, err := state.Plan(ctx)
	if err != nil {
		return err
	}
	if next := plan.Resume.Commit(); d.maxMarkBytes > 0 && int64(len(next.Metadata)) > d.maxMarkBytes {
		return next.TooLarge()
	}
	if err := d.tryStateTopic(ctx, state, plan); err != nil {
		return err
	}
	if last := plan.Facts.Committed.Mark(); last != nil && last.Blocked != "" && last.Input == plan.Resume.Input {
		err = d.retryBlocked(ctx, state, last, plan.Facts.Input.End)
	}
	if first, _, _ := strings.Cut(warnings.String(), "\n"); err == nil && first != "" {
		return planWarning(first)
	}
	return err
}

// planWarning is the outcome of a partition that would start, but with this in its log.
type planWarning string

func (w planWarning) Error() string { return string(w) }

// warningsTo returns a log that writes a line for each warning, without time or level.
func warningsTo(out io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return attr
	}}))
}

// addOutcomes adds one finding for all partitions with the same kind of outcome, with
// the details of the first.
func (r *Report) addOutcomes(s *pipeline.Session, outcomes []error) {
	partitions := map[string][]int32{}
	for i, number := range s.Chosen() {
		partitions[kindOf(outcomes[i])] = append(partitions[kindOf(outcomes[i])], number)
	}
	for i, number := range s.Chosen() {
		if alike := partitions[kindOf(outcomes[i])]; outcomes[i] != nil && alike[0] == number {
			r.addOutcome(s.Config.Input, alike, outcomes[i])
		}
	}
}

// kindOf is the same for the outcomes that share a finding.
func kindOf(outcome error) string {
	if stop, stops := errors.AsType[*offsets.Stop](outcome); stops {
		return string(stop.Cause)
	}
	switch _, warns := errors.AsType[planWarning](outcome); {
	case outcome == nil:
		return "none"
	case warns:
		return "warning"
	case errors.Is(outcome, errUnanswered):
		return "unanswered"
	}
	return "error"
}

func (r *Report) addOutcome(topic string, partitions []int32, err error) {
	which, example := units.NamePartitions(partitions)+" of "+topic, ""
	if len(partitions) > 1 {
		example = fmt.Sprintf("in partition %d, ", partitions[0])
	}
	stop, stops := errors.AsType[*offsets.Stop](err)
	_, warns := errors.AsType[planWarning](err)
	switch {
	case stops && slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause == stop.Cause && f.Subject != stopsSubject }):
	case stops:
		r.addStop(stop.Cause, stopsSubject, stop.WayOut, "%s would stop with %s: %s%s", which, stop.Cause, example, stop.Detail)
	case warns:
		r.add(Warning, stopsSubject, "make sure that this is expected", "%s would start with a warning: %s", which, strings.TrimPrefix(err.Error(), "msg="))
	case errors.Is(err, errUnanswered):
		r.add(Warning, stopsSubject, "check again in a minute; if it lasts, look for a hanging transaction with kafka-transactions.sh find-hanging",
			"it is not known whether %s would stop: an open transaction or a slow broker held the answer back for %v", which, planTimeout)
	case kafka.IsDenied(err) && r.hasFault("permissions"):
	default:
		r.add(Fault, stopsSubject, "dedup run would wait here until that is fixed", "%s cannot be recovered: %s%v", which, example, err)
	}
}
