package confluent

import (
	"context"
	"sync"
	"time"
)

const (
	// requestsAtOnce is how many requests of one kind may be on their way. Later questions wait for the next.
	requestsAtOnce = 4
	// keysAtOnce keeps a request and its answer small.
	keysAtOnce = 500
)

// batcher turns the questions of many tasks into few requests. A request holds a thread
// while it waits, and thousands of tasks may ask at the same moment.
type batcher[Key comparable, Value any] struct {
	mutex   sync.Mutex
	sent    int
	waiting []*request[Key, Value]
}

// outcome is the answer about one key.
type outcome[Value any] struct {
	value Value
	err   error
}

// sender makes one request. It gets each key once. merged says that they come from several callers.
type sender[Key comparable, Value any] func(keys []Key, merged bool) (map[Key]outcome[Value], error)

type request[Key comparable, Value any] struct {
	send    sender[Key, Value]
	keys    []Key
	has     map[Key]bool
	callers int

	done    chan struct{}
	answers map[Key]outcome[Value]
	err     error
}

// ask returns the answers to a request that has the keys, and begins after the call. It is
// counted in calls. All callers must pass a send that does the same.
func (b *batcher[Key, Value]) ask(ctx context.Context, calls *sync.WaitGroup, keys []Key, send sender[Key, Value]) (
	_ map[Key]outcome[Value], merged bool, _ error,
) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	r := b.join(calls, keys, send)
	select {
	case <-r.done:
		return r.answers, r.callers > 1, r.err
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
}

// askOne is ask for one key.
func (b *batcher[Key, Value]) askOne(ctx context.Context, calls *sync.WaitGroup, key Key, send sender[Key, Value]) (none Value, _ error) {
	answers, _, err := b.ask(ctx, calls, []Key{key}, send)
	if err != nil {
		return none, err
	}
	answer, answered := answers[key]
	if !answered {
		return none, errUnanswered
	}
	return answer.value, answer.err
}

func (b *batcher[Key, Value]) join(calls *sync.WaitGroup, keys []Key, send sender[Key, Value]) *request[Key, Value] {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.waiting) == 0 || len(b.waiting[len(b.waiting)-1].keys) >= keysAtOnce {
		b.waiting = append(b.waiting, &request[Key, Value]{send: send, has: map[Key]bool{}, done: make(chan struct{})})
	}
	r := b.waiting[len(b.waiting)-1]
	for _, key := range keys {
		if !r.has[key] {
			r.has[key], r.keys = true, append(r.keys, key)
		}
	}
	r.callers++
	b.sendNext(calls)
	return r
}

// sendNext needs the mutex. A request that waits for a dead broker soon stops holding up the others.
func (b *batcher[Key, Value]) sendNext(calls *sync.WaitGroup) {
	if b.sent == requestsAtOnce || len(b.waiting) == 0 {
		return
	}
	r := b.waiting[0]
	b.sent, b.waiting = b.sent+1, b.waiting[1:]
	makeRoom := sync.OnceFunc(func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.sent--
		b.sendNext(calls)
	})
	calls.Go(func() {
		defer makeRoom()
		defer time.AfterFunc(askAgainAfter, makeRoom).Stop()
		defer close(r.done)
		r.answers, r.err = r.send(r.keys, r.callers > 1)
	})
}
