package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// An edit changes a partition's ids from outside. It takes the partition as any new owner
// would, commits batches that read no input, and leaves. The owner that it has fenced
// recovers, and finds the changes in the state topic.

const (
	// editTries is how often an edit may fail in a row with nothing committed.
	editTries = 8
	// An owner waits for an edit as long as that commits within editPatience.
	editPatience, editPoll = 20 * time.Second, 200 * time.Millisecond
)

// Edit is one command's work on one partition.
type Edit struct {
	Kind mark.EditKind
	// WallMs is when the command began. It names the edit in the mark.
	WallMs int64
	// Piece returns the ids at a cursor, which is 0 at first, and may be asked for one twice.
	// It may read the store, and should return at most its PieceSize. Only digests count for
	// mark.Forget, and the other kinds leave an id alone that is remembered already.
	Piece func(ids *store.Store, cursor uint64) (store.Piece, error)
	// Finish, unless nil, changes the mark of the last piece.
	Finish func(*mark.Mark)
	// OnProgress, unless nil, gets each Piece.Done once that piece is committed.
	OnProgress func(done float64)
}

// Edit carries an edit out, and returns how many ids it has changed, also after an error.
// It turns the state topic on if need be. The task must have no group and no shared producer.
func (t *Task) Edit(ctx context.Context, edit Edit) (changed int64, err error) {
	e := &editor{Edit: edit}
	t.editor, t.state.Editing = e, true
	for failures := 1; ; failures++ {
		before := t.Status().Commits
		if err = t.editOnce(ctx); err == nil {
			return e.changed, nil
		}
		if t.Status().Commits > before+1 && errors.Is(err, kafka.ErrFenced) {
			failures = 0
		}
		if err = errors.Join(err, t.state.Rollback(err)); mark.StopIn(err) != nil || e.failed || kafka.IsDenied(err) || failures == editTries || ctx.Err() != nil {
			return e.changed, err
		}
		t.state.Log.Info("trying again after an error", "error", err)
		wait.Sleep(ctx, time.Duration(failures)*firstBackOff)
	}
}

// editor is an edit in progress. It outlasts an attempt.
type editor struct {
	Edit
	cursor  uint64
	changed int64
	// done says that the last piece is committed, and failed that Piece has failed.
	done, failed bool
}

func (t *Task) editOnce(ctx context.Context) error {
	a, err := t.takeOver(ctx, func() {})
	if err != nil {
		return err
	}
	defer a.close(ctx)
	e, state := t.editor, &a.mark.State
	if !state.Chained() {
		if err := a.beginChain(ctx, cmp.Or(state.Topic, t.state.Spec.StateTopicOrDefault())); err != nil {
			return err
		}
	}
	// The owner's store is replaced from the topic, so that must have every id first.
	for !state.Whole { //rule:edit-needs-whole-chain
		if state.Rewrite == nil {
			a.mark.BeginRewrite()
		}
		if err := a.rewritePiece(ctx); err != nil {
			return err
		}
	}
	for !e.done {
		if err := a.editPiece(ctx, e); err != nil {
			return err
		}
	}
	a.mark.Editing, a.upkeep.sealed = false, false
	return a.seal(ctx) //rule:seal-edit
}

func (a *attempt) editPiece(ctx context.Context, e *editor) error {
	piece, err := e.Piece(a.state.Store(), e.cursor)
	if e.failed = err != nil && !errors.Is(err, store.ErrDamaged); err != nil {
		return err
	}
	note, clock := mark.Edit{Kind: e.Kind, WallMs: e.WallMs, Unfinished: piece.Done < 1}, offsets.NoClock
	err = a.state.Use(func(ids *store.Store) error { return ids.Revise(piece.IDs, e.Kind == mark.Forget, a.mark.Horizon()) })
	if err != nil {
		return err
	}
	for _, id := range a.state.Store().Added() {
		note.IDs, clock = note.IDs+1, max(clock, id.Clock)
	}
	a.mark.NoteEdit(note, clock) //rule:note-edit
	if !note.Unfinished && e.Finish != nil {
		e.Finish(&a.mark)
	}
	if note.IDs > 0 {
		a.batch.entry.kind = statelog.Edit
	}
	if err := a.commit(ctx); err != nil {
		return err
	}
	e.cursor, e.done, e.changed = piece.Next, !note.Unfinished, e.changed+note.IDs
	if last := len(a.mark.Edits.Latest) - 1; last >= 0 && a.mark.Edits.Latest[last].WallMs == e.WallMs {
		// That includes a piece whose commit seemed to fail.
		e.changed = max(e.changed, a.mark.Edits.Latest[last].IDs)
	}
	if e.OnProgress != nil {
		e.OnProgress(piece.Done)
	}
	return nil
}

// askForTime tells the owner, as soon as it is fenced, not to take the partition straight back.
// Safety does not rest on that.
func (a *attempt) askForTime(ctx context.Context) error {
	if a.task.editor == nil {
		return nil
	}
	committed, err := a.state.Cluster.Committed(ctx, a.state.Number)
	m := committed.Mark()
	if m == nil || m.Reset {
		return err
	}
	m.Editing = true
	committed.Metadata = m.String()
	return a.state.Commit(ctx, a.producer, committed)
}

// awaitEdit waits while another process edits the partition's ids.
func (t *Task) awaitEdit(ctx context.Context) error {
	var seen mark.Commit
	for changed := time.Now(); t.again && time.Since(changed) < editPatience; { //rule:wait-for-edit
		last, err := t.state.Cluster.LastCommit(ctx, t.state.Number)
		if m := last.Mark(); m == nil || !m.Editing {
			return err
		}
		if seen == (mark.Commit{}) {
			t.state.Log.Info("waiting while a command changes the partition's ids")
		}
		if last != seen {
			seen, changed = last, time.Now()
			t.watch.Advance()
		}
		if !wait.Sleep(ctx, editPoll) {
			return fmt.Errorf("waiting for a command: %w", ctx.Err())
		}
	}
	return nil
}
