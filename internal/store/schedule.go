package store

import (
	"math"
	"time"
)

// A save only shortens the replay after a crash, and costs as much as thousands
// of records do. So it waits longer while there is little to replay.
const (
	saveEvery, saveLittleEvery = 30 * time.Second, 5 * time.Minute
	// littleRecords is the input from which saveEvery applies.
	littleRecords = 1000
	// Each save of held records makes a file, so the wait grows by saveEvery for
	// each segmentsPerStep of them.
	segmentsPerStep = 16
	// fitEvery is how soon a store that does not save follows a change in its share of memory.
	fitEvery = 30 * time.Second
)

// paceOf returns the part of each wait that the nth store of a process keeps: at most
// all, and more than half. Steps of the golden ratio spread any number of stores evenly,
// so those that open together, or save together for a backup, next save apart.
func paceOf(n int) float64 {
	_, fraction := math.Modf(float64(n) * math.Phi)
	return 1 - fraction/2
}

func (s *Store) hasPassed(wait time.Duration, since time.Time) bool {
	return time.Since(since) >= time.Duration(float64(wait)*s.share.pace)
}

// saveIsDue is about time alone. A full store saves in any case.
func (s *Store) saveIsDue() bool {
	wait := saveEvery * time.Duration(1+len(s.kept.Segments)/segmentsPerStep)
	if s.hasLittleToReplay() {
		wait = max(wait, saveLittleEvery)
	}
	return s.hasPassed(wait, s.savedAt)
}

// hasLittleToReplay is false before the first save, when a crash would cost a whole rebuild.
func (s *Store) hasLittleToReplay() bool {
	return s.saved != nil && s.mark.Input-s.saved.Input < littleRecords && s.applied < littleRecords
}
