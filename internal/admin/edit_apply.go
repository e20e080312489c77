package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
)

// Apply carries the plan out, and notes each partition's outcome in it. After an error it
// begins no further partition. onProgress gets the index of one in Partitions and the
// fraction of it that is done, from several goroutines.
func (e *Edit) Apply(ctx context.Context, onProgress func(i int, done float64)) error {
	if err := e.prepare(ctx); err != nil {
		return err
	}
	wallMs, errs := time.Now().UnixMilli(), make([]error, len(e.Partitions))
	var failed atomic.Bool
	_ = e.session.EachChosen(ctx, pipeline.RebuildsAtOnce, func(ctx context.Context, i int, number int32) error { // No call fails.
		if failed.Load() || ctx.Err() != nil {
			return nil //nolint:nilerr // The others go on.
		}
		p := &e.Partitions[i]
		errs[i] = inPartition(number, e.applyTo(ctx, p, wallMs, func(done float64) { onProgress(i, done) }))
		if errs[i] != nil {
			failed.Store(true)
		} else {
			p.Outcome = EditDone
			e.config.Log.Info("partition is done", "partition", number, "changed", p.Changed)
			onProgress(i, 1)
		}
		return nil
	})
	if len(e.With(EditDone)) == len(e.Partitions) {
		return nil
	}
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

// With returns the partitions that have an outcome.
func (e *Edit) With(outcome EditOutcome) (numbers []int32) {
	for _, p := range e.Partitions {
		if p.Outcome == outcome {
			numbers = append(numbers, p.Partition)
		}
	}
	return numbers
}

// prepare finds what is lacking before any partition is fenced.
func (e *Edit) prepare(ctx context.Context) error {
	if e.CreatesTopics {
		if err := pipeline.CreateTopics(ctx, e.config); err != nil {
			return err
		}
		err := e.plan(ctx)
		e.CreatesTopics = true // The report says what this command did.
		if err != nil {
			return err
		}
	}
	if err := e.session.CreateSides(ctx); err != nil {
		return err
	}
	if e.TurnsOn != "" {
		if err := e.session.CreateStateTopic(ctx, e.TurnsOn); err != nil {
			return err
		}
		cmp.Or(e.session.Config.Whole, &e.session.Config).StateTopic = e.TurnsOn
	}
	return check.RequireTopicPermissions(ctx, e.session)
}

func (e *Edit) applyTo(ctx context.Context, p *PartitionEdit, wallMs int64, onProgress func(float64)) error {
	if idle, err := e.hasNothingToDo(p); idle || err != nil {
		return err
	}
	return e.withDraft(p.Partition, func(d *pipeline.Draft) (err error) {
		p.Changed, err = d.Edit(ctx, task.Edit{Kind: e.Kind, WallMs: wallMs, OnProgress: onProgress,
			Piece: func(ids *store.Store, cursor uint64) (store.Piece, error) {
				p.Outcome = EditCutShort
				return e.piece(p.Partition, wallMs, ids, cursor)
			},
		})
		return err
	})
}

// hasNothingToDo spares a partition the fence.
func (e *Edit) hasNothingToDo(p *PartitionEdit) (bool, error) {
	if idle := e.Kind == mark.Forget && !p.hasIDs; idle || e.request.IDs == nil {
		return idle, nil
	}
	first, err := e.request.IDs.piece(0, 1, store.Entry{}, e.belongsIn(p.Partition))
	return len(first.IDs) == 0, err
}

// belongsIn says which ids a partition is given. Unless dedup routes records itself, it gets
// all: producers differ in their partitioners, and an id need not be the key. An id is always
// forgotten everywhere, since it may have been routed elsewhere before the topic grew.
func (e *Edit) belongsIn(number int32) func(store.Digest) bool {
	return func(id store.Digest) bool {
		return e.Kind == mark.Forget || !e.config.Repartition || repartition.Route(id, e.session.InputPartitions) == number
	}
}

// piece is a partition's task.Edit.Piece.
func (e *Edit) piece(number int32, wallMs int64, ids *store.Store, cursor uint64) (store.Piece, error) {
	m := ids.Mark()
	if err := cmp.Or(checkPlain(m), e.watch.lookIn(ids)); err != nil {
		return store.Piece{}, err
	}
	if list := e.request.IDs; list != nil {
		return list.piece(cursor, ids.PieceSize(), store.Entry{Offset: store.Preloaded, Clock: max(wallMs, m.Clock)}, e.belongsIn(number))
	}
	piece, err := ids.Walk(cursor, ids.PieceSize(), m.Horizon())
	piece.IDs = slices.DeleteFunc(piece.IDs, func(id store.Entry) bool { return !e.passedInSpan(id, m) })
	return piece, err
}

// passedInSpan dates an id as a lookup does. One that was preloaded has never passed.
func (e *Edit) passedInSpan(id store.Entry, m *mark.Mark) bool {
	at := time.UnixMilli(max(id.Clock, m.FirstClock))
	return id.Offset != store.Preloaded && e.config.Judging.MayDrop(id.Value) && !at.Before(e.Since) && at.Before(e.Until)
}

// Missed reports whether an id of EditRequest.Watched was in none of the stores that Count or Apply has seen.
func (e *Edit) Missed(id store.Digest) bool {
	_, found := e.watch.found.Load(id)
	return !found
}

// watch notes which of a few ids are remembered.
type watch struct {
	ids   []store.Digest
	found *sync.Map
}

func newWatch(ids []store.Digest) watch { return watch{ids, new(sync.Map)} }

func (w watch) lookIn(ids *store.Store) error {
	entries := make([]store.Entry, len(w.ids))
	if err := ids.Lookup(w.ids, entries); err != nil {
		return err
	}
	for i, entry := range entries {
		if entry.Offset != store.NotFound && !entry.HasExpired(ids.Mark().Horizons()) {
			w.found.Store(w.ids[i], true)
		}
	}
	return nil
}
