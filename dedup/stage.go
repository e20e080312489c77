package dedup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var (
	// duplicateNote, with the winner's offset, marks a duplicate's provenance.
	duplicateNote     = []byte(stage.DuplicateNote)
	winnerHeader      = []byte("dedup-duplicate-of")
	unknownSchemaNote = []byte(stage.UnknownSchemaNote)
)

// byID judges the records of one partition by their ids alone.
type byID struct {
	stage.HoldsNothing
	diverter
	ids   field.Identifier
	store *store.Store

	id field.ID
	// taken has an element for each record; digests and found, one for each id.
	taken   []taken
	digests []store.Digest
	found   []store.Entry
}

// diverter deals with the records that do not simply pass.
type diverter struct {
	options Options
	note    []byte
}

// taken is what the rule made of a record.
type taken struct {
	noID error
	// at is the index of the id's digest.
	at int
}

// step is the arguments of one Process.
type step struct {
	*stage.Input
	out *stage.Effects
}

func (s *byID) Process(in *stage.Input, out *stage.Effects) error {
	if out.JustIdle() {
		s.id, s.taken, s.digests, s.found = field.ID{}, nil, nil, nil
	}
	if err := s.lookUp(in.Records); err != nil {
		return err
	}
	step := &step{in, out}
	for i := range in.Records {
		record := &in.Records[i]
		var stop *offsets.Stop
		if id := s.taken[i]; id.noID != nil {
			stop = s.withoutID(step, record, id.noID, "")
			if stop == nil && isTombstone(record) {
				out.Counts.Tombstones++
			}
		} else {
			stop = s.withID(step, record, id)
		}
		if stop != nil {
			out.Next = record.Offset
			return stop
		}
		out.Counts.In++
	}
	return nil
}

func (s *byID) lookUp(records []stream.Record) error {
	s.digests, s.taken = s.digests[:0], s.taken[:0]
	for i := range records {
		err := s.ids.Identify(&records[i], &s.id)
		if err != nil && !field.IsUnusable(err) {
			return fmt.Errorf("taking the id of input offset %d: %w", records[i].Offset, err)
		}
		s.taken = append(s.taken, taken{err, len(s.digests)})
		if err == nil {
			s.digests = append(s.digests, store.Sum(s.id.Bytes))
		}
	}
	s.found = slices.Grow(s.found[:0], len(s.digests))[:len(s.digests)]
	return s.store.Lookup(s.digests, s.found)
}

// remembered returns the offset that let a digest through, or store.NotFound.
func (s *byID) remembered(at int, horizons mark.Horizons) int64 {
	entry, ok := s.store.Recent(s.digests[at])
	if !ok { //rule:look-in-batch
		entry = s.found[at] //rule:look-in-store
	}
	if entry.HasExpired(horizons) {
		return store.NotFound
	}
	return entry.Offset
}

func (s *byID) withID(step *step, record *stream.Record, id taken) *offsets.Stop {
	step.out.Saw(s.digests[id.at], record.Offset)
	now := judgedAt(record.TimestampMs, step.out.Clock, step.WallMs)
	horizons := step.out.HorizonsAt(record.Offset, now)
	if winner := s.remembered(id.at, horizons); winner != store.NotFound {
		if isTombstone(record) {
			step.out.Counts.Tombstones++
		}
		return s.duplicate(step, record, winner) //rule:duplicates-keep-clock
	}
	if reason := step.out.Refuses(record); reason != "" {
		return s.refused(step, record, reason)
	}
	s.store.Add(store.Entry{Digest: s.digests[id.at], Offset: record.Offset, Clock: now})
	if isStale(&step.out.Time, record, now, horizons.Passed) {
		step.out.Counts.Stale++
	}
	// Only emitted records move the clock, so the output alone can rebuild it.
	step.out.Tick(now)
	step.out.Emit(record, step.out.Clock, nil)
	return nil
}

// duplicate changes neither the store nor the clock, even when observing.
func (s *diverter) duplicate(step *step, record *stream.Record, winner int64) *offsets.Stop {
	if s.options.Observe || s.options.DuplicatesTopic != "" {
		s.note = strconv.AppendInt(append(s.note[:0], duplicateNote...), winner, 10)
	}
	switch {
	case step.out.Reported[record.Offset]:
	case s.options.Observe:
		if reason := step.out.Refuses(record); reason != "" {
			return s.refused(step, record, reason)
		}
		step.out.Emit(record, step.out.Clock, s.note)
	case s.options.DuplicatesTopic != "":
		step.out.Report(record, step.out.Clock, s.note, stream.Header{Name: winnerHeader, Value: strconv.AppendInt(nil, winner, 10)})
	}
	step.out.Counts.Duplicates++
	return nil
}

