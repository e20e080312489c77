package statelog_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// recordsOf returns the records of an entry that follows a new chain's first mark.
func recordsOf(t testing.TB, ids []store.Entry) (records []stream.Record, before mark.Mark) {
	t.Helper()
	before = mark.New(mark.Identity{Partitions: 1}, offsets.Position{}, mark.Forever)
	before.BeginChain("state", "id", 0, 1000)
	err := statelog.NewWriter("billing", 0, &before, statelog.Edit).Write(ids, 1000, func(sent []stream.Record) error {
		for _, record := range sent {
			record.Value = bytes.Clone(record.Value)
			records = append(records, record)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records, before
}

func TestAnEntryReadsBackAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	extremes := []int64{math.MinInt64, math.MaxInt64, 0, store.Forgotten, offsets.NoClock, 1 << 62}
	const withValues = 3000
	for _, count := range []int{0, 1, 2047, 2048, 2049, 10_000, withValues} {
		ids := make([]store.Entry, count)
		for i := range ids {
			ids[i] = store.Entry{Digest: store.Digest{Hi: random.Uint64(), Lo: random.Uint64()}, Offset: extremes[random.IntN(6)], Clock: extremes[random.IntN(6)]}
			if count == withValues {
				ids[i].Value = strings.Repeat("v", [...]int{0, 16, 200}[i%3]+store.MaxValueBytes/2*(i/2990))
			}
		}
		records, before := recordsOf(t, ids)
		var read []store.Entry
		for i := range records {
			part, err := statelog.Parse(&records[i])
			if err == nil {
				read, err = part.AppendIDs(read)
			}
			if err != nil || part.Index != int64(i) || part.Kind != statelog.Edit || part.Number != 1 || len(records[i].Value) > statelog.MaxRecordBytes {
				t.Fatalf("%d ids: record %d has key %s and %d bytes, and gives error %v", count, i, records[i].Key, len(records[i].Value), err)
			}
			if count != withValues && records[i].Value[0] != 1 {
				t.Fatalf("ids without values have format %d, which earlier releases cannot read", records[i].Value[0])
			}
			if head, err := part.Mark(); part.IsHead() && (err != nil || head.String() != before.String()) {
				t.Fatalf("%d ids: the head has %v (%v), want %v", count, head, err, &before)
			}
		}
		if len(records) == 0 || !slices.Equal(read, ids) {
			t.Fatalf("%d ids read back as %d others, from %d records", count, len(read), len(records))
		}
	}
}

func TestALaterFormatIsNotTakenForAForeignRecord(t *testing.T) {
	records, _ := recordsOf(t, nil)
	records[0].Value[0] = 3
	if _, err := statelog.Parse(&records[0]); err == nil || errors.Is(err, statelog.ErrForeign) {
		t.Errorf("a later format gives %v", err)
	}
	if _, err := statelog.Parse(&stream.Record{Key: []byte("order-1"), Value: records[0].Value}); !errors.Is(err, statelog.ErrForeign) {
		t.Errorf("another producer's record gives %v", err)
	}
}

// Whatever parses must survive being written again.
func FuzzParse(f *testing.F) {
	records, _ := recordsOf(f, []store.Entry{{Digest: store.Sum([]byte("a")), Offset: 5, Clock: 9}, {Offset: store.Forgotten}})
	f.Add(records[0].Key, records[0].Value)
	records, _ = recordsOf(f, []store.Entry{{Value: "x"}, {Offset: 1}})
	f.Add(records[0].Key, records[0].Value)
	f.Add([]byte("dedup-state/1/2"), []byte{1, 1, 0xff})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		part, err := statelog.Parse(&stream.Record{Key: key, Value: value})
		if err != nil {
			return
		}
		_, _ = part.Mark() // It must only not panic.
		ids, err := part.AppendIDs(nil)
		if err != nil {
			return
		}
		var again []store.Entry
		records, _ := recordsOf(t, ids)
		for i := range records {
			if part, err = statelog.Parse(&records[i]); err == nil {
				again, err = part.AppendIDs(again)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(again, ids) {
			t.Fatalf("%v reads back as %v", ids, again)
		}
	})
}
