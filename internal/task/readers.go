package task

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
)

// readableEvery is how often a task asks whether readers see what it has
// committed. Until it knows, its marks say where those records lie.
const readableEvery = time.Second

func (a *attempt) checkReadable(ctx context.Context) (all bool, _ error) {
	a.topics.readableChecked = time.Now()
	return a.layout.checkReadable(ctx)
}

// finish commits the open batch and waits for readers, long enough to find a
// missing marker. Another producer's open transaction is not waited out.
func (a *attempt) finish(ctx context.Context) error {
	if err := a.commitIfOpen(ctx); err != nil {
		return err
	}
	return a.awaitReaders(ctx, 2*kafka.MarkerTimeout)
}

// leave is finish for a task that is told to stop. It hardly waits, since the
// next owner repairs whatever hangs.
func (a *attempt) leave(ctx context.Context) error {
	const markerWait, brokerWait = 200 * time.Millisecond, 2 * time.Second
	if err := a.commitIfOpen(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	if err := a.awaitReaders(ctx, markerWait); errors.Is(err, store.ErrDamaged) {
		return err
	}
	return nil
}

// awaitReaders waits until readers can see all that is committed, for at most
// limit. It then says so in a commit, which saves the next owner a search.
func (a *attempt) awaitReaders(ctx context.Context, limit time.Duration) error {
	for began := time.Now(); ; {
		all, err := a.checkReadable(ctx)
		switch {
		case err != nil:
			return err
		case all && a.mark.String() != a.state.Store().Mark().String():
			if err := a.checkTopics(ctx); err != nil {
				return err
			}
			return a.commitSealed(ctx)
		case all || time.Since(began) >= limit || !wait.Sleep(ctx, 20*time.Millisecond):
			return a.seal(ctx)
		}
	}
}
