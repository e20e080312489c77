package check

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"regexp"
	"slices"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

// This file counts the records of each id, and ranks the ids.

const (
	maxRanked = 5
	// maxKeptBytes bounds the values that are kept to say where a duplicate differs.
	maxKeptBytes = 32 << 20
)

// placeholder matches what programs write where they have no id.
var placeholder = regexp.MustCompile(`(?i)^\s*(null|nil|none|undefined|unknown|nan|n/a|\\N|\(null\)|<nil>|<no value>|\[object Object\]|` +
	`(urn:uuid:)?\{?0{8}(-?0{4}){3}-?0{12}\}?|0{24}|\x00{16}|)\s*$`)

// Repeated is an id that several records have.
type Repeated struct {
	ID      []string `json:"id"`
	Records int64    `json:"records"`
	// Differing counts its duplicates whose key or value is not that of their original.
	Differing int64 `json:"differing"`
	// Difference is that of one such duplicate. Only the ids that have the most of them have it.
	Difference *Difference `json:"difference,omitempty"`
}

// Difference is where a duplicate differs from its original.
type Difference struct {
	Original  Place `json:"original"`
	Duplicate Place `json:"duplicate"`
	// In has paths into the value, or the words "the key" and "the value".
	In []string `json:"in"`
}

// idFacts is what a sample knows of one id.
type idFacts struct {
	records, differing int32
	// home is where it was first seen, of the records that say how ids are placed.
	home               spot
	hasHome, scattered bool
	// passed is its last record that passed or is held, and key and value are hashes of that.
	hasPassed  bool
	passed     spot
	key, value uint32
}

type tally struct {
	seed maphash.Seed
	ids  map[store.Digest]idFacts
	// tombstones has the last one of each key that passed.
	tombstones map[store.Digest]spot
	// values are those of idFacts.passed, as far as keptBytes allows.
	values    map[store.Digest][]byte
	keptBytes int

	byRecords, byDiffering, placeholders ranking
}

func newTally() tally {
	return tally{seed: maphash.MakeSeed(), ids: map[store.Digest]idFacts{}, tombstones: map[store.Digest]spot{}, values: map[store.Digest][]byte{}}
}

// ranking has the ids with the highest scores, the highest first. It is exact because scores only rise.
type ranking []*ranked

type ranked struct {
	digest     store.Digest
	score      int32
	id         []string
	difference *Difference
}

// raise returns the id's entry, or nil if its score is too low for one.
func (r *ranking) raise(digest store.Digest, score int32, id func() []string) *ranked {
	at := slices.IndexFunc(*r, func(e *ranked) bool { return e.digest == digest })
	if at < 0 {
		if len(*r) == maxRanked && score <= (*r)[maxRanked-1].score {
			return nil
		}
		at = min(len(*r), maxRanked-1)
		*r = append((*r)[:at], &ranked{digest: digest, id: id()})
	}
	entry := (*r)[at]
	entry.score = score
	slices.SortStableFunc(*r, func(a, b *ranked) int { return cmp.Compare(b.score, a.score) })
	return entry
}

func (t *tally) noteTombstone(at spot, j *judged) (before idFacts) {
	digest := store.Sum(j.record.Key)
	if before.passed, before.hasPassed = t.tombstones[digest]; j.Duplicates == 0 {
		t.tombstones[digest] = at
	}
	return before
}

// noteRecord counts a record of the sampler's id, and returns what was known of that before.
func (s *sampler) noteRecord(digest store.Digest, at spot, j *judged) (before idFacts) {
	t := &s.tally
	before = t.ids[digest]
	facts := before
	if facts.records++; facts.records == 1 {
		s.IDs++
	} else {
		t.byRecords.raise(digest, facts.records, s.shownID)
	}
	// A database's log gives a change its id, and a replay differs in the time at which it was made.
	fromLog := len(s.id.Position.Place) > 0 || s.id.Role != field.Plain
	if !fromLog && s.hasPlaceholder() {
		t.placeholders.raise(digest, facts.records, s.shownID)
	}
	s.notePlacement(&facts, at, j)
	key, value := uint32(maphash.Bytes(t.seed, j.record.Key)), uint32(maphash.Bytes(t.seed, field.Content(j.record.Value)))
	if none := uint32(maphash.Bytes(t.seed, nil)); facts.hasPassed && value != facts.value && value != none && facts.value != none {
		s.hasUpdates = true
	}
	switch {
	case j.Bad > 0:
	case s.Spec.Holds(), j.sent && j.Duplicates == 0 && (j.Late == 0 || s.Spec.Judging.OnLate != stage.Drop):
		facts.hasPassed, facts.passed, facts.key, facts.value = true, at, key, value
		t.keep(digest, j.record.Value)
	case j.Duplicates > 0 && facts.hasPassed && !fromLog && (key != facts.key || value != facts.value):
		if facts.differing++; facts.differing == 1 {
			s.Differing++
		}
		if entry := t.byDiffering.raise(digest, facts.differing, s.shownID); entry != nil && entry.difference == nil {
			entry.difference = &Difference{s.place(facts.passed), s.place(at), t.differences(digest, j.record.Value, key != facts.key, value != facts.value)}
		}
	}
	t.ids[digest] = facts
	return before
}

// hasPlaceholder excuses the default that an expression gives to an optional part, if another part is a real one.
func (s *sampler) hasPlaceholder() bool {
	parts, fields := s.id.Parts(), field.FieldsOf(s.Spec.IDs)
	defaults := 0
	for i, part := range parts {
		if !isPlaceholder(part) {
			continue
		}
		if at := i - len(parts) + len(fields); at < 0 || !fields[at].Spells(part) {
			return true
		}
		defaults++
	}
	return defaults > 0 && defaults == len(parts)
}

func isPlaceholder(part []byte) bool {
	return len(part) > 0 && len(part) < 64 && placeholder.Match(part)
}

func (s *sampler) notePlacement(facts *idFacts, at spot, j *judged) {
	switch {
	case at.offset < s.PlacedFrom[at.partition]:
	case s.Spec.Changelog && len(j.record.Key) == 0: // It may go to any partition, as a truncate does.
	case !facts.hasHome:
		facts.hasHome, facts.home = true, at
	case facts.home.partition != at.partition && !facts.scattered:
		facts.scattered = true
		if s.Scattered++; s.firstScattered == nil {
			s.firstScattered, s.scatteredTo = s.example(s.place(facts.home), nil), s.place(at)
		}
	}
}

func (t *tally) keep(digest store.Digest, value []byte) {
	const entryBytes = 64
	if old, kept := t.values[digest]; kept {
		t.keptBytes -= len(old) + entryBytes
		delete(t.values, digest)
	}
	if t.keptBytes+len(value)+entryBytes <= maxKeptBytes {
		t.keptBytes += len(value) + entryBytes
		t.values[digest] = bytes.Clone(value)
	}
}

func (t *tally) differences(digest store.Digest, value []byte, inKey, inValue bool) (in []string) {
	if inKey {
		in = append(in, "the key")
	}
	paths := field.Differences(t.values[digest], value)
	if inValue && len(paths) == 0 {
		paths = []string{"the value"}
	}
	return append(in, paths...)
}

func (s *sampler) repeated(r ranking) []Repeated {
	all := []Repeated{}
	for _, entry := range r {
		facts := s.tally.ids[entry.digest]
		one := Repeated{ID: entry.id, Records: int64(facts.records), Differing: int64(facts.differing)}
		for _, other := range s.tally.byDiffering {
			if other.digest == entry.digest {
				one.Difference = other.difference
			}
		}
		all = append(all, one)
	}
	return all
}
