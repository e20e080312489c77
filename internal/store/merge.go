package store

import (
	"context"
	"slices"
)

const (
	// fanIn neighbouring runs of one level become one run of the next.
	fanIn = 4
	// A merged run covers at most this fraction of the window. It goes only
	// when its last id expires, so this bounds the disk that is wasted.
	runsPerWindow = 4
)

// merge is a run being written in the background. Its result and err may be
// read once done is closed.
type merge struct {
	sources []*run
	result  *run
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

// startMerges starts the merges that are due, at most one for each level.
func (s *Store) startMerges() {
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
		m := &merge{sources: slices.Clone(sources), result: s.newRun(level + 1), done: make(chan struct{})}
		for _, source := range sources {
			source.merging = true
		}
		s.merges = append(s.merges, m)
		go func() {
			defer close(m.done)
			m.err = s.share.memory.turns.mergesOf(level).do(s.background, func() error { return m.write(s.background, s.db) })
		}()
	}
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
		s.runs = slices.Replace(s.runs, i, i+fanIn, m.result)
		replaced = append(replaced, m.sources...)
		return true
	})
	return replaced, err
}

func (m *merge) write(ctx context.Context, db DB) error {
	var limit uint64
	var cursors []*cursor
	for _, source := range slices.Backward(m.sources) {
		limit += source.Count
		m.result.Offsets, m.result.Clocks = m.result.Offsets.join(source.Offsets), m.result.Clocks.join(source.Clocks)
		c := &cursor{run: source}
		if more, err := c.advance(ctx, db); err != nil {
			return err
		} else if more {
			cursors = append(cursors, c)
		}
	}
	return writeRun(db, m.result, limit, func(add func(Entry) error) error {
		// The newest run comes first and wins a tie.
		var previous Digest
		for len(cursors) > 0 {
			least := 0
			for i := 1; i < len(cursors); i++ {
				if cursors[i].entry.less(cursors[least].entry.Digest) {
					least = i
				}
			}
			if entry := cursors[least].entry; m.result.Count == 0 || entry.Digest != previous {
				if err := add(entry); err != nil {
					return err
				}
				previous = entry.Digest
			}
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
	c.entry = c.page.entry(c.next)
	c.next++
	return true, nil
}
