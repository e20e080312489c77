package rocks

import "sync"

// LimitOpenStores makes each opening of a database first suspend the least recently used
// ones, so that at most count are open in RocksDB. One that is in use is never suspended and
// never waited for, so the limit is exceeded if more are in use at once. 0 means no limit,
// which is the default. Read-only databases do not count.
func LimitOpenStores(count int64) {
	openHandles.mutex.Lock()
	defer openHandles.mutex.Unlock()
	openHandles.limit = count
}

// openHandles has the handles that are open or being opened.
var openHandles = handleSet{members: map[*handle]struct{}{}}

type handleSet struct {
	mutex   sync.Mutex
	members map[*handle]struct{}
	limit   int64
}

// admit makes room for a handle that is about to be opened. The caller has its mutex and a turn.
func (s *handleSet) admit(h *handle) {
	s.mutex.Lock()
	s.members[h] = struct{}{}
	s.mutex.Unlock()
	for spare := s.takeSpare(); spare != nil; spare = s.takeSpare() {
		spare.suspend()
		spare.mutex.Unlock()
	}
}

// takeSpare removes the handle that has been unused longest, and returns it locked.
// It returns nil if the limit is kept, or if all are in use.
func (s *handleSet) takeSpare() (spare *handle) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.limit <= 0 || int64(len(s.members)) <= s.limit {
		return nil
	}
	for h := range s.members {
		if !h.mutex.TryLock() {
			continue
		}
		if h.users > 0 || spare != nil && !h.usedAt.Before(spare.usedAt) {
			h.mutex.Unlock()
			continue
		}
		if spare != nil {
			spare.mutex.Unlock()
		}
		spare = h
	}
	delete(s.members, spare)
	return spare
}

func (s *handleSet) remove(h *handle) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.members, h)
}
