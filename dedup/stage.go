package dedup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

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
	lateNote          = []byte(stage.LateNote)
	winnerHeader      = []byte(stage.DuplicateOfHeader)
	unknownSchemaNote = []byte(stage.UnknownSchemaNote)
)

// byID judges the records of one partition by their ids, and by what its way compares.
type byID struct {
	stage.HoldsNothing
	diverter
	ids   field.Identifier
	way   way
	store *store.Store

	id field.ID
	// taken has an element for each record. digests and found have one for each id, and then for each break.
	taken   []taken
	digests []store.Digest
	found   []store.Entry
	room    [2]store.Entry
}

// taken is what the rule made of a record.
type taken struct {
	reading
	// unusable says why it is a bad record.
	unusable error
	// at is the index of the id's digest, and breakAt that of its key's break. Either may be none.
	at, breakAt int
}

const none = -1

// step is the arguments of one Process.
type step struct {
	*stage.Input
	out *stage.Effects
}

func (s *byID) Process(in *stage.Input, out *stage.Effects) error {
	if out.JustIdle() {
		s.id, s.way.text, s.taken, s.digests, s.found = field.ID{}, nil, nil, nil, nil
	}
	if err := s.lookUp(in.Records); err != nil {
		return err
	}
	step := &step{in, out}
	for i := range in.Records {
		record, t := &in.Records[i], &s.taken[i]
		var stop *offsets.Stop
		if t.unusable != nil {
			stop = s.takeBad(step, record, t)
		} else {
			stop = s.take(step, record, t)
		}
		if stop != nil {
			out.Next = record.Offset
			return stop
		}
		out.Counts.In++
	}
	return nil
}

// read fills a zero reading, and sets s.id if it reports true. The error may be temporary.
func (s *byID) read(record *stream.Record, r *reading) (hasID bool, err error) {
	if r.timeMs = record.TimestampMs; !s.way.IsByIDAlone() {
		*r, err = s.way.read(record)
	}
	idErr := s.ids.Identify(record, &s.id)
	if idErr != nil && (err == nil || field.IsUnusable(err)) {
		err = idErr
	}
	return idErr == nil, err
}

func (s *byID) lookUp(records []stream.Record) error {
	s.digests, s.taken = s.digests[:0], slices.Grow(s.taken[:0], len(records))[:len(records)]
	clear(s.taken)
	for i := range records {
		t := &s.taken[i]
		hasID, err := s.read(&records[i], &t.reading)
		if err != nil && !field.IsUnusable(err) {
			return fmt.Errorf("taking the id of input offset %d: %w", records[i].Offset, err)
		}
		if t.unusable, t.at, t.breakAt = err, none, none; hasID {
			t.at, s.digests = len(s.digests), append(s.digests, store.Sum(s.id.Bytes))
		}
	}
	if err := s.wantBreaks(records); err != nil {
		return err
	}
	s.found = slices.Grow(s.found[:0], len(s.digests))[:len(s.digests)]
	return s.store.Lookup(s.digests, s.found)
}

// wantBreaks adds the breaks of the records' keys to the digests, unless there can be none.
func (s *byID) wantBreaks(records []stream.Record) error {
	if s.way.Changed == nil || len(records) == 0 {
		return nil
	}
	var latest [1]store.Entry
	err := s.store.Lookup([]store.Digest{s.way.breakOf(nil)}, latest[:])
	if err != nil || latest[0].Offset == store.NotFound && len(s.digests) == len(records) {
		return err
	}
	for i := range records {
		if key := records[i].Key; len(key) > 0 {
			s.taken[i].breakAt, s.digests = len(s.digests), append(s.digests, s.way.breakOf(key))
		}
	}
	return nil
}

// newest returns the entry of one of the digests, if it is in the window. It may put that in room.
func (s *byID) newest(at int, horizons mark.Horizons, room *store.Entry) (_ *store.Entry, remembered bool) {
	entry, ok := room, s.store.ReadRecent(s.digests[at], room)
	if !ok { //rule:look-in-batch
		entry = &s.found[at] //rule:look-in-store
	}
	return entry, entry.Offset != store.NotFound && !entry.HasExpired(horizons)
}

// remembered returns what counts of the id's last pass.
func (s *byID) remembered(t *taken, offset int64, horizons mark.Horizons) (*store.Entry, bool) {
	entry, remembered := s.newest(t.at, horizons, &s.room[0])
	if remembered && t.breakAt != none {
		keyBreak, broken := s.newest(t.breakAt, horizons, &s.room[1])
		remembered = !broken || !breaks(keyBreak, entry, offset) //rule:break-is-change
	}
	if !remembered {
		entry.Value = ""
	}
	return entry, remembered
}

