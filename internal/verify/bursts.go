package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file judges a debounce pipeline. Each input record must have been released once, or
// superseded by a later one of its id, or still be held. No topic says when a record was
// read, so the times of the releases are not judged.
//
// Behind a router, no topic says either in which order an id's records from several
// partitions were read. Any of them that was released may then have superseded the others.

var (
	lostLast           = newCause(Lost, "it is missing, it is no longer held, and no later record has its id")
	lostAsSuperseded   = newCause(Lost, "it is marked as superseded, but not by the next record of its id")
	releasedSuperseded = newCause(Repeated, "it was released although a later record of its id had been read")
)

const (
	whyStillHeld   = "they are still held"
	whyMayBeHeld   = "they may still be held, or wait in the intermediate topic"
	whyNotOurs     = "other producers or pipelines wrote them"
	whyCopiesGone  = "missing, but their copies may have been deleted or given up"
	whyBeforeFirst = "missing, but the group's offset was lost, so the pipeline may have begun after them"
)

// burstAudit is an audit of the debounce stage.
type burstAudit struct {
	*audit
	sent  *sorter[burstCopy]
	links *sorter[link]
	// Copies of a source's records below copiesGoneBelow may have been deleted.
	copiesGoneBelow map[shard]int64
	// ranges has the extent of each source.
	ranges map[shard]*extent
}

// extent is how far the pipeline has got in a source.
type extent struct {
	// heldFrom is the first offset that may be held, and end that up to which the input is read.
	heldFrom, end int64
	// beganBy is an offset at or before which the pipeline has surely begun.
	beganBy int64
}

// link is a record among those of its id.
type link struct {
	digest store.Digest
	// witness marks a second link for a record that was released or may be held. These come first.
	witness    bool
	ending     ending
	source, at place
	position   int64
}

func linkLess(a, b *link) bool {
	switch {
	case a.digest != b.digest:
		return cmp.Or(cmp.Compare(a.digest.Hi, b.digest.Hi), cmp.Compare(a.digest.Lo, b.digest.Lo)) < 0
	case a.witness != b.witness:
		return a.witness
	}
	return a.source.compare(b.source) < 0
}

func (a *audit) judgeBursts(ctx context.Context, partitions []int32, memoryBytes int64) error {
	j := &burstAudit{
		audit: a, sent: newSorter(memoryBytes/20*9, burstCopyLess), links: newSorter(memoryBytes/2, linkLess),
		copiesGoneBelow: map[shard]int64{}, ranges: map[shard]*extent{},
	}
	defer j.sent.close()
	defer j.links.close()
	gather := j.gatherDirect
	if a.isRouted() {
		gather = j.gatherRouted
	}
	if err := gather(ctx, partitions); err != nil {
		return err
	}
	copies := j.sent.sorted(ctx)
	for _, from := range slices.SortedFunc(maps.Keys(a.sources), func(x, y shard) int { return x.at(0).compare(y.at(0)) }) {
		if err := j.pair(ctx, a.sources[from], copies); err != nil {
			return err
		}
	}
	return cmp.Or(j.sent.failure(), j.judgeLinks(ctx), a.failure())
}

// gatherDirect reads the mark and the destinations of one partition.
func (j *burstAudit) gatherDirect(ctx context.Context, partitions []int32) error {
	g, err := j.readGeneration(ctx, partitions[0])
	if err != nil {
		return err
	}
	s, err := j.addSource(ctx, shard{partitions[0], inputTopic}, g)
	if err != nil {
		return err
	}
	if j.ranges[s.shard] = new(extent); g == nil {
		j.gap(inputTopic, s.Partition, s.bounds, whyNotStarted)
		return nil
	}
	if err := j.readDestinations(ctx, g); err != nil {
		return err
	}
	if s.bounds, err = j.bounds(ctx, inputTopic, s.Partition); err != nil {
		return err
	}
	j.plan(s, g, g.Input, whyAhead)
	j.ranges[s.shard].heldFrom, j.ranges[s.shard].end = g.Holding.From, s.Judged.End
	return nil
}

// gatherRouted reads in the order of pairRepartitioned.
func (j *burstAudit) gatherRouted(ctx context.Context, partitions []int32) error {
	routers := routerMarks{}
	for i, router := range j.Routers {
		if err := j.readRouter(ctx, router, j.inputs[i], routers); err != nil {
			return err
		}
	}
	// excludeHeld moves each router's position back to the first of its records that may be held.
	excludeHeld := func(partition int32, g *generation) error {
		if g != nil {
			g = new(*g)
			g.Input = g.Holding.From
		}
		return j.excludeWaiting(ctx, routers, partition, g)
	}
	var generations []*generation
	for _, partition := range partitions {
		g, err := j.readGeneration(ctx, partition)
		if err == nil && (g == nil || g.committed) {
			err = excludeHeld(partition, g)
		}
		if err != nil {
			return err
		}
		if g != nil {
			generations = append(generations, g)
		}
	}
	for from, router := range routers {
		s, err := j.addSource(ctx, from, router)
		if err != nil {
			return err
		}
		if j.ranges[from] = new(extent); router != nil {
			s.via, s.rebasedMs = fmt.Appendf(nil, "via=%x;", repartition.RouteEpoch(&router.Mark)), router.Rebased
		}
	}
	for _, g := range generations {
		err := j.readDestinations(ctx, g)
		if err == nil && (!g.committed || g.unreadable) {
			err = excludeHeld(g.partition, g)
		}
		if err != nil {
			return err
		}
	}
	return j.planRouted(ctx, routers)
}

