package task

import (
	"cmp"
	"context"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// This file is the guarantee for one batch. recover.go is the other half.
//
// A batch ends with one commit of its offset. Its parts become durable in this order:
//
//  1. Side records, each accepted by the broker before any output record after it is sent.
//  2. Output records, and the entry for the state topic if there is one (entry.go).
//  3. The input offset and the mark, sent only once all records are accepted.
//  4. The commit, which counts only once its offset can be read back.
//  5. The ids in the store.
//
// A delayed commit request can end the transaction at any point (KAFKA-17754), so
// every prefix of that order must be a state that recovery can go on from. It is:
// records without their offset are found by their headers, and a store that is
// behind catches up from the output. The reverse would lose records: an offset
// without its records, or an id in the store that is not in the output.
//
// A shared producer relies on that too. It commits the output records of an open batch
// several times before it asks for the offset. kafka/shared/round.go has its rules.
//
// Any error ends the attempt and its producer. Nothing here is tried again.

// batch is what has been done since the last commit. Its zero value means that none is open.
type batch struct {
	opened time.Time
	counts stage.Counts
	// sent says which destinations it has written to.
	sent [stage.Destinations]bool
	// own describes the records that it has written to each, unless the stage routes.
	own   [stage.Destinations]*mark.Own
	entry entry
}

func (b *batch) isOpen() bool  { return !b.opened.IsZero() }
func (b *batch) sentAny() bool { return b.sent != [stage.Destinations]bool{} }

// step reads once, lets the stage judge the records, and sends what it makes of them.
// The stage's new ids stay in the store's memory, where a rollback drops them.
func (a *attempt) step(ctx context.Context, wait time.Duration) error {
	if err := a.read(wait); err != nil {
		return a.stopAtRecord(ctx, err)
	}
	if err := a.wake(ctx); err != nil {
		return err
	}
	if err := a.followEnd(ctx); err != nil {
		return err
	}
	position, began := a.mark.Input, time.Now()
	stopped := a.judge()
	if stopped != nil && mark.StopIn(stopped) == nil {
		return stopped
	}
	oldest := a.mark.Oldest()
	held, _ := a.stage.Holding(a.mark)
	a.mark.Hold(held)
	a.batch.counts.Add(a.effects.Counts)
	if err := a.send(ctx); err != nil {
		return err
	}
	if a.mark.Input > position || a.mark.Oldest() != oldest || a.effects.SendsAny() {
		a.batch.opened = cmp.Or(a.batch.opened, began)
		a.transactions.stepped()
	}
	return a.stopAtRecord(ctx, stopped)
}

// judge runs the stage, and moves the mark by what the stage reports.
func (a *attempt) judge() error {
	position := a.mark.Input
	a.in = stage.Input{
		Mark: a.mark, Records: a.input.waiting, AlreadySent: a.input.waitingSent, WallMs: a.state.WallMs(), CaughtUpMs: a.caughtUpMs(),
		End: a.inputEnd.latest(), Committed: a.atCommit(),
	}
	a.effects.MaxRecords = a.task.refusals.maxRecords(a.mark.Oldest())
	err := stage.Step(a.stage, &a.in, a.effects)
	a.mark.Advance(&a.effects.Progress)
	if err == nil && !a.effects.Unfinished {
		a.mark.Input = max(position, a.input.next)
	}
	a.sampleInput()
	return err
}

// stopAtRecord returns err. If that is a stop, it first commits the records before
// the one that caused it, with the cause in the mark.
func (a *attempt) stopAtRecord(ctx context.Context, err error) error {
	stop := mark.StopIn(err)
	if stop == nil {
		return err
	}
	a.mark.Blocked, a.batch.opened = stop.Cause, time.Now()
	return cmp.Or(a.finish(ctx), err)
}

// send writes the step's records (parts 1 and 2). An output record moves the resume
// point past all earlier input, so the side records of that input must be safe first.
func (a *attempt) send(ctx context.Context) error {
	for destination := range stage.Destinations {
		if len(a.effects.Records[destination]) == 0 {
			continue
		}
		if destination == stage.Output {
			if err := a.announce(ctx); err != nil {
				return err
			}
		}
		a.batch.sent[destination] = true
		if err := a.sendTo(ctx, destination); err != nil {
			return err
		}
		if destination != stage.Output { //rule:sides-first
			if err := a.transactions.precede(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *attempt) commitIfOpen(ctx context.Context) error {
	if !a.batch.isOpen() {
		return nil
	}
	return a.commit(ctx)
}

// commit ends the batch. With none open, it commits the mark alone.
func (a *attempt) commit(ctx context.Context) error {
	if err := a.commitToKafka(ctx); err != nil {
		return err
	}
	// Part 5. The store may be any distance behind the output, but never one id ahead.
	return a.state.Apply(a.mark) //rule:store-last
}

func (a *attempt) commitToKafka(ctx context.Context) error {
	a.passTurn()
	began := time.Now()
	a.input.forgetSentBefore(a.mark.Input)
	if err := a.awaitRecords(ctx); err != nil {
		return err
	}
	// A topic that was recreated meanwhile has taken the records with no error.
	if err := a.checkTopicsBeforeCommit(ctx); err != nil { //rule:topics-before-commit
		return err
	}
	a.noteInputCompaction()
	a.mark.CommittedMs = a.state.WallMs()
	a.mark.NoteRead(a.mark.CommittedMs)
	a.mark.MoveBase()
	return a.publish(ctx, began, a.transactions.sharedName()) //rule:publish
}

// awaitRecords ends part 2, and puts in the mark where the records lie.
func (a *attempt) awaitRecords(ctx context.Context) error {
	hasEntry, err := a.sendEntry(ctx)
	if err != nil || !hasEntry && !a.batch.sentAny() { //rule:records-first
		return err
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	if a.batch.sentAny() {
		err = a.layout.noteEnds(ctx)
	}
	if err == nil && hasEntry {
		err = a.noteEntry(ctx)
	}
	return err
}

// publish commits the mark (parts 3 and 4). Every record that was sent must have
// been accepted.
func (a *attempt) publish(ctx context.Context, began time.Time, sharedName string) error {
	commit := a.mark.CommitNaming(sharedName) //rule:name-shared-producer
	if err := a.producer.SendOffset(ctx, commit); err != nil {
		return err
	}
	if err := a.producer.Commit(ctx); err != nil {
		return err
	}
	a.task.noteCommit(&a.mark, a.batch.counts, time.Since(began))
	a.task.refusals.forgetBefore(a.mark.Oldest())
	a.batch, a.last = batch{}, lastCommit{commit, a.mark, began, time.Now()}
	// Kafka can skip the commit's marker, and an abort could then take it back.
	return a.transactions.awaitCommit(ctx, commit) //rule:await-offset
}
