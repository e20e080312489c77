package verify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

// event is one thing that happened to an id.
type event struct {
	digest [2]uint64
	order  int64
	// source is the input record and at its copy, where there are such.
	source, at place
	// now is when it was judged, and horizon what was forgotten by then.
	now, horizon span
	// windowMs and writer are for comparing it with other partitions and pipelines.
	windowMs  int64
	writer    writer
	excuse    concessionKind
	role      role
	tombstone bool
}

type role uint8

const (
	// emitted is in the output as the first of its id.
	emitted role = iota
	// inherited was emitted under an earlier rule or input.
	inherited
	// judged passed unless it was a duplicate: it was learned, or its copy is
	// deleted or altered. perhapsJudged may also have been left out.
	judged
	perhapsJudged
	// dropped is in no destination, or is marked as a duplicate.
	dropped
	// absent is dropped behind a first stage, where any record of an id may
	// be the one that passes.
	absent
	// foreign was written by another producer.
	foreign
	// elsewhere was emitted by another pipeline, or before a reset.
	elsewhere
	// deleted is a delete, in the history of its key's tombstones. If now.low
	// is never, it may not have passed.
	deleted
)

func eventLess(a, b *event) bool {
	switch {
	case a.digest[0] != b.digest[0]:
		return a.digest[0] < b.digest[0]
	case a.digest[1] != b.digest[1]:
		return a.digest[1] < b.digest[1]
	case a.order != b.order:
		return a.order < b.order
	}
	return a.at.compare(b.at) < 0 || a.at == b.at && a.source.compare(b.source) < 0
}

// identify sets the event's digest, and reports whether the record has an id.
// A schema that is unknown now is an error: the record may have had an id then.
func (a *audit) identify(record *stream.Record, e *event) (usable bool, err error) {
	if err := a.Spec.IDs.Identify(record, &a.id); err != nil {
		if field.IsUnusable(err) && !errors.Is(err, field.ErrUnknownSchema) {
			return false, nil
		}
		return false, fmt.Errorf("taking the id of %s: %w", a.locate(cmp.Or(e.at, e.source)), err)
	}
	// A key's tombstones are judged together with its deletes.
	if e.tombstone = a.id.Role == field.Tombstone; e.tombstone {
		e.digest = digestOf(a.id.Deletion)
	} else {
		e.digest = digestOf(a.id.Bytes)
	}
	return true, nil
}

// lacksSchema reports whether an id could not be taken because the registry does
// not know the record's schema, whether or not that makes it a bad record.
func lacksSchema(err error) bool {
	return errors.Is(err, field.ErrUnknownSchema) || errors.Is(err, registry.ErrUnknown)
}

// digestOf is the half of the SHA-256 that the store does not use, so that a
// collision there would show as a lost record here.
func digestOf(id []byte) [2]uint64 {
	sum := sha256.Sum256(id)
	return [2]uint64{binary.BigEndian.Uint64(sum[16:]), binary.BigEndian.Uint64(sum[24:])}
}

// addEvent adds the events of a record that may have passed, if it has an id.
func (a *audit) addEvent(record *stream.Record, e event) error {
	usable, err := a.identify(record, &e)
	if !usable {
		// The pipeline may have taken no id from those that it did not write.
		if lacksSchema(err) {
			return nil
		}
		return err
	}
	a.addIdentified(e)
	return nil
}

// addIdentified adds the events of the record that was identified last.
func (a *audit) addIdentified(e event) {
	a.events.add(e)
	if a.id.Role == field.Delete && e.role != foreign && e.role != elsewhere {
		if e.role != emitted && e.role != inherited {
			e.now.low = never
		}
		e.digest, e.role = digestOf(a.id.Deletion), deleted
		a.events.add(e)
	}
}

// memory is what the pipeline must have remembered of one id.
type memory struct {
	// clock is when it last passed. A bound of never allows that it did not.
	clock span
	// source and at locate that record, as far as they are known.
	source, at place
	// lost says that it should have passed then, and has been reported.
	lost bool
}

// judgeIDs goes through the history of each id.
func (a *audit) judgeIDs(ctx context.Context) error {
	var digest [2]uint64
	var m memory
	// lastDelete is the clock of the latest delete, in a history of tombstones.
	var lastDelete span
	compared := a.hasOthers || a.Router == nil && len(a.Partitions) > 1
	return a.events.each(ctx, func(e *event) {
		if e.digest != digest {
			lastDelete = span{never, a.hiddenClock}
			digest, m = e.digest, memory{clock: lastDelete}
		}
		switch {
		case e.role == deleted:
			lastDelete = m.delete(e.now, lastDelete)
			return
		case e.tombstone:
			// A tombstone is remembered only as long as the delete before it.
			e.now = span{min(e.now.low, lastDelete.low), min(e.now.high, lastDelete.high)}
		case compared && (e.role == emitted || e.role == elsewhere):
			a.passes.add(e)
		}
		a.judgeEvent(e, &m)
	})
}

func (a *audit) judgeEvent(e *event, m *memory) {
	remembered, forgotten := m.clock.low > e.horizon.high, m.clock.high <= e.horizon.low
	switch e.role {
	case emitted:
		// A second copy of one source has been reported as that.
		if remembered && m.source != e.source {
			a.faults.add(fault{e.source, e.at, m.winner(), passedTwice})
		}
		fallthrough
	case inherited:
		*m = memory{clock: e.now, source: e.source, at: e.at}
	case foreign:
		if remembered {
			a.faults.add(fault{at: e.at, other: m.winner(), cause: foreignRepeat})
		}
	case judged, perhapsJudged:
		if forgotten && e.role == judged {
			*m = memory{clock: e.now, source: e.source}
		} else if !remembered {
			m.clock.high = max(m.clock.high, e.now.high)
		}
	case absent:
		if m.clock.low == never {
			a.judgeDrop(e, m, forgotten)
		}
	case dropped:
		if !remembered {
			a.judgeDrop(e, m, forgotten)
		}
	}
}

// delete lets the next tombstone pass, and returns the latest delete's clock.
func (m *memory) delete(now, earlier span) span {
	if now.low == never {
		m.clock.low = never
		return span{never, max(earlier.high, now.high)}
	}
	*m = memory{clock: span{never, never}}
	return now
}

func (m *memory) winner() place {
	if m.at.topic == 0 {
		return m.source
	}
	return m.at
}

// judgeDrop is for a record whose id is not sure to have been remembered.
func (a *audit) judgeDrop(e *event, m *memory, forgotten bool) {
	switch {
	case forgotten:
		f := fault{e.source, e.at, m.winner(), lostWithID}
		if e.at.topic != 0 {
			f.cause = lostAsDuplicate
		} else if m.clock.low != never {
			f.cause = lostAfterWindow
		}
		a.faults.add(f)
		// Its own duplicates are dropped rightly.
		*m = memory{clock: span{never, e.now.high}, lost: true}
	case m.lost:
	case m.clock.low == never:
		a.doubt(e.source, whyWinnerGone)
	default:
		a.doubt(e.source, whyWindowEdge)
	}
}
