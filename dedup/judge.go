package dedup

import (
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

// judge holds the rules of docs/changelogs.md. It changes nothing.
//
// A repeat may be dropped only while the sink stands at the latest change of its
// key. Whatever may have set the sink back is a doubt, and lets the changes that
// passed before it pass again.
type judge struct {
	facts     facts
	trail     trail
	observing bool
	// spread says that the input has other partitions.
	spread bool
}

// verdict drops a record if it has an original. The zero value passes it as new.
type verdict struct {
	original sighting
	doubted  bool
	reason   stage.Doubt
}

func inDoubt(reason stage.Doubt) verdict { return verdict{doubted: true, reason: reason} }

// appendNeeded adds the digests that decide reads for a new change.
func appendNeeded(digests []store.Digest, c *change) []store.Digest {
	for _, digest := range [...]store.Digest{c.ID, c.place, c.ruleID} {
		if digest != (store.Digest{}) {
			digests = append(digests, digest)
		}
	}
	if c.Order > 0 {
		digests = append(digests, c.key.entry(lastOrder))
	}
	return digests
}

// decide judges a change that has an id. stale says that its timestamp is too old
// for its original to be remembered.
func (j *judge) decide(c *change, stale bool) verdict {
	if c.Role == field.Tombstone {
		return j.tombstone(c)
	}
	if original := j.facts.get(c.ID); original.found {
		return j.repeat(c, original)
	}
	switch f := &j.facts; {
	case f.get(c.place).found || j.passedUnjudged(c): //rule:shared-position
		return inDoubt(stage.SharedPosition)
	case c.Order > 0 && c.Order < f.of(c.key, lastOrder).offset: //rule:out-of-order
		return inDoubt(stage.OutOfOrder)
	case c.Order > 0 && c.Order < f.of(wholePartition, truncateOrder).offset:
		return inDoubt(stage.OutOfOrder)
	case stale: //rule:too-old
		return inDoubt(stage.TooOld)
	}
	return verdict{}
}

// passedUnjudged reports whether the rule's id last passed without the changelog
// rules, which leaves its key and its content unknown.
func (j *judge) passedUnjudged(c *change) bool {
	passed := j.facts.get(c.ruleID)
	return passed.found && !c.Positionless && passed.after(j.facts.of(subject(c.ruleID), judged))
}

func (j *judge) repeat(c *change, original sighting) verdict {
	last := j.facts.of(c.key, lastRecord)
	switch {
	case c.Positionless && last != original: //rule:id-without-position
		return inDoubt(stage.NoPosition)
	case c.Opaque && last.found && last == j.facts.of(c.key, lastTombstone): //rule:opaque-after-tombstone
		// The row may be inserted again, or the tombstone may have been a replay.
		return inDoubt(stage.NoPosition)
	case j.undone(c.key, original) || j.truncated(c, original) || j.setBack(c, last, original):
		return inDoubt(stage.AfterDoubt)
	case j.missesTruncate(original): //rule:missing-truncate
		return inDoubt(stage.MissingTruncate)
	case j.mayBeTwin(c, original) || j.placeMovedOn(c, original):
		return inDoubt(stage.SharedPosition)
	}
	return verdict{original: original}
}

// mayBeTwin reports whether a repeat may be a second, equal row. A replay meets
// its originals in rising order, so one that does not rise within a stretch at one
// position has come twice in that stretch.
func (j *judge) mayBeTwin(c *change, original sighting) bool {
	previous := j.trail.last(func(t trace) bool { return t.Spot != 0 })
	// A trail that was made again lacks what the input's retention has taken.
	unknown := previous.Spot == 0 && len(j.trail.records) < trailRecords //rule:lost-trail
	restarted := previous.Run != c.Run                                   //rule:restart-ends-stretch
	if !c.Twins || !unknown && (previous.Spot != c.Spot || restarted) {  //rule:equal-rows
		return false
	}
	// Every row at this position had come before the log went on.
	if head := j.facts.of(wholePartition, headOrder); c.Order > 0 && head.offset > c.Order && head.clock >= original.clock {
		return false
	}
	reached := j.facts.get(previous.ID)
	return !reached.found || !original.after(reached)
}

// placeMovedOn reports whether another change of the key has passed at this
// position since the original, as in open, locked, open. The trail shows one that
// passed without the changelog rules.
func (j *judge) placeMovedOn(c *change, original sighting) bool {
	if c.place == (store.Digest{}) {
		return false
	}
	previous := j.trail.last(func(t trace) bool { return t.Spot != 0 && t.Key == c.key.Lo })
	return j.facts.get(c.place).after(original) || previous.Spot == c.Spot && j.facts.get(previous.ID).after(original) //rule:position-moved-on
}

// undone reports whether a record that passed after the original may have set its
// key back.
func (j *judge) undone(key subject, original sighting) bool {
	f := &j.facts
	switch {
	case f.of(key, lastDoubt).after(original): //rule:doubt-of-key
		return true
	case f.of(wholePartition, lastDoubt).after(original): //rule:doubt-of-partition
		return true
	case key == wholePartition && f.of(wholePartition, anyDoubt).after(original): //rule:truncate-after-doubt
		// A truncate must clear the old rows that a replay has brought back.
		return true
	case j.observing: //rule:observed-applied
		return false
	case f.of(wholePartition, lastObserved).after(original):
		return true
	case key == wholePartition && f.of(wholePartition, anyObserved).after(original): //rule:truncate-after-observed
		return true
	}
	last := f.of(key, lastRecord)
	return f.of(key, lastObserved).after(last) && (!last.found || f.of(key, observedOriginal).offset != last.offset)
}

// truncated reports whether a truncate has erased a change that may follow it in
// the log. A replayed truncate can land on a partition that has not seen it.
func (j *judge) truncated(c *change, original sighting) bool {
	if !j.facts.of(wholePartition, lastTruncate).after(original) { //rule:truncate-erases
		return false
	}
	return c.Order == 0 || c.Order >= j.facts.of(wholePartition, truncateOrder).offset //rule:truncate-erases-later
}

// missesTruncate reports whether a repeat lacks the truncate that came just before
// its original. That has no key, so its replay may have passed on another partition.
func (j *judge) missesTruncate(original sighting) bool {
	truncate := j.facts.of(wholePartition, lastTruncate)
	return j.spread && truncate.found && original.offset == truncate.offset+1 &&
		j.facts.get(j.trail.last(func(trace) bool { return true }).ID) != truncate
}

// setBack reports whether an older change or its tombstone has passed since the
// original. Those pass as new if the original was judged by its id alone.
func (j *judge) setBack(c *change, last, original sighting) bool {
	f := &j.facts
	if last.after(original) && last == f.of(c.key, lastTombstone) {
		// A tombstone stands where its delete does.
		if deleted := f.get(c.deletion); deleted.found && original.after(deleted) {
			return true
		}
		last = f.of(c.key, lastDelete)
	}
	if !last.after(original) {
		return false
	}
	order := f.of(c.key, lastOrder)
	return order.found && c.Order > order.offset //rule:set-back
}

// tombstone judges a record that has no position by the delete before it.
func (j *judge) tombstone(c *change) verdict {
	f := &j.facts
	previous := j.trail.last(func(t trace) bool { return t.Key == c.key.Lo })
	deleted, original := f.get(previous.ID), f.get(c.ID)
	followsDelete := previous.MayDelete        //rule:tombstone-follows-delete
	seenSinceDelete := original.after(deleted) //rule:tombstone-was-seen
	switch {
	case !followsDelete || !deleted.found:
	case seenSinceDelete:
		if !j.undone(c.key, deleted) { //rule:drop-tombstone
			return verdict{original: original}
		}
	case f.of(c.key, lastRecord).after(deleted) || f.get(c.deletion).after(deleted):
		// The key has moved on, so this is the replay of a tombstone that was never seen.
	case deleted == f.of(c.key, lastDoubt):
		return inDoubt(stage.AfterDoubt)
	default:
		return verdict{}
	}
	return inDoubt(stage.LoneTombstone)
}
