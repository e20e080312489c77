package store

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Each spill of held records is a file, so tiny ones would cost more memory
// than they free.
const minHeldBytes = 2 << 20

// maxSpills between two saves bounds the input that is read again after a kill.
const maxSpills = 8

// Keeper is a stage that holds records, in memory until it spills or the store is saved.
// That cannot be rolled back: after an error the store is closed, and opens as
// it was last saved.
type Keeper interface {
	// MemoryBytes is the size of what has not been written yet.
	MemoryBytes() int64
	// Keep writes that, with WriteSegment and Add.
	Keep() error
}

// kept is a keeper's part of the manifest.
type kept struct {
	State    json.RawMessage `json:"state"`
	NextPage int64           `json:"nextPage"`
	Segments []Segment       `json:"segments"`
}

// Attach makes keeper part of every Save. state points to what is saved of it as JSON after
// each save's Keep, and is filled in from the last save, if any. An open store has at most one keeper.
func Attach[State any](s *Store, keeper Keeper, state *State) error {
	s.keeper, s.encodeKeeper, s.spent = keeper, func() ([]byte, error) { return json.Marshal(state) }, nil
	if s.kept.State == nil {
		return nil
	}
	if err := json.Unmarshal(s.kept.State, state); err != nil {
		return fmt.Errorf("%w: the state of its stage is malformed: %w", ErrDamaged, err)
	}
	return nil
}

// Keeper returns the one that is attached, or nil.
func (s *Store) Keeper() Keeper { return s.keeper }

// Spend says that the keeper no longer needs a segment. It is freed by the next save.
func (s *Store) Spend(segment Segment) { s.spent = append(s.spent, segment) }

// Touch says that the keeper has changed since the last Apply. Until the next,
// the store is not saved.
func (s *Store) Touch() { s.touched, s.keeperChanged = true, true }

// KeeperBytes is how much memory the keeper may use before the store counts as full.
func (s *Store) KeeperBytes() int64 { return max(int64(s.tableLimit)*tableEntryBytes, minHeldBytes) }

func (s *Store) keeperIsFull() bool {
	return s.keeper != nil && s.keeper.MemoryBytes() >= s.KeeperBytes()
}

// Spill has a keeper that is full write what it holds, which spares the task a commit
// and the store a save. The keeper calls it at the end of a step. What it writes is
// lost in a crash until the next save, and that is forced after maxSpills.
func (s *Store) Spill() error {
	// Without a Touch, a Save could come before the next Apply and roll the keeper's entries back.
	if !s.touched || !s.keeperIsFull() || len(s.unsaved) >= maxSpills {
		return nil
	}
	return s.share.memory.turns.saves.do(s.background, s.keeper.Keep)
}

// keep returns the segments to free once the manifest no longer names them.
func (s *Store) keep() (spent []Segment, err error) {
	if s.keeper == nil {
		return nil, nil
	}
	if err := s.keeper.Keep(); err != nil {
		return nil, err
	}
	s.kept.NextPage, s.kept.Segments = s.nextPage(), append(s.kept.Segments, s.unsaved...)
	spent, s.spent, s.unsaved = s.spent, nil, nil
	s.kept.Segments = slices.DeleteFunc(s.kept.Segments, func(segment Segment) bool { return slices.Contains(spent, segment) })
	s.kept.State, err = s.encodeKeeper()
	return spent, err
}

func (s *Store) dropSegments(spent []Segment) error {
	for _, segment := range spent {
		if err := s.db.Drop(logPrefix(segment.Start.page()), logPrefix(segment.End.page())); err != nil {
			return err
		}
	}
	return nil
}
