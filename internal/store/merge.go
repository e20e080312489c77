package store

import (
	"context"
	"math"
	"slices"
)

const (
	// fanIn neighbouring runs of one level become one run of the next.
	fanIn = 4
	// A merged run covers at most this fraction of the window. It goes only
	// when its last id expires, so this bounds the disk that is wasted.
	runsPerWindow = 4
	// All runs become one once they have this many entries for each live id, as judged by a sample.
	entriesPerID, sampleIDs, sampleError = 2, 1024, 1.2
)

// merge is a run being written in the background. Its result and err may be
// read once done is closed.
type merge struct {
	sources []*run
	result  *run
	// size is about how many entries it will have. It leaves out those at or below horizon.
	size    uint64
	horizon int64
	err     error
	done    chan struct{}
}

func (m *merge) isDone() bool {
	select {
	case <-m.done:
		return true
	default:
		return false
	}
}

// startMerges starts the merges that are due. The saved mark must be durable.
func (s *Store) startMerges() error {
	if err := s.mergeOverwritten(); err != nil {
		return err
	}
	s.mergeNeighbours()
	return nil
}

// mergeOverwritten makes the disk follow the number of ids, however often each is written.
// With all runs in the merge, no expired entry hides another, so it can leave those out.
func (s *Store) mergeOverwritten() error {
	if len(s.runs) < entriesPerID || len(s.merges) > 0 {
		return nil
	}
	sample, err := s.walkAll(0, sampleIDs)
	if err != nil {
		return err
	}
	horizon, entries, ids := s.saved.Disposable(), float64(s.Count()-int64(len(s.table.entries))), float64(len(sample.IDs))/sample.Done
	live := float64(len(slices.DeleteFunc(sample.IDs, func(entry Entry) bool { return entry.Clock <= horizon }))) / sample.Done
	// Where ids only expire, their runs go whole, which costs nothing.
	if entries >= entriesPerID*live && entries > sampleError*ids { //rule:merge-overwritten
		top := slices.MaxFunc(s.runs, func(a, b *run) int { return a.Level - b.Level })
		s.startMerge(&merge{sources: slices.Clone(s.runs), result: s.newRun(top.Level + 1), size: uint64(live*sampleError + 1/sample.Done), horizon: horizon})
	}
	return nil
}

// mergeNeighbours starts at most one merge for each level.
func (s *Store) mergeNeighbours() {
	longest := s.mark.Window(s.mark.Input).LengthMs / runsPerWindow
	if held := s.mark.Holding; held.On {
		// Ids last at least as long as the oldest held record.
		longest = max(longest, (held.Latest-max(held.Clock, s.mark.FirstClock))/runsPerWindow)
	}
	for i := 0; i+fanIn <= len(s.runs); i++ {
		sources := s.runs[i : i+fanIn]
		level := sources[0].Level
		tooLong := s.lengthOf(sources...) > max(longest, s.lengthIfMixed(sources)) //rule:merge-limit
		if slices.ContainsFunc(sources, func(r *run) bool { return r.Level != level || r.merging }) ||
			slices.ContainsFunc(s.merges, func(m *merge) bool { return m.result.Level == level+1 }) || tooLong {
			continue
		}
		m := &merge{sources: slices.Clone(sources), result: s.newRun(level + 1), horizon: math.MinInt64}
		for _, source := range sources {
			m.size += source.Count
		}
		s.startMerge(m)
	}
}

func (s *Store) startMerge(m *merge) {
	for _, source := range m.sources {
		source.merging = true
	}
	m.done, s.merges = make(chan struct{}), append(s.merges, m)
	go func() {
		defer close(m.done)
		m.err = s.share.memory.turns.mergesOf(m.result.Level-1).do(s.background, func() error { return m.write(s.background, s.db) })
	}()
}

// lengthOf is the time that some runs cover together.
func (s *Store) lengthOf(runs ...*run) int64 {
	all := emptySpan
	for _, r := range runs {
		all = all.join(r.Clocks)
	}
	return all.Max - max(all.Min, s.mark.FirstClock)
}

// lengthIfMixed is what runs cover together if each has ids of about the same times, as
// those loaded from a rewrite have. Merging them makes no id stay much longer.
func (s *Store) lengthIfMixed(runs []*run) int64 {
	shortest := s.lengthOf(runs[0])
	for _, r := range runs[1:] {
		shortest = min(shortest, s.lengthOf(r))
	}
	return shortest + shortest/runsPerWindow
}

// installMerges puts each finished merge in the place of its sources, and
// returns those.
func (s *Store) installMerges() (replaced []*run, err error) {
	s.merges = slices.DeleteFunc(s.merges, func(m *merge) bool {
		if !m.isDone() {
			return false
		}
		if m.err != nil {
			err = m.err
			return true
		}
		i := slices.Index(s.runs, m.sources[0])
		s.runs = slices.Replace(s.runs, i, i+len(m.sources), m.result)
		replaced = append(replaced, m.sources...)
		return true
	})
	return replaced, err
}

func (m *merge) write(ctx context.Context, db DB) error {
	var cursors []*cursor
	for _, source := range slices.Backward(m.sources) {
		m.result.Values = m.result.Values || source.Values
		m.result.Offsets, m.result.Clocks = m.result.Offsets.join(source.Offsets), m.result.Clocks.join(source.Clocks)
		c := &cursor{run: source}
		if more, err := c.advance(ctx, db); err != nil {
			return err
		} else if more {
			cursors = append(cursors, c)
		}
	}
	return writeRun(db, m.result, m.size, func(add func(*Entry) error) error {
		// The newest run comes first and wins a tie.
		var previous Digest
		for first := true; len(cursors) > 0; first = false {
			least := 0
			for i := 1; i < len(cursors); i++ {
				if cursors[i].entry.less(cursors[least].entry.Digest) {
					least = i
				}
			}
			entry := &cursors[least].entry
			if (first || entry.Digest != previous) && entry.Clock > m.horizon {
				if err := add(entry); err != nil {
					return err
				}
			}
			previous = entry.Digest
			if more, err := cursors[least].advance(ctx, db); err != nil {
				return err
			} else if !more {
				cursors = slices.Delete(cursors, least, least+1)
			}
		}
		return nil
	})
}

// cursor reads a run's entries in order.
type cursor struct {
	entry    Entry
	run      *run
	page     page
	nextPage uint64
	next     int
}

func (c *cursor) advance(ctx context.Context, db DB) (more bool, err error) {
	for c.next == c.page.count {
		if c.nextPage == c.run.Pages || ctx.Err() != nil {
			return false, ctx.Err()
		}
		if err := c.page.load(db, c.run, c.nextPage); err != nil {
			return false, err
		}
		c.nextPage, c.next = c.nextPage+1, 0
	}
	c.page.read(c.next, &c.entry)
	c.next++
	return true, nil
}
