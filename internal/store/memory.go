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

	mutex  sync.Mutex
	shares map[*Share]struct{}
	// made counts the shares, released ones included.
	made int
}

// NewMemory returns a budget for the tables of new ids and for the filters.
func NewMemory(tableBytes, filterBytes int64) *Memory {
	return &Memory{tableBytes: tableBytes, filterBytes: filterBytes, turns: newTurns(), shares: map[*Share]struct{}{}}
}

// Share is one partition's claim on a Memory.
type Share struct {
	memory *Memory
	// wanted is the size of the store's filters, unfolded.
	wanted int64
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
	m.shares[share] = struct{}{}
	return share
}

// Release gives the claim up.
func (s *Share) Release() {
	s.memory.mutex.Lock()
	defer s.memory.mutex.Unlock()
	delete(s.memory.shares, s)
}

// allow returns the size of the store's table and the memory for its filters:
// an even share, or more if the others need less.
func (s *Share) allow(wanted int64) (tableEntries int, filterBytes int64) {
	m := s.memory
	m.mutex.Lock()
	defer m.mutex.Unlock()
	s.wanted = wanted
	shares := int64(max(len(m.shares), 1)) // A store may save after its share is released.
	even, left := m.filterBytes/shares, m.filterBytes
	for other := range m.shares {
		if other.wanted < 0 {
			left -= even
		} else if other != s {
			left -= other.wanted
		}
	}
	return int(min(max(m.tableBytes/shares/tableEntryBytes, minTableEntries), maxTableEntries)), max(even, left)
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
	var allowed int64
	s.tableLimit, allowed = s.share.allow(size) //rule:fold-filters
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
