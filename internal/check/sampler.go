package check

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// maxPartRunes cuts a long id short, for showing.
const maxPartRunes = 100

// sampler makes a Sample from what the stage does with each record, and adds what the stage
// does not tell: which ids, and where they lie.
type sampler struct {
	Sampling
	Sample
	explainer *field.Explainer
	tally     tally
	// file is nil for a topic.
	file *fileTrial

	id field.ID
	// arrivals are those of the present partition whose timestamps are believable.
	arrivals []arrival
}

// spot is a Place in little memory. For a file, its offset is the record's index.
type spot struct {
	partition int32
	offset    int64
}

// arrival is a record's timestamp, and whether the record adds an id to the store.
type arrival struct {
	timeMs int64
	isNew  bool
}

func newSampler(sampling Sampling) (*sampler, error) {
	explainer, err := field.NewExplainer(sampling.Schemas)
	return &sampler{
		Sampling: sampling, explainer: explainer, tally: newTally(),
		Sample: Sample{Examples: []Example{}, noID: newMisses(), watches: watchesOf(&sampling.Spec.Judging), ignoring: ignoringOf(sampling.Spec)},
	}, err
}

func (s *sampler) place(at spot) Place {
	if s.file != nil {
		return s.file.place(at.offset)
	}
	return Place{Partition: at.partition, Offset: at.offset}
}

// judge lets feed pass one partition's records to take.
func (s *sampler) judge(partition int32, feed func(*trial) error) error {
	s.arrivals = s.arrivals[:0]
	err := withTrial(s.Spec, partition, s.file.released, feed)
	if expectsRepeats(s.Spec) {
		// At first every id is new to the sample, though the topic has long had it.
		s.arrivals = s.arrivals[len(s.arrivals)/2:]
	}
	s.IDsPerSecond += newPerSecond(s.arrivals)
	return err
}

// newPerSecond takes the pace from all but the earliest and latest hundredth, where wrong clocks are.
func newPerSecond(arrivals []arrival) float64 {
	var timesMs []int64
	var added float64
	for _, a := range arrivals {
		if timesMs = append(timesMs, a.timeMs); a.isNew {
			added++
		}
	}
	slices.Sort(timesMs)
	timesMs = timesMs[len(timesMs)/100 : len(timesMs)-len(timesMs)/100]
	if len(timesMs) < 2 || timesMs[0] == timesMs[len(timesMs)-1] {
		return 0
	}
	return float64(len(timesMs)-1) * 1000 / float64(timesMs[len(timesMs)-1]-timesMs[0]) * added / float64(len(arrivals))
}

func (s *sampler) noteTime(at spot, record *stream.Record) {
	s.Sample.Records++
	unit := UnitOf(record.TimestampMs)
	if s.wrongTimes[unit]++; unit != Milliseconds && s.firstWrong[unit] == nil {
		s.firstWrong[unit] = &WrongTime{s.place(at), record.TimestampMs}
	}
}

// judged is all that is known of a record once the stage has had it.
type judged struct {
	outcome
	record *stream.Record
	// noID is nil if the sampler's id is the record's.
	noID error
	// failed is the first of the stage's other fields that cannot be read, and fault why.
	failed *watch
	fault  error
	// before is what was known of the id. It is zero for a new one.
	before idFacts
}

func (s *sampler) take(t *trial, at spot, record *stream.Record) (err error) {
	s.noteTime(at, record)
	j := judged{record: record}
	read := s.asRead(*record, t.wallMs)
	s.noteOwnTime(at, read, t.wallMs)
	s.meetClock(t, at)
	if j.outcome, err = t.take(read); err != nil {
		return err
	}
	if s.counts.Add(j.Counts); j.Late > 0 && s.counts.Late == 1 {
		s.firstLate = s.place(at)
	}
	s.forwardsLate = s.forwardsLate || j.Late > 0 && j.sent
	for _, i := range s.ignoring {
		i.Note(record.Value)
	}
	if j.noID = s.Spec.IDs.Identify(record, &s.id); j.noID != nil && !field.IsUnusable(j.noID) {
		return j.noID
	}
	isNew := s.noteID(at, &j)
	for _, w := range s.watches {
		if err := s.watch(w, at, record); err != nil && j.failed == nil {
			j.failed, j.fault = w, err
		}
	}
	if record.TimestampMs >= 0 && UnitOf(record.TimestampMs) == Milliseconds {
		s.arrivals = append(s.arrivals, arrival{record.TimestampMs, isNew || !expectsRepeats(s.Spec) && j.Bad+j.Duplicates == 0})
	}
	if s.file != nil {
		s.Verdicts[at.offset] = s.verdict(at, &j)
	}
	return nil
}

// asRead stamps a record with the present if a file gives it no timestamp, or if a router would.
// For a stage that holds records, the timestamp stands for the time of arrival, so it stays.
func (s *sampler) asRead(record stream.Record, nowMs int64) *stream.Record {
	if s.Repartitions && !s.Spec.Holds() || s.file != nil && record.TimestampMs == stream.NoTimestamp {
		record.TimestampMs = nowMs
	}
	return &record
}

func isTombstone(record *stream.Record) bool { return record.Value == nil && len(record.Key) > 0 }

// noteID reports whether the record has an id that is new to the sample, and passes.
func (s *sampler) noteID(at spot, j *judged) bool {
	record := j.record
	if isTombstone(record) && (s.Spec.Changelog || j.noID != nil && j.Bad == 0) {
		// It is judged by its key, not by an id.
		j.before = s.tally.noteTombstone(at, j)
		return false
	}
	if len(s.Examples) < maxExamples {
		s.Examples = append(s.Examples, *s.example(s.place(at), j.noID))
	}
	if j.noID != nil {
		if s.WithoutID++; s.Spec.Changelog && len(record.Key) == 0 && !s.bareValues {
			s.keyless++
		}
		s.noID.add(s.place(at), record, j.noID, func() field.Explanation { return s.explainer.Explain(field.Failing(s.Spec.IDs, record), record) })
		return false
	}
	s.withID++
	parts := s.id.Bytes
	if s.Spec.Changelog {
		parts = slices.Concat(parts, record.Key) // Keys may share an id.
	}
	j.before = s.noteRecord(store.Sum(parts), at, j)
	return j.before.records == 0 && j.Bad+j.Duplicates == 0
}

func (s *sampler) example(place Place, noID error) *Example {
	if noID != nil {
		return &Example{Place: place, NoID: noID.Error()}
	}
	return &Example{Place: place, ID: s.shownID()}
}

func (s *sampler) shownID() (id []string) {
	for _, part := range s.id.Parts() {
		shown := fmt.Sprintf("%.*s", maxPartRunes, part)
		if len(shown) < len(part) {
			shown += "…"
		}
		if len(part) > 0 {
			id = append(id, shown)
		}
	}
	return id
}

// finish returns a copy, so that the tally can be freed.
func (s *sampler) finish() *Sample {
	s.Duplicates, s.Late, s.Reasons = s.counts.Duplicates, s.counts.Late, s.noID.reasons
	s.MostRepeated, s.mostDiffering, s.placeholders = s.repeated(s.tally.byRecords), s.repeated(s.tally.byDiffering), s.repeated(s.tally.placeholders)
	return new(s.Sample)
}
