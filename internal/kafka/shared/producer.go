package shared

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/kafka"
)

var errUnused = errors.New("the shared producer has no partitions left")

// producer is one shared producer, from its initialisation to its first error.
type producer struct {
	options *Options
	name    string
	inner   kafka.SharedProducer
	// member is the process's id from before it was initialised.
	member string
	// batchBytes belongs to the pool.
	batchBytes int64

	// live ends with the producer, and its cause is why.
	live context.Context
	end  context.CancelCauseFunc
	// changed has a value after a seat has changed in a way that the goroutine may wait for.
	changed chan struct{}

	// mutex guards what follows, and the state of every seat.
	mutex sync.Mutex
	// seats are in the order of their inputs and partitions.
	seats       []*Seat
	queuedBytes int64
	schedule    schedule
	// awaited counts the seats that the goroutine waits for.
	awaited int
}

func newProducer(options *Options) *producer {
	p := &producer{options: options, changed: make(chan struct{}, 1), schedule: schedule{interval: options.CommitInterval}}
	p.live, p.end = context.WithCancelCause(context.Background())
	return p
}

// err is nil until the producer has ended.
func (p *producer) err() error { return context.Cause(p.live) }

func (p *producer) seated() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(p.seats)
}

// admit reports false if the producer has ended.
func (p *producer) admit(seat *Seat) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.err() != nil {
		return false
	}
	at, _ := slices.BinarySearchFunc(p.seats, seat, func(a, b *Seat) int {
		return cmp.Or(cmp.Compare(a.feed.input, b.feed.input), cmp.Compare(a.partition, b.partition))
	})
	seat.producer, p.seats = p, slices.Insert(p.seats, at, seat)
	return true
}

// run takes rounds until the first error. The producer then ends, with all its seats:
// a delayed request could end any later transaction of it.
func (p *producer) run() {
	for p.awaitRound() {
		if err := p.round(p.live); err != nil {
			p.end(err) //rule:error-ends-shared
		}
	}
	p.mutex.Lock()
	for _, seat := range p.seats {
		seat.wake()
	}
	p.mutex.Unlock()
	p.inner.Close()
}

// awaitRound returns when a round is due, and the seats that must commit in it have
// come or had their time. It reports false if the producer has ended.
func (p *producer) awaitRound() bool {
	p.await(func() time.Time { return p.schedule.next() })
	p.mutex.Lock()
	all := p.schedule.offsetsDue(time.Now())
	if all {
		p.schedule.noteCall(time.Now())
	}
	for _, seat := range p.seats {
		if seat.phase == writing && seat.open && (all || seat.held) {
			seat.phase = called
			p.awaited++
			seat.wake()
		}
	}
	p.mutex.Unlock()
	// A task that is busy for longer commits in a later round.
	p.awaitSeats(time.Now().Add(callWait))
	return p.err() == nil
}

// awaitSeats waits until no seat is awaited, or until a limit, which may be never.
func (p *producer) awaitSeats(limit time.Time) {
	p.await(func() time.Time {
		if p.awaited == 0 {
			return time.Now()
		}
		return limit
	})
}

// await waits for a time that seats can change, or for the producer's end. It calls
// due with the mutex held.
func (p *producer) await(due func() time.Time) {
	for p.err() == nil {
		p.mutex.Lock()
		at := due()
		p.mutex.Unlock()
		var timeout <-chan time.Time
		if !at.IsZero() {
			left := time.Until(at)
			if left <= 0 {
				return
			}
			timeout = time.After(left)
		}
		select {
		case <-timeout:
		case <-p.changed:
		case <-p.live.Done():
		}
		p.options.AfterWait(p.name)
	}
}

func signal(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}
