package monitor

import (
	"maps"
	"sync"
	"time"
)

const (
	// viewerTimeout is how long a page counts as open after a request. It asks every second.
	viewerTimeout = 3 * time.Second
	// lastLookTimeout is the longest that open pages delay an exit.
	lastLookTimeout = 2 * time.Second
	// maxViewers bounds the memory that requests can take.
	maxViewers = 100
)

// viewers knows the open status pages, so that each can be shown the worker's final
// state. The zero value is ready, and is safe for concurrent use.
type viewers struct {
	mutex sync.Mutex
	// asked is when each page last asked. After end, it has those that are still to be told.
	asked map[string]time.Time
	// allTold is nil until end, and is closed once asked is empty.
	allTold chan struct{}
}

// visit notes a request, and reports whether the worker has ended. Call it before taking the
// snapshot, so that one which is called final is so. Only a page has an id; a script has "".
func (v *viewers) visit(id string) (ended bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	_, known := v.asked[id]
	if v.allTold != nil {
		if delete(v.asked, id); known && len(v.asked) == 0 {
			close(v.allTold)
		}
		return true
	}
	if v.forgetClosed(); v.asked == nil {
		v.asked = map[string]time.Time{}
	}
	if id != "" && (known || len(v.asked) < maxViewers) {
		v.asked[id] = time.Now()
	}
	return false
}

// end says that the state is final. If a page is open, allTold is closed once each has asked again.
func (v *viewers) end() (watched bool, allTold <-chan struct{}) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.allTold == nil {
		v.forgetClosed()
		v.allTold = make(chan struct{})
	}
	return len(v.asked) > 0, v.allTold
}

func (v *viewers) forgetClosed() {
	maps.DeleteFunc(v.asked, func(_ string, at time.Time) bool { return time.Since(at) > viewerTimeout })
}
