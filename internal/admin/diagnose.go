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
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
)

// This file finds stops and stalls in Kafka alone, for a status that is read on
// another machine than the worker's.

// askFor bounds a question to the local process, and each that an open
// transaction can hold up.
const askFor = 5 * time.Second

// AskLocalProcess returns what is wrong in the process that runs on the state
// directory, if there is one.
func AskLocalProcess(ctx context.Context, config *pipeline.Config) pipeline.Trouble {
	brief, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	trouble, err := pipeline.TroubleRoute.Call(brief, config.LookoutDir(), struct{}{})
	if err != nil && brief.Err() != nil {
		detail := fmt.Sprintf("the process that uses %s does not answer; it may be paused", config.StateDir)
		trouble.Stalls = []stall.Report{{Stage: config.StageName(), Stall: stall.Stall{Cause: stall.NoProgress, Detail: detail}}}
	}
	return trouble
}

// peeking is a cluster whose Committed does not wait for open transactions.
type peeking struct {
	kafka.Cluster
	commits map[int32]mark.Commit
}

func (p peeking) Committed(_ context.Context, partition int32) (mark.Commit, error) {
	if committed, ok := p.commits[partition]; ok {
		return committed, nil
	}
	return mark.Commit{Offset: -1}, nil
}

func (p peeking) LastCommits(context.Context) (map[int32]mark.Commit, error) {
	return p.commits, nil
}

// noDisk holds an empty store.
type noDisk struct{}

func (noDisk) Open() (store.DB, error) { return new(memdb.Dir).Open() }
func (noDisk) Erase() error            { return nil }

// findStop returns the stop that a worker would meet, or nil. mark may be nil.
func (r *stageReader) findStop(ctx context.Context, s *Standing, mark *mark.Mark) (*Stop, error) {
	if mark != nil && mark.Blocked != "" {
		return blockedAt(mark), nil
	}
	err := r.decide(ctx, s.Partition, mark)
	stop, stops := errors.AsType[*offsets.Stop](err)
	if !stops {
		return nil, err
	}
	// A running worker may have moved on, and topics with it, since its commit was read.
	if now, err := r.Client.LastCommits(ctx); err != nil || now[s.Partition] != r.commits[s.Partition] {
		return nil, err
	}
	found := sureOf(stop)
	switch stop.Cause {
	case offsets.SourceChanged:
		if r.Rule == "" {
			return nil, nil // Without the id rule, every header seems to be of another.
		}
	case offsets.RuleChanged:
		found.Sure = s.IsSilent() // The rule is this command's, which need not be the worker's.
	case offsets.OutputDeleted, offsets.LearnedLost:
		found.Sure = false
	case offsets.OffsetMoved, offsets.InputDeleted:
		found.Sure = mark != nil && !mark.Holding.On
	}
	return found, nil
}

// blockedAt is the stop at a record, of which a mark keeps only the cause.
func blockedAt(mark *mark.Mark) *Stop {
	wayOut := "mend what the log line `partition stopped` names and start again"
	if mark.Blocked != offsets.BatchTooLarge {
		wayOut += "; or run `dedup resolve` to skip that record"
	}
	return &Stop{mark.Blocked, fmt.Sprintf("the partition cannot get past the record at input offset %d", mark.Input), wayOut, true}
}

// decide takes the first steps of a recovery, as if the store were at the mark.
func (r *stageReader) decide(ctx context.Context, number int32, m *mark.Mark) error {
	state := r.Partition(number)
	state.Cluster, state.Disk, state.Backups, state.Log = peeking{r.Cluster, r.commits}, noDisk{}, nil, slog.New(slog.DiscardHandler)
	defer state.Share.Release()
	defer state.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*askFor)
	defer cancel()
	facts, err := state.Facts(ctx)
	if err != nil {
		return err
	}
	if m != nil && !m.Reset {
		if facts.Stored = m; r.Rule == "" {
			facts.Identity.Rule = m.Rule
		}
	}
	answer := func(ctx context.Context, facts *decide.Facts, q decide.Question) (decide.Answer, error) {
		if q.Kind == decide.LastHeader && m != nil && !m.Reset && m.NextOutput() >= facts.Output.Start {
			return decide.Answer{}, nil // What follows the mark is the open batch, which is not worth waiting for.
		}
		return state.Answer(ctx, facts, q)
	}
	_, err = recovery.Settle(ctx, facts, answer, decide.Decide)
	return err
}

// findOpenTransaction looks for one that has held the partition up for long. A
// question that fails finds none.
func (r *stageReader) findOpenTransaction(ctx context.Context, s *Standing) *stall.Stall {
	if s.LastCommit == nil {
		return nil
	}
	if stable, held := r.inputHeld[s.Partition]; held && stable <= *s.Position {
		// The transaction's first record tells its age.
		young, err := r.Client.OffsetAt(ctx, r.Input, s.Partition, time.Now().Add(-stall.Patience()).UnixMilli())
		if err == nil && (young < 0 || young > stable) {
			return new(stall.HeldBack(r.Input, stable))
		}
	}
	if !s.IsSilent() {
		return nil
	}
	if stable, held := r.outputHeld[s.Partition]; held && !r.Routes {
		return new(stall.HeldBack(r.Output, stable))
	}
	brief, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	if _, err := r.Client.Committed(brief, s.Partition); err != nil && brief.Err() != nil {
		return &stall.Stall{Cause: stall.OpenTransaction, Detail: "a transaction that holds the group's offset has not ended"}
	}
	return nil
}

// findHeldBack returns the stable end of each partition that has records beyond it.
func (r *stageReader) findHeldBack(ctx context.Context, topic string) map[int32]int64 {
	ends, _ := r.Client.Edges(ctx, topic, r.Chosen(), confluent.HighWatermark)
	stables, _ := r.Client.Edges(ctx, topic, r.Chosen(), confluent.StableEnd)
	held := map[int32]int64{}
	for number, stable := range stables {
		if stable.Err == nil && stable.Offset < ends[number].Offset {
			held[number] = stable.Offset
		}
	}
	return held
}
