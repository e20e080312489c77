package admin

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// This file says what a store's entries mean. lookup_sources.go finds the stores,
// and lookup_answers.go joins what they say.

// MaxLookupIDs bounds one lookup, whose answer is held in memory.
const MaxLookupIDs = 1_000_000

// LookupResult is what a pipeline knows of some ids.
type LookupResult struct {
	// Topic is the one that the offsets refer to: the input, or the intermediate
	// topic of a repartitioned pipeline.
	Topic string     `json:"topic"`
	IDs   []IDResult `json:"ids"`
	// Partitions says for each whether it was searched.
	Partitions []Coverage `json:"partitions"`
}

// IDResult is about one id, given as the values of its fields.
type IDResult struct {
	ID         []string   `json:"id"`
	Remembered bool       `json:"remembered"`
	Sightings  []Sighting `json:"sightings"`
}

// Sighting is an id in one partition's store. Its times are on the partition's
// clock, and absent if there is none yet or the window has no end.
type Sighting struct {
	Partition int32 `json:"partition"`
	How       How   `json:"how"`
	// Offset is that of the input record that passed or was learned, and otherwise -1.
	Offset int64 `json:"offset"`
	// MayBeEarlierInput says that Offset may be one of a topic that the pipeline read before this one.
	MayBeEarlierInput bool      `json:"mayBeEarlierInput,omitempty"`
	Since             time.Time `json:"since,omitzero"`
	Until             time.Time `json:"until,omitzero"`
	// Expired says that the id is not remembered, which is also so if it was forgotten.
	Expired bool `json:"expired"`
	// Version is the highest that has passed, and Time the own time of the last record that has. Each is
	// absent unless the pipeline judges by it.
	Version string    `json:"version,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

// How is the last thing that has happened to an id.
type How string

// What can happen to an id.
const (
	Passed    How = "passed"
	Learned   How = "learned"
	Preloaded How = "preloaded"
	TakenIn   How = "taken-in"
	Forgotten How = "forgotten"
	// PassedOrLearned is from before the input or the output was replaced. The mark no longer says what was learned then.
	PassedOrLearned How = "passed-or-learned"
)

// Coverage says up to which input offset a partition was searched, or why not. A partition
// that was searched has a Note only if its answer may be wrong.
type Coverage struct {
	Partition int32  `json:"partition"`
	Searched  bool   `json:"searched"`
	Position  int64  `json:"position"`
	Note      string `json:"note,omitempty"`
}

// ErrOtherRule is the Note of a store that cannot be searched with the given id rule.
var ErrOtherRule = setting.ID.Errorf("the store was made with another id rule; give the pipeline's own")

// Lookup searches each chosen partition: in its local store, through the worker if that is running,
// and otherwise in a temporary store that it builds. It only reads from Kafka. digests are those of ids.
func Lookup(ctx context.Context, c *pipeline.Config, ids [][]string, digests []store.Digest) (LookupResult, error) {
	c = new(c.SecondStage())
	l := &lookup{config: c, LookupRequest: LookupRequest{Rule: c.RuleHash(), Digests: digests, Partitions: c.Partitions, judging: c.Judging}, answers: answers{}}
	err := l.run(ctx)
	if ctx.Err() != nil {
		// The context's error is not wrapped, since that would count as a clean exit.
		err = errors.New("interrupted before the answer")
	}
	result := l.answers.result(len(ids))
	result.Topic = c.Input
	for i := range ids {
		result.IDs[i].ID = ids[i]
	}
	return result, err
}

// search asks one partition's store. It also returns the store's mark, or nil.
func (r *LookupRequest) search(ctx context.Context, number int32, config *pipeline.Config, access pipeline.StoreAccess) (a answer, m *mark.Mark) {
	err := access(ctx, func(ids *store.Store) (err error) {
		if m = ids.Mark(); m == nil || m.Rule != r.Rule {
			return nil
		}
		if m = new(*m); config.FindHeld != nil {
			a.sightings, err = r.searchHeld(number, &config.Definition, ids)
			return err
		}
		found := make([]store.Entry, min(len(r.Digests), idsAtOnce))
		for first := 0; first < len(r.Digests); first += idsAtOnce {
			digests := r.Digests[first:min(first+idsAtOnce, len(r.Digests))]
			if err := ids.Find(digests, found); err != nil {
				return err
			}
			for i, entry := range found[:len(digests)] {
				if entry.Offset != store.NotFound {
					a.sightings = append(a.sightings, indexedSighting{first + i, sight(number, entry, m).withValue(&r.judging, entry.Value)})
				}
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return notSearched(number, err), nil
	case m == nil:
		return notSearched(number, pipeline.ErrEmptyStore), nil
	case m.Rule != r.Rule:
		return notSearched(number, ErrOtherRule), nil
	}
	a.Coverage = Coverage{Partition: number, Searched: true, Position: m.Input}
	return a, m
}

var howByOffset = map[int64]How{store.Preloaded: Preloaded, store.TakenIn: TakenIn, store.Forgotten: Forgotten}

func (s Sighting) withValue(j *stage.Judging, value string) Sighting {
	memory, known := j.Unpack(value)
	if known && j.Newer != nil {
		s.Version = field.FormatVersion(memory.Content)
	}
	if known && j.Time != nil {
		s.Time = jsonTime(memory.LastMs)
	}
	return s
}

// jsonTime returns a time that JSON can hold, which ends with the year 9999.
func jsonTime(ms int64) time.Time {
	return time.UnixMilli(min(ms, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()-1)).UTC()
}

func sight(number int32, entry store.Entry, m *mark.Mark) Sighting {
	s := Sighting{Partition: number, How: Passed, Offset: entry.Offset, Expired: entry.HasExpired(m.Horizons()) || entry.Offset == store.Forgotten}
	switch {
	case entry.Offset < 0:
		s.How, s.Offset = howByOffset[entry.Offset], store.NotFound
	case m.Learned.Start <= entry.Offset && entry.Offset < m.Learned.End:
		s.How = Learned
	default:
		// A clock is never ahead of the wall clock, so a later one is of the present input.
		s.MayBeEarlierInput = m.Rebased != 0 && (entry.Clock <= m.Rebased || entry.Offset >= m.Input)
		if s.MayBeEarlierInput || entry.Offset < m.Origin.Input {
			s.How = PassedOrLearned
		}
	}
	sinceMs := entry.Clock
	if sinceMs == offsets.NoClock {
		sinceMs = m.FirstClock
	}
	if sinceMs != offsets.NoClock {
		s.Since = time.UnixMilli(sinceMs).UTC()
		if windowMs := m.Window(m.Input).LengthMs; windowMs != mark.Forever && !s.Expired {
			s.Until = time.UnixMilli(sinceMs + windowMs).UTC()
		}
	}
	return s
}
