package dedup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var (
	changeNote = []byte(stage.ChangeNote)
	doubtNote  = []byte(stage.DoubtNote)
)

// changelog is the stage for records that are updates of their key. It carries out
// the verdicts of a judge, and keeps the facts that they rest on.
//
// The facts follow from the output alone. A record that passes only writes them,
// and reads none, so a rebuild that leaves out expired records gives the same ones.
type changelog struct {
	stage.HoldsNothing
	diverter
	judge
	reader changeReader

	changes []change
	digests []store.Digest
}

func newChangelog(rule *changeRule, options Options, known *store.Store) *changelog {
	return &changelog{
		diverter: diverter{options: options}, reader: changeReader{changeRule: rule},
		judge: judge{facts: facts{store: known, fetched: map[store.Digest]store.Entry{}}},
	}
}

func (s *changelog) Process(in *stage.Input, out *stage.Effects) error {
	if out.JustIdle() {
		s.changes, s.digests, s.reader = nil, nil, changeReader{changeRule: s.reader.changeRule}
		s.facts.found, s.facts.fetched = nil, map[store.Digest]store.Entry{}
	}
	if len(in.Records) == 0 {
		return nil
	}
	if err := s.lookUp(in.Records); err != nil {
		return err
	}
	s.trail, s.spread = parseTrail(out.Changes), in.Mark.Partitions > 1
	defer func() {
		out.Changes = s.trail.String() //rule:commit-trail
	}()
	step := &step{in, out}
	for i := range in.Records {
		record, c := &in.Records[i], &s.changes[i]
		s.trail.reach(record.Offset)
		stop := s.take(step, record, c)
		if s.facts.err != nil {
			return s.facts.err
		}
		if stop != nil {
			out.Next = record.Offset
			return stop
		}
		s.trail.add(c)
		out.Counts.In++
	}
	return nil
}

func (s *changelog) lookUp(records []stream.Record) error {
	s.changes, s.digests = s.changes[:0], s.digests[:0]
	for i := range records {
		c, err := s.reader.read(&records[i])
		if err != nil {
			return fmt.Errorf("taking the id of input offset %d: %w", records[i].Offset, err)
		}
		s.changes, s.digests = append(s.changes, c), appendNeeded(s.digests, &c)
	}
	s.facts.begin(s.digests)
	return s.facts.err
}

func (s *changelog) take(step *step, record *stream.Record, c *change) *offsets.Stop {
	if c.NoID != nil {
		return s.takeWithoutID(step, record, c)
	}
	if c.keyed() {
		step.out.Saw(c.ID, record.Offset)
	}
	now := judgedAt(record.TimestampMs, step.out.Clock, step.WallMs)
	s.facts.horizon = step.out.HorizonAt(record.Offset, now)
	// What is learned has reached the sinks from the input, duplicates and all. Input that
	// replaces lost output does not show whether its duplicates were forwarded. To assume so
	// may repeat a change, but to assume otherwise may leave a sink at an old one.
	applied := step.Replay //rule:replayed-applied
	s.observing = s.options.Observe || applied
	v := s.decide(c, isStale(&step.out.Time, record, now, s.facts.horizon))
	if v.original.found {
		sent := step.out.Counts.Out
		stop := s.duplicate(step, record, v.original.offset)
		if step.out.Counts.Out > sent || applied {
			s.observed(c.key, record.Offset, v.original.offset, step.out.Clock)
		}
		return stop
	}
	if reason := step.out.Refuses(record); reason != "" {
		return s.refused(step, record, reason)
	}
	step.out.Tick(now)
	s.passed(c, v, record.Offset, now)
	note := changeNote
	if v.doubted {
		s.note = append(append(s.note[:0], doubtNote...), v.reason.String()...)
		note = s.note
		step.out.Counts.Doubts[v.reason]++
	}
	step.out.Emit(record, step.out.Clock, note)
	return nil
}

