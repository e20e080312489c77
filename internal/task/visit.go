package task

import (
	"context"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/store"
)

// visit is another goroutine's turn with the store.
type visit struct {
	do   func(*store.Store) error
	done chan error
}

// WithStore runs do between two batches, when the store holds exactly what is
// committed. The partition waits meanwhile, so do must be quick. Its error
// must be the store's own: it makes the worker reopen the store and recover.
// Visit fails if the worker is not running.
func (w *Task) WithStore(ctx context.Context, do func(*store.Store) error) error {
	v := visit{do, make(chan error, 1)}
	recheck := time.NewTicker(idleWait)
	defer recheck.Stop()
	for {
		if state := w.Status().State; state != Running {
			return fmt.Errorf("partition %d is %s", w.state.Number, state)
		}
		select {
		case w.visits <- v:
			return <-v.done
		case <-recheck.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *Task) receiveVisit() error {
	select {
	case v := <-w.visits:
		err := w.state.Use(v.do)
		v.done <- err
		return err
	default:
		return nil
	}
}
