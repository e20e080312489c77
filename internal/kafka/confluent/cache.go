package confluent

import (
	"context"
	"sync"
	"time"
)

// cache lets all tasks share one request about a topic.
type cache[Value any] struct {
	mutex   sync.Mutex
	answers map[string]*answer[Value]
}

type answer[Value any] struct {
	asked time.Time
	done  chan struct{}
	value Value
	err   error
}

// get returns the answer to a request that began at most maxAge ago. A new one
// is counted in calls. An error is not kept, since a topic may be about to appear.
func (c *cache[Value]) get(ctx context.Context, calls *sync.WaitGroup, topic string, maxAge time.Duration,
	ask func(topic string) (Value, error),
) (none Value, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	c.mutex.Lock()
	a := c.answers[topic]
	if a == nil || time.Since(a.asked) > maxAge {
		a = &answer[Value]{asked: time.Now(), done: make(chan struct{})}
		if c.answers == nil {
			c.answers = map[string]*answer[Value]{}
		}
		c.answers[topic] = a
		calls.Go(func() {
			defer close(a.done)
			if a.value, a.err = ask(topic); a.err != nil {
				c.forget(topic)
			}
		})
	}
	c.mutex.Unlock()
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *cache[Value]) forget(topic string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.answers, topic)
}
