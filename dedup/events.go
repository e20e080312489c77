package dedup

import (
	"errors"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// events is the stage for CloudEvents. Those of Debezium's converter are changes of
// rows, and no id alone can judge them: equal changes can share a position, and a
// replayed tombstone has no id at all. So they and their tombstones go to the
// changelog stage. All other events go to the plain one.
type events struct {
	stage.HoldsNothing
	plain   stage.Stage
	changes *changelog
}

// judgeEvents gives a plain pipeline the stage for CloudEvents.
func judgeEvents(definition *stage.Definition, rule *changeRule, options Options) {
	newPlain := definition.New
	definition.New = func(known *store.Store) (stage.Stage, error) {
		plain, err := newPlain(known)
		return &events{plain: plain, changes: newChangelog(rule, options, known)}, err
	}
	// Only a partition that holds changes has a trail in its mark.
	definition.Restore = func(resume mark.Mark, topics stage.Topics) (mark.StageState, error) {
		hasChanges, scan := resume.Changes != "", topics.Scan
		topics.Scan = func(topic string, within offsets.Range, visit func(*stream.Record)) error {
			return scan(topic, within, func(record *stream.Record) {
				hasChanges = hasChanges || field.IsConvertedChange(record)
				visit(record)
			})
		}
		state, err := rule.restoreTrail(resume, topics)
		if !hasChanges {
			state.Changes = ""
		}
		return state, err
	}
}

// Process hands each run of records of one kind to its stage.
func (s *events) Process(in *stage.Input, out *stage.Effects) error {
	for rest := in.Records; len(rest) > 0; rest = rest[len(in.Records):] {
		isChange, err := s.isChange(&rest[0], &out.Progress)
		if err != nil {
			return err
		}
		// Which stage a tombstone goes to can depend on the records before it.
		next, end := s.plain, 1
		if isChange {
			next = s.changes
		}
		for end < len(rest) && (isBareTombstone(&rest[end]) || field.IsConvertedChange(&rest[end])) == isChange {
			end++
		}
		in.Records = rest[:end]
		if err := next.Process(in, out); err != nil {
			return err
		}
	}
	return nil
}

// isChange takes a tombstone for a change once the partition has had one. The store
// knows that of its key even if the mark was lost.
func (s *events) isChange(record *stream.Record, now *mark.Progress) (bool, error) {
	if !isBareTombstone(record) {
		return field.IsConvertedChange(record), nil
	}
	if now.Changes != "" {
		return true, nil
	}
	known := facts{store: s.changes.facts.store, horizon: now.HorizonAt(now.Next, now.Clock), fetched: map[store.Digest]store.Entry{}}
	last := known.of(s.changes.reader.keyOf(record), lastRecord)
	return last.found, known.err
}

func (s *events) Remember(record *stream.Record, header *offsets.Provenance) error {
	if isBareTombstone(record) { // Either stage may have had it.
		return errors.Join(s.plain.Remember(record, header), s.changes.Remember(record, header))
	} else if field.IsConvertedChange(record) {
		return s.changes.Remember(record, header)
	}
	return s.plain.Remember(record, header)
}

// isBareTombstone tells a tombstone from an event in binary mode that has no data.
func isBareTombstone(record *stream.Record) bool {
	return isTombstone(record) && record.Header("ce_id") == nil
}