func (s *byID) take(step *step, record *stream.Record, t *taken) *offsets.Stop {
	out := step.out
	out.Saw(s.digests[t.at], record.Offset)
	now := judgedAt(t.timeMs, out.Clock, step.WallMs)
	if t.timeMs > step.WallMs && !step.Replay && (s.way.Renew || s.way.Newer != nil) { //rule:no-replay-of-the-future
		out.Replayable = record.Offset + 1 // A replay has a later wall clock, and could keep another version or expiry.
	}
	horizons, windowMs := out.HorizonsAt(record.Offset, now), out.Window(record.Offset).LengthMs
	entry, remembered := s.remembered(t, record.Offset, horizons)
	if remembered && s.way.repeats(&t.reading, entry.Value, windowMs) {
		return s.takeRepeat(step, record, t, *entry, now)
	}
	late := t.timeMs >= 0 && now-t.timeMs > windowMs //rule:late-by-a-window
	if late && s.options.OnLate != Pass {
		out.Counts.Late++
		return s.late(step, record, t.timeMs, now)
	}
	if reason := out.Refuses(record); reason != "" {
		return s.refused(step, record, reason)
	}
	if late {
		out.Counts.Late++
	}
	if s.way.IsByIDAlone() && isStale(&out.Time, record, now, horizons.Passed) {
		out.Counts.Stale++
	}
	latestMs := s.way.latest(&t.reading, entry.Value)
	s.store.Add(store.Entry{Digest: s.digests[t.at], Offset: record.Offset, Clock: now, Value: s.way.value(&t.reading, latestMs)})
	// Only emitted records move the clock, so the output alone can rebuild it. Renewals are the exception.
	out.Tick(now)
	s.note = appendLatest(s.note[:0], &t.reading, latestMs)
	out.Emit(record, out.Clock, s.note)
	return nil
}

func (s *byID) takeRepeat(step *step, record *stream.Record, t *taken, entry store.Entry, now int64) *offsets.Stop {
	out := step.out
	if s.way.IsByIDAlone() && isTombstone(record) {
		out.Counts.Tombstones++
	}
	if t.lacksField {
		out.Counts.Lacking++
	}
	// Recovery passes over a refused record, so that must change nothing.
	if s.way.Renew && (!s.options.Observe || out.Refuses(record) == "") {
		entry.Clock, entry.Value = max(entry.Clock, now), s.way.renewed(&t.reading, entry.Value, out.Window(record.Offset).LengthMs)
		s.store.Add(entry) //rule:repeat-renews
		out.Tick(now)      //rule:renewal-moves-clock
	}
	return s.duplicate(step, record, entry.Offset) //rule:duplicates-keep-clock
}

func (s *byID) takeBad(step *step, record *stream.Record, t *taken) *offsets.Stop {
	out, bad := step.out, badRecord{why: t.unusable, timeMs: record.TimestampMs, hasID: t.at != none}
	if s.way.Time != nil {
		bad.timeMs = stream.NoTimestamp
	}
	sent := out.Counts.Out
	stop := s.withoutID(step, record, bad)
	if stop == nil && s.way.IsByIDAlone() && isTombstone(record) {
		out.Counts.Tombstones++
	}
	if s.way.Changed != nil && out.Counts.Out > sent {
		if bad.hasID {
			s.store.Add(store.Entry{Digest: s.digests[t.at], Offset: record.Offset, Clock: out.Clock}) //rule:bad-record-is-change
		} else {
			s.breakKey(record.Key, record.Offset, out.Clock)
		}
	}
	return stop
}

func (s *byID) breakKey(key []byte, offset, clock int64) {
	if len(key) > 0 {
		s.store.Add(store.Entry{Digest: s.way.breakOf(key), Offset: offset, Clock: clock})
		s.store.Add(store.Entry{Digest: s.way.breakOf(nil), Offset: offset, Clock: clock})
	}
}

func (s *byID) Remember(record *stream.Record, header *offsets.Provenance) error {
	observed := bytes.HasPrefix(header.Note, duplicateNote) || hasNote(header, lateNote) //rule:observed-not-remembered
	noSchema := bytes.HasPrefix(header.Note, unknownSchemaNote)
	// Another rule's duplicate may be a change under this one, which the sinks have then had.
	inherited := header.Hash == ""
	void := s.way.Changed != nil && (noSchema || observed && inherited) //rule:observed-may-be-change
	if (observed || noSchema) && !void {
		return nil
	}
	var r reading
	hasID, err := s.read(record, &r)
	if err != nil && (!noSchema || !field.IsUnusable(err)) {
		if err := cannotRemember(record, err); err != nil {
			return err
		}
	}
	entry := store.Entry{Digest: store.Sum(s.id.Bytes), Offset: header.Offset, Clock: header.Clock}
	switch {
	case err == nil && !void && inherited:
		return s.inherit(entry, &r)
	case err == nil && !void:
		entry.Value = s.way.value(&r, notedLatest(header.Note, &r)) //rule:remember-value
		s.store.Add(entry)
	case s.way.Changed != nil: //rule:remember-bad-change
		if hasID {
			s.store.Add(entry)
		}
		if !hasID || noSchema && s.id.Registry { // It may have had no id then.
			s.breakKey(record.Key, header.Offset, header.Clock)
		}
	}
	return nil
}

// inherit remembers a record that may have passed under another rule. Its note may be about another
// time field, and its version below an earlier one.
func (s *byID) inherit(entry store.Entry, r *reading) error {
	if entry.Value = s.way.value(r, r.timeMs); s.way.Newer != nil { //rule:inherit-highest
		var known [1]store.Entry
		if err := s.store.Lookup([]store.Digest{entry.Digest}, known[:]); err != nil {
			return err
		} else if known[0].Offset != store.NotFound {
			entry.Value = s.way.Merge(known[0].Value, entry.Value)
		}
	}
	s.store.Add(entry)
	return nil
}

// hasNote reports whether a header's first note is this one.
func hasNote(header *offsets.Provenance, note []byte) bool {
	first, _, _ := bytes.Cut(header.Note, []byte(";"))
	return bytes.Equal(first, note)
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