// planRouted reads each source to its end, since a record that is not judged may have superseded one that is.
func (j *burstAudit) planRouted(ctx context.Context, routers routerMarks) (err error) {
	for _, from := range routers.inOrder() {
		s, router := j.sources[from], routers[from]
		if s.bounds, err = j.bounds(ctx, s.topic, s.Partition); err != nil {
			return err
		}
		if router == nil {
			j.gap(s.topic, s.Partition, s.bounds, whyNoRouter)
			s.Judged = offsets.Range{Start: s.bounds.Start, End: s.bounds.Start}
		} else {
			j.plan(s, router, router.Input, whyMayBeHeld)
		}
		j.ranges[from].heldFrom, j.ranges[from].end = s.Judged.End, s.bounds.End
		if s.unnamedBelow > 0 {
			j.copiesGoneBelow[from] = max(j.copiesGoneBelow[from], s.unnamedBelow)
		}
	}
	return nil
}

// plan sets the judged range of a source, which reader has read.
func (j *burstAudit) plan(s *source, reader *generation, end int64, whyNoFurther string) {
	start := reader.Origin.Input
	if reader.Rebased != 0 || reader.resolved(offsets.RuleChanged) || !reader.resolutionsComplete() {
		start = max(start, reader.Replayable.Input)
	}
	j.gap(s.topic, s.Partition, offsets.Range{Start: s.bounds.Start, End: reader.Origin.Input}, whyBeforeOrigin)
	j.gap(s.topic, s.Partition, offsets.Range{Start: max(reader.Origin.Input, s.bounds.Start), End: start}, whyEarlierRule)
	j.gap(s.topic, s.Partition, offsets.Range{Start: max(end, start, s.bounds.Start), End: s.bounds.End}, whyNoFurther)
	j.narrow(s, offsets.Range{Start: start, End: max(end, start)})
	if j.planSkips(s, reader); reader.markWasLost() {
		j.ranges[s.shard].beganBy = math.MaxInt64
	}
}

// pair walks a source's records and the sorted copies side by side.
func (j *burstAudit) pair(ctx context.Context, s *source, copies *merger[burstCopy]) error {
	within := j.ranges[s.shard]
	// take returns the first copy of the next source below an offset, and reports any further ones.
	take := func(below int64) (first burstCopy, ok bool) {
		if next := copies.peek(); next == nil || next.source.shard() != s.shard || next.source.offset >= below {
			return first, false
		}
		first = *copies.peek()
		for copies.pop(); copies.peek() != nil && copies.peek().source == first.source; copies.pop() {
			if again := copies.peek(); !again.old {
				j.faults.add(fault{source: again.source, at: again.at, other: first.at, cause: copiedTwice})
			}
		}
		within.beganBy = min(within.beganBy, first.source.offset)
		return first, true
	}
	skipUnpaired := func(below int64) {
		for c, ok := take(below); ok; c, ok = take(below) {
			if offset := c.source.offset; !c.old && (offset >= s.bounds.End || s.Judged.Start <= offset && offset < within.end && !s.compacted) {
				j.faults.add(fault{source: c.source, at: c.at, cause: noSource})
			}
		}
	}
	left := scanRange{topic: s.topic, partition: s.Partition, Range: offsets.Range{Start: s.Judged.Start, End: within.end}, optional: within.end - s.Judged.End}
	err := j.scan(ctx, left, func(record *stream.Record) error {
		skipUnpaired(record.Offset)
		c, _ := take(record.Offset + 1)
		if c.source = s.at(record.Offset); c.ending == unsent && slices.ContainsFunc(s.skipped, func(r offsets.Range) bool { return r.Start <= record.Offset && record.Offset < r.End }) {
			return nil
		}
		return j.judgeRecord(s, record, &c)
	})
	within.end = min(within.end, s.Judged.End) // An open transaction may have cut the rest short.
	skipUnpaired(math.MaxInt64)
	return err
}

