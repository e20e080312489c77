package store

import (
	"context"
	"slices"
	"time"
)

// staleAfter is how far the time of the saved mark's commit may lag. If the group has lost
// its offsets, an old time makes recovery suspect that compaction has removed tombstones.
const staleAfter = time.Hour

// SaveChanges is Save, unless there have been only idle commits since the last one. A save
// may have to reopen the database, which is most of what an idle partition costs.
func (s *Store) SaveChanges() error {
	return s.share.memory.turns.saves.do(context.Background(), s.saveChanges)
}

func (s *Store) saveChanges() error {
	if !s.isAsSaved() {
		return s.save()
	}
	s.Rollback()
	s.savedAt = time.Now()
	return nil
}

// isAsSaved reports whether a save would do no more than move the time of the mark's commit a little.
func (s *Store) isAsSaved() bool {
	if s.saved == nil || s.applied > 0 || s.keeperChanged || len(s.unsaved)+len(s.spent) > 0 {
		return false
	}
	horizon := s.mark.Disposable()
	expired := func(r *run) bool { return r.Clocks.Max <= horizon }
	if slices.ContainsFunc(s.runs, expired) || slices.ContainsFunc(s.merges, (*merge).isDone) {
		return false
	}
	lagMs := s.mark.CommittedMs - s.saved.CommittedMs
	backdated := *s.mark
	backdated.CommittedMs = s.saved.CommittedMs
	return float64(lagMs) < float64(staleAfter.Milliseconds())*s.share.pace && backdated.String() == s.saved.String()
}

// tidy gives back what a burst has left, and follows the store's share of memory.
func (s *Store) tidy() error {
	s.table.shrink()
	s.lookup = lookup{}
	return s.fitMemory()
}
