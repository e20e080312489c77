package monitor

import (
	"sync"
	"time"

	"example.com/kafka-dedup/internal/store"
)

// sizeMaxAge keeps frequent requests from walking the disk each time.
const sizeMaxAge = 5 * time.Second

// sizes measures directories. The zero value is ready to use.
type sizes struct {
	mutex    sync.Mutex
	measured time.Time
	bytes    map[string]int64
}

func (s *sizes) of(dir string) int64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if time.Since(s.measured) > sizeMaxAge {
		s.measured, s.bytes = time.Now(), map[string]int64{}
	}
	if _, known := s.bytes[dir]; !known {
		s.bytes[dir] = store.DirBytes(dir)
	}
	return s.bytes[dir]
}
