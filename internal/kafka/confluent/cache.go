package confluent

import (
	"context"
	"sync"
	"time"
)

// askAgainAfter bounds how many requests wait for a dead broker. Each holds a thread,
// which Go then keeps for good.
const askAgainAfter = 2 * time.Second

// cache lets all tasks share one request about a topic or a member.
type cache[Value any] struct {
	mutex sync.Mutex
	// latest has each key's last request, and answered its last that has succeeded.
	latest, answered map[string]*answer[Value]
	// outdated has each key's last call of outdate.
	outdated map[string]time.Time
}

type answer[Value any] struct {
	asked time.Time
	took  time.Duration
	done  chan struct{}
	value Value
	err   error
}

// age goes by both clocks, since the monotonic one stands still while a machine is suspended.
func (a *answer[Value]) age() time.Duration {
	return max(time.Since(a.asked), time.Since(a.asked.Round(0)))
}

// get returns the answer to a request that began at most maxAge ago, and after any outdate.
// A new one is counted in calls. An error is not kept, since a topic may be about to appear.
//
// An answer that will soon be too old is renewed in the background, so a caller that
// comes often never waits.
func (c *cache[Value]) get(ctx context.Context, calls *sync.WaitGroup, key string, maxAge time.Duration,
	ask func(key string) (Value, error),
) (none Value, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	for since := c.outdatedAt(key); ; {
		a, fresh := c.renew(calls, key, maxAge, since, ask)
		var givenUp <-chan time.Time
		if !fresh {
			givenUp = time.After(askAgainAfter - a.age())
		}
		select {
		case <-a.done:
			if fresh {
				return a.value, a.err
			}
		case <-givenUp:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// renew is get without the wait. A request that is not fresh began too long ago to be used,
// but must end or reach askAgainAfter before there is another.
func (c *cache[Value]) renew(calls *sync.WaitGroup, key string, maxAge time.Duration, since time.Time,
	ask func(key string) (Value, error),
) (_ *answer[Value], fresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.latest == nil {
		c.latest, c.answered = map[string]*answer[Value]{}, map[string]*answer[Value]{}
	}
	latest, answered := c.latest[key], c.answered[key]
	tooOld := func(a *answer[Value]) bool { return a.age() > maxAge || a.asked.Before(since) }
	if latest != nil && latest != answered && tooOld(latest) && latest.age() < askAgainAfter {
		return latest, false
	}
	if latest == nil || tooOld(latest) || latest == answered && latest.age() > max(maxAge/4*3-2*latest.took, maxAge/4) {
		latest = &answer[Value]{asked: time.Now(), done: make(chan struct{})}
		c.latest[key] = latest
		calls.Go(func() { c.fill(key, latest, ask) })
	}
	if answered != nil && !tooOld(answered) {
		return answered, true
	}
	return latest, true
}

func (c *cache[Value]) fill(key string, a *answer[Value], ask func(key string) (Value, error)) {
	defer close(a.done)
	if a.value, a.err = ask(key); a.err != nil {
		c.forget(key)
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if a.took = time.Since(a.asked); c.latest[key] == a {
		c.answered[key] = a
	}
}

// keepFresh is renew for a caller that may want the answer soon. It asks only if the last
// request has succeeded, since each one that waits for a dead broker holds a thread.
func (c *cache[Value]) keepFresh(calls *sync.WaitGroup, key string, maxAge time.Duration, ask func(key string) (Value, error)) {
	c.mutex.Lock()
	idle := c.answered[key] != nil && c.answered[key] == c.latest[key]
	if c.mutex.Unlock(); idle {
		c.renew(calls, key, maxAge, c.outdatedAt(key), ask)
	}
}

// outdate makes later calls of get wait for a request that begins from now on.
func (c *cache[Value]) outdate(key string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.outdated == nil {
		c.outdated = map[string]time.Time{}
	}
	c.outdated[key] = time.Now()
}

func (c *cache[Value]) outdatedAt(key string) time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.outdated[key]
}

func (c *cache[Value]) forget(key string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.latest, key)
	delete(c.answered, key)
}
