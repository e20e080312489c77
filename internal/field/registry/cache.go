package registry

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxEntries bounds what a stream of made-up schema ids can cost.
	maxEntries = 10_000
	// failureTTL lets the partitions that wait for one schema share one attempt.
	failureTTL = time.Second
)

// Cache keeps what is made from schemas, which never change. Loading one key does not
// block the others. The zero value is empty.
type Cache[Value any] struct {
	mutex   sync.RWMutex
	entries map[string]*entry[Value]
}

type entry[Value any] struct {
	value atomic.Pointer[Value]

	loading  sync.Mutex
	failure  error
	failedAt time.Time
}

// Get returns the key's value, from load if it has none yet.
func (c *Cache[Value]) Get(key []byte, load func() (Value, error)) (none Value, err error) {
	e := c.entry(key)
	if value := e.value.Load(); value != nil {
		return *value, nil
	}
	e.loading.Lock()
	defer e.loading.Unlock()
	if value := e.value.Load(); value != nil {
		return *value, nil
	}
	if time.Since(e.failedAt) < failureTTL {
		return none, e.failure
	}
	value, err := load()
	if err != nil {
		e.failure, e.failedAt = err, time.Now()
		return none, err
	}
	e.value.Store(&value)
	return value, nil
}

func (c *Cache[Value]) entry(key []byte) *entry[Value] {
	c.mutex.RLock()
	e := c.entries[string(key)]
	c.mutex.RUnlock()
	if e != nil {
		return e
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.entries == nil || len(c.entries) >= maxEntries {
		c.entries = map[string]*entry[Value]{}
	}
	if c.entries[string(key)] == nil {
		c.entries[string(key)] = new(entry[Value])
	}
	return c.entries[string(key)]
}
