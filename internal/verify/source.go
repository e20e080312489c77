package verify

import (
	"context"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// source is one input partition, while its records are paired with their copies.
type source struct {
	Tally
	shard
	bounds    offsets.Range
	compacted bool
	// via appears in the note of each output record that the router's current generation
	// has routed. rebasedMs is when the router's input offsets last started afresh.
	via       []byte
	rebasedMs int64
	// Copies of the records below unnamedBelow may be those that do not show which input they are from.
	unnamedBelow int64
	// skipped is input that an operator gave up.
	skipped []offsets.Range
	// A missing record below these offsets may have been, in turn: skipped, a dead letter
	// that is now deleted, or refused by the output.
	skipsUnknownBelow, deadLettersDeletedBelow, refusalsBelow int64
	// Compaction may have removed copies of the records below holesBelow.
	holesBelow int64
}

// judge has the rules that differ between a direct and a repartitioned pipeline.
// Its methods are called in input order.
type judge interface {
	// copied is called for each source's first copy, after missing if that is
	// called. The record is nil if the input no longer has it.
	copied(record *stream.Record, w *written)
	// missing returns the event of a record that has not passed.
	missing(record *stream.Record) event
	// dropped is called with that event if the record is taken for a duplicate.
	dropped(e *event)
	// mayBeDeleted says whether such a record may have passed all the same.
	mayBeDeleted() bool
}

// addSource adds an input partition. reader is the generation that has read it, or nil.
func (a *audit) addSource(ctx context.Context, from shard, reader *generation) (*source, error) {
	config, err := a.Cluster.Config(ctx, a.topics[from.topic])
	if err != nil {
		return nil, err
	}
	s := &source{Tally: Tally{Partition: from.partition}, shard: from, compacted: config.Compacted()}
	if a.merges() {
		s.Topic = a.topics[from.topic]
	}
	a.sources[from] = s
	s.bounds, err = a.bounds(ctx, from.topic, from.partition)
	if reader != nil && reader.InputCompacted > s.bounds.Start {
		s.compacted = true
	}
	return s, err
}

// refreshStart catches up with retention, since reading the output takes time.
func (a *audit) refreshStart(ctx context.Context, s *source) error {
	bounds, err := a.bounds(ctx, s.topic, s.Partition)
	s.bounds.Start = bounds.Start
	return err
}

// narrow sets the judged range to the part of wanted that the input still has.
func (a *audit) narrow(s *source, wanted offsets.Range) {
	a.gap(s.topic, s.Partition, offsets.Range{Start: wanted.Start, End: min(s.bounds.Start, wanted.End)}, whyInputDeleted)
	s.Judged = offsets.Range{Start: min(max(wanted.Start, s.bounds.Start), wanted.End), End: min(wanted.End, s.bounds.End)}
	s.Judged.Start = min(s.Judged.Start, s.Judged.End)
	if s.compacted {
		a.gap(s.topic, s.Partition, s.Judged, whyCompacted)
	}
}

// planSkips finds the input that `dedup resolve` skipped.
func (a *audit) planSkips(s *source, g *generation) {
	if !g.resolutionsComplete() {
		s.skipsUnknownBelow = g.Replayable.Input
	}
	for _, resolution := range g.Resolved {
		switch cause := resolution.Cause; {
		case changesOffsets(cause):
			s.skipped, s.skipsUnknownBelow = nil, 0 // They were offsets of another log.
		case !resolution.Skipped.Empty():
			s.skipped, s.skipsUnknownBelow = append(s.skipped, resolution.Skipped), min(s.skipsUnknownBelow, resolution.Skipped.Start)
		}
	}
	for _, skipped := range s.skipped {
		a.gap(s.topic, s.Partition, skipped, whySkipped)
	}
}

// pairing walks one source's records and the sorted copies side by side.
type pairing struct {
	*audit
	*source
	judge  judge
	copies *merger[written]
	// removed has the offsets whose copies compaction may have removed.
	removed *merger[int64]
}

func (p *pairing) run(ctx context.Context) error {
	if err := p.scan(ctx, scanRange{topic: p.topic, partition: p.Partition, Range: p.Judged}, p.pair); err != nil {
		return err
	}
	p.skipUnpaired(math.MaxInt64)
	return nil
}

// take returns the first copy of the next input record below an offset. It reports
// any further copies of that record.
func (p *pairing) take(below int64) (first written, ok bool) {
	next := p.copies.peek()
	// Another pipeline's copy is no repeat if this pipeline made none.
	for ; next != nil && next.byOther && next.source.shard() == p.shard && next.source.offset < below; next = p.copies.peek() {
		p.copies.pop()
	}
	if next == nil || next.source.shard() != p.shard || next.source.offset >= below {
		return first, false
	}
	first = *next
	for p.copies.pop(); p.copies.peek() != nil && p.copies.peek().source == first.source; p.copies.pop() {
		switch again := p.copies.peek(); {
		case again.byOther:
			p.compareOther(&first, again)
		case again.old:
		case again.isReport() && !first.isReport():
			p.cannotJudge(again.at, whyOverruled)
		default:
			p.faults.add(fault{first.source, again.at, first.at, copiedTwice})
		}
	}
	if first.overtaker >= 0 {
		p.faults.add(fault{first.source, first.at, place{first.overtaker, first.at.partition, outputTopic}, overtaken})
	}
	return first, true
}

// compareOther reports a copy that another pipeline has made of the same record.
func (p *pairing) compareOther(own, other *written) {
	if _, differs := p.difference(other.print, own); differs || own.at.topic != outputTopic {
		return
	}
	earlier, later := own.at, other.at
	if later.compare(earlier) < 0 {
		earlier, later = later, earlier
	}
	p.faults.add(fault{own.source, later, earlier, copiedByOther})
}

// skipUnpaired handles the copies below an offset that no input record was paired with.
func (p *pairing) skipUnpaired(below int64) {
	for w, ok := p.take(below); ok; w, ok = p.take(below) {
		if w.old {
			continue
		}
		if offset := w.source.offset; !p.compacted && offset >= p.Judged.Start && offset < p.Judged.End {
			p.faults.add(fault{source: w.source, at: w.at, cause: noSource})
		} else {
			p.judge.copied(nil, &w)
		}
	}
}

func (p *pairing) pair(record *stream.Record) error {
	p.skipUnpaired(record.Offset)
	if p.changes != nil {
		if err := p.changes.advance(record); err != nil {
			return err
		}
	}
	w, copied := p.take(record.Offset + 1)
	copied = copied && (!w.old || w.verdict != lateDrop && w.verdict != lateLetter) // It was late by another clock.
	var change cause
	var changed bool
	if copied {
		change, changed = p.difference(p.fingerprint(record), &w)
		copied = !changed || !w.old
	}
	if !copied {
		if slices.ContainsFunc(p.skipped, func(r offsets.Range) bool { return r.Start <= record.Offset && record.Offset < r.End }) {
			return nil
		}
		p.Records++
		return p.uncopied(record)
	}
	p.Records++
	if changed {
		p.faults.add(fault{source: w.source, at: w.at, cause: change})
	}
	err := p.checkVerdict(record, &w, changed)
	if !w.old {
		p.judge.copied(record, &w)
	}
	return err
}

func (p *pairing) checkVerdict(record *stream.Record, w *written, changed bool) error {
	if w.verdict == passed {
		p.Passed++
		if w.withoutID {
			p.WithoutID++
		}
		if w.doubted {
			p.Doubts++
		}
		if w.late {
			p.passedLate(w)
		}
		if p.changes != nil {
			p.changes.passed(w)
		}
		if !changed {
			return nil
		}
		// The copy may have another id, which must not make this one's duplicates look lost.
		e := p.judge.missing(record)
		e.role, e.order = perhapsJudged, min(e.order, math.MaxInt64-1)
		return p.addEvent(record, e)
	}
	if w.verdict == lateDrop || w.verdict == lateLetter {
		e := p.judge.missing(record)
		usable, err := p.identify(record, &e)
		p.checkLate(e, usable, w)
		return err
	}
	if w.verdict != duplicate {
		p.DeadLetters++
		return p.checkDeadLetter(record, w)
	}
	if p.Duplicates++; w.at.topic == outputTopic {
		p.Observed++
	}
	e := p.judge.missing(record)
	e.at, e.oldReport = w.at, w.old
	usable, err := p.identifyDrop(record, &e)
	if usable {
		p.addDrop(e)
	} else if err == nil {
		p.faults.add(fault{source: w.source, at: w.at, cause: lostAsDuplicate})
	}
	return err
}

// checkDeadLetter checks that there was a reason for a dead letter.
func (p *pairing) checkDeadLetter(record *stream.Record, w *written) error {
	if w.verdict == refused && w.old {
		return p.addSetAside(record)
	} else if w.verdict == refused {
		return nil
	}
	usable, err := p.identify(record, &event{source: w.source})
	switch {
	case lacksSchema(err):
		return nil
	case !usable, p.formerOnly, w.verdict == unexplained && p.id.Widened:
	case w.verdict == unexplained && p.id.Registry:
		p.cannotJudge(w.at, whyMaybeUnknown)
	default:
		p.faults.add(fault{source: w.source, at: w.at, cause: lostAsBad})
	}
	return err
}

// addSetAside is for a record that has not passed, but may have been a duplicate.
func (p *pairing) addSetAside(record *stream.Record) error {
	if !p.ways.Renew {
		return nil
	}
	e := p.judge.missing(record)
	usable, err := p.identify(record, &e)
	if e.role = setAside; usable {
		p.events.add(e)
	}
	if lacksSchema(err) {
		return nil
	}
	return err
}

// uncopied judges a record that no destination holds.
func (p *pairing) uncopied(record *stream.Record) error {
	e := p.judge.missing(record)
	usable, err := p.identifyDrop(record, &e)
	switch offset := record.Offset; {
	case err != nil:
		return err
	case p.mayBeRemoved(offset):
		err = p.addRemovable(record, e, usable)
	case offset < p.skipsUnknownBelow:
		p.cannotJudge(e.source, whyMaybeSkipped)
		err = p.addSetAside(record)
	case offset < p.deadLettersDeletedBelow && (!usable || offset < p.refusalsBelow || p.id.Widened && e.rules != changelogRules):
		p.cannotJudge(e.source, whySideDeleted)
		err = p.addSetAside(record)
	case usable:
		p.Duplicates++
		p.addDrop(e)
		return nil
	case p.judge.mayBeDeleted():
		p.cannotJudge(e.source, whyOutputDeleted)
	default:
		p.faults.add(fault{source: e.source, cause: lostWithoutID})
		p.addBad(record, e)
	}
	if p.changes != nil {
		p.changes.dropped(eitherRules)
	}
	return err
}

// addRemovable is for a record that may have passed, and been removed by compaction.
func (p *pairing) addRemovable(record *stream.Record, e event, usable bool) error {
	mayBeSetAside := record.Offset < p.skipsUnknownBelow || record.Offset < min(p.deadLettersDeletedBelow, p.refusalsBelow)
	if usable && !mayBeSetAside && !p.followsChanges && p.id.Role == field.Plain && len(p.id.Former) == 0 && !p.formerOnly {
		e.role = removable
		p.addIdentified(e)
		return nil
	}
	p.cannotJudge(e.source, whyMaybeCompacted)
	e.role, e.rules, e.unsure = perhapsJudged, idRules, true
	return p.addEvent(record, e)
}

// identifyDrop is identify for a record that did not pass. It uses the rules that were in force then.
func (p *pairing) identifyDrop(record *stream.Record, e *event) (usable bool, err error) {
	usable, err = p.identify(record, e)
	if p.changes == nil || p.changes.ordinary || err != nil {
		return usable, err
	}
	change := &p.changes.change
	isTombstone := change.NoID == nil && change.Role == field.Tombstone
	switch e.rules = p.changes.generation.rulesAt(record.Offset); {
	case e.rules == changelogRules:
		e.digest, _ = p.changeDigest(change)
		e.tombstone = isTombstone
		return change.NoID == nil, nil
	case e.rules == eitherRules && isTombstone && !usable:
		e.tombstone = true // It has a history of its own, in which nothing passes.
		e.digest = digest{Digest: change.ID}
		return true, nil
	}
	return usable, nil
}

func (p *pairing) addDrop(e event) {
	switch p.judge.dropped(&e); {
	case e.rules != changelogRules:
		if p.addIdentified(e); p.formerOnly {
			p.acceptRecord(e.source, droppedByFormerID)
		}
	case !e.tombstone:
		p.events.add(e)
	}
	if p.changes != nil {
		p.changes.dropped(e.rules)
	}
}
