package verify

import (
	"context"
	"math"

	"example.com/kafka-dedup/internal/field"
)

// tombstoneReach is how many offsets before a tombstone its delete may lie.
const tombstoneReach = 16

// row compares two sinks at one key: one applies the input, and one applies the output.
// The history of ids has shown that each dropped record is a repeat. A row shows whether
// dropping it did harm.
//
// During a replay the sinks differ, because the output's sink is ahead. That is harmless.
// But if the output's sink is at an older change, it will stay wrong.
type row struct {
	*audit
	source *source
	key    uint64
	// sink is the last record that passed, and previous the last of any kind.
	sink, previous change
	// link and doubted belong to the current record if they have its offset.
	link, doubted step
	// The offsets of the last tombstone that passed, the last pass in doubt, and the last
	// pass with the same log position as the one before it.
	tombstoneAt, doubtAt, sharedAt int64
	// order is the log order of the last pass under the changelog rules.
	order int64
	// differs is the offset of the dropped record that the input's sink is at. It counts
	// only while the sinks differ.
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
	// replaying means that a replay may be in progress.
	replaying
	// setBack means that the output's sink may be at an older change.
	setBack
	// undeleted means that a tombstone was dropped, and compaction may have removed its delete.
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
		return // Pairing has reported the second copy.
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

// lose reports a dropped record as lost, and points to the key's last output record.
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
	if original, needless := r.isOrdinaryReplay(now); needless {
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

// isOrdinaryReplay reports whether a pass belongs to an ordinary replay, and so should have been dropped.
func (r *row) isOrdinaryReplay(now *change) (original *step, needless bool) {
	// An edit or a hole can hide the reason for a doubt.
	if g := r.changes.generation; now.rules != changelogRules || r.source.Observed > 0 || g.Edits.Count > 0 || g.hasHoles() {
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
	caused := max(r.doubtAt, r.sharedAt, r.doubted.undoneAt) > passedAt || r.doubted.equalRowsFrom != math.MaxInt64 ||
		// A pipeline without these rules may have rebuilt the store since.
		now.repeats.rules == changelogRules && r.doubted.unjudgedAt > passedAt ||
		r.sink.offset != passedAt && (r.mayReturn(now) || now.order > r.order && r.order > 0)
	return &now.repeats, !caused
}

// mayReturn reports whether a record that equals an older one of its key may be a new
// change, which sets the key back to that value.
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
	case passedAt >= now.equalRowsFrom || moved && r.mayReturn(now):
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

// sinkMayBeOlder reports whether the last change that passed may be older than a dropped
// one, even though it passed after the dropped one's original.
func (r *row) sinkMayBeOlder(dropped *change) bool {
	sink := &r.sink
	return sink.doubted || sink.lone || sink.order > 0 && sink.order < dropped.order ||
		sink.repeats.original != none && sink.repeats.original < dropped.repeats.original
}

// dropTombstone checks that a dropped tombstone is the replay of one that passed. A tombstone
// has no log position, so the only evidence is that it follows the replay of its delete.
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
	case r.source.compacted || judged.Start > r.changes.generation.Origin.Input && deleted.offset < judged.Start && now.offset < judged.Start+tombstoneReach:
		r.cannotJudge(r.input(now.offset), whyDeleteGone)
	default:
		r.lose(now.offset, lostTombstone)
		r.tombstoneAt = now.offset // Later replays of the lost tombstone are not reported too.
	}
}

// end compares the sinks after the key's last record.
func (r *row) end() {
	switch r.difference {
	case equal:
	case replaying:
		r.cannotJudge(r.input(r.differs), whyReplaying)
	case setBack:
		r.lose(r.differs, lostHalfReplay)
	case undeleted:
		r.lose(r.differs, lostTombstone)
	}
}
