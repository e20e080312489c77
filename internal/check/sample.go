package check

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	// stallAfter ends the wait for records that an open transaction holds back.
	stallAfter  = 10 * time.Second
	maxExamples = 5
	// maxPartRunes cuts a long id short, for showing.
	maxPartRunes = 100
)

// Sampling says what to read, and what else the findings depend on.
type Sampling struct {
	Cluster    kafka.Cluster
	Spec       *stage.Spec
	Partitions []int32
	// Records is shared evenly among the partitions.
	Records int64
	// StopsAtBadRecord and Repartitions are the pipeline's settings.
	StopsAtBadRecord, Repartitions bool
	// PlacedFrom is, for each partition, the offset below which records may have been placed
	// while the input had fewer partitions.
	PlacedFrom map[int32]int64
}

// Sample is what the pipeline would make of the input's newest records, had it
// seen none before them.
type Sample struct {
	Records    int64 `json:"records"`
	WithoutID  int64 `json:"without_id"`
	Duplicates int64 `json:"duplicates"`
	// Scattered counts the ids that were seen on more than one partition.
	Scattered int64 `json:"scattered_ids"`
	// IDsPerSecond is 0 if the timestamps do not tell.
	IDsPerSecond float64   `json:"ids_per_second"`
	Examples     []Example `json:"examples"`
	// Reasons counts the records without an id by why they have none.
	Reasons map[string]int64 `json:"reasons"`

	// counts is what the stage has counted.
	counts stage.Counts
	// withID and WithoutID leave out the tombstones of a changelog.
	withID int64
	// keyless counts the changes of a changelog that have neither a key nor an id.
	keyless int64
	// wrongTimes counts the timestamps of each wrong unit, of which firstWrong has the first.
	wrongTimes [timeUnits]int64
	firstWrong [timeUnits]*WrongTime

	firstBad, firstScattered *Example
	scatteredTo              Place
	stalled                  []int32
}

// Place is where a record lies.
type Place struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

func (p Place) String() string { return fmt.Sprintf("%d/%d", p.Partition, p.Offset) }

// Example is a record's id, or why it has none.
type Example struct {
	Place
	ID   []string `json:"id,omitempty"`
	NoID string   `json:"no_id,omitempty"`
}

// String quotes the id, which may hold any bytes.
func (e Example) String() string {
	if e.NoID != "" {
		return "none: " + e.NoID
	}
	quoted := fmt.Sprintf("%q", e.ID)
	return quoted[1 : len(quoted)-1]
}

// sampler runs the pipeline's own stage, on stores in memory.
type sampler struct {
	Sampling
	Sample
	id field.ID
	// homes holds where each id was first seen. It holds nowhere once the id is seen on a second partition.
	homes map[store.Digest]Place
}

var nowhere = Place{Partition: -1}

