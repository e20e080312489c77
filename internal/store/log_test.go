package store_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// shelf is a keeper that writes its items as one segment, and frees the last.
type shelf struct {
	t       *testing.T
	store   *store.Store
	items   [][]byte
	Segment store.Segment
}

func openShelf(t *testing.T, dir *memdb.Dir) *shelf {
	s := &shelf{t: t}
	db, err := dir.Open()
	s.must(err)
	s.store, err = store.Open(db, store.NewMemory(0, 0).Share())
	s.must(err)
	t.Cleanup(s.store.Close)
	s.must(store.Attach(s.store, s, s))
	return s
}

func (s *shelf) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shelf) MemoryBytes() int64 { return 0 }

func (s *shelf) Keep() (err error) {
	s.store.Spend(s.Segment)
	s.Segment, err = s.store.WriteSegment(func(w *store.LogWriter) {
		for _, item := range s.items {
			w.Add(item)
		}
	})
	return err
}

func (s *shelf) apply(input int64, items ...[]byte) {
	s.items = items
	s.must(s.store.Apply(mark.Mark{Position: offsets.Position{Input: input}, Time: mark.Time{Windows: []mark.Window{{}}}}))
}

func TestTheLogKeepsWhatWasLastSavedAndNothingElse(t *testing.T) {
	var dir memdb.Dir
	s := openShelf(t, &dir)
	s.apply(1, make([]byte, 100_000))
	s.must(s.store.Save())
	freed := s.Segment
	var want [][]byte
	for _, size := range []int{0, 1, 4090, 4094, 0, 4095, 30_000, 7} {
		want = append(want, bytes.Repeat([]byte{byte(size)}, size))
	}
	s.apply(2, want...)
	s.must(s.store.Save())
	s.apply(3, []byte("applied"))
	s.store.Touch()
	s.must(s.store.Save())

	s = openShelf(t, dir.Clone())
	reader, at := s.store.LogReader(2), s.Segment.Start
	for i := range want {
		item, next, err := reader.Read(at)
		if at = next; err != nil || !bytes.Equal(item, want[i]) {
			t.Fatalf("item %d has %d bytes: %v", i, len(item), err)
		}
	}
	if at != s.Segment.End || s.store.Mark().Input != 2 {
		t.Errorf("the items end at %d of %d, with mark %d", at, s.Segment.End, s.store.Mark().Input)
	}
	if _, _, err := reader.Read(freed.Start); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("a freed page gives %v", err)
	}
}

func FuzzHeldRecord(f *testing.F) {
	f.Add(store.AppendRecord(nil, &stream.Record{Key: []byte{}, TimestampMs: -1, Headers: []stream.Header{{Name: []byte("a")}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		item := store.ReadItem(data)
		if record := item.Record(nil); item.Err() == nil {
			item = store.ReadItem(store.AppendRecord(nil, &record))
			if again := item.Record(nil); !reflect.DeepEqual(again, record) || item.More() {
				t.Errorf("%+v became %+v", record, again)
			}
		}
	})
}
