package verify

import (
	"fmt"
	"math"
	"strings"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// none is the offset of something that has not happened.
const none = -1

// step is one thing that happened to a key of a changelog. The steps of an input
// record sort in the order of their kinds.
type step struct {
	// key is a hash, or 0 for the records that have none.
	key    uint64
	offset int64
	// at is an output offset: of the record in a passStep, of its original in a linkStep.
	at    int64
	order int64
	// clock is the original's clock in a linkStep, and the highest possible horizon in a passStep.
	clock int64
	// original is the input offset of the earlier record that a linkStep's record repeats.
	original int64
	circumstances
	spot  uint32
	kind  stepKind
	rules rules
	role  field.Role
	// expired says that a link's original may have left the window.
	expired                       bool
	doubted, opaque, positionless bool
}

type stepKind uint8

const (
	// linkStep comes from the history of an id: the record had passed before.
	linkStep stepKind = iota
	// doubtStep has the circumstances of a record that passed in doubt.
	doubtStep
	passStep
	dropStep
)

func stepLess(a, b *step) bool {
	switch {
	case a.key != b.key:
		return a.key < b.key
	case a.offset != b.offset:
		return a.offset < b.offset
	case a.kind != b.kind:
		return a.kind < b.kind
	}
	return a.at < b.at
}

// circumstances are the events on other keys of the partition that bear on one record.
type circumstances struct {
	// undoneAt is the input offset of the last pass that may have undone this change. That
	// is a truncate that is not newer than it, or a doubt that can affect any key.
	undoneAt int64
	// equalRowsFrom is the offset from which a different row may look exactly like this one,
	// or math.MaxInt64.
	equalRowsFrom int64
	// unjudgedAt is the last pass without the changelog rules, and holeAt the last
	// offset that the input lacks.
	unjudgedAt, holeAt int64
}

// changelog follows the input of a partition whose records are updates of their key.
type changelog struct {
	*audit
	generation *generation
	source     *source

	// change is the current record, and step what is known of it so far.
	change stage.Change
	step   step
	// ordinary says that the current record is an ordinary event, not a change.
	ordinary bool

	next, holeAt, unjudgedAt   int64
	anyDoubtAt, keylessDoubtAt int64
	truncate                   struct{ offset, order int64 }
	// rows describes the latest records that share one position in the database's log
	// and have all passed.
	rows struct {
		from      int64
		spot, run uint32
	}
}

func (a *audit) newChangelog(g *generation, s *source) *changelog {
	c := &changelog{audit: a, generation: g, source: s, next: s.Judged.Start, holeAt: none, unjudgedAt: none, anyDoubtAt: none, keylessDoubtAt: none}
	c.truncate.offset = none
	return c
}

// readChange extracts what the changelog rules need from a record.
func (a *audit) readChange(record *stream.Record, at place) (stage.Change, error) {
	if a.changeReader == nil {
		a.changeReader = a.Spec.Changes()
	}
	change, err := a.changeReader(record)
	if err != nil {
		err = fmt.Errorf("taking the id of %s: %w", a.locate(at), err)
	}
	return change, err
}

// changeDigest returns the digest of a change. shared says that it equals the id of the
// record that was identified last, so the id rules and the changelog rules share one history.
func (a *audit) changeDigest(change *stage.Change) (_ digest, shared bool) {
	if store.Sum(a.id.Bytes) == change.ID {
		return digestOf(a.id.Bytes), true
	}
	return digest{Digest: change.ID}, false
}

// hasOwnID reports whether a change can be told from others. A tombstone cannot.
func hasOwnID(change *stage.Change) bool {
	return change.NoID == nil && change.Role != field.Tombstone
}

// isOrdinaryEvent reports whether a record is judged by its id even where changes
// lie around it. Among CloudEvents, only Debezium's and tombstones are changes.
func (a *audit) isOrdinaryEvent(record *stream.Record) bool {
	if a.Spec.Changelog || !strings.HasPrefix(a.Spec.Rule, "preset:cloudevents") {
		return false
	}
	return !field.IsConvertedChange(record) && (record.Value != nil || len(record.Key) == 0 || record.Header("ce_id") != nil)
}

func (a *audit) keyOf(record *stream.Record) uint64 {
	if len(record.Key) == 0 {
		return 0
	}
	return a.hash(record.Key) | 1
}

func (a *audit) stepOf(record *stream.Record, change *stage.Change, offset int64) step {
	return step{
		key: a.keyOf(record), offset: offset, order: change.Order, spot: change.Spot,
		role: change.Role, opaque: change.Opaque, positionless: change.Positionless,
	}
}

// advance makes the next input record the current one.
func (c *changelog) advance(record *stream.Record) (err error) {
	if c.ordinary = c.isOrdinaryEvent(record); c.ordinary {
		return nil
	}
	c.change, err = c.readChange(record, place{record.Offset, c.source.Partition, inputTopic})
	if lacksSchema(err) {
		c.change, err = stage.Change{NoID: err}, nil // If its id is needed, identify reports the error.
	}
	if record.Offset > c.next {
		c.holeAt = record.Offset - 1
	}
	if c.source.compacted {
		c.rows.from = max(c.rows.from, c.holeAt+1) // Other records may have lain between.
	}
	c.next, c.step = record.Offset+1, c.stepOf(record, &c.change, record.Offset)
	c.step.circumstances = circumstances{undoneAt: c.keylessDoubtAt, equalRowsFrom: math.MaxInt64, unjudgedAt: c.unjudgedAt, holeAt: c.holeAt}
	if c.step.key == 0 {
		c.step.undoneAt = c.anyDoubtAt
	}
	if c.change.Order == 0 || c.change.Order >= c.truncate.order {
		c.step.undoneAt = max(c.step.undoneAt, c.truncate.offset)
	}
	sameRows := c.change.Spot == c.rows.spot && c.change.Run == c.rows.run
	if !sameRows && c.change.Spot != 0 {
		c.rows.from, c.rows.spot, c.rows.run = record.Offset, c.change.Spot, c.change.Run
	}
	if c.change.Twins && (sameRows || c.source.compacted) {
		c.step.equalRowsFrom = c.rows.from
	}
	return err
}

// passed notes that the current record is in the output.
func (c *changelog) passed(w *written) {
	offset := c.step.offset
	if c.ordinary {
		return
	}
	if w.rules != changelogRules {
		c.unjudgedAt, c.rows.from = offset, c.next
		return
	}
	if c.change.Role == field.Truncate {
		c.truncate.offset, c.truncate.order = offset, c.change.Order
	}
	if w.doubted {
		if w.missesTruncate && c.truncate.offset != none {
			c.step.undoneAt = offset // The truncate may have been replayed on another partition.
		}
		c.step.kind = doubtStep
		c.steps.add(c.step)
		if c.anyDoubtAt = offset; c.step.key == 0 || w.missesTruncate {
			c.keylessDoubtAt = offset
		}
	}
}

// dropped notes that the current record was taken for a repeat.
func (c *changelog) dropped(by rules) {
	if c.ordinary {
		return
	}
	c.rows.from, c.step.kind, c.step.rules = c.next, dropStep, by
	if c.change.NoID == nil {
		c.steps.add(c.step)
	}
}
