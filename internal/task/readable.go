package task

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
)

// readableEvery is how often a worker asks whether readers see what it has
// committed. Until it knows, its marks say where those records lie.
const readableEvery = time.Second

// readers is what an epoch knows of how far readers can get in its destinations.
type readers struct {
	asked   time.Time
	watches map[string]*kafka.MarkerWatch
}

// checkReadable moves the mark past the records that readers can see, and
// reports whether that is all. It fails if they wait for a marker that Kafka
// has skipped. No batch may be open.
func (e *epoch) checkReadable(ctx context.Context) (all bool, _ error) {
	e.readers.asked = time.Now()
	if router, routes := e.sender.producer.(kafka.Router); routes {
		first, err := router.Unreadable(ctx)
		if err == nil {
			e.mark.Resend = new(min(first, e.mark.Input))
		}
		return first >= e.mark.Input, err
	}
	all, state := true, e.state
	for _, sent := range e.mark.SentRanges(state.Spec.Output) {
		if sent.Empty() {
			continue
		}
		now, err := state.Cluster.Undecided(ctx, sent.Topic, state.Number)
		if err != nil {
			return false, err
		}
		if e.mark.NoteReadable(sent.Topic, now[0]); now[0].Start >= sent.End {
			continue
		}
		if all = false; e.readers.watches[sent.Topic] == nil {
			e.readers.watches[sent.Topic] = &kafka.MarkerWatch{}
		}
		if err := e.readers.watches[sent.Topic].Check(ctx, state.Cluster, state.Writer(), sent.Topic, state.Number, now[0]); err != nil {
			return false, err
		}
	}
	return all, nil
}

// finish commits the open batch and waits for readers, long enough to find a
// missing marker. Another producer's open transaction is not waited out.
func (e *epoch) finish(ctx context.Context) error {
	if err := e.commitOpen(ctx); err != nil {
		return err
	}
	return e.awaitReaders(ctx, 2*kafka.MarkerTimeout)
}

// part is finish for a worker that is told to stop. It hardly waits, since the
// next owner mends whatever hangs.
func (e *epoch) part(ctx context.Context) error {
	const markerWait, brokerWait = 200 * time.Millisecond, 2 * time.Second
	if err := e.commitOpen(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	if err := e.awaitReaders(ctx, markerWait); errors.Is(err, store.ErrDamaged) {
		return err
	}
	return nil
}

// awaitReaders waits until readers can see all that is committed, for at most
// patience. It then says so in a commit, which saves the next owner a search.
func (e *epoch) awaitReaders(ctx context.Context, patience time.Duration) error {
	for began := time.Now(); ; {
		all, err := e.checkReadable(ctx)
		switch {
		case err != nil:
			return err
		case all && e.mark.String() != e.state.Store().Mark().String():
			if err := e.checkTopics(ctx); err != nil {
				return err
			}
			return e.commit(ctx)
		case all || time.Since(began) >= patience || !wait.Sleep(ctx, 20*time.Millisecond):
			return nil
		}
	}
}
