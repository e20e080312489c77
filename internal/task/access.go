package task

import (
	"context"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/store"
)

// storeAccess is another goroutine's request to use the store.
type storeAccess struct {
	do   func(*store.Store) error
	done chan error
}

// NotRunning is the error of WithStore for a task that has no store to lend.
type NotRunning struct {
	partition int32
	state     State
}

func (e NotRunning) Error() string { return fmt.Sprintf("partition %d is %s", e.partition, e.state) }

// WithStore runs do between two batches, when the store holds exactly what is
// committed. The partition waits meanwhile, so do must be quick. Its error
// must be the store's own: it makes the task reopen the store and recover.
// WithStore fails if the task is not running.
func (t *Task) WithStore(ctx context.Context, do func(*store.Store) error) error {
	access := storeAccess{do, make(chan error, 1)}
	recheck := time.NewTicker(20 * time.Millisecond)
	defer recheck.Stop()
	t.accessWanted.Add(1)
	defer t.accessWanted.Add(-1)
	for {
		if state := t.Status().State; state != Running {
			return NotRunning{t.state.Number, state}
		}
		t.interrupt()
		select {
		case t.accesses <- access:
			return <-access.done
		case <-recheck.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *Task) grantStoreAccess() error {
	select {
	case access := <-t.accesses:
		err := t.state.Use(access.do)
		access.done <- err
		return err
	default:
		return nil
	}
}
