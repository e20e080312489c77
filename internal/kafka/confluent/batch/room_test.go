//go:build linux && !dynamic

package batch_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/kafka/confluent/batch"
	"example.com/kafka-dedup/stream"
)

// nextRecords reads until there are some.
func nextRecords(t *testing.T, source *batch.Source) []stream.Record {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		records, _, err := source.Read(256, time.Second)
		if must(t, err); len(records) > 0 {
			return records
		}
	}
	t.Fatal("no record came")
	return nil
}

func TestASourceHoldsRoomOnlyWhileMuchIsComing(t *testing.T) {
	r := newRig(t)
	source, other, send := r.open(0), r.open(1), r.sender()
	if awaitEnd(t, source); source.HoldsRoom() {
		t.Error("a source that has had no records holds a room")
	}

	r.produce(1, kgo.NoCompression(), 1, 5, inValue)
	send(&kgo.Record{Key: []byte{}, Value: []byte("small")})
	small := nextRecords(t, source)[0]
	if source.HoldsRoom() {
		t.Error("a small record holds a room")
	}
	nextRecords(t, other)
	if small.Key == nil || string(small.Value) != "small" {
		t.Errorf("after another source's reads, the record is %+v", small)
	}

	send(&kgo.Record{Value: padding})
	if nextRecords(t, source); !source.HoldsRoom() {
		t.Error("a large record was copied")
	}
	_, _, err := source.Read(256, 0)
	if must(t, err); source.HoldsRoom() {
		t.Error("an empty read has kept its room")
	}
}
