package store_test

import (
	"testing"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

func TestRoomIsSharedAndFreedByClosing(t *testing.T) {
	memory := store.NewMemory(0, 0).WithRoom(20 << 20)
	one, other := open(t, &memdb.Dir{}, memory.Share()), open(t, &memdb.Dir{}, memory.Share())
	if !one.Reserve(64 << 20) {
		t.Fatal("a record that is larger than the room should get it alone")
	}
	if other.Reserve(1<<20) || !other.Reserve(100_000) {
		t.Fatal("meanwhile only small records should go out")
	}
	one.Close()
	if !other.Reserve(1 << 20) {
		t.Fatal("a store that is closed should leave its room")
	}
}

func TestCopiesStayValidAsTheyGrow(t *testing.T) {
	var copies store.Copies
	var kept [][]byte
	for i := range 30 {
		item := make([]byte, i*i*2000+1)
		item[0], item[len(item)-1] = byte(i), byte(i)
		kept = append(kept, copies.Add(item))
	}
	for i, item := range kept {
		if len(item) != i*i*2000+1 || item[0] != byte(i) || item[len(item)-1] != byte(i) {
			t.Errorf("copy %d has changed", i)
		}
	}
}
