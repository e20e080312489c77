package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// journal is a list for many goroutines.
type journal[T any] struct {
	mutex sync.Mutex
	items []T
}

func (j *journal[T]) add(item T) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.items = append(j.items, item)
}

// handle is a handler that notes what it is given.
func (j *journal[T]) handle(_ context.Context, item T) error {
	j.add(item)
	return nil
}

func (j *journal[T]) all() []T {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clip(j.items)
}

func (j *journal[T]) await(t testing.TB, count int) []T {
	t.Helper()
	expect.Eventually(t, fmt.Sprint(count, " items"), func() bool { return len(j.all()) >= count })
	return j.all()
}
