package store

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// largeBytes is the size from which a record needs room beyond its
	// partition's own buffers.
	largeBytes = 1 << 20
	// largeCopies is how many copies of a record exist while it is sent: as it was held,
	// merged, packed for librdkafka, queued there, and compressed.
	largeCopies = 5
	// roomWait is short, so that a partition that waits still commits and stops.
	roomWait = 50 * time.Millisecond
)

// WithRoom limits the memory of large held records on their way out. Without
// it, Reserve always succeeds.
func (m *Memory) WithRoom(bytes int64) *Memory {
	m.room, m.roomBytes = semaphore.NewWeighted(bytes), bytes
	return m
}

// Reserve reports whether the stage may bring a held record of this size into
// memory and send it. If not, it should end its step and ask again in the next.
// A record that is larger than all the room reserves all of it.
func (s *Store) Reserve(recordBytes int64) bool {
	memory := s.share.memory
	if memory.room == nil || recordBytes < largeBytes {
		return true
	}
	if s.reserved > 0 {
		return false // Waiting while holding room could block two partitions for good.
	}
	ctx, cancel := context.WithTimeout(s.background, roomWait)
	defer cancel()
	bytes := min(recordBytes*largeCopies, memory.roomBytes)
	if memory.room.Acquire(ctx, bytes) != nil {
		return false
	}
	s.reserved = bytes
	return true
}

// Unreserve gives the room back. Call it when the last step's records have been sent.
func (s *Store) Unreserve() {
	if s.reserved > 0 {
		s.share.memory.room.Release(s.reserved)
		s.reserved = 0
	}
}