// withoutID applies the policy for bad records. One that passes gets the note.
func (s *diverter) withoutID(step *step, record *stream.Record, why error, note string) *offsets.Stop {
	letterNote := stage.NoIDNote
	if errors.Is(why, field.ErrUnknownSchema) {
		letterNote, note = stage.UnknownSchemaNote, strings.TrimSuffix(stage.UnknownSchemaNote+";"+note, ";")
	}
	switch reason := step.out.Refuses(record); {
	case step.Replay && s.options.OnBadRecord != Pass:
	case s.options.OnBadRecord == Stop:
		return &offsets.Stop{
			Cause:  offsets.BadRecord,
			Detail: fmt.Sprintf("the record at input offset %d has no usable id: %v", record.Offset, why),
			WayOut: stage.BadRecordWayOut,
		}
	case s.options.OnBadRecord == DeadLetter:
		step.out.DeadLetter(record, step.out.Clock, []byte(letterNote), "no usable id: "+why.Error())
	case reason != "":
		return s.refused(step, record, reason)
	default:
		step.out.Tick(judgedAt(record.TimestampMs, step.out.Clock, step.WallMs))
		s.note = append(s.note[:0], note...)
		step.out.Emit(record, step.out.Clock, s.note)
	}
	step.out.Counts.Bad++
	step.out.Counts.Reason = why
	return nil
}

// refused does not remember the id: a later record that has it may fit.
func (s *diverter) refused(step *step, record *stream.Record, reason string) *offsets.Stop {
	if s.options.DeadLetterTopic == "" || s.options.OnBadRecord == Stop {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("the record at input offset %d cannot be written: %s", record.Offset, reason),
			WayOut: "change that setting, or set a dead-letter topic, and start again; or run `dedup resolve` to skip that record",
		}
	}
	step.out.Replayable = record.Offset + 1
	step.out.DeadLetter(record, step.out.Clock, []byte(stage.RefusedNote), reason)
	return nil
}

func (s *byID) Remember(record *stream.Record, header *offsets.Provenance) error {
	observed := bytes.HasPrefix(header.Note, duplicateNote) //rule:observed-not-remembered
	if observed || bytes.HasPrefix(header.Note, unknownSchemaNote) {
		return nil
	}
	if err := s.ids.Identify(record, &s.id); err != nil {
		return cannotRemember(record, err)
	}
	s.store.Add(store.Entry{Digest: store.Sum(s.id.Bytes), Offset: header.Offset, Clock: header.Clock})
	return nil
}

// cannotRemember says what it means for a rebuild that a record of the output gives
// no id. It returns nil if the record never had one.
func cannotRemember(record *stream.Record, why error) error {
	switch {
	case errors.Is(why, field.ErrUnknownSchema):
		return setting.SchemaRegistry.Errorf("output offset %d had an id when it was emitted, but %w now; check the registry's address, or restore the schema", record.Offset, why)
	case field.IsUnusable(why):
		return nil
	}
	return fmt.Errorf("taking the id of output offset %d: %w", record.Offset, why)
}

func isTombstone(record *stream.Record) bool { return record.Value == nil && len(record.Key) > 0 }

// isStale reports whether a record is so old that its id may have been forgotten.
func isStale(time *mark.Time, record *stream.Record, nowMs, horizon int64) bool {
	sentMs := record.TimestampMs
	return sentMs >= 0 && sentMs < nowMs && (sentMs <= horizon || nowMs-sentMs >= time.Window(record.Offset).LengthMs)
}

// judgedAt never runs backwards, so a retry with an old timestamp is still
// caught, and never ahead of the wall, so a wrong clock expires nothing early.
func judgedAt(timestampMs, clock, wallMs int64) int64 {
	farAhead := timestampMs > wallMs+stage.MaxFutureMs //rule:ignore-far-future
	if timestampMs < 0 || farAhead {
		return clock
	}
	timestampMs = min(timestampMs, wallMs) //rule:wall-clock-caps
	return max(clock, timestampMs)         //rule:clock-only-rises
}
