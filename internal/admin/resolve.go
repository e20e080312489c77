// Package admin does what an operator asks of a pipeline from outside its workers:
// status, lookup, verify, resolve and reset.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/offsets"
)

// Resolution is the way out of a pipeline's stops.
type Resolution struct {
	Proposals []Proposal `json:"partitions"`
	// Growth is nil unless the input has gained partitions.
	Growth *Growth `json:"growth,omitempty"`
}

// Proposal is the way out of one partition's stop.
type Proposal struct {
	// Topic is the input, or the intermediate topic.
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Losses    []decide.Loss `json:"concessions"`

	view view
	// remedy lacks the growth of the input if that is left to Growth.
	remedy decide.Remedy
	// newStateTopic is the one in which the partition's next run begins a chain, or "".
	newStateTopic string
}

// String is the proposal as an operator reads it.
func (p Proposal) String() string {
	var text []byte
	for _, loss := range p.Losses {
		text = fmt.Appendf(text, "Partition %d of %s: %s\n  found:    %s\n  gives up: %s\n", p.Partition, p.Topic, loss.Cause, loss.Detail, loss.GivesUp)
	}
	return string(text)
}

// Propose finds the chosen partitions that would stop if they were started from
// this state directory, and what it would cost to go on. It changes nothing.
// A stop that no accepted loss would end is returned as the error, beside the rest.
func Propose(ctx context.Context, stages pipeline.Stages) (r Resolution, err error) {
	var stops []error
	for _, s := range stages {
		v, err := newView(ctx, s)
		if err != nil {
			return Resolution{}, err
		}
		if s == stages.Last() {
			if r.Growth, err = planGrowth(ctx, v); err != nil {
				return Resolution{}, err
			} else if r.Growth != nil && r.Growth.MovesIDs {
				r.Proposals = append(r.Proposals, r.Growth.proposals...)
				break
			}
		}
		proposals, stopped, err := proposeChosen(ctx, v)
		if err != nil {
			return Resolution{}, err
		}
		r.Proposals, stops = append(r.Proposals, proposals...), append(stops, stopped...)
	}
	return r, errors.Join(stops...)
}

func proposeChosen(ctx context.Context, v view) (proposals []Proposal, stops []error, _ error) {
	s := v.session
	for _, number := range s.Chosen() {
		proposal, err := propose(ctx, v, number)
		if err == nil && len(proposal.Losses) == 0 && proposal.newStateTopic != "" {
			err = tryStateTopic(ctx, v, number, proposal.newStateTopic)
		}
		switch stop := mark.StopIn(err); {
		case stop != nil && stop.Cause == offsets.PartitionsChanged:
			// A new partition is freed by the resolution of partition 0.
		case stop != nil:
			stops = append(stops, inTopic(s, number, err))
		case err != nil:
			return nil, nil, inTopic(s, number, err)
		case len(proposal.Losses) > 0:
			proposals = append(proposals, proposal)
		}
	}
	if v.noOutput && len(proposals)+len(stops) == 0 {
		return nil, nil, setting.About(fmt.Errorf("the output topic %s does not exist, and pipeline %s has nothing to resolve; check both names",
			s.Config.Output, s.Config.Name), setting.Output, setting.Pipeline)
	}
	return proposals, stops, nil
}

func inTopic(s *pipeline.Session, number int32, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("partition %d of %s: %w", number, s.Config.Input, err)
}

func propose(ctx context.Context, v view, number int32) (Proposal, error) {
	s, state := v.session, v.partition(number)
	defer pipeline.Release(state)
	facts, err := state.Facts(ctx)
	if err != nil {
		return Proposal{}, err
	}
	plan, err := state.PlanFrom(ctx, facts)
	if _, stops := errors.AsType[*offsets.Stop](err); err != nil && !stops {
		return Proposal{}, err
	}
	if plan != nil && plan.Backup != nil {
		facts.Stored = plan.Backup.Mark
	} else if facts.Stored == nil {
		if facts.Stored, err = backupMark(ctx, state, facts.Committed); err != nil {
			return Proposal{}, err
		}
	}
	answer := func(ctx context.Context, facts *decide.Facts, q decide.Question) (decide.Answer, error) {
		if q.Kind != decide.FormerCommit {
			return state.Answer(ctx, facts, q)
		}
		former, err := s.Under(ctx, q.Name)
		if err != nil {
			return decide.Answer{}, err
		}
		commit, err := former.Cluster.Committed(ctx, number)
		if errors.Is(err, kafka.ErrUnstable) {
			err = fmt.Errorf("%w; start pipeline %s and stop it cleanly, which ends its last transaction", err, q.Name)
		}
		return decide.Answer{Commit: commit}, err
	}
	remedy, err := recovery.Settle(ctx, facts, answer, decide.Resolve)
	proposal := Proposal{Topic: s.Config.Input, Partition: number, Losses: remedy.Losses, view: v, remedy: remedy}
	if plan != nil {
		state := &plan.Resume.State
		topic := cmp.Or(s.Config.StateTopic, state.Topic)
		if topic == "" && facts.OutputCompacted {
			topic = s.Config.StateTopicOrDefault()
		}
		if topic != state.Topic || !state.Chained() {
			proposal.newStateTopic = topic
		}
	}
	return proposal, err
}

