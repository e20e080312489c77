package recovery

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
)

// Fences remembers the shared producers that a process has fenced. No id is used twice,
// so once is enough for all partitions that name it. The zero value is ready, and is
// safe for concurrent use.
type Fences struct {
	mutex sync.Mutex
	all   map[string]*fence
}

// fence is one shared producer. using guards done, and keeps one partition's fence from
// ending another's repair.
type fence struct {
	using *semaphore.Weighted
	done  bool
}

func (f *Fences) with(ctx context.Context, name string, do func(done *bool) error) error {
	f.mutex.Lock()
	if f.all == nil {
		f.all = map[string]*fence{}
	}
	if f.all[name] == nil {
		f.all[name] = &fence{using: semaphore.NewWeighted(1)}
	}
	one := f.all[name]
	f.mutex.Unlock()
	if err := one.using.Acquire(ctx, 1); err != nil {
		return err
	}
	defer one.using.Release(1)
	return do(&one.done)
}

// writers is all that an earlier owner may have written with, now fenced.
type writers struct {
	// own has the partition's own id, and has sent nothing.
	own kafka.Producer
	// shared is the name in the last mark, or "".
	shared string
	// otherID says that own is the partition's other id, under which the last commit was made.
	otherID bool
}

// fence initialises the partition's own id, and then that of the shared producer which
// the last mark names. In that order no earlier owner can name another afterwards.
//
// The own id changes when a pipeline goes from one input to several, or back. The last commit
// says which of the two is the partition's lock, and only a commit through that one moves it.
func (p *Partition) fence(ctx context.Context, confirm func(context.Context) error) (w writers, err error) {
	if w.own, err = p.Cluster.Fence(ctx, p.Number); err != nil { //rule:own-id-first
		return w, err
	}
	// The stable offset would have to wait for that very producer.
	last, err := p.Cluster.LastCommit(ctx, p.Number)       //rule:read-named-producer
	if w.otherID = err == nil && last.OtherID; w.otherID { //rule:fence-other-id
		w.own.Close()
		if err := confirm(ctx); err != nil {
			return w, err
		}
		if w.own, err = p.Cluster.FenceOther(ctx, p.Number); err != nil {
			return w, err
		}
		last, err = p.Cluster.LastCommit(ctx, p.Number) //rule:read-after-other-id
	}
	if w.shared = last.Shared(); err == nil && w.shared != "" {
		err = p.fenceShared(ctx, w.shared, confirm) //rule:fence-named-producer
	}
	if err != nil {
		w.own.Close()
	}
	return w, err
}

func (p *Partition) fenceShared(ctx context.Context, name string, confirm func(context.Context) error) error {
	return p.fences().with(ctx, name, func(done *bool) error {
		if *done {
			return nil
		}
		// This ends the batches of every partition of that producer.
		if err := confirm(ctx); err != nil { //rule:confirm-before-shared-fence
			return err
		}
		producer, err := p.Cluster.FenceShared(ctx, name)
		if err != nil {
			return fmt.Errorf("fencing the shared producer of the partition's last owner: %w", err)
		}
		producer.Close()
		*done = true
		return nil
	})
}

// abortBoth puts something in a transaction of the partition's own producer, and in one of
// a fenced shared producer, if there is a name. Closing aborts each, or else the next fence does.
func (p *Partition) abortBoth(ctx context.Context, name string, addOwn func() error, addShared func(kafka.SharedProducer) error) error {
	if name == "" { //rule:abort-through-shared
		return addOwn()
	}
	return p.fences().with(ctx, name, func(done *bool) error {
		*done = false
		producer, err := p.Cluster.FenceShared(ctx, name)
		if err != nil {
			return err
		}
		defer producer.Close()
		// This fails if the partition has a later owner. Its marks name another producer, so
		// nobody could end what this one left hanging. An owner after this point fences both.
		if err := addOwn(); err != nil { //rule:own-abort-between
			return err
		}
		return addShared(producer)
	})
}

func (p *Partition) fences() *Fences {
	if p.Fences == nil {
		p.Fences = &Fences{}
	}
	return p.Fences
}
