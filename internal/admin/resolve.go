// Package admin does what an operator asks of a pipeline from outside its workers:
// status, lookup, verify, resolve and reset.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
)

// Proposal is the way out of one partition's stop.
type Proposal struct {
	// Topic is the input, or the intermediate topic.
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Losses    []decide.Loss `json:"concessions"`

	session *pipeline.Session
	commit  mark.Commit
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
func Propose(ctx context.Context, stages pipeline.Stages) (proposals []Proposal, err error) {
	var stops []error
	for _, s := range stages {
		for _, number := range s.Chosen() {
			proposal, err := propose(ctx, s, number)
			switch stop, stopped := errors.AsType[*offsets.Stop](err); {
			case stopped && stop.Cause == offsets.PartitionsChanged:
				// A new partition is freed by the resolution of partition 0.
			case stopped:
				stops = append(stops, fmt.Errorf("partition %d of %s: %w", number, s.Config.Input, err))
			case err != nil:
				return nil, fmt.Errorf("partition %d of %s: %w", number, s.Config.Input, err)
			case len(proposal.Losses) > 0:
				proposals = append(proposals, proposal)
			}
		}
	}
	return proposals, errors.Join(stops...)
}

func propose(ctx context.Context, s *pipeline.Session, number int32) (Proposal, error) {
	state := s.Partition(number)
	state.Disk = &rocks.ReadOnly{Dir: s.Config.StoreDir(number)}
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
	return Proposal{Topic: s.Config.Input, Partition: number, Losses: remedy.Losses, session: s, commit: remedy.Commit}, err
}

// backupMark returns the mark of the backup that will replace a missing store
// once the stop is resolved, or nil. Its ids need not be given up.
func backupMark(ctx context.Context, state *recovery.Partition, committed mark.Commit) (*mark.Mark, error) {
	known := committed.Mark()
	if known == nil || state.Backups == nil {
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

// Accept records the proposal. It fences the partition and looks again first, so
// that nothing is given up that was not shown.
func (p Proposal) Accept(ctx context.Context) error {
	s := p.session
	if err := s.CreateSides(ctx); err != nil {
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
		now, err := propose(ctx, s, p.Partition)
		if err == nil && !slices.EqualFunc(now.Losses, p.Losses, func(a, b decide.Loss) bool { return a.Cause == b.Cause && a.GivesUp == b.GivesUp }) {
			err = fmt.Errorf("partition %d has changed since it was shown; run `dedup resolve` again", p.Partition)
		}
		return &now.commit, err
	})
}

// retire fences a pipeline that is to be taken over, and repairs its last transaction so
// that readers see all that it has committed. It fails if that pipeline's group has members.
// A pinned process is not in the group, and any process could be started again, so retire
// also commits a mark that stops them.
func (p Proposal) retire(ctx context.Context, name string) error {
	former, err := p.session.Under(ctx, name)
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
		m.Successor, m.Owner = p.session.Config.Name, fmt.Sprintf("%s/resolve/%d", p.session.Config.Name, time.Now().UnixMilli())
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
