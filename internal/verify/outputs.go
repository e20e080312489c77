package verify

import (
	"bytes"
	"context"
	"math"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// outputReader takes note of each record of one output partition.
type outputReader struct {
	*audit
	generation *generation
	// header is that of the current record.
	header offsets.Provenance
	// furthest has, for each input partition, the copy of its highest offset so far.
	furthest map[shard]struct{ source, at int64 }
	// offset and clock are the highest in the headers so far.
	offset, clock int64
	// lastRead is the offset of the latest record, whoever wrote it.
	lastRead int64
}

// readDestinations reads the output and then the side topics. It reads past the mark: a
// record there is a fault if it comes from input that the mark has already passed.
func (a *audit) readDestinations(ctx context.Context, g *generation) error {
	if a.comparesTimestamps = g.settings["message.timestamp.type"] != "LogAppendTime"; !a.comparesTimestamps {
		a.gap(outputTopic, g.partition, g.output, whyAppendTime)
	}
	r := &outputReader{audit: a, generation: g, furthest: map[shard]struct{ source, at int64 }{}, offset: -1, lastRead: none, clock: offsets.NoClock}
	if err := a.scan(ctx, scanRange{topic: outputTopic, partition: g.partition, Range: g.earlier}, r.readEarlierRecord); err != nil {
		return err
	}
	if err := a.scan(ctx, scanRange{outputTopic, g.partition, g.output, mayBeHeldBack(g.output, g.Output, g.Sent)}, r.readRecord); err != nil {
		return err
	}
	if g.unreadable = isUnreadable(g.output, r.lastRead, g.Sent); g.unreadable {
		a.gap(outputTopic, g.partition, *g.Sent, whyUnreadable)
	}
	if !g.committed || g.unreadable {
		g.Input = max(r.offset+1, g.Origin.Input)
	}
	if err := r.readLaterKeys(ctx); err != nil {
		return err
	}
	if g.hasHoles() && g.holes.below == 0 {
		g.holes.below, g.holes.clock = g.Input, g.Clock
	}
	if g.firstClock > r.clock {
		g.firstClock = g.Clock
	}
	a.listWindowLosses(a.stageInput(), g)
	a.generations = append(a.generations, g)
	return a.readSides(ctx, g)
}

func (r *outputReader) readRecord(record *stream.Record) error {
	g, header, at := r.generation, &r.header, place{record.Offset, r.generation.partition, outputTopic}
	r.lastRead = record.Offset
	by := g.takeHeader(record, header, r.Spec.Name)
	if by == thisPipeline && !r.isRouted() && rulesOf(header.Note) == changelogRules {
		r.followsChanges = true
	}
	if by == thisPipeline && g.wrote(header) && record.Offset >= g.Replayable.Output {
		r.noteKey(record, header.Offset)
	} else if by != thisPipeline || r.offset >= 0 {
		r.noteKey(record, math.MaxInt64) // Copies before it may be gone, so its place among them is not known.
	}
	switch {
	case by == anotherPipeline:
		return r.otherPipeline(record, at)
	case by == anotherProducer:
		return r.foreign(record, at)
	case by == damagedHeader:
		r.faults.add(fault{at: at, cause: alteredProvenance})
		return nil
	case record.Offset < g.Replayable.Output, header.Hash != g.hash && g.markWasLost() && r.offset < 0:
		return r.inherit(record, at, whyEarlierRule)
	case !g.wrote(header):
		return r.foreign(record, at)
	}
	from, ok := r.sourceOfOutput(header)
	source := r.sources[from.shard()]
	switch {
	case !ok:
		r.faults.add(fault{at: at, cause: alteredProvenance})
	case from.topic == 0:
		return r.inherit(record, at, whyOtherInput)
	case source != nil && source.via != nil && !bytes.Contains(header.Note, source.via):
		return r.inherit(record, at, whyEarlierRule)
	case source == nil || from.offset >= source.bounds.End:
		r.faults.add(fault{source: from, at: at, cause: noSource})
	default:
		return r.own(record, from, at)
	}
	return nil
}

func (r *outputReader) own(record *stream.Record, from, at place) error {
	g, header := r.generation, &r.header
	w := written{source: from, at: at, print: r.fingerprint(record), clock: header.Clock, verdict: verdictOf(header.Note, outputTopic)}
	if r.offset < 0 {
		g.firstSource = from.offset
	}
	w.overtaker, r.offset = r.overtaker(from, at), max(r.offset, header.Offset)
	r.tick()
	if g.hasHoles() && at.offset >= g.Compacted && g.holes.below == 0 {
		g.holes.below, g.holes.clock = header.Offset+1, r.clock
	}
	for len(g.windowClocks) < len(g.Windows) && g.Windows[len(g.windowClocks)].From <= header.Offset {
		g.windowClocks = append(g.windowClocks, r.clock)
	}
	if g.committed && header.Offset >= g.Input && at.offset >= g.Output {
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
	g, header := r.generation, &r.header
	reason, doubted := doubtOf(header.Note)
	if w.rules, w.doubted = rulesOf(header.Note), doubted; doubted {
		r.acceptRecord(w.at, passedInDoubt(reason))
		w.missesTruncate = reason == stage.MissingTruncate
	}
	isChange := w.rules == changelogRules || !r.isOrdinaryEvent(record)
	if isChange {
		g.notePass(header.Offset, w.rules)
	}
	e := event{
		role: emitted, order: r.order(header.Offset), source: w.source, at: w.at, rules: w.rules, doubted: doubted,
		now: exactly(header.Clock), notesLatest: notesLatest(header.Note), renewal: renewal{counts: g.isSettled(header.Offset)},
	}
	g.setWindow(&e, header.Offset)
	usable := hasPassedID(header.Note)
	if !usable {
		err = r.addUnreadable(record, e)
	} else if usable, err = r.identify(record, &e); !usable && err == nil {
		r.addBad(record, e)
	}
	w.late = usable && w.rules == idRules && r.late(&e) == yes
	if w.withoutID = !usable && w.rules == idRules; r.followsChanges && isChange && err == nil {
		return r.passChange(record, e, usable)
	}
	if usable {
		r.addIdentified(e)
	}
	return err
}

// passChange is pass for a changelog. Its rules tell changes apart by more than their
// id, and do not judge tombstones by id at all.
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

// order returns the sort key of an event among those of its id. In a repartitioned pipeline
// a fault can put them on several partitions, so only their clocks can be compared.
func (r *outputReader) order(offset int64) int64 {
	if r.isRouted() {
		return r.clock
	}
	return offset
}

func (r *outputReader) tick() {
	g := r.generation
	r.clock, g.firstClock = max(r.clock, r.header.Clock), min(g.firstClock, max(r.clock, r.header.Clock))
	if !g.committed && g.FirstClock == offsets.NoClock {
		g.FirstClock = r.clock
	}
}

// overtaker returns the output offset of an earlier copy of a later input record, or none.
func (r *outputReader) overtaker(from, at place) int64 {
	if furthest := r.furthest[from.shard()]; from.offset < furthest.source {
		return furthest.at
	}
	r.furthest[from.shard()] = struct{ source, at int64 }{from.offset, at.offset}
	return none
}

// inherit handles a record from before a change of id rule or input. Its id counts as
// passed, as it does for the pipeline, and the record is not judged.
func (r *outputReader) inherit(record *stream.Record, at place, why string) error {
	r.tick()
	r.generation.inherited, r.generation.inheritedClock = true, r.clock
	r.cannotJudge(at, why)
	e := event{role: inherited, order: r.order(-1), at: at, now: exactly(r.header.Clock), notesLatest: notesLatest(r.header.Note)}
	switch note := r.header.Note; {
	case hasPassedID(note):
		return r.addEvent(record, e)
	case verdictOf(note, outputTopic) == passed:
		return r.addUnreadable(record, e)
	}
	return nil
}

func notesLatest(note []byte) bool { return bytes.HasPrefix(note, []byte(stage.LatestNote)) }

func (r *outputReader) foreign(record *stream.Record, at place) error {
	r.cannotJudge(at, whyForeign)
	ownMs := record.TimestampMs
	if r.ways.Time != nil {
		ownMs = r.ownTime(record)
	}
	e := event{role: foreign, order: r.order(r.offset), at: at, now: judgedAt(ownMs, exactly(r.clock), exactly(r.WallMs()))}
	r.generation.setWindow(&e, max(r.offset, r.generation.Origin.Input))
	return r.addEvent(record, e)
}
