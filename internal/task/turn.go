package task

import (
	"context"
	"sync"
	"time"
)

const (
	// backlogRecords is how far behind a task must be to wait for a turn.
	backlogRecords = 2048
	// maxTurnWait bounds the wait, after which a task goes on without one.
	maxTurnWait = 5 * time.Second
)

// takeTurn makes tasks with a backlog fill their batches a few at a time.
// All at once, each would get a small share of the CPU before its commit was due, and
// the brokers would spend theirs on small transactions. A turn ends after one
// commit interval whatever its holder is doing, so a slow one holds nobody up.
func (a *attempt) takeTurn(ctx context.Context) {
	turns := a.task.options.Turns
	if turns == nil || !a.input.behind { //rule:take-turns
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxTurnWait)
	defer cancel()
	if turns.Acquire(ctx, 1) != nil {
		return
	}
	a.input.endTurn = sync.OnceFunc(func() { turns.Release(1) })
	time.AfterFunc(a.task.options.CommitInterval, a.input.endTurn) //rule:turn-ends
}

// passTurn ends the task's turn early, if it has one.
func (a *attempt) passTurn() {
	if a.input.endTurn != nil {
		a.input.endTurn()
	}
}
