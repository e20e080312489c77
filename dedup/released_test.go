package dedup

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// releasedStage judges as release 9443e2e did, which had no changelog rules.
// TestTheModelOfTheReleaseIsTrue compares it with what that release wrote.
type releasedStage struct {
	stage.HoldsNothing
	ids   field.Identifier
	store *store.Store
	id    field.ID
}

func TestTheModelOfTheReleaseIsTrue(t *testing.T) {
	var fixture struct {
		Records map[string][]struct{ Key, Value string }
	}
	text, err := os.ReadFile("../integration/formats/testdata/v1/debezium/topics.json")
	expect.NoError(t, errors.Join(err, json.Unmarshal(text, &fixture)))
	p := newPartition(t, Debezium())
	p.released = true
	for _, record := range fixture.Records["input"] {
		p.batch(stream.Record{Key: []byte(record.Key), Value: []byte(record.Value)})
	}
	var got []struct{ Key, Value string }
	for _, record := range p.output {
		got = append(got, struct{ Key, Value string }{string(record.Key), string(record.Value)})
	}
	if want := fixture.Records["output"]; !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("the model passes %v, and the release passed %v", got, want)
	}
}

func (s *releasedStage) Process(in *stage.Input, out *stage.Effects) error {
	out.Changes = ""
	for i := range in.Records {
		record := &in.Records[i]
		now, found := judgedAt(record.TimestampMs, out.Clock, in.WallMs), make([]store.Entry, 2)
		if s.ids.Identify(record, &s.id) == nil {
			if err := s.store.Lookup([]store.Digest{store.Sum(s.id.Bytes), store.Sum(s.id.Deletion)}, found); err != nil {
				return err
			}
			live := func(e store.Entry) bool {
				return e.Offset != store.NotFound && e.Clock > out.HorizonAt(record.Offset, now)
			}
			if live(found[0]) && (s.id.Role != field.Tombstone || live(found[1]) && found[1].Offset < found[0].Offset) {
				continue
			}
		}
		out.Tick(now)
		out.Emit(record, now, nil)
		if err := s.Remember(record, &offsets.Provenance{Offset: record.Offset, Clock: now}); err != nil {
			return err
		}
	}
	return nil
}

func (s *releasedStage) Remember(record *stream.Record, header *offsets.Provenance) error {
	if !bytes.HasPrefix(header.Note, duplicateNote) && s.ids.Identify(record, &s.id) == nil {
		s.store.Add(store.Entry{Digest: store.Sum(s.id.Bytes), Offset: header.Offset, Clock: header.Clock})
		if s.id.Role == field.Delete {
			s.store.Add(store.Entry{Digest: store.Sum(s.id.Deletion), Offset: header.Offset, Clock: header.Clock})
		}
	}
	return nil
}