// tryStateTopic returns the stop that a partition would meet on beginning to use a topic. It changes nothing.
func tryStateTopic(ctx context.Context, v view, number int32, topic string) error {
	state := v.partition(number)
	defer pipeline.Release(state)
	state.StateTopics = nil
	// The facts tell it the name that the pipeline had before.
	_, err := state.Facts(ctx)
	if err == nil {
		err = state.BeginChain(ctx, new(mark.Mark), topic)
	}
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil // It will be created.
	}
	return err
}

// backupMark returns the mark of the backup that will replace a missing store
// once the stop is resolved, or nil. Its ids need not be given up.
func backupMark(ctx context.Context, state *recovery.Partition, committed mark.Commit) (*mark.Mark, error) {
	known := committed.Mark()
	if known == nil || state.Backups == nil || state.OrphanBackup() != nil {
		return state.OrphanBackup(), nil
	}
	backups, err := state.Backups.List(ctx)
	for _, backup := range backups {
		if backup.Mark.Generation == known.Generation {
			return backup.Mark, nil
		}
	}
	return nil, err
}

// Approved asks about each proposal, and returns what is left. Ids are moved for all partitions or for none.
func (r Resolution) Approved(approve func(text string) bool) (left Resolution) {
	growth := ""
	if r.Growth != nil {
		growth = strings.Join(r.Growth.Lines(), "\n") + "\n"
	}
	for _, proposal := range r.Proposals {
		if approve(proposal.String() + growth) {
			left.Proposals = append(left.Proposals, proposal)
		}
	}
	if r.Growth != nil && len(left.Proposals) > 0 && (!r.Growth.MovesIDs || len(left.Proposals) == len(r.Proposals)) {
		left.Growth = r.Growth
	}
	return left
}

// Accept records the resolution, and tells report of each step of a growth, one call at a
// time. If it is cut short, a new resolution does the rest.
func (r Resolution) Accept(ctx context.Context, report func(step string)) error {
	if r.Growth != nil {
		if err := r.Growth.addPartitions(ctx, report); err != nil {
			return err
		}
	}
	for _, proposal := range r.Proposals {
		if err := proposal.accept(ctx); err != nil {
			return err
		}
	}
	if r.Growth == nil || !r.Growth.MovesIDs {
		return nil
	}
	if err := r.Growth.moveIDs(ctx, report); err != nil {
		return fmt.Errorf("%w; no partition runs before it has its ids, so run `dedup resolve` again", err)
	}
	return nil
}

// accept fences the partition and looks again first, so that nothing is given up that was not shown.
func (p Proposal) accept(ctx context.Context) error {
	s := p.view.session
	if err := s.CreateOutput(ctx); err != nil {
		return err
	}
	if err := s.CreateSides(ctx); err != nil || len(p.remedy.Losses) == 0 {
		return err
	}
	for _, loss := range p.Losses {
		if loss.Former != "" {
			if err := p.retire(ctx, loss.Former); err != nil {
				return err
			}
		}
	}
	return commitFenced(ctx, s, p.Partition, false, func() (*mark.Commit, error) {
		now, err := propose(ctx, viewOf(s, p.view.inputPartitions), p.Partition)
		if err == nil && !slices.EqualFunc(now.Losses, p.remedy.Losses, func(a, b decide.Loss) bool { return a.Cause == b.Cause && a.GivesUp == b.GivesUp }) {
			err = fmt.Errorf("partition %d of %s has changed since it was shown; run `dedup resolve` again", p.Partition, p.Topic)
		}
		return &now.remedy.Commit, err
	})
}

// retire fences a pipeline that is to be taken over, and repairs its last transaction so
// that readers see all that it has committed. It fails if that pipeline's group has members.
// A pinned process is not in the group, and any process could be started again, so retire
// also commits a mark that stops them.
func (p Proposal) retire(ctx context.Context, name string) error {
	former, err := p.view.session.Under(ctx, name)
	if err != nil {
		return err
	}
	if err := CheckStopped(ctx, pipeline.Stages{former}); err != nil {
		return err
	}
	return commitFenced(ctx, former, p.Partition, false, func() (*mark.Commit, error) {
		commit, err := former.Cluster.Committed(ctx, p.Partition)
		m := commit.Mark()
		if m == nil {
			return nil, err
		}
		// The first release does not know Successor, so the owner changes too.
		m.Successor, m.Owner = p.view.session.Config.Name, fmt.Sprintf("%s/resolve/%d", p.view.session.Config.Name, time.Now().UnixMilli())
		commit.Metadata = m.String()
		return &commit, err
	})
}

// commitFenced fences a partition, and then commits what next returns, unless that is nil.
// With force, it goes on even if the last transaction cannot be repaired.
func commitFenced(ctx context.Context, s *pipeline.Session, number int32, force bool, next func() (*mark.Commit, error)) error {
	state := s.Partition(number)
	defer state.Share.Release()
	producer, err := state.Acquire(ctx, context.Context.Err)
	if _, stops := errors.AsType[*offsets.Stop](err); force && (stops || errors.Is(err, kafka.ErrNoTopic)) {
		producer, err = s.Cluster.Fence(ctx, number)
	}
	if err != nil {
		return err
	}
	defer producer.Close()
	commit, err := next()
	if err != nil || commit == nil {
		return err
	}
	return state.Commit(ctx, producer, *commit)
}
