package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
)

// This file is the guarantee for everything between two batches that is not a
// commit: a start, a crash, any error, a rebalance. All take this one path.
// batch.go is the other half.
//
//  1. Fence. A new producer ends the transaction of every earlier owner and bars it
//     from another. So does a second one, if the last mark names a shared producer.
//     From then on, only this task can change what is committed.
//  2. Decide. Read the store's mark, the commit and the output's end, in that order
//     and only after the fence. Resume at the furthest of them, or stop.
//  3. Commit the resume point. It is durable before anything is added to the store
//     and before any new record is sent, so a crash finds the same origin again.
//     It goes through the partition's own id, and names the shared producer that
//     takes over, if any. So whoever fences that id later is sure to learn the name.
//  4. Rebuild. Bring the store to the resume point from its sources. It only ever
//     takes in what is committed, so a crash leaves a store that is merely behind.
//     Ids that a state topic lacks are appended to it before the store gets them.
//
// Step 2 finds every stop that follows from the committed positions and the topics.
// The others stop only for what shows on trying: a refused record or mark, or one
// that cannot be read. No new record has been sent by then.

// recover returns an attempt that stands at the resume point. It calls claimed after step 3.
func (t *Task) recover(ctx context.Context, claimed func()) (*attempt, error) {
	began := time.Now()
	a, err := t.takeOver(ctx, claimed)
	if err != nil {
		return nil, err
	}
	if err := a.start(ctx); err != nil {
		a.close(ctx)
		return nil, err
	}
	t.update(func(s *Status) { s.State, s.Err, s.Beat = Running, nil, time.Now() })
	t.state.Log.Info("partition is running", "position", a.mark.Input, "lag", t.Status().Lag(), "after", time.Since(began).Round(time.Millisecond))
	return a, nil
}

// takeOver is the four steps.
func (t *Task) takeOver(ctx context.Context, claimed func()) (_ *attempt, err error) {
	t.update(func(s *Status) { s.Recoveries++ })
	a := &attempt{task: t, state: t.state}
	a.transactions = ownTransactions{a}
	if a.producer, err = t.state.Acquire(ctx, t.confirmOwnership); err != nil { //rule:fence
		return nil, err
	}
	defer func() {
		if err != nil {
			a.close(ctx)
		}
	}()
	if err := a.askForTime(ctx); err != nil {
		return nil, err
	}
	plan, err := a.decide(ctx) //rule:decide
	if err != nil {
		return nil, err
	}
	if err := a.commitResumePoint(ctx, plan); err != nil {
		return nil, err
	}
	claimed()
	if err := a.rebuild(ctx, plan); err != nil {
		return nil, err
	}
	a.input.alreadySent, a.input.reported = plan.AlreadySent, plan.Reported
	return a, nil
}

// decide is step 2. A stop must be found twice, since a task that was paused and
// fenced meanwhile may have mixed old facts with new.
func (a *attempt) decide(ctx context.Context) (*recovery.Plan, error) {
	plan, err := a.state.Plan(ctx)
	if mark.StopIn(err) != nil { //rule:stop-twice
		plan, err = a.state.Plan(ctx)
	}
	if err != nil {
		return nil, cmp.Or(a.noteCompaction(ctx, err), err)
	}
	return plan, nil
}

// commitResumePoint is step 3. The commit also passes any abort markers, and shows
// other processes who owns the partition while a long rebuild runs. It would fail
// if another had fenced this one since the facts were read.
func (a *attempt) commitResumePoint(ctx context.Context, plan *recovery.Plan) error {
	seat, err := a.task.takeSeat(ctx)
	if err != nil {
		return err
	}
	if seat == nil {
		return a.claim(ctx, plan, "")
	}
	if err := a.claim(ctx, plan, seat.Name()); err != nil { //rule:claim-through-own-id
		seat.Close()
		return err
	}
	a.moveTo(ctx, seat)
	return nil
}

func (a *attempt) claim(ctx context.Context, plan *recovery.Plan, sharedName string) error {
	if err := a.task.confirmMembership(ctx); err != nil { //rule:confirm-before-claim
		return err
	}
	if plan.Resume.Editing = a.task.editor != nil; plan.Resume.Editing {
		// A pinned owner would take another name for a rival's, and stop.
		plan.Resume.Owner = ownerOf(plan.Facts.Committed) //rule:edit-keeps-owner
	} else {
		plan.Resume.Owner = a.task.owner.claim(plan.Facts.Committed)
	}
	if plan.Resume.State.On() {
		plan.Resume.State.NextEpoch(a.state.WallMs()) //rule:new-epoch
	}
	a.task.update(func(s *Status) { s.End = plan.Facts.Input.End })
	a.mark = plan.Resume
	return a.publishMark(ctx, sharedName) //rule:commit-resume-point
}

func (a *attempt) publishMark(ctx context.Context, sharedName string) error {
	a.mark.CommittedMs = a.state.WallMs()
	return a.publish(ctx, time.Now(), sharedName)
}

// rebuild is step 4. If a topic has fewer records than were committed to it, that
// is committed as a fact, and the next recovery does not rely on that part of it.
func (a *attempt) rebuild(ctx context.Context, plan *recovery.Plan) (err error) {
	if rebuilds := a.task.options.Rebuilds; plan.Long() {
		if err := rebuilds.Acquire(ctx, 1); err != nil {
			return err
		}
		defer rebuilds.Release(1)
	}
	a.stage, err = a.state.Replay(ctx, plan, a.journal)
	if damage, found := errors.AsType[recovery.StateDamage](err); found {
		a.mark.State.Damaged = damage.Below //rule:note-damage
		return cmp.Or(a.publishMark(ctx, a.transactions.sharedName()), err)
	} else if errors.Is(err, recovery.ErrHoles) {
		a.mark.NoteOutputCompacted(a.mark.Output)
		return cmp.Or(a.publishMark(ctx, a.transactions.sharedName()), err)
	} else if err != nil {
		return err
	}
	a.mark = *a.state.Store().Mark()
	if a.mark.Holding.On {
		// Only the rebuild has shown what is held.
		return a.commit(ctx)
	}
	return nil
}

// start readies the attempt for its first batch.
func (a *attempt) start(ctx context.Context) (err error) {
	if err := a.checkSettings(ctx); err != nil {
		return err
	}
	a.layout = newLayout(a)
	a.effects = stage.NewEffects(a.state.Spec, a.state.Number, &a.mark)
	a.effects.Constraints = stage.Constraints{Refusals: a.task.refusals.found, Foresee: a.foresee, Reported: a.input.reported}
	a.input.forgetSentBefore(a.mark.Input)
	if a.input.reader, err = a.state.Cluster.Follow(a.state.Number, a.mark.Input); err != nil {
		return err
	}
	a.task.apart.since, a.input.active = time.Now(), time.Now()
	a.task.mutex.Lock()
	defer a.task.mutex.Unlock()
	a.task.reader = a.input.reader
	return nil
}
