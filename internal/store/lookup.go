package store

import (
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// lookup is the scratch space of Store.Lookup.
type lookup struct {
	open       []query
	candidates []int
	page       page
}

// query is a digest that has not been found yet.
type query struct {
	Digest
	pattern block
	number  int
}

// Lookup sets found[i] to the newest entry for digests[i], added ones
// included, or its Offset to NotFound. An entry may have expired.
func (s *Store) Lookup(digests []Digest, found []Entry) error {
	err := s.Find(digests, found)
	for i := range digests {
		found[i].hideIfForgotten()
	}
	return err
}

func (e *Entry) hideIfForgotten() {
	if e.Offset == Forgotten { //rule:forgotten-not-found
		e.Offset = NotFound
	}
}

// Find is Lookup that tells a Forgotten id from one that was never seen.
func (s *Store) Find(digests []Digest, found []Entry) error {
	l := &s.lookup
	l.open = l.open[:0]
	for i, digest := range digests {
		if !s.table.get(digest, &found[i]) {
			found[i] = Entry{Offset: NotFound}
			l.open = append(l.open, query{digest, digest.pattern(), i})
		}
	}
	s.cache.lookups += int64(len(l.open))
	for _, r := range slices.Backward(s.runs) {
		if err := l.search(s.db, &s.cache, r, found); err != nil {
			return err
		}
	}
	return nil
}

func (l *lookup) search(db DB, cache *pageCache, r *run, found []Entry) error {
	// The filter is probed in a loop of its own so that its cache misses overlap.
	l.candidates = l.candidates[:0]
	filter, blocks, fold := r.filter, r.blocks(), r.fold
	for i := range l.open {
		if q := &l.open[i]; filter[q.bucket(blocks)>>fold].covers(&q.pattern) { //rule:filter-spares-reads
			l.candidates = append(l.candidates, i)
		}
	}
	for _, i := range l.candidates {
		q := &l.open[i]
		if found[q.number].Offset != NotFound { //rule:newest-run-wins
			continue
		}
		if err := cache.load(&l.page, db, r, q.bucket(r.Pages)); err != nil {
			return err
		}
		if entry, ok := l.page.find(q.Digest); ok {
			found[q.number] = entry
			cache.hits++
		}
	}
	return nil
}

// Recent returns the newest entry for a digest if it has not reached the disk.
// That is true of every entry added since the last Apply.
func (s *Store) Recent(digest Digest) (entry Entry, ok bool) {
	ok = s.ReadRecent(digest, &entry)
	return entry, ok
}

// ReadRecent is Recent for a hot path. If it reports false, the entry means nothing.
func (s *Store) ReadRecent(digest Digest, entry *Entry) bool {
	ok := s.table.get(digest, entry)
	entry.hideIfForgotten()
	return ok
}

// Revise forgets those of the ids that are remembered above the horizons, or else adds those
// that are not, or that have passed later on another partition. Of two values, merge makes one.
// Where that gives a forgotten
// id a lower clock, its older entry could outlive the new one. The shadow then covers those.
func (s *Store) Revise(ids []Entry, forget bool, by mark.Horizons, merge func(earlier, later string) string) (shadow *mark.Shadow, _ error) {
	digests, found := make([]Digest, len(ids)), make([]Entry, len(ids))
	for i := range ids {
		digests[i] = ids[i].Digest
	}
	if err := s.Find(digests, found); err != nil {
		return nil, err
	}
	for i, id := range ids {
		old := found[i]
		s.table.get(id.Digest, &old)
		remembered := old.Offset != NotFound && old.Offset != Forgotten && !old.HasExpired(by)
		if forget && remembered {
			s.Add(Entry{Digest: id.Digest, Offset: Forgotten, Clock: old.Clock})
		} else if remembered && id.Offset == TakenIn && id.Value+old.Value != "" {
			if id.Clock > old.Clock {
				id.Value = merge(old.Value, id.Value)
			} else {
				id.Value = merge(id.Value, old.Value)
			}
			if id.Clock > old.Clock || id.Value != old.Value {
				id.Clock = max(id.Clock, old.Clock)
				s.Add(id)
			}
		} else if !forget && !id.HasExpired(by) && (!remembered || id.Offset == TakenIn && id.Clock > old.Clock) {
			s.Add(id)
			if old.Offset == Forgotten && id.Clock < old.Clock { //rule:lower-clock-casts-shadow
				shadow = shadow.With(mark.Shadow{From: id.Clock, Until: old.Clock})
			}
		}
	}
	return shadow, nil
}
