package verify

import (
	"bytes"
	"context"
	"errors"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// outputReader takes note of each record of one output partition.
type outputReader struct {
	*audit
	life *life
	// header is that of the current record.
	header offsets.Provenance
	// furthest has, for each input partition, the copy of its highest offset so far.
	furthest map[int32]struct{ source, at int64 }
	// offset and clock are the highest in the headers so far.
	offset, clock int64
	// lastRead is the offset of the latest record, whoever wrote it.
	lastRead int64
}

// readOutput reads past the mark, to the topic's end: whatever lies there must
// not come from input that the mark has passed.
func (a *audit) readOutput(ctx context.Context, l *life) error {
	config, err := a.Cluster.Config(ctx, a.Spec.Output)
	if err != nil {
		return err
	}
	if config.Compacted() {
		return errors.New("the output is compacted, so a lost record cannot be told from a removed one; give it cleanup.policy=delete")
	}
	if a.comparesTimestamps = config["message.timestamp.type"] != "LogAppendTime"; !a.comparesTimestamps {
		a.gap(outputTopic, l.partition, l.output, whyAppendTime)
	}
	r := &outputReader{audit: a, life: l, furthest: map[int32]struct{ source, at int64 }{}, offset: -1, lastRead: none, clock: offsets.NoClock}
	if err := a.scan(ctx, stretch{topic: outputTopic, partition: l.partition, Range: l.earlier}, r.visitEarlier); err != nil {
		return err
	}
	if err := a.scan(ctx, stretch{outputTopic, l.partition, l.output, unsettled(l.output, l.Output, l.Sent)}, r.visit); err != nil {
		return err
	}
	if l.unreadable = isUnreadable(l.output, r.lastRead, l.Sent); l.unreadable {
		a.gap(outputTopic, l.partition, *l.Sent, whyUnreadable)
	}
	if !l.committed || l.unreadable {
		l.Input = max(r.offset+1, l.Origin.Input)
	}
	if l.Compacted > l.output.Start && l.holes.below == 0 {
		l.holes.below, l.holes.clock = l.Input, l.Clock
	}
	if l.firstClock > r.clock {
		l.firstClock = l.Clock
	}
	a.concedeWindows(a.stageInput(), l)
	a.lives = append(a.lives, l)
	return nil
}

func (r *outputReader) visit(record *stream.Record) error {
	l, header, at := r.life, &r.header, place{record.Offset, r.life.partition, outputTopic}
	r.lastRead = record.Offset
	by := l.takeHeader(record, header, r.Spec.Name)
	if by == thisPipeline && r.Router == nil && rulesOf(header.Note) == changelogRules {
		r.followsChanges = true
	}
	switch {
	case by == anotherPipeline:
		return r.otherPipeline(record, at)
	case by == anotherProducer:
		return r.foreign(record, at)
	case by == damagedHeader:
		r.faults.add(fault{at: at, cause: alteredProvenance})
		return nil
	case record.Offset < l.Replayable.Output, header.Hash != l.hash && l.recalled() && r.offset < 0:
		return r.inherit(record, at)
	case !l.wrote(header):
		return r.foreign(record, at)
	}
	from, ok := r.sourceOf(header, header.Note)
	source := r.sources[from.partition]
	switch {
	case !ok:
		r.faults.add(fault{at: at, cause: alteredProvenance})
	case source != nil && source.via != nil && !bytes.Contains(header.Note, source.via):
		return r.inherit(record, at)
	case source == nil || from.offset >= source.bounds.End:
		r.faults.add(fault{source: from, at: at, cause: noSource})
	default:
		return r.own(record, from, at)
	}
	return nil
}

func (r *outputReader) own(record *stream.Record, from, at place) error {
	l, header := r.life, &r.header
	w := written{source: from, at: at, print: r.fingerprint(record), clock: header.Clock, verdict: verdictOf(header.Note, outputTopic)}
	if r.offset < 0 {
		l.firstSource = from.offset
	}
	w.overtaker, r.offset = r.overtaker(from, at), max(r.offset, header.Offset)
	r.tick()
	if l.Compacted > l.output.Start && at.offset >= l.Compacted && l.holes.below == 0 {
		l.holes.below, l.holes.clock = header.Offset+1, r.clock
	}
	for len(l.windowClocks) < len(l.Windows) && l.Windows[len(l.windowClocks)].From <= header.Offset {
		l.windowClocks = append(l.windowClocks, r.clock)
	}
	if l.committed && header.Offset >= l.Input && at.offset >= l.Output {
		return nil // A later commit, perhaps under another window.
	}
	var err error
	if w.verdict == passed {
		err = r.pass(record, &w)
	}
	r.copies.add(w)
	return err
}

// pass adds the events of a record that passed, and completes its copy.
func (r *outputReader) pass(record *stream.Record, w *written) (err error) {
	l, header := r.life, &r.header
	reason, doubted := doubtOf(header.Note)
	if w.rules, w.doubted = rulesOf(header.Note), doubted; doubted {
		r.concedeRecord(w.at, passedInDoubt(reason))
		w.missesTruncate = reason == stage.MissingTruncate
	}
	isChange := w.rules == changelogRules || !r.isOrdinaryEvent(record)
	if isChange {
		l.notePass(header.Offset, w.rules)
	}
	now := exactly(header.Clock)
	e := event{
		role: emitted, order: r.order(header.Offset), source: w.source, at: w.at, rules: w.rules, doubted: doubted,
		now: now, horizon: l.horizon(header.Offset, now), windowMs: l.Window(header.Offset).LengthMs,
	}
	usable := hasPassedID(header.Note)
	if usable {
		usable, err = r.identify(record, &e)
	}
	if w.withoutID = !usable && w.rules == idRules; r.followsChanges && isChange && err == nil {
		return r.passChange(record, e, usable)
	}
	if usable {
		r.addIdentified(e)
	}
	return err
}

// passChange is pass for a changelog, whose rules tell changes apart by more than
// their id, and tombstones by none.
func (r *outputReader) passChange(record *stream.Record, e event, usable bool) (err error) {
	change := stage.Change{NoID: field.ErrUnknownSchema}
	if hasPassedID(r.header.Note) {
		if change, err = r.readChange(record, e.at); err != nil {
			return err
		}
	}
	s := r.stepOf(record, &change, e.source.offset)
	s.kind, s.at, s.rules, s.doubted, s.clock = passStep, e.at.offset, e.rules, e.doubted, e.horizon.high
	r.steps.add(s)
	if e.key == 0 {
		e.excuse = noKey
	}
	digest, shared := r.changeDigest(&change)
	if e.rules == changelogRules && (!shared || e.tombstone) {
		if hasOwnID(&change) {
			own := e
			own.digest = digest
			r.events.add(own)
		}
		// Its id still counts for whatever is judged by the id alone later.
		e.role = inherited
	}
	if usable {
		r.addIdentified(e)
	}
	return nil
}

// order says where an event lies among those of its id. Behind a first stage
// they may, wrongly, be on several partitions, and only clocks compare.
func (r *outputReader) order(offset int64) int64 {
	if r.Router != nil {
		return r.clock
	}
	return offset
}

func (r *outputReader) tick() {
	l := r.life
	r.clock, l.firstClock = max(r.clock, r.header.Clock), min(l.firstClock, max(r.clock, r.header.Clock))
	if !l.committed && l.FirstClock == offsets.NoClock {
		l.FirstClock = r.clock
	}
}

// overtaker returns the output offset of an earlier copy of a later input record, or none.
func (r *outputReader) overtaker(from, at place) int64 {
	if furthest := r.furthest[from.partition]; from.offset < furthest.source {
		return furthest.at
	}
	r.furthest[from.partition] = struct{ source, at int64 }{from.offset, at.offset}
	return none
}

// inherit takes the id of a record from before a change of rule or input as a
// fact, as the pipeline does.
func (r *outputReader) inherit(record *stream.Record, at place) error {
	r.tick()
	r.life.inherited, r.life.inheritedClock = true, r.clock
	r.doubt(at, whyEarlierRule)
	if !hasPassedID(r.header.Note) {
		return nil
	}
	return r.addEvent(record, event{role: inherited, order: r.order(-1), at: at, now: exactly(r.header.Clock)})
}

func (r *outputReader) foreign(record *stream.Record, at place) error {
	r.doubt(at, whyForeign)
	now := judgedAt(record.TimestampMs, exactly(r.clock), exactly(r.WallMs()))
	return r.addEvent(record, event{role: foreign, order: r.order(r.offset), at: at, now: now, horizon: r.life.horizon(max(r.offset, r.life.Origin.Input), now)})
}
