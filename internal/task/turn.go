package task

import (
	"context"
	"sync"
	"time"
)

const (
	// backlogRecords is how far behind a worker must be to wait for a turn.
	backlogRecords = 2048
	// maxTurnWait bounds the wait, after which a worker goes on without one.
	maxTurnWait = 5 * time.Second
)

// takeTurn makes workers with a backlog fill their batches a few at a time.
// All at once, each would get a sliver of the CPU before its commit was due, and
// the brokers would spend theirs on small transactions. A turn ends after one
// commit interval whatever its holder is doing, so a slow one holds nobody up.
func (e *epoch) takeTurn(ctx context.Context) {
	turns := e.worker.options.Turns
	if turns == nil || !e.behind {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxTurnWait)
	defer cancel()
	if turns.Acquire(ctx, 1) != nil {
		return
	}
	e.endTurn = sync.OnceFunc(func() { turns.Release(1) })
	time.AfterFunc(e.worker.options.CommitInterval, e.endTurn)
}

// passTurn ends the worker's turn early, if it has one.
func (e *epoch) passTurn() {
	if e.endTurn != nil {
		e.endTurn()
	}
}