func takeSample(ctx context.Context, sampling Sampling) (*Sample, error) {
	s := &sampler{Sampling: sampling, Sample: Sample{Examples: []Example{}, Reasons: map[string]int64{}}, homes: map[store.Digest]Place{}}
	for _, partition := range s.Partitions {
		if err := s.sample(ctx, partition); err != nil {
			return nil, fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return &s.Sample, nil
}

func (s *sampler) noteTimes(partition int32, records []stream.Record) {
	s.Sample.Records += int64(len(records))
	for i := range records {
		unit := UnitOf(records[i].TimestampMs)
		if s.wrongTimes[unit]++; s.firstWrong[unit] == nil {
			s.firstWrong[unit] = WrongTimeOf(partition, &records[i])
		}
	}
}

func (s *sampler) sample(ctx context.Context, partition int32) error {
	if s.Spec.IDs == nil {
		return s.read(ctx, partition, func([]stream.Record) error { return nil })
	}
	return pipeline.WithStore(new(memdb.Dir), store.NewMemory(1<<20, 1<<20).Share(), func(known *store.Store) error { return s.judge(ctx, partition, known) })
}

func (s *sampler) judge(ctx context.Context, partition int32, known *store.Store) error {
	judging, err := s.Spec.New(known)
	if err != nil {
		return err
	}
	m := mark.New(mark.Identity{}, offsets.Position{}, s.Spec.WindowMs)
	effects, wallMs := stage.NewEffects(s.Spec, partition, &m), time.Now().UnixMilli()
	var counts stage.Counts
	var times []int64
	err = s.read(ctx, partition, func(records []stream.Record) error {
		if err := stage.Step(judging, &stage.Input{Mark: m, Records: records, WallMs: wallMs, Replay: true}, effects); err != nil {
			return err
		}
		m.Advance(&effects.Progress)
		counts.Add(effects.Counts)
		for i := range records {
			if records[i].TimestampMs >= 0 && UnitOf(records[i].TimestampMs) == Milliseconds {
				times = append(times, records[i].TimestampMs)
			}
			s.note(Place{partition, records[i].Offset}, &records[i])
			m.Input = records[i].Offset + 1
		}
		return nil
	})
	s.counts.Add(counts)
	s.Duplicates = s.counts.Duplicates
	if counts.In > 0 {
		s.IDsPerSecond += perSecond(times) * float64(counts.In-counts.Bad-counts.Duplicates) / float64(counts.In)
	}
	return err
}

// perSecond leaves out the earliest and latest hundredth, where wrong clocks are.
func perSecond(timesMs []int64) float64 {
	slices.Sort(timesMs)
	timesMs = timesMs[len(timesMs)/100 : len(timesMs)-len(timesMs)/100]
	if len(timesMs) < 2 || timesMs[0] == timesMs[len(timesMs)-1] {
		return 0
	}
	return float64(len(timesMs)-1) * 1000 / float64(timesMs[len(timesMs)-1]-timesMs[0])
}

// read checks the timestamps of a partition's newest committed records, and passes them to visit.
func (s *sampler) read(ctx context.Context, partition int32, visit func([]stream.Record) error) error {
	left, err := s.Cluster.Bounds(ctx, s.Spec.Input, partition)
	share := int64(math.Ceil(float64(s.Sampling.Records) / float64(len(s.Partitions))))
	if left.Start = max(left.Start, left.End-share); err != nil || left.Empty() {
		return err
	}
	reader, err := s.Cluster.Follow(partition, left.Start)
	if err != nil {
		return err
	}
	defer reader.Close()
	return kafka.RangeReader{
		Visit: func(records []stream.Record, _ int64) error {
			s.noteTimes(partition, records)
			return visit(records)
		},
		Stalled: func(offsets.Range, int64) error {
			s.stalled = append(s.stalled, partition)
			return kafka.ErrEnough
		},
		Patience: stallAfter,
	}.Read(ctx, reader, left)
}

// note keeps what the stage does not tell: which ids, and where they lie.
func (s *sampler) note(place Place, record *stream.Record) {
	if s.Spec.Changelog && record.Value == nil && len(record.Key) > 0 {
		return // A tombstone is judged by the delete before it, not by an id.
	}
	err := s.Spec.IDs.Identify(record, &s.id)
	if len(s.Examples) < maxExamples {
		s.Examples = append(s.Examples, *s.example(place, err))
	}
	if err != nil {
		if s.WithoutID++; s.Spec.Changelog && len(record.Key) == 0 {
			s.keyless++
		}
		if s.Reasons[err.Error()]++; s.firstBad == nil {
			s.firstBad = s.example(place, err)
		}
		return
	}
	s.withID++
	if place.Offset < s.PlacedFrom[place.Partition] {
		return
	}
	digest := store.Sum(s.id.Bytes)
	if s.Spec.Changelog {
		if len(record.Key) == 0 {
			return // It may go to any partition, as a truncate does.
		}
		digest = store.Sum(slices.Concat(s.id.Bytes, record.Key)) // Keys may share an id.
	}
	switch home, seen := s.homes[digest]; {
	case !seen:
		s.homes[digest] = place
	case home.Partition != place.Partition && home != nowhere:
		s.homes[digest] = nowhere
		if s.Scattered++; s.firstScattered == nil {
			s.firstScattered, s.scatteredTo = s.example(home, nil), place
		}
	}
}

func (s *sampler) example(place Place, noID error) *Example {
	if noID != nil {
		return &Example{Place: place, NoID: noID.Error()}
	}
	example := &Example{Place: place}
	for _, part := range s.id.Parts() {
		shown := fmt.Sprintf("%.*s", maxPartRunes, part)
		if len(shown) < len(part) {
			shown += "…"
		}
		if len(part) > 0 {
			example.ID = append(example.ID, shown)
		}
	}
	return example
}
