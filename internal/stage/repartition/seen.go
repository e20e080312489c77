package repartition

import (
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// seen is how far a receiver has got in each source partition.
type seen struct {
	// upTo is the position that the sources reflect. emitted is the input offset
	// after the last record that went to the output.
	upTo    offsets.Position
	emitted int64
	// feeds ends with the one that had the latest record.
	feeds []feed
}

// feed is the partitions of one input.
type feed struct {
	key     inputKey
	sources []source
}

// source is zero if its partition has had no record.
type source struct {
	epoch uint32
	next  int64
}

// advance reports whether a record is new, and notes it.
func (s *seen) advance(from origin) bool {
	known := s.sourceOf(from)
	if known.epoch == from.epoch && from.offset < known.next { //rule:skip-repeats
		return false
	}
	*known = source{from.epoch, from.offset + 1}
	return true
}

// sourceOf returns the entry for a record's partition. A router names its input only while that
// merges, so an entry under the other form is the same partition's if it has the same epoch.
func (s *seen) sourceOf(from origin) *source {
	key := keyOf(from.input) //rule:seen-by-input
	for i := range slices.Backward(s.feeds) {
		f := &s.feeds[i]
		switch same := f.has(from); {
		case same && f.key == key:
			return s.entry(key, from.partition)
		case same && key == unnamed:
			return s.entry(f.key, from.partition) //rule:keep-named-entry
		case same && f.key == unnamed:
			taken := f.sources[from.partition]
			f.sources[from.partition] = source{}
			*s.entry(key, from.partition) = taken //rule:take-unnamed-entry
			return s.entry(key, from.partition)
		}
	}
	return s.entry(key, from.partition)
}

// has reports whether the feed knows of a record's partition in the record's epoch.
func (f *feed) has(from origin) bool {
	if int(from.partition) >= len(f.sources) {
		return false
	}
	known := f.sources[from.partition]
	return known.next > 0 && known.epoch == from.epoch //rule:take-over-by-epoch
}

// entry makes a feed the latest, and adds what is missing.
func (s *seen) entry(key inputKey, partition int32) *source {
	if len(s.feeds) == 0 || s.feeds[len(s.feeds)-1].key != key {
		latest := feed{key: key}
		if at := s.index(key); at >= 0 {
			latest = s.feeds[at]
			s.feeds = slices.Delete(s.feeds, at, at+1)
		}
		s.feeds = append(s.feeds, latest)
	}
	f := &s.feeds[len(s.feeds)-1]
	for int(partition) >= len(f.sources) {
		f.sources = append(f.sources, source{})
	}
	return &f.sources[partition]
}

func (s *seen) index(key inputKey) int {
	return slices.IndexFunc(s.feeds, func(f feed) bool { return f.key == key })
}

func (s seen) clone() seen {
	s.feeds = slices.Clone(s.feeds)
	for i := range s.feeds {
		s.feeds[i].sources = slices.Clone(s.feeds[i].sources)
	}
	return s
}

// restoreSeen brings what a mark has seen up to its position, which recovery may
// have moved past the last commit.
func restoreSeen(whole *stage.Spec, m *mark.Mark, topics stage.Topics) (string, error) {
	s, err := parseSeen(m.Seen)
	if err != nil {
		return "", mark.Unreadable("the last commit", err)
	}
	if m.Seen == "" || s.upTo.Input > m.Input {
		s = seen{upTo: m.Origin}
	}
	// What is trimmed can only be sent again if it is still in the real input,
	// and the output keeps its records longer than that.
	if s.upTo.Input < topics.InputStart {
		err = topics.Scan(whole.Output, offsets.Range{Start: s.upTo.Output, End: m.Output}, func(record *stream.Record) {
			header := offsets.Provenance{Pipeline: whole.Name}
			if from, ok := originOf(mark.HeaderOf(record)); ok && mark.ReadHeader(&header, record) == nil {
				s.advance(from)
			}
		})
	}
	if err == nil {
		stamp := stamp{router: Name(whole.Name)}
		err = topics.Scan(topics.Input, offsets.Range{Start: s.upTo.Input, End: m.Input}, func(record *stream.Record) {
			if from, _, err := stamp.read(record); err == nil {
				s.advance(from)
			}
		})
	}
	s.upTo = m.Position
	s.makeRoom(whole)
	return s.String(), err
}
