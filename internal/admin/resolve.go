// Package admin holds the jobs that an operator does on a pipeline through
// Kafka alone, from outside its processes: status, verify, resolve and reset.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	// Topic is what the partition is of: the input, or the intermediate topic.
	Topic       string        `json:"topic"`
	Partition   int32         `json:"partition"`
	Concessions []decide.Loss `json:"concessions"`

	session *pipeline.Session
	entry   mark.Commit
}

// String is the proposal as an operator reads it.
func (p Proposal) String() string {
	var text []byte
	for _, c := range p.Concessions {
		text = fmt.Appendf(text, "Partition %d of %s: %s\n  found:    %s\n  gives up: %s\n", p.Partition, p.Topic, c.Cause, c.Detail, c.GivesUp)
	}
	return string(text)
}

// Propose finds the chosen partitions that would stop if they were started from
// this state directory, and what it would cost to go on. It changes nothing.
// A stop that no concession ends is returned as the error, beside the rest.
func Propose(ctx context.Context, stages pipeline.Stages) (proposals []Proposal, err error) {
	var stops []error
	for _, s := range stages {
		for _, number := range s.Chosen() {
			proposal, err := propose(ctx, s, number)
			switch stop, stopped := errors.AsType[*offsets.Stop](err); {
			case stopped && stop.Cause == offsets.PartitionsChanged:
				// A new partition is freed by the resolution of partition 0.
			case stopped:
				stops = append(stops, fmt.Errorf("partition %d of %s: %w", number, s.Input, err))
			case err != nil:
				return nil, fmt.Errorf("partition %d of %s: %w", number, s.Input, err)
			case len(proposal.Concessions) > 0:
				proposals = append(proposals, proposal)
			}
		}
	}
	return proposals, errors.Join(stops...)
}

func propose(ctx context.Context, s *pipeline.Session, number int32) (Proposal, error) {
	state := s.Partition(number)
	state.Disk = &rocks.ReadOnly{Dir: s.StoreDir(number)}
	defer state.Share.Release()
	defer state.Close()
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
		if facts.Stored, err = standIn(ctx, state, facts.Committed); err != nil {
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
	return Proposal{Topic: s.Input, Partition: number, Concessions: remedy.Losses, session: s, entry: remedy.Commit}, err
}

// standIn returns the mark of the backup that takes a missing store's place
// once the stop is resolved, or nil. Its ids need not be given up.
func standIn(ctx context.Context, state *recovery.Partition, committed mark.Commit) (*mark.Mark, error) {
	known, _ := mark.Parse(committed.Metadata) // There may be none.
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
	for _, c := range p.Concessions {
		if c.Former != "" {
			if err := p.retire(ctx, c.Former); err != nil {
				return err
			}
		}
	}
	state := s.Partition(p.Partition)
	defer state.Share.Release()
	producer, err := state.Acquire(ctx, context.Context.Err)
	if err != nil {
		return err
	}
	defer producer.Close()
	now, err := propose(ctx, s, p.Partition)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(now.Concessions, p.Concessions, func(a, b decide.Loss) bool { return a.Cause == b.Cause && a.GivesUp == b.GivesUp }) {
		return fmt.Errorf("partition %d has changed since it was shown; run `dedup resolve` again", p.Partition)
	}
	return state.Commit(ctx, producer, now.entry)
}

// retire fences a pipeline that is to be taken over and mends its last transaction,
// so that readers see all that its mark stands for. It fails if that one is seen to run.
// A pinned process cannot be seen, and any could be started again: the mark stops both.
func (p Proposal) retire(ctx context.Context, name string) error {
	former, err := p.session.Under(ctx, name)
	if err != nil {
		return err
	}
	if err := CheckStopped(ctx, pipeline.Stages{former}); err != nil {
		return err
	}
	state := former.Partition(p.Partition)
	defer state.Share.Release()
	producer, err := state.Acquire(ctx, context.Context.Err)
	if err != nil {
		return err
	}
	defer producer.Close()
	entry, err := former.Cluster.Committed(ctx, p.Partition)
	mark, noMark := mark.Parse(entry.Metadata)
	if err != nil || noMark != nil {
		return err
	}
	// The first release knows only the owner.
	mark.Successor, mark.Owner = p.session.Name, fmt.Sprintf("%s/resolve/%d", p.session.Name, state.WallMs())
	entry.Metadata = mark.String()
	return state.Commit(ctx, producer, entry)
}
