package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/wait"
)

// A recovery that is stuck must not keep the others waiting. So its turn is taken from it
// once none has ended for stuckAfter, and after longestTurn in any case. While turns do
// end, the brokers are merely slow, and more producers would make them slower.
const stuckAfter, longestTurn = 3 * time.Second, 20 * time.Second

// AcquireTurns bounds how many tasks take steps 1 to 3 of a recovery at once, since each
// has a producer of its own there.
type AcquireTurns struct {
	slots *semaphore.Weighted
	// ended counts the turns that their holders have ended.
	ended atomic.Int64
}

// NewAcquireTurns allows so many at once.
func NewAcquireTurns(count int64) *AcquireTurns {
	return &AcquireTurns{slots: semaphore.NewWeighted(count)}
}

// awaitAcquireTurn returns what ends the turn, which may be called again.
func (t *Task) awaitAcquireTurn(ctx context.Context) (end func(), _ error) {
	turns := t.options.AcquireTurns
	if turns == nil {
		return func() {}, nil
	}
	t.queued.Store(true)
	defer t.queued.Store(false)
	if err := turns.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	held, release := context.WithTimeout(context.Background(), longestTurn)
	go func() {
		defer turns.slots.Release(1)
		for seen := turns.ended.Load(); wait.Sleep(held, stuckAfter) && turns.ended.Load() > seen; {
			seen = turns.ended.Load()
		}
	}()
	return sync.OnceFunc(func() {
		turns.ended.Add(1)
		release()
	}), nil
}
