package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// An edit changes a partition's ids from outside. It takes the partition as any new owner
// would, commits batches that read no input, and leaves. The owner that it has fenced
// recovers, and finds the changes in the state topic.

const (
	// editTries is how often an edit may fail in a row with no piece committed.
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

// Edit carries an edit out, and returns how many ids it has changed. After an error, one more
// piece may have been committed. If ctx ends, it finishes its piece and hands the partition back.
// It turns the state topic on if need be. The task must have no group and no shared producer.
func (t *Task) Edit(ctx context.Context, edit Edit) (changed int64, err error) {
	e := &editor{Edit: edit}
	t.editor, t.state.Editing = e, true
	finishing, cancel := withGrace(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { t.state.Log.Info("stopping after the piece that is being committed") })()
	for failures := 1; ctx.Err() == nil; failures++ {
		cursor := e.cursor
		err = t.editOnce(finishing, ctx)
		if err == nil && e.done {
			return e.changed, nil
		} else if err == nil {
			return e.changed, cmp.Or(e.failure, ctx.Err())
		}
		if e.cursor != cursor {
			failures = 1
		}
		err = errors.Join(e.failure, err, t.state.Rollback(err))
		if mark.StopIn(err) != nil || e.failure != nil || kafka.IsDenied(err) || failures == editTries {
			return e.changed, err
		}
		t.state.Log.Info("trying again after an error", "error", err)
		// The pause grows, so that of two commands on one partition, one gets its turn.
		pause := firstBackOff << (failures - 1)
		wait.Sleep(ctx, pause+t.options.Jitter(pause))
	}
	return e.changed, ctx.Err()
}

// editor is an edit in progress. It outlasts an attempt.
type editor struct {
	Edit
	editProgress
	// tried is what the latest piece would make of that, if its commit succeeded.
	tried editProgress
	// blocked, unless nil, is the mark with which the partition had stopped at a record.
	blocked *mark.Mark
	// failure is the error of Piece.
	failure error
}

// editProgress is how far the committed pieces reach. done says that they include the last.
type editProgress struct {
	cursor  uint64
	changed int64
	done    bool
}

// settleTried passes a piece whose commit only seemed to fail. The owner may have run
// since, and an id that it has passed again must not be forgotten twice.
func (e *editor) settleTried(m *mark.Mark) {
	hasTried := func(edit mark.Edit) bool {
		return edit.Kind == e.Kind && edit.WallMs == e.WallMs && edit.IDs >= e.tried.changed
	}
	if e.tried.changed > e.changed && slices.ContainsFunc(m.Edits.Latest, hasTried) { //rule:piece-only-once
		e.editProgress = e.tried
	}
}

// editOnce returns nil if it has handed the partition back: done, or because Piece has failed or working has ended.
func (t *Task) editOnce(ctx, working context.Context) error {
	a, err := t.takeOver(ctx, func() {})
	if err != nil {
		return err
	}
	defer a.close(ctx)
	e := t.editor
	e.settleTried(&a.mark)
	for !e.done && e.failure == nil && working.Err() == nil {
		if err := a.editPiece(ctx, working, e); err != nil {
			return err
		}
	}
	a.mark.Editing = false
	if e.blocked != nil && e.blocked.Input == a.mark.Input {
		// Recovery has cleared the stop, but an edit does not try that record again.
		a.mark.Blocked = e.blocked.Blocked
	}
	return a.commitSealed(ctx) //rule:seal-edit
}

// completeChain puts every id in the state topic, since the owner's store may be replaced from there.
func (a *attempt) completeChain(ctx, working context.Context) error {
	state := &a.mark.State
	if !state.Chained() {
		if err := a.beginChain(ctx, cmp.Or(state.Topic, a.state.Spec.StateTopicOrDefault())); err != nil {
			return err
		}
	}
	for !state.Whole && working.Err() == nil {
		if state.Rewrite == nil {
			a.mark.BeginRewrite()
		}
		if err := a.rewritePiece(ctx); err != nil {
			return err
		}
	}
	return nil
}

// revise adds a piece's changes to the store.
func (e *editor) revise(ids *store.Store, piece []store.Entry, m *mark.Mark, judging *stage.Judging) error {
	now := m.Clock
	if e.Kind == mark.Remember {
		// The clock of an idle partition lags. An id that its next record would expire is preloaded too.
		for _, id := range piece {
			now = max(now, id.Clock)
		}
	}
	shadow, err := ids.Revise(piece, e.Kind == mark.Forget, m.HorizonsAt(m.Input, now), judging.Merge)
	if shadow != nil {
		m.CastShadow(*shadow)
	}
	return err
}

func (a *attempt) editPiece(ctx, working context.Context, e *editor) error {
	piece, err := e.Piece(a.state.Store(), e.cursor)
	if errors.Is(err, store.ErrDamaged) {
		return err
	}
	if err != nil {
		e.failure = err
		return nil //nolint:nilerr // Edit returns it, once the partition is handed back.
	}
	if err := a.state.Use(func(ids *store.Store) error { return e.revise(ids, piece.IDs, &a.mark, &a.state.Spec.Judging) }); err != nil {
		return err
	}
	// Forgetting ids that a partition does not have is no reason to turn its state topic on.
	needsChain := e.Kind != mark.Forget || len(a.state.Store().Added()) > 0
	if needsChain && !a.mark.State.Whole { //rule:edit-needs-whole-chain
		a.state.Store().Rollback()
		return a.completeChain(ctx, working)
	}
	note, clock := mark.Edit{Kind: e.Kind, WallMs: e.WallMs, Unfinished: piece.Done < 1}, offsets.NoClock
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
	e.tried = editProgress{piece.Next, e.changed + note.IDs, !note.Unfinished}
	if err := a.commit(ctx); err != nil {
		return err
	}
	e.editProgress = e.tried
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
	if m.Blocked != "" {
		a.task.editor.blocked = m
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
