package dedup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// change is what the changelog rules need to know of a record.
type change struct {
	stage.Change
	// key is wholePartition for a record that has none.
	key subject
	// Each of these may be zero. ruleID is the id under a rule of the user's own, which
	// several changes may share. deletion is the preset's field.ID.Deletion, and
	// place is the digest of the key and its position in the log.
	ruleID, deletion, place store.Digest
}

func (c *change) keyed() bool { return c.key != wholePartition }

// changeRule makes changes of records. It is safe for concurrent use.
type changeRule struct {
	ids field.Identifier
	// The rest is for a rule of the user's own. events is the Debezium preset,
	// which tells what a change event holds besides its id, or nil if ids is that.
	events   field.Identifier
	coverage field.Coverage
	// registry says that events reads Avro with the schemas that ids needs too.
	registry bool
	// envelopes are the shapes of a change event that the preset cannot read.
	envelopes []envelope
}

// envelope reads a change event in JSON from any connector.
type envelope struct{ op, content field.Field }

func newChangeRule(rule Rule, ids field.Identifier) (r *changeRule, err error) {
	if r = (&changeRule{ids: ids}); rule.changelog {
		return r, nil
	}
	r.coverage = field.CoverageOf(ids)
	r.registry = r.coverage.Avro && rule.schemas.Registry != "" && rule.schemas.File == ""
	events := Debezium()
	if r.registry {
		events = events.WithSchemas(rule.schemas)
	}
	r.events, _, err = events.parse()
	for _, at := range []string{"", "payload."} {
		op, opErr := new(field.Parser).Field("json:" + at + "op")
		content, contentErr := new(field.Parser).Field(fmt.Sprintf("content-except:%[1]sts_ms,%[1]sts_us,%[1]sts_ns", at))
		r.envelopes, err = append(r.envelopes, envelope{op, content}), errors.Join(err, opErr, contentErr)
	}
	return r, err
}

// reader implements stage.Definition.Changes.
func (r *changeRule) reader() func(*stream.Record) (stage.Change, error) {
	reader := changeReader{changeRule: r}
	return func(record *stream.Record) (stage.Change, error) {
		c, err := reader.read(record)
		return c.Change, err
	}
}

// changeReader is a changeRule with the buffers of one goroutine.
type changeReader struct {
	*changeRule
	id, event field.ID
	text      []byte
}

// read fails only if the record's id cannot be told just now.
func (r *changeReader) read(record *stream.Record) (c change, err error) {
	c.key = r.keyOf(record)
	switch c.NoID = r.ids.Identify(record, &r.id); {
	case c.NoID != nil && !field.IsUnusable(c.NoID):
		return c, c.NoID
	case r.events != nil:
		err = r.readOwn(record, &c)
	case c.NoID == nil:
		c.ID = store.Sum(r.id.Bytes)
		r.locate(&c, record, r.id.Role, r.id.Position)
		if c.keyed() {
			c.deletion = store.Sum(r.id.Deletion)
		}
	}
	return c, err
}

func (r *changeReader) keyOf(record *stream.Record) subject {
	if len(record.Key) == 0 {
		return wholePartition
	}
	return subject(r.sum("key", record.Key))
}

func (r *changeReader) locate(c *change, record *stream.Record, role field.Role, position field.Position) {
	if c.Role = role; role == field.Tombstone {
		return
	}
	if c.Order = position.Order; len(position.Place) == 0 {
		return
	}
	c.Spot, c.Run = crc32.ChecksumIEEE(position.Place)|1, crc32.ChecksumIEEE(position.Run)
	c.Twins = position.Twins
	if c.keyed() {
		c.place = r.sum("place", record.Key, position.Place)
	}
}

// readOwn completes a change under a rule of the user's own. That rule's id may
// name a row or a whole transaction, so a repeat must match in key and content too.
func (r *changeReader) readOwn(record *stream.Record, c *change) error {
	if c.NoID == nil {
		c.ruleID = store.Sum(r.id.Bytes)
	}
	err := r.events.Identify(record, &r.event)
	if err != nil && !field.IsUnusable(err) && r.registry {
		return err
	}
	// The preset takes an empty value for a tombstone too, but a sink would store it.
	isEvent := err == nil && r.event.Role != field.Tombstone
	isNull := isTombstone(record) || err == nil && !isEvent && len(record.Value) > 0
	switch {
	case isNull && (c.NoID != nil || !r.coverage.Position):
		c.NoID, c.Role, c.ID = nil, field.Tombstone, r.sum("tombstone", record.Key)
	case c.NoID != nil:
	case isEvent:
		c.ID = r.sum("event", r.id.Bytes, r.event.Bytes)
		r.locate(c, record, r.event.Role, r.event.Position)
	default:
		role, content, isEnvelope := r.open(record)
		if r.coverage.Value { //rule:content-in-id
			content = nil
		}
		c.ID, c.Opaque, c.Positionless = r.sum("change", record.Key, r.id.Bytes, content), !isEnvelope, !r.coverage.Position //rule:key-in-id
		if isNull {
			c.ID = r.sum("null", record.Key, r.id.Bytes)
		}
		if !c.Positionless {
			place := r.id.Bytes
			if r.coverage.Place != nil && r.coverage.Place.Identify(record, &r.event) == nil {
				place = r.event.Bytes
			}
			// Nothing keeps a table with no key from holding equal rows.
			r.locate(c, record, role, field.Position{Place: place, Twins: isEnvelope && !c.keyed() && role != field.Truncate})
		}
	}
	return nil //nolint:nilerr // A value that the preset cannot read is no change event.
}

// open returns the role of a value, and what a replay leaves unchanged of it.
func (r *changeReader) open(record *stream.Record) (role field.Role, content []byte, isEnvelope bool) {
	for _, e := range r.envelopes {
		op, err := e.op.Take(record)
		role, isOp := operations[string(op)]
		if err != nil || !isOp || !r.coverage.Position {
			continue
		}
		if content, err := e.content.Take(record); err == nil {
			return role, content, true
		}
	}
	return field.Plain, record.Value, false
}

var operations = map[string]field.Role{"c": field.Plain, "u": field.Plain, "r": field.Plain, "d": field.Delete, "t": field.Truncate}

// sum returns a digest that no id has, since no id begins with an empty part.
func (r *changeReader) sum(kind string, parts ...[]byte) store.Digest {
	r.text = append(append(r.text[:0], 0, byte(len(kind))), kind...)
	for _, part := range parts {
		r.text = append(binary.AppendUvarint(r.text, uint64(len(part))), part...)
	}
	return store.Sum(r.text)
}
