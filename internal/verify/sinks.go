package verify

import (
	"context"
	"math"

	"example.com/kafka-dedup/internal/field"
)

// tombstoneReach is how many offsets before a tombstone its delete may lie.
const tombstoneReach = 16

// row compares two sinks at one key: one that applies the input, and one that
// applies the output. The history of ids has shown that each dropped record is a
// repeat; a row shows whether dropping it did harm.
//
// The sinks differ while a replay is on its way, since the output's has already got
// further. If it stands at an older change instead, the replay will never reach it.
type row struct {
	*audit
	source *source
	key    uint64
	// sink is the last record that passed, and previous the last of any kind.
	sink, previous change
	// link and doubted belong to the record in hand, if they have its offset.
	link, doubted step
	// These are the offsets of the last passes of their kinds. A shared one has the
	// position of the one before it.
	tombstoneAt, doubtAt, sharedAt int64
	// order is the last that the changelog rules have seen.
	order int64
	// differs is the dropped record at which the input's sink stands, unless the
	// sinks are equal.
	differs    int64
	difference difference
}

// change is a pass or a drop, with the earlier pass that it repeats.
type change struct {
	step
	repeats step
	// lone says that a tombstone passed straight after a change that was no delete.
	lone bool
}

type difference uint8

const (
	equal difference = iota
	// replaying may be a replay on its way.
	replaying
	// setBack is the output's sink at a change that may be older.
	setBack
	// undeleted is a dropped tombstone whose delete compaction may have removed.
	undeleted
)

var noStep = step{offset: none, original: none}

func (s *step) mayDelete() bool { return s.role == field.Delete || s.opaque }

// judgeRows goes through the history of each key.
func (c *changelog) judgeRows(ctx context.Context) error {
	r := c.newRow(0)
	err := c.steps.each(ctx, func(s *step) {
		if s.key != r.key {
			r.end()
			r = c.newRow(s.key)
		}
		r.take(s)
	})
	r.end()
	return err
}

func (c *changelog) newRow(key uint64) row {
	nothing := change{step: noStep, repeats: noStep}
	return row{audit: c.audit, source: c.source, key: key, sink: nothing, previous: nothing, link: noStep, doubted: noStep, tombstoneAt: none, doubtAt: none, sharedAt: none}
}

func (r *row) take(s *step) {
	now := change{step: *s, repeats: noStep}
	if r.link.offset == s.offset {
		now.repeats = r.link
	}
	switch {
	case s.kind == linkStep:
		r.link = *s
		return
	case s.kind == doubtStep:
		r.doubted = *s
		return
	case s.offset == r.previous.offset:
		return // A second copy has been reported as that.
	case s.kind == passStep:
		r.pass(&now)
	case s.role == field.Tombstone:
		r.dropTombstone(&now)
	case now.repeats.original != none:
		r.dropRepeat(&now)
	default:
		r.difference = equal // Its original is not known, or its loss has been reported.
	}
	r.previous = now
}

func (r *row) input(offset int64) place  { return place{offset, r.source.Partition, inputTopic} }
func (r *row) output(offset int64) place { return place{offset, r.source.Partition, outputTopic} }

// lose reports a dropped record, with the pass at which the output's sink stands.
func (r *row) lose(offset int64, why cause) {
	f := fault{source: r.input(offset), cause: why}
	if r.sink.offset != none {
		f.other = r.output(r.sink.at)
	}
	r.faults.add(f)
	r.difference = equal
}

func (r *row) pass(now *change) {
	if r.difference == setBack {
		r.lose(r.differs, lostHalfReplay)
	}
	if original, needless := r.isNeedless(now); needless {
		r.faults.add(fault{r.input(now.offset), r.output(now.at), r.output(original.at), passedWithoutCause})
	}
	if now.role == field.Tombstone {
		r.tombstoneAt, now.lone = now.offset, r.sink.offset != none && !r.sink.mayDelete()
	}
	if now.doubted {
		r.doubtAt = now.offset
	}
	if now.spot != 0 && now.spot == r.sink.spot {
		r.sharedAt = now.offset
	}
	if now.rules == changelogRules && now.order > 0 {
		r.order = now.order
	}
	r.sink, r.difference = *now, equal
}