func (s *changelog) takeWithoutID(step *step, record *stream.Record, c *change) *offsets.Stop {
	sent := step.out.Counts.Out
	stop := s.withoutID(step, record, badRecord{why: c.NoID, timeMs: record.TimestampMs, note: stage.DoubtNote + stage.NoID.String()})
	if step.out.Counts.Out > sent {
		s.passed(c, inDoubt(stage.NoID), record.Offset, step.out.Clock) //rule:no-id-is-doubt
		step.out.Counts.Doubts[stage.NoID]++
	}
	return stop
}

// known remembers what a pipeline without the changelog rules would, so that one
// can take the partition over.
func (s *changelog) known(c *change, offset, clock int64) {
	if s.reader.events == nil {
		s.facts.set(c.ID, offset, clock)
	}
	s.facts.set(c.ruleID, offset, clock)
	if c.Role == field.Delete {
		s.facts.set(c.deletion, offset, clock)
	}
}

// passed remembers a record that went to the output under the changelog rules.
func (s *changelog) passed(c *change, v verdict, offset, clock int64) {
	set := func(about subject, which fact, value int64) { s.facts.set(about.entry(which), value, clock) }
	if s.known(c, offset, clock); s.reader.events != nil {
		s.facts.set(c.ID, offset, clock)
	}
	if c.ruleID != (store.Digest{}) {
		set(subject(c.ruleID), judged, offset)
	}
	s.facts.set(c.place, offset, clock)
	set(c.key, lastRecord, offset)
	if c.Order > 0 {
		set(c.key, lastOrder, c.Order)
	}
	switch c.Role {
	case field.Plain:
	case field.Delete:
		set(c.key, lastDelete, offset)
	case field.Tombstone:
		set(c.key, lastTombstone, offset)
	case field.Truncate:
		set(wholePartition, lastTruncate, offset)
		set(wholePartition, truncateOrder, c.Order)
	}
	if v.doubted {
		if set(c.key, lastDoubt, offset); v.reason == stage.MissingTruncate {
			set(wholePartition, lastDoubt, offset)
		}
		set(wholePartition, anyDoubt, offset)
		set(wholePartition, headOrder, 0)
	} else if c.Order > 0 {
		set(wholePartition, headOrder, c.Order)
	}
}

// observed remembers a duplicate that was forwarded, since a sink has applied it.
func (s *changelog) observed(key subject, offset, original, clock int64) {
	s.facts.set(key.entry(lastObserved), offset, clock)
	s.facts.set(key.entry(observedOriginal), original, clock)
	s.facts.set(wholePartition.entry(anyObserved), offset, clock)
}

func (s *changelog) Remember(record *stream.Record, header *offsets.Provenance) (err error) {
	c := change{key: s.reader.keyOf(record)}
	if original, isDuplicate := header.DuplicateOf(); isDuplicate {
		s.observed(c.key, header.Offset, original, header.Clock)
		return nil
	}
	if !bytes.HasPrefix(header.Note, unknownSchemaNote) {
		if c, err = s.reader.read(record); err != nil || errors.Is(c.NoID, field.ErrUnknownSchema) {
			return cannotRemember(record, cmp.Or(err, c.NoID))
		}
	}
	if v, judged := verdictOf(header.Note); judged {
		s.passed(&c, v, header.Offset, header.Clock)
	} else {
		s.known(&c, header.Offset, header.Clock)
	}
	return nil
}

// verdictOf reads the note of a record that passed. It reports false for one that
// was judged by its id alone.
func verdictOf(note []byte) (v verdict, judged bool) {
	_, name, doubted := bytes.Cut(note, doubtNote)
	if !doubted {
		return v, bytes.HasPrefix(note, changeNote)
	}
	for reason := range stage.DoubtReasons {
		if string(name) == reason.String() {
			return inDoubt(reason), true //rule:remember-doubts
		}
	}
	// A reason from a later release is a doubt all the same.
	return inDoubt(stage.AfterDoubt), true
}
