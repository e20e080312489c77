package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// A store has the lowest version that will do. Only one that has values needs the second.
const firstVersion, formatVersion = 1, 2

// manifestKey sorts before every run, so no file holds both.
var manifestKey = []byte("manifest")

// manifest is the one value that says what a store holds. Writing it is the
// atomic step: a run that it does not name does not exist.
type manifest struct {
	Version int    `json:"version"`
	Mark    string `json:"mark"`
	NextRun uint64 `json:"nextRun"`
	Runs    []*run `json:"runs"`
	Kept    kept   `json:"kept,omitzero"`
}

func (m *manifest) check() error {
	if m.Version < firstVersion || m.Mark == "" {
		return errors.New("it has no version or no mark")
	}
	if slices.ContainsFunc(m.Runs, func(r *run) bool { return r == nil || r.ID >= m.NextRun || r.Pages == 0 || r.Pages > maxPages }) {
		return errors.New("it names an impossible run")
	}
	return nil
}

func (s *Store) writeManifest() error {
	version := firstVersion
	if slices.ContainsFunc(s.runs, func(r *run) bool { return r.Values }) {
		version = formatVersion
	}
	text, err := json.Marshal(manifest{version, s.saved.String(), s.nextRun, s.runs, s.kept})
	if err != nil {
		return err
	}
	return s.db.Put(manifestKey, text)
}

func (s *Store) readManifest() error {
	text, found, err := s.db.Get(nil, manifestKey)
	if err != nil || !found {
		return err
	}
	var m manifest
	err = json.Unmarshal(text, &m)
	if m.Version > formatVersion {
		return mark.Unreadable("the store", fmt.Errorf("it has format %d and this release reads up to format %d", m.Version, formatVersion))
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return fmt.Errorf("%w: its manifest is malformed: %w", ErrDamaged, err)
	}
	if s.saved, err = mark.Parse(m.Mark); err != nil {
		return mark.Unreadable("the store", err)
	}
	s.mark, s.nextRun, s.runs, s.kept = s.saved, m.NextRun, m.Runs, m.Kept
	return nil
}

// dropOrphans frees the runs that a crash left outside the manifest.
func (s *Store) dropOrphans() error {
	ids := []uint64{math.MaxUint64}
	for _, r := range s.runs {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	var from uint64
	for _, id := range ids {
		if from < id {
			if err := s.db.Drop(runPrefix(from), runPrefix(id)); err != nil {
				return err
			}
		}
		from = id + 1
	}
	return nil
}