// isNeedless reports whether a pass belongs to an ordinary replay, which nothing
// has put in doubt.
func (r *row) isNeedless(now *change) (original *step, needless bool) {
	if now.rules != changelogRules || r.source.Observed > 0 {
		return nil, false
	}
	if deleted := &r.previous; now.role == field.Tombstone {
		return &r.sink.step, deleted.kind == dropStep && deleted.rules == changelogRules && deleted.offset == now.offset-1 && deleted.mayDelete() &&
			deleted.repeats.original != none && deleted.repeats.clock > now.clock && r.tombstoneAt > deleted.repeats.original &&
			max(r.doubtAt, deleted.undoneAt, deleted.unjudgedAt) < deleted.repeats.original
	}
	// A repeat that claims to be new is found in the history of its id.
	passedAt := now.repeats.original
	if r.doubted.offset != now.offset || passedAt < r.source.Judged.Start || now.repeats.expired {
		return nil, false
	}
	caused := max(r.doubtAt, r.sharedAt, r.doubted.undoneAt) > passedAt || r.doubted.twinsFrom != math.MaxInt64 ||
		// A pipeline without these rules may have rebuilt the store since.
		now.repeats.rules == changelogRules && r.doubted.unjudgedAt > passedAt ||
		r.sink.offset != passedAt && (r.mayReturn(now) || now.order > r.order && r.order > 0)
	return &now.repeats, !caused
}

// mayReturn reports whether a repeat of an earlier record than the key's last may
// be a new change back to that value.
func (r *row) mayReturn(now *change) bool {
	return now.positionless || now.opaque && r.sink.role == field.Tombstone ||
		r.key != 0 && now.spot != 0 && now.spot == r.sink.spot && now.order == r.sink.order
}

func (r *row) dropRepeat(now *change) {
	passedAt := now.repeats.original
	moved := r.sink.offset != passedAt && r.sink.rules == changelogRules
	switch {
	case now.rules != changelogRules:
		r.difference = equal
	case passedAt >= now.twinsFrom || moved && r.mayReturn(now):
		r.lose(now.offset, lostMaybeNew)
	case now.undoneAt > passedAt:
		r.lose(now.offset, lostAfterTruncate)
	case r.sink.offset == passedAt || r.key == 0:
		r.difference = equal
	case moved && r.sinkMayBeOlder(now):
		r.differs, r.difference = now.offset, setBack
	default:
		r.differs, r.difference = now.offset, replaying
	}
}

// sinkMayBeOlder reports whether the output's sink may stand at a change from
// before a dropped one, though that change passed later.
func (r *row) sinkMayBeOlder(dropped *change) bool {
	sink := &r.sink
	return sink.doubted || sink.lone || sink.order > 0 && sink.order < dropped.order ||
		sink.repeats.original != none && sink.repeats.original < dropped.repeats.original
}

// dropTombstone wants a tombstone to be the replay of one that passed. Having no
// position, it can show that only by following the replay of its delete.
func (r *row) dropTombstone(now *change) {
	deleted, judged := &r.previous, r.source.Judged
	follows := deleted.kind == dropStep && deleted.mayDelete() && (deleted.repeats.original == none || r.tombstoneAt > deleted.repeats.original)
	switch {
	case now.rules != changelogRules, r.sink.role == field.Tombstone && (follows || r.source.compacted):
		r.difference = equal
	case follows && (!r.source.compacted || now.holeAt < deleted.offset):
		// The sinks differ as they did at the delete.
	case r.source.compacted && r.sink.offset != none:
		r.differs, r.difference = now.offset, undeleted
	case r.source.compacted || judged.Start > r.changes.life.Origin.Input && deleted.offset < judged.Start && now.offset < judged.Start+tombstoneReach:
		r.doubt(r.input(now.offset), whyDeleteGone)
	default:
		r.lose(now.offset, lostTombstone)
		r.tombstoneAt = now.offset // Its own replays are dropped rightly.
	}
}

// end compares the sinks after the key's last record.
func (r *row) end() {
	switch r.difference {
	case equal:
	case replaying:
		r.doubt(r.input(r.differs), whyReplaying)
	case setBack:
		r.lose(r.differs, lostHalfReplay)
	case undeleted:
		r.lose(r.differs, lostTombstone)
	}
}
