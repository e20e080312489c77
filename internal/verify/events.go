package verify

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// identify sets the event's digest if the record has an id, and its traits. It reports false for a bad record.
// A schema that is unknown now is an error: the record may have had an id then.
func (a *audit) identify(record *stream.Record, e *event) (usable bool, err error) {
	err = a.Spec.IDs.Identify(record, &a.id)
	if !a.ways.isPlain() {
		a.id.Former, a.id.Widened, a.id.Role = a.id.Former[:0], false, field.Plain // No earlier release had such a rule.
	}
	// Only the first release can have judged a record by an id that it no longer has.
	if a.formerOnly = field.IsUnusable(err) && len(a.id.Former) > 0; a.formerOnly {
		a.id.Bytes, a.id.Former, a.id.Role = append(a.id.Bytes[:0], a.id.Former...), a.id.Former[:0], field.Plain
		e.excuse, err = formerID, nil
	}
	if err != nil {
		return false, a.unlessBad(err, "taking the id of", e)
	}
	// A key's tombstones are judged together with its deletes.
	if e.tombstone = a.id.Role == field.Tombstone; e.tombstone {
		e.digest = digestOf(a.id.Deletion)
	} else {
		e.digest = digestOf(a.id.Bytes)
	}
	e.key = a.keyOf(record)
	if e.traits, err = a.readTraits(record); err != nil {
		return false, a.unlessBad(err, "reading the fields of", e)
	}
	return true, nil
}

// unlessBad returns nil for an error that makes a bad record.
func (a *audit) unlessBad(err error, doing string, e *event) error {
	if a.id.Reset(); field.IsUnusable(err) && !errors.Is(err, field.ErrUnknownSchema) {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, a.locate(cmp.Or(e.at, e.source)), err)
}

// lacksSchema reports whether an id could not be taken because the registry does
// not know the record's schema, whether or not that makes it a bad record.
func lacksSchema(err error) bool {
	return errors.Is(err, field.ErrUnknownSchema) || errors.Is(err, registry.ErrUnknown)
}

// digest stands for an id. It has the store's digest, by which the state topic names the id,
// and more of the SHA-256. A collision in the store then shows here as a lost record.
type digest struct {
	store.Digest
	more uint64
}

func digestOf(id []byte) digest {
	sum := sha256.Sum256(id)
	return digest{store.Digest{Hi: binary.BigEndian.Uint64(sum[:]), Lo: binary.BigEndian.Uint64(sum[8:])}, binary.BigEndian.Uint64(sum[16:])}
}

func (d *digest) less(other *digest) bool {
	if d.Digest != other.Digest {
		return compareIDs(d.Digest, other.Digest) < 0
	}
	return d.more < other.more
}

// addEvent adds a record's events if it has an id. An unknown schema is no error here,
// since the pipeline may not have taken an id from the record either.
func (a *audit) addEvent(record *stream.Record, e event) error {
	usable, err := a.identify(record, &e)
	if usable && e.role != foreign {
		e.unsure = e.unsure || a.followsChanges
		a.addIdentified(e)
		err = a.addUnjudgedChange(record, e)
	} else if usable {
		a.events.add(e)
	} else if err == nil || lacksSchema(err) {
		a.addBad(record, e)
	}
	if lacksSchema(err) {
		return nil
	}
	return err
}

// addUnjudgedChange adds the record that was identified last to the history of its
// change, unless that is the same as the history of its id.
func (a *audit) addUnjudgedChange(record *stream.Record, e event) error {
	if !a.followsChanges {
		return nil
	}
	change, err := a.readChange(record, cmp.Or(e.at, e.source))
	digest, shared := a.changeDigest(&change)
	if err == nil && hasOwnID(&change) && !shared {
		if e.digest = digest; e.role == judged {
			e.role = perhapsJudged
		}
		a.events.add(e)
	}
	return err
}

// addIdentified adds the events of the record that was identified last.
func (a *audit) addIdentified(e event) {
	if e.rules != changelogRules {
		e.hasFormer = len(a.id.Former) > 0
		e.renamed = e.hasFormer || a.id.Widened
	}
	a.events.add(e)
	if len(a.id.Former) > 0 {
		a.addFormer(e)
	}
	if a.id.Role == field.Delete && e.role != dropped && e.role != absent {
		if e.role != emitted && e.role != inherited {
			e.now.low = never
		}
		e.digest, e.role = digestOf(a.id.Deletion), deleted
		a.events.add(e)
	}
}

// addFormer adds a record to the history of its former id, the one that the first release
// took from it. Several current ids can share one former id, and no header says which was
// used. So a drop is a fault only if the former id had not passed either.
func (a *audit) addFormer(e event) {
	if e.role == emitted {
		e.role = inherited
	}
	e.digest, e.hasFormer, e.former, e.unsure = digestOf(a.id.Former), false, true, true
	a.events.add(e)
}
