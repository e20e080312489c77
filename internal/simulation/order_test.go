package simulation

import (
	"maps"
	"slices"
	"sync"
)

// turnstile holds goroutines until all others are blocked. It makes the moment
// at which a store's background merge ends the same in every run.
type turnstile struct {
	mutex   sync.Mutex
	waiting chan struct{}
}

func (t *turnstile) wait() {
	t.mutex.Lock()
	if t.waiting == nil {
		t.waiting = make(chan struct{})
	}
	waiting := t.waiting
	t.mutex.Unlock()
	<-waiting
}

// open reports whether anyone was waiting.
func (t *turnstile) open() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.waiting == nil {
		return false
	}
	close(t.waiting)
	t.waiting = nil
	return true
}

// line is a turnstile that admits one goroutine at a time, in the order of their names.
type line struct {
	backwards bool

	mutex   sync.Mutex
	waiting map[string]chan struct{}
}

func (l *line) wait(name string) {
	admitted := make(chan struct{})
	l.mutex.Lock()
	if l.waiting == nil {
		l.waiting = map[string]chan struct{}{}
	}
	l.waiting[name] = admitted
	l.mutex.Unlock()
	<-admitted
}

// admit reports whether anyone was waiting.
func (l *line) admit() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.waiting) == 0 {
		return false
	}
	names := slices.Sorted(maps.Keys(l.waiting))
	if l.backwards {
		slices.Reverse(names)
	}
	close(l.waiting[names[0]])
	delete(l.waiting, names[0])
	return true
}
