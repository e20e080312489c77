package store_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/store/rocks"
)

var errInjected = errors.New("injected failure")

// faulty fails one call of one method, before or after it has had its effect.
type faulty struct {
	store.DB
	dir    directory
	method string
	after  bool
	left   atomic.Int64
}

func (f *faulty) Open() (db store.DB, err error) {
	f.DB, err = f.dir.Open()
	return f, err
}

func (f *faulty) call(method string, do func() error) error {
	if method != f.method || f.left.Add(-1) != 0 {
		return do()
	}
	if f.after {
		return errors.Join(do(), errInjected)
	}
	return errInjected
}

func (f *faulty) Get(dst, key []byte) (value []byte, found bool, err error) {
	err = f.call("Get", func() (err error) {
		value, found, err = f.DB.Get(dst, key)
		return err
	})
	return value, found, err
}

func (f *faulty) Put(key, value []byte) error {
	return f.call("Put", func() error { return f.DB.Put(key, value) })
}

func (f *faulty) Drop(from, to []byte) error {
	return f.call("Drop", func() error { return f.DB.Drop(from, to) })
}

func (f *faulty) Load() store.Loader { return faultyLoader{f.DB.Load(), f} }

type faultyLoader struct {
	store.Loader
	db *faulty
}

func (l faultyLoader) Add(key, value []byte) error {
	return l.db.call("Add", func() error { return l.Loader.Add(key, value) })
}

func (l faultyLoader) Finish() error { return l.db.call("Finish", l.Loader.Finish) }

// shortLife sees saves, merges and expiry within shortEnd records.
var shortLife = steady{batch: 2, windowMs: 28}

const shortEnd = 40

func TestEveryFailedCallIsReportedAndLeavesAWholeStore(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, fresh func() directory) {
		for _, method := range []string{"Get", "Put", "Drop", "Add", "Finish"} {
			for _, after := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s after=%t", method, after), func(t *testing.T) {
					call := int64(1)
					for db := (&faulty{dir: fresh(), method: method, after: after}); failOnce(t, db, call); db.dir = fresh() {
						// Every call is tried in memory, and a sample on the disk.
						if _, onDisk := db.dir.(rocks.Dir); onDisk {
							call *= 5
						}
						call++
					}
					if call == 1 {
						t.Error("the method was never called")
					}
				})
			}
		}
	})
}

// failOnce reports whether the load got as far as the call that fails.
func failOnce(t *testing.T, db *faulty, call int64) bool {
	db.left.Store(call)
	var saved int64
	s, err := tryOpen(db, roomy())
	if err == nil {
		for err == nil && saved < shortEnd {
			if err = shortLife.fill(s, saved+1); err == nil {
				saved = position(s)
			}
		}
		if err == nil {
			err = shortLife.verify(s, shortEnd)
		}
		s.Close()
	}
	reached := db.left.Load() <= 0
	if reached && !errors.Is(err, errInjected) || !reached && err != nil {
		t.Fatalf("call %d (reached: %t) gave %v", call, reached, err)
	}
	s = open(t, db.dir, roomy())
	defer s.Close()
	if position(s) < saved {
		t.Fatalf("call %d: reopened at %d after saving %d", call, position(s), saved)
	}
	must(t, shortLife.verify(s, shortEnd))
	must(t, shortLife.fill(s, saved+2*shortLife.batch))
	must(t, shortLife.verify(s, shortEnd))
	if dir, inMemory := db.dir.(*memdb.Dir); inMemory {
		// Each of these runs has one page and one filter.
		if keys := len(dir.Contents()); keys != 1+2*s.Shape().Runs {
			t.Fatalf("call %d: %d keys are left for %d runs", call, keys, s.Shape().Runs)
		}
	}
	return reached
}

func TestKilledProcessLeavesAWholeStore(t *testing.T) {
	load := steady{batch: 200, windowMs: 6000}
	if dir := os.Getenv(childDir); dir != "" {
		s := open(t, rocks.Dir(dir), roomy())
		for { // If the parent dies, the broken pipe ends this.
			must(t, load.save(s))
			fmt.Println(position(s))
		}
	}
	dir := t.TempDir()
	for round := range 8 {
		saved := killAfter(t, child(t, dir), 2+round)
		s := open(t, rocks.Dir(dir), roomy())
		if position(s) < saved {
			t.Fatalf("reopened at %d after saving %d", position(s), saved)
		}
		must(t, load.verify(s, position(s)+2*load.batch))
		s.Close()
	}
}

// killAfter kills the victim once it has reported so many saves, and returns the last.
func killAfter(t *testing.T, victim *exec.Cmd, saves int) (saved int64) {
	pipe, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	defer func() {
		_ = victim.Process.Kill()
		_ = victim.Wait()
	}()
	lines := bufio.NewScanner(pipe)
	for range saves {
		lines.Scan()
		if _, err := fmt.Sscan(lines.Text(), &saved); err != nil {
			t.Fatalf("the victim said %q", lines.Text())
		}
	}
	return saved
}
