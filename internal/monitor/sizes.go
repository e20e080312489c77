package monitor

import (
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/store"
)

const (
	// A measurement is kept for sizeMinAge, or for restPerWalk times as long as it took.
	sizeMinAge  = 5 * time.Second
	restPerWalk = 100
	// walkPatience is how long a request waits for the walk that it has started.
	walkPatience = 250 * time.Millisecond
)

// sizes measures the stores in the background, and only when asked. So neither thousands
// of them nor a hung disk hold an answer up. The zero value is ready to use.
type sizes struct {
	mutex   sync.Mutex
	walking bool
	due     time.Time
	// bytes is replaced, never changed.
	bytes map[string]int64
}

// of returns the sizes by directory. It lacks those that have not been measured yet.
func (s *sizes) of(snapshots []Snapshot) map[string]int64 {
	var dirs []string
	for _, snapshot := range snapshots {
		for i := range snapshot.Partitions {
			dirs = append(dirs, snapshot.Partitions[i].StoreDir)
		}
		for _, standby := range snapshot.Standbys {
			dirs = append(dirs, standby.StoreDir)
		}
	}
	if done := s.startWalk(dirs); done != nil {
		select {
		case <-done:
		case <-time.After(walkPatience):
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.bytes
}

// startWalk measures all the directories if that is due, and otherwise the new ones.
// It returns nil if it starts nothing.
func (s *sizes) startWalk(dirs []string) <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept := s.bytes
	if time.Now().After(s.due) {
		kept = nil
	}
	isNew := func(dir string) bool {
		_, known := kept[dir]
		return !known
	}
	if s.walking || !slices.ContainsFunc(dirs, isNew) {
		return nil
	}
	s.walking = true
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.walk(dirs, kept)
	}()
	return done
}

func (s *sizes) walk(dirs []string, kept map[string]int64) {
	began, bytes := time.Now(), make(map[string]int64, len(dirs))
	for _, dir := range dirs {
		size, known := kept[dir]
		if !known {
			size = store.DirBytes(dir)
		}
		bytes[dir] = size
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.bytes, s.walking = bytes, false
	if kept == nil {
		// The limit keeps one hang of the disk from freezing the sizes for hours.
		s.due = time.Now().Add(min(max(sizeMinAge, restPerWalk*time.Since(began)), 5*time.Minute))
	}
}
