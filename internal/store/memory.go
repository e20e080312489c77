package store

import (
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// tableEntryBytes covers an entry, its slots and room to grow.
	tableEntryBytes = 56
	// maxTableEntries also bounds the output that is read again after a kill.
	maxTableEntries = 250_000
	minTableEntries = 2_000
)

// Memory is the budget that a process's stores share. They also take turns at the disk.
type Memory struct {
	tableBytes, filterBytes int64
	// room is the roomBytes that partitions take in turns to send large records, or nil for no limit.
	room      *semaphore.Weighted
	roomBytes int64
	turns     turns

	mutex sync.Mutex
	// shares counts those that are not released. Of them, unsized have yet to say what
	// they want, and the others want wanted in all.
	shares, unsized, wanted int64
	// made counts the shares, released ones included.
	made int
}

// NewMemory returns a budget for the tables of new ids and for the filters.
func NewMemory(tableBytes, filterBytes int64) *Memory {
	return &Memory{tableBytes: tableBytes, filterBytes: filterBytes, turns: newTurns()}
}

// Share is one partition's claim on a Memory.
type Share struct {
	memory *Memory
	// wanted is the size of the store's filters, unfolded, or -1 until that is known.
	wanted   int64
	released bool
	// pace shortens the waits between the store's saves.
	pace float64
}

// Share makes a claim. Make those of partitions that start together before
// any of them opens its store, so that the first does not take everything.
func (m *Memory) Share() *Share {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	share := &Share{memory: m, wanted: -1, pace: paceOf(m.made)}
	m.made++
	share.count(1)
	return share
}

// count adds the share to its memory's totals, or with -1 takes it out. It needs the mutex.
func (s *Share) count(sign int64) {
	if s.released {
		return
	}
	m := s.memory
	m.shares += sign
	if s.wanted < 0 {
		m.unsized += sign
	} else {
		m.wanted += sign * s.wanted
	}
}

// Release gives the claim up.
func (s *Share) Release() {
	s.memory.mutex.Lock()
	defer s.memory.mutex.Unlock()
	s.count(-1)
	s.released = true
}

// allow returns the size of the store's table and the memory for its filters: an even
// share, or more if the others need less. A cache gets only what they leave of the even share.
func (s *Share) allow(wanted int64, caches bool) (tableEntries int, filterBytes, cacheBytes int64) {
	m := s.memory
	m.mutex.Lock()
	defer m.mutex.Unlock()
	shares := max(m.shares, 1) // A store may save after its share is released.
	even := m.filterBytes / shares
	s.count(-1)
	left := m.filterBytes - m.unsized*even - m.wanted
	if caches {
		cacheBytes = max(min(even, left)-wanted, 0)
	}
	s.wanted = wanted + cacheBytes
	s.count(1)
	return int(min(max(m.tableBytes/shares/tableEntryBytes, minTableEntries), maxTableEntries)), max(even, left), cacheBytes
}

// fitMemory loads the filters that are missing and folds or unfolds others to
// suit the share. Folding any filter costs about the same in page reads, so
// the largest goes first.
func (s *Store) fitMemory() error {
	s.fittedAt = time.Now()
	var size int64
	for _, r := range s.runs {
		size += r.filterBytes(0)
	}
	var allowed, cacheBytes int64
	s.tableLimit, allowed, cacheBytes = s.share.allow(size, s.cache.isWanted()) //rule:fold-filters
	s.cache.resize(s.runs, cacheBytes)
	folds := make([]uint, len(s.runs))
	for size > allowed {
		largest := 0
		for i, r := range s.runs {
			if r.filterBytes(folds[i]) > s.runs[largest].filterBytes(folds[largest]) {
				largest = i
			}
		}
		r, fold := s.runs[largest], folds[largest]
		if r.filterBytes(fold) == blockBytes {
			break
		}
		size -= r.filterBytes(fold) - r.filterBytes(fold+1)
		folds[largest]++
	}
	for i, r := range s.runs {
		if r.filter == nil || r.fold != folds[i] {
			if err := r.loadFilter(s.db, folds[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
