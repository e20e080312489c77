package store

import (
	"context"
	"runtime"
)

// A goroutine that waits for the disk occupies a thread, and Go never ends a thread.
// So the stores of a Memory take turns at slow work. Each kind of work has its own
// queue, so that none waits for a slower kind, and no goroutine is in two at once.
type turns struct {
	opens, saves queue
	// merges has a queue for each level that a merge reads. Each is four times as
	// slow as the last, and the final one also serves the levels beyond.
	merges [8]queue
}

// More cores allow more, since each has a thread anyway.
const minSavesAtOnce = 8

func newTurns() (t turns) {
	saves := max(minSavesAtOnce, runtime.GOMAXPROCS(0))
	t.opens, t.saves = make(queue, saves), make(queue, saves)
	for level := range t.merges {
		t.merges[level] = make(queue, saves/fanIn)
	}
	return t
}

func (t *turns) mergesOf(level int) queue { return t.merges[min(max(level, 0), len(t.merges)-1)] }

// queue lets as many goroutines work at once as its capacity, in the order in which they came.
type queue chan struct{}

// do waits for a turn, unless ctx ends first.
func (q queue) do(ctx context.Context, work func() error) error {
	select {
	case q <- struct{}{}:
		defer q.leave()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// doIfFree does nothing if it would have to wait.
func (q queue) doIfFree(work func() error) error {
	select {
	case q <- struct{}{}:
		defer q.leave()
		return work()
	default:
		return nil
	}
}

func (q queue) leave() { <-q }
