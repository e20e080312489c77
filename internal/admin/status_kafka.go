package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
)

// This file finds stops and stalls in Kafka alone, for a status that is read on
// another machine than the worker's.

// askTimeout bounds a question to the local process, and each that an open
// transaction can hold up.
const askTimeout = 5 * time.Second

// AskWorker returns what is wrong in the process that runs on the state
// directory, if there is one.
func AskWorker(ctx context.Context, config *pipeline.Config) pipeline.Trouble {
	brief, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	trouble, err := pipeline.TroubleRoute.Call(brief, control.Address{Dir: config.TroubleDir()}, struct{}{})
	if err != nil && brief.Err() != nil {
		detail := fmt.Sprintf("the process that uses %s does not answer; it may be paused", config.StateDir)
		trouble.Stalls = []stall.Report{{Stage: config.StageName(), Stall: stall.Stall{Cause: stall.NoProgress, Detail: detail}}}
	}
	return trouble
}

// lastCommitted is a cluster whose Committed does not wait for open transactions.
type lastCommitted struct {
	kafka.Cluster
	commits map[int32]mark.Commit
}

func (p lastCommitted) Committed(_ context.Context, partition int32) (mark.Commit, error) {
	if committed, ok := p.commits[partition]; ok {
		return committed, nil
	}
	return mark.Commit{Offset: -1}, nil
}

func (p lastCommitted) LastCommits(context.Context) (map[int32]mark.Commit, error) {
	return p.commits, nil
}

// findStop returns the stop that a task would meet, or nil. m may be nil.
func (r *stageReader) findStop(ctx context.Context, s *PartitionStatus, m *mark.Mark) (*Stop, error) {
	if m != nil && m.Blocked != "" {
		return blockedAt(m), nil
	} else if !knowsOutput(&r.session.Config) {
		return nil, nil
	}
	err := r.decide(ctx, s, m)
	stop, stops := errors.AsType[*offsets.Stop](err)
	if !stops && (s.State == nil || !s.State.Damaged) {
		return nil, err
	}
	// A running task may have moved on, and topics with it, since its commit was read.
	if now, err := r.session.Client.LastCommits(ctx); err != nil || now[s.Partition] != r.commits[s.Partition] {
		if m != nil {
			s.State = stateOf(m)
		}
		return nil, err
	} else if !stops {
		return nil, nil
	}
	found := sureOf(stop)
	switch stop.Cause {
	case offsets.SourceChanged:
		if r.session.Config.Rule == "" {
			return nil, nil // Without the id rule, every header seems to be of another.
		}
	case offsets.RuleChanged:
		found.Sure = s.IsSilent() // The rule is this command's, which need not be the worker's.
	case offsets.OutputDeleted, offsets.LearnedLost, offsets.StateLost:
		found.Sure = false
	case offsets.StateUnusable:
		found.Sure = s.IsSilent() // The worker may have been given another topic.
	case offsets.OutputCompacted:
		found.Sure = !r.specFor(m).CanKeepState() || s.IsSilent()
	case offsets.OffsetMoved, offsets.InputDeleted:
		found.Sure = m != nil && !m.Holding.On
	}
	return found, nil
}

// blockedAt is the stop at a record, of which a mark keeps only the cause.
func blockedAt(m *mark.Mark) *Stop {
	wayOut := "fix what the log line `partition stopped` names and start again"
	if m.Blocked != offsets.BatchTooLarge {
		wayOut += "; or run `dedup resolve` to skip that record"
	}
	return &Stop{m.Blocked, fmt.Sprintf("the partition cannot get past the record at input offset %d", m.Input), wayOut, true}
}

// decide takes the first steps of a recovery, as if the store were at the mark.
func (r *stageReader) decide(ctx context.Context, s *PartitionStatus, m *mark.Mark) error {
	state := r.session.Partition(s.Partition)
	state.Spec = r.specFor(m)
	state.Cluster, state.Disk, state.Backups, state.Log = lastCommitted{r.session.Cluster, r.commits}, new(memdb.Dir), nil, slog.New(slog.DiscardHandler)
	defer pipeline.Release(state)
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	facts, err := state.Facts(ctx)
	if err != nil {
		return err
	}
	if m != nil && !m.Reset {
		if facts.Stored = m; r.session.Config.Rule == "" {
			facts.Identity.Rule = m.Rule
		}
		// A compacted tail cannot be judged without reading it.
		facts.SkipTail = m.State.Guard != "" && m.Successor == ""
	}
	answer := func(ctx context.Context, facts *decide.Facts, q decide.Question) (decide.Answer, error) {
		if q.Kind == decide.LastHeader && m != nil && !m.Reset && m.NextOutput() >= facts.Output.Start {
			return decide.Answer{}, nil // What follows the mark is the open batch, which is not worth waiting for.
		}
		return state.Answer(ctx, facts, q)
	}
	if _, err = recovery.Settle(ctx, facts, answer, decide.Decide); err != nil {
		return err
	}
	return r.checkState(ctx, state, facts, answer, s)
}

// findOpenTransaction looks for one that has held the partition up for long. A
// question that fails finds none.
func (r *stageReader) findOpenTransaction(ctx context.Context, s *PartitionStatus) *stall.Stall {
	if s.LastCommit == nil {
		return nil
	}
	if stable, held := r.inputHeld[s.Partition]; held && stable <= *s.Position {
		// The transaction's first record tells its age.
		young, err := r.session.Client.OffsetAt(ctx, r.session.Config.Input, s.Partition, time.Now().Add(-stall.Patience()).UnixMilli())
		if err == nil && (young < 0 || young > stable) {
			return new(stall.HeldBack(r.session.Config.Input, stable))
		}
	}
	if !s.IsSilent() {
		return nil
	}
	if stable, held := r.outputHeld[s.Partition]; held && !r.session.Config.Routes {
		return new(stall.HeldBack(r.session.Config.Output, stable))
	}
	brief, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if _, err := r.session.Client.Committed(brief, s.Partition); err != nil && brief.Err() != nil {
		return &stall.Stall{Cause: stall.OpenTransaction, Detail: "a transaction that holds the group's offset has not ended"}
	}
	return nil
}

// findHeldBack returns the stable end of each partition that has records beyond it.
func (r *stageReader) findHeldBack(ctx context.Context, topic string) map[int32]int64 {
	ends, _ := r.session.Client.Edges(ctx, topic, r.session.Chosen(), confluent.HighWatermark)
	stables, _ := r.session.Client.Edges(ctx, topic, r.session.Chosen(), confluent.StableEnd)
	held := map[int32]int64{}
	for number, stable := range stables {
		if stable.Err == nil && stable.Offset < ends[number].Offset {
			held[number] = stable.Offset
		}
	}
	return held
}
