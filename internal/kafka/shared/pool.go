// Package shared lets many tasks write through one transactional producer.
//
// A task has a Seat, which it uses as it would a producer of its own. The seat only
// queues what the task sends. The producer's goroutine takes all queues in rounds, and
// each round is one transaction. round.go has the rules.
//
// To a task there is one difference: the first records of its batch may be committed
// before it asks. A delayed commit request could always do that, so recovery is ready for it.
package shared

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
)

// ErrUnavailable says that a partition must make do with its own producer, since the
// process is not in its group yet, or is denied a shared one.
var ErrUnavailable = errors.New("no shared producer is available")

// Options describe the shared producers of one stage.
type Options struct {
	// Cluster, Input and Output are those of the pool's own seats. See Pool.For.
	Cluster       kafka.Cluster
	Group         Group
	Input, Output string
	// CommitInterval is the longest that a record waits for its round.
	CommitInterval time.Duration
	// Producers is how many there are at most, and QueueBytes what may wait for each.
	Producers  int
	QueueBytes int64
	// BatchBytes, unless nil, returns the size of batch that an output takes. A producer has one
	// size, so there are up to Producers for each.
	BatchBytes func(ctx context.Context, output string) (int64, error)
	// OnDenied is called once if the user may not use a shared producer's id. The pool
	// is then unavailable for good.
	OnDenied func()
	// Concurrent makes a round ask about all its topics at once. Otherwise the order of its
	// requests is fixed, which a simulation needs.
	Concurrent bool
	// NewName returns a name that no producer has ever had. Nil is random.
	NewName func() string
	// AfterWait, unless nil, is called with no lock held by each goroutine that has waited for
	// another: by a producer's with its name, and by a task's with its partition's number.
	// A simulation blocks in it to decide which goes first.
	AfterWait func(who string)
}

// Group is the process's membership of its consumer group.
type Group interface {
	// MemberID returns the id under which the process is in the group, or kafka.ErrNoMember.
	MemberID(ctx context.Context) (string, error)
	// ConfirmMember returns nil if the coordinator has lately listed that member.
	ConfirmMember(ctx context.Context, id string) error
}

// Pool opens shared producers as seats are needed. A producer ends at its first error,
// or with its last seat. It is safe for concurrent use.
type Pool struct {
	feed *feed
	*common
}

// feed is an input, with its output and the cluster as its tasks see it.
type feed struct {
	cluster       kafka.Cluster
	input, output string
}

// common is what the pools of all inputs share.
type common struct {
	options Options
	// opening guards producers.
	opening   *semaphore.Weighted
	producers []*producer
	denied    atomic.Bool
	running   sync.WaitGroup
}

// NewPool contacts no broker.
func NewPool(options Options) *Pool {
	if options.NewName == nil {
		options.NewName = func() string { return strings.ToLower(rand.Text()[:20]) }
	}
	if options.AfterWait == nil {
		options.AfterWait = func(string) {}
	}
	return (&Pool{common: &common{options: options, opening: semaphore.NewWeighted(1)}}).For(options.Cluster, options.Input, options.Output)
}

// For returns a pool whose seats are for another input, at the same producers.
func (p *Pool) For(cluster kafka.Cluster, input, output string) *Pool {
	return &Pool{&feed{cluster, input, output}, p.common}
}

// Available reports whether Seat is worth a try.
func (p *Pool) Available(ctx context.Context) bool {
	if p.denied.Load() {
		return false
	}
	_, err := p.options.Group.MemberID(ctx)
	return err == nil
}

// Seat returns a place at a producer that has been initialised. Nothing may be sent
// through it before a committed mark of the partition has its Name.
func (p *Pool) Seat(ctx context.Context, partition int32) (*Seat, error) {
	topics, err := p.feed.describe(ctx)
	var batchBytes int64
	if err == nil && p.options.BatchBytes != nil {
		batchBytes, err = p.options.BatchBytes(ctx, p.feed.output)
	}
	if err != nil {
		return nil, err
	}
	seat := &Seat{feed: p.feed, partition: partition, topics: topics, written: map[address]int64{}, changed: make(chan struct{}, 1), interrupt: func() {}}
	if err := p.opening.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.opening.Release(1)
	for !p.denied.Load() {
		p.producers = slices.DeleteFunc(p.producers, func(s *producer) bool { return s.err() != nil })
		fitting := slices.DeleteFunc(slices.Clone(p.producers), func(s *producer) bool { return s.batchBytes != batchBytes })
		if len(fitting) < p.options.Producers {
			opened, err := p.open(ctx)
			if err != nil {
				return nil, p.explain(err)
			}
			// It gets this seat, since only the close of its last seat ends an unused producer.
			opened.batchBytes, p.producers = batchBytes, append(p.producers, opened)
			opened.admit(seat)
			return seat, nil
		}
		emptiest := slices.MinFunc(fitting, func(a, b *producer) int { return a.seated() - b.seated() })
		if emptiest.admit(seat) {
			return seat, nil
		}
	}
	return nil, ErrUnavailable
}

func (p *Pool) explain(err error) error {
	switch {
	case kafka.IsDeniedOn(err, kafka.TransactionResource):
		p.denied.Store(true)
		p.options.OnDenied()
	case !errors.Is(err, kafka.ErrNoMember):
		return fmt.Errorf("opening a shared producer: %w", err)
	}
	return ErrUnavailable
}

// open initialises a producer under a fresh id. No id is used twice, so one that has
// been fenced is dead for good.
func (p *Pool) open(ctx context.Context) (_ *producer, err error) {
	s := newProducer(&p.options)
	s.name = p.options.NewName() //rule:fresh-shared-id
	if s.member, err = p.options.Group.MemberID(ctx); err != nil {
		return nil, err
	}
	if s.inner, err = p.feed.cluster.FenceShared(ctx, s.name); err != nil { //rule:initialise-before-naming
		return nil, err
	}
	p.running.Go(s.run)
	return s, nil
}

// Wait returns once every producer has ended. All seats must have been closed.
func (p *Pool) Wait() { p.running.Wait() }
