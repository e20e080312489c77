package check

import (
	"context"
	"fmt"
	"math"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	// stallAfter ends the wait for records that an open transaction holds back.
	stallAfter  = 10 * time.Second
	maxExamples = 5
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
	// Schemas are those of the pipeline's fields.
	Schemas field.Schemas
	// PlacedFrom is, for each partition, the offset below which records may have been placed
	// while the input had fewer partitions.
	PlacedFrom map[int32]int64
	// Committed is zero for a partition that has not run.
	Committed map[int32]Progress
}

// Sample is what the pipeline would make of the input's newest records, had it
// seen none before them.
type Sample struct {
	Records    int64 `json:"records"`
	WithoutID  int64 `json:"without_id"`
	Duplicates int64 `json:"duplicates"`
	Late       int64 `json:"late"`
	// IDs counts the distinct ids, and Differing those with a duplicate that differs from its original.
	IDs       int64 `json:"ids"`
	Differing int64 `json:"differing_ids"`
	// MostRepeated begins with the id that has the most records.
	MostRepeated []Repeated `json:"most_repeated"`
	// Scattered counts the ids that were seen on more than one partition.
	Scattered int64 `json:"scattered_ids"`
	// IDsPerSecond is 0 if the timestamps do not tell.
	IDsPerSecond float64   `json:"ids_per_second"`
	Examples     []Example `json:"examples"`
	// Reasons counts the records without an id by why they have none.
	Reasons map[string]int64 `json:"reasons"`
	// Verdicts has one for each record of a file, in order.
	Verdicts []Verdict `json:"verdicts,omitempty"`

	// counts is what the stage has counted.
	counts stage.Counts
	// withID and WithoutID leave out the tombstones of a changelog.
	withID int64
	// keyless counts the changes of a changelog that have neither a key nor an id.
	keyless int64
	// wrongTimes counts the timestamps of each wrong unit, of which firstWrong has the first.
	wrongTimes [timeUnits]int64
	firstWrong [timeUnits]*WrongTime

	firstScattered *Example
	scatteredTo    Place
	stalled        []int32

	// noID is about the records without an id, and watches about the other fields that the stage reads.
	noID      misses
	watches   []*watch
	ignoring  []ignoring
	times     times
	firstLate Place
	// forwardsLate says that a late record went to the output, and hasUpdates that two values of one id differ.
	forwardsLate, hasUpdates bool
	// mostDiffering and placeholders are ranked like MostRepeated.
	mostDiffering, placeholders []Repeated
	// bareValues says that the records are those of a file with no keys, headers or partitions.
	bareValues bool
}

// Place is where a record lies.
type Place struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// Line is 0 outside a file. Item counts a file's records from 1, if some share a line.
	Line int `json:"line,omitempty"`
	Item int `json:"item,omitempty"`
}

func (p Place) String() string {
	switch {
	case p.Item > 0:
		return fmt.Sprint("record ", p.Item)
	case p.Line > 0:
		return fmt.Sprint("line ", p.Line)
	}
	return fmt.Sprintf("%d/%d", p.Partition, p.Offset)
}

// Example is a record's id, or why it has none.
type Example struct {
	Place
	ID   []string `json:"id,omitempty"`
	NoID string   `json:"no_id,omitempty"`
}

// String quotes the id, which may hold any bytes.
func (e Example) String() string {
	if e.NoID != "" {
		return "none: " + printable(e.NoID)
	}
	return quote(e.ID)
}

func quote(id []string) string {
	quoted := fmt.Sprintf("%q", id)
	return quoted[1 : len(quoted)-1]
}

func takeSample(ctx context.Context, sampling Sampling) (*Sample, error) {
	s, err := newSampler(sampling)
	if err != nil {
		return nil, err
	}
	for _, partition := range s.Partitions {
		if s.Spec.IDs == nil {
			err = s.read(ctx, partition, func(record *stream.Record) error {
				s.noteTime(spot{partition, record.Offset}, record)
				return nil
			})
		} else {
			err = s.judge(partition, func(t *trial) error {
				return s.read(ctx, partition, func(record *stream.Record) error { return s.take(t, spot{partition, record.Offset}, record) })
			})
		}
		if err != nil {
			return nil, fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return s.finish(), nil
}

// read passes a partition's newest committed records to visit.
func (s *sampler) read(ctx context.Context, partition int32, visit func(*stream.Record) error) error {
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
			for i := range records {
				if err := visit(&records[i]); err != nil {
					return err
				}
			}
			return nil
		},
		Stalled: func(offsets.Range, int64) error {
			s.stalled = append(s.stalled, partition)
			return kafka.ErrEnough
		},
		Patience: stallAfter,
	}.Read(ctx, reader, left)
}
