package store_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
)

const plenty = 1 << 30

type directory interface{ Open() (store.DB, error) }

// onEachBackEnd runs a test with a source of empty directories of each kind.
func onEachBackEnd(t *testing.T, test func(t *testing.T, fresh func() directory)) {
	t.Run("memdb", func(t *testing.T) { test(t, func() directory { return &memdb.Dir{} }) })
	t.Run("rocks", func(t *testing.T) { test(t, func() directory { return rocks.Dir(t.TempDir()) }) })
}

// childDir is the variable that makes a test play its child's part on a directory.
const childDir = "STORE_TEST_DIR"

func child(t *testing.T, dir string) *exec.Cmd {
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), childDir+"="+dir)
	return command
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(dir directory, share *store.Share) (*store.Store, error) {
	db, err := dir.Open()
	if err != nil {
		return nil, err
	}
	return store.Open(db, share)
}

func roomy() *store.Share { return store.NewMemory(plenty, plenty).Share() }

func open(t testing.TB, dir directory, share *store.Share) *store.Store {
	t.Helper()
	s, err := tryOpen(dir, share)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func digest(id int64) store.Digest { return store.Sum(strconv.AppendInt(nil, id, 10)) }

func markAt(input, clock, windowMs int64) mark.Mark {
	return mark.Mark{
		Position: offsets.Position{Input: input},
		Time:     mark.Time{Clock: clock, Windows: []mark.Window{{LengthMs: windowMs, Floor: mark.NoHorizon}}},
	}
}

func position(s *store.Store) int64 {
	if s.Mark() == nil {
		return 0
	}
	return s.Mark().Input
}

// steady is a load in which the record at offset n has the id n and the clock
// n, so a store's mark alone says what it must hold.
type steady struct{ batch, windowMs int64 }

func steadyEntry(n int64) store.Entry { return store.Entry{Digest: digest(n), Offset: n, Clock: n} }

// save adds and saves one batch.
func (l steady) save(s *store.Store) error {
	from := position(s)
	for n := range l.batch {
		s.Add(steadyEntry(from + n))
	}
	if err := s.Apply(markAt(from+l.batch, from+l.batch-1, l.windowMs)); err != nil {
		return err
	}
	return s.Save()
}

// fill saves batches up to a position, finishing every merge as it falls due.
func (l steady) fill(s *store.Store, end int64) error {
	for position(s) < end {
		err := l.save(s)
		for err == nil && s.AwaitMerges() {
			err = s.Maintain()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verify fails unless, of the ids below end, the store has all that are live
// at its mark and none from beyond it.
func (l steady) verify(s *store.Store, end int64) error {
	digests, found := make([]store.Digest, end), make([]store.Entry, end)
	for n := range end {
		digests[n] = digest(n)
	}
	if err := s.Lookup(digests, found); err != nil {
		return err
	}
	at := position(s)
	for n := range end {
		live := n < at && at-1-n < l.windowMs
		if missing := found[n].Offset == store.NotFound; missing && live || !missing && (n >= at || found[n] != steadyEntry(n)) {
			return fmt.Errorf("at position %d, id %d gives %+v", at, n, found[n])
		}
	}
	return nil
}