// judgeRecord compares a record with its copy, counts it, and links it to the others of its id.
func (j *burstAudit) judgeRecord(s *source, record *stream.Record, c *burstCopy) error {
	noID := j.Spec.IDs.Identify(record, &j.id)
	onArrival := c.ending == sentOnArrival || c.ending == schemaUnknown
	switch {
	case noID != nil && !field.IsUnusable(noID):
		return fmt.Errorf("taking the id of %v: %w", j.locate(c.source), noID)
	case errors.Is(noID, field.ErrUnknownSchema) && !onArrival:
		return setting.SchemaRegistry.Errorf("the id of %v is needed, but %w; check the registry's address, or restore the schema", j.locate(c.source), noID)
	}
	if cause, differs := j.difference(j.fingerprint(record), &c.written); c.ending != unsent && differs && !c.old {
		j.faults.add(fault{source: c.source, at: c.at, cause: cause})
	}
	judged := record.Offset < s.Judged.End
	if judged {
		count(&s.Tally, c, noID == nil)
	}
	switch {
	case noID == nil && !onArrival:
		l := link{digest: store.Sum(j.id.Bytes), ending: c.ending, source: c.source, at: c.at, position: c.position}
		if c.old && c.ending == superseded {
			l.ending = unsent
		}
		if j.links.add(l); j.isRouted() && (c.ending == endedBurst || !judged) {
			l.witness = true
			j.links.add(l)
		}
	case noID == nil && c.ending == sentOnArrival && c.deadLetter && !c.old:
		j.faults.add(fault{source: c.source, at: c.at, cause: lostAsBad})
	case noID != nil && c.ending == superseded && !c.old:
		j.faults.add(fault{source: c.source, at: c.at, cause: lostAsSuperseded})
	case c.ending == unsent && judged:
		j.missing(c.source, lostWithoutID)
	}
	return nil
}

// count takes a record with an id and no copy for superseded, until judgeLast finds that it is held.
func count(t *Tally, c *burstCopy, hasID bool) {
	switch t.Records++; {
	case c.deadLetter:
		t.DeadLetters++
	case c.ending == superseded && c.at.topic == outputTopic:
		t.Duplicates, t.Observed = t.Duplicates+1, t.Observed+1
	case c.ending == superseded, c.ending == unsent && hasID:
		t.Duplicates++
	case c.ending == endedBurst:
		t.Passed++
	case c.ending != unsent:
		t.Passed, t.WithoutID = t.Passed+1, t.WithoutID+1
	}
}

func (j *burstAudit) missing(at place, why cause) {
	switch from := at.shard(); {
	case at.offset < j.copiesGoneBelow[from]:
		j.cannotJudge(at, whyCopiesGone)
	case at.offset < j.sources[from].skipsUnknownBelow:
		j.cannotJudge(at, whyMaybeSkipped)
	case at.offset < j.ranges[from].beganBy:
		j.cannotJudge(at, whyBeforeFirst)
	default:
		j.faults.add(fault{source: at, cause: why})
	}
}

// judgeLinks compares each record with the next of its id and source.
func (j *burstAudit) judgeLinks(ctx context.Context) error {
	var digest store.Digest
	// previous has no source before an id's first record. output is the latest of their copies there.
	var previous link
	var output place
	witnesses := map[shard]bool{}
	endSource := func() {
		if previous.source.topic != 0 {
			j.judgeLast(&previous, witnesses)
		}
		previous, output = link{}, place{}
	}
	err := j.links.each(ctx, func(l *link) {
		if l.digest != digest {
			endSource()
			clear(witnesses)
		}
		if digest = l.digest; l.witness {
			witnesses[l.source.shard()] = true
			return
		}
		if l.source.shard() != previous.source.shard() {
			endSource()
		} else if !j.isRouted() {
			j.judgeSuccession(&previous, l.source)
		}
		if previous = *l; l.at.topic == outputTopic {
			if output.topic != 0 && l.at.compare(output) < 0 {
				j.faults.add(fault{source: l.source, at: output, other: l.at, cause: overtaken})
			}
			output = l.at
		}
	})
	endSource()
	return err
}

func (j *burstAudit) judgeSuccession(l *link, next place) {
	switch {
	case l.ending == superseded && l.position != next.offset:
		j.faults.add(fault{source: l.source, at: l.at, other: next, cause: lostAsSuperseded})
	case l.ending == endedBurst && l.position >= next.offset:
		j.faults.add(fault{source: l.source, at: l.at, other: next, cause: releasedSuperseded})
	}
}

// judgeLast takes the last record of an id in one source.
func (j *burstAudit) judgeLast(l *link, witnesses map[shard]bool) {
	from := l.source.shard()
	s, elsewhere := j.sources[from], len(witnesses) > 1 || len(witnesses) == 1 && !witnesses[from]
	switch {
	case l.ending == endedBurst || elsewhere || l.source.offset >= s.Judged.End:
	case l.ending == superseded && (j.isRouted() || l.position < s.Judged.End) && !j.mayHideSuccessor():
		j.faults.add(fault{source: l.source, at: l.at, cause: lostAsSuperseded})
	case l.ending == superseded:
	case l.source.offset >= j.ranges[from].heldFrom:
		s.Records, s.Duplicates = s.Records-1, s.Duplicates-1
		j.cannotJudge(l.source, whyStillHeld)
	case j.mayHideSuccessor():
		j.cannotJudge(l.source, whyWinnerGone)
	default:
		j.missing(l.source, lostLast)
	}
}

// mayHideSuccessor reports whether a record may have been superseded from another partition,
// by one of which the input or the copy is gone.
func (j *burstAudit) mayHideSuccessor() bool {
	if !j.isRouted() || len(j.sources) == 1 {
		return false
	}
	for from, s := range j.sources {
		if s.bounds.Start > 0 || s.compacted || j.copiesGoneBelow[from] > 0 {
			return true
		}
	}
	return false
}
