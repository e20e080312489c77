package rocks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store"
)

var manifest = []byte("manifest")

func isOpen(d *db) bool {
	d.handle.mutex.Lock()
	defer d.handle.mutex.Unlock()
	return d.handle.rocks != nil
}

func limitStores(t *testing.T, count int64) {
	LimitOpenStores(count)
	t.Cleanup(func() { LimitOpenStores(0) })
}

// crowdOut suspends every database that is not in use.
func crowdOut(t *testing.T) {
	limitStores(t, 1)
	open(t, Dir(t.TempDir())).Close()
}

// filled returns a database with a manifest, and the value in r1 and r2.
func filled(t *testing.T, value string) *db {
	d := open(t, Dir(filepath.Join(t.TempDir(), "0")))
	load(t, d, []byte(value), "r1", "r2")
	must(t, d.Put(manifest, []byte("1")), d.Put(manifest, []byte("2")))
	return d
}

func TestAnUnusedDatabaseIsSuspendedUntilItsNextUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := filled(t, "a")
		after := func(wait time.Duration, want bool) {
			t.Helper()
			time.Sleep(wait)
			if synctest.Wait(); isOpen(d) != want {
				t.Fatalf("open is %t", !want)
			}
		}
		for range 3 {
			after(idleAfter-time.Second, true)
			must(t, d.Put(manifest, nil))
		}
		after(idleAfter, false)

		loader := d.Load()
		must(t, loader.Add([]byte("r3"), nil))
		after(3*idleAfter, true)
		must(t, loader.Finish())
		loader.Close()
		after(idleAfter, false)

		must(t, d.Drop([]byte("r1"), []byte("r2z")))
		after(idleAfter, false)
		backup := Dir(t.TempDir() + "/backup")
		must(t, d.Checkpoint(string(backup)))
		for _, d := range []*db{d, open(t, backup)} {
			expect(t, d, "r1", false)
			expect(t, d, "r3", true)
		}
	})
}

func TestTheLeastRecentlyUsedDatabaseMakesRoom(t *testing.T) {
	limitStores(t, 3)
	a, b, c := filled(t, "a"), filled(t, "b"), filled(t, "c")
	must(t, a.Put(manifest, nil))
	d := filled(t, "d")
	states := func() [4]bool { return [4]bool{isOpen(a), isOpen(b), isOpen(c), isOpen(d)} }
	if got := states(); got != [4]bool{true, false, true, true} {
		t.Errorf("open after a new one: %v", got)
	}
	must(t, b.Put(manifest, nil))
	if got := states(); got != [4]bool{true, true, false, true} {
		t.Errorf("open after a reopening: %v", got)
	}
}

func TestDatabasesInUseExceedTheLimit(t *testing.T) {
	limitStores(t, 1)
	all := []*db{filled(t, "a"), filled(t, "b"), filled(t, "c")}
	var loaders []store.Loader
	for _, d := range all {
		loaders = append(loaders, d.Load())
		must(t, loaders[len(loaders)-1].Add([]byte("r3"), nil))
	}
	for i, d := range all {
		if !isOpen(d) {
			t.Errorf("database %d was suspended under its loader", i)
		}
		must(t, loaders[i].Finish())
		expect(t, d, "r3", true)
	}
	for _, loader := range loaders {
		loader.Close()
	}
	if crowdOut(t); isOpen(all[0]) || isOpen(all[1]) || isOpen(all[2]) {
		t.Error("the limit is still exceeded")
	}
}

func TestASuspendedDatabaseIsReadAndClosedWithoutReopening(t *testing.T) {
	d := filled(t, "a")
	crowdOut(t)
	before := d.handle.stamp
	for range 2 * readsPerListing {
		if got, _, err := d.Get(nil, []byte("r2")); err != nil || string(got) != "a" {
			t.Fatalf("r2 is %q, error %v", got, err)
		}
	}
	if d.Close(); before.checkFiles(d.dir) != nil {
		t.Error("the database was reopened")
	}
	if err := d.Put(manifest, nil); !errors.Is(err, errClosed) {
		t.Errorf("a Put after Close gave %v", err)
	}
}

func TestASuspendedDatabaseCannotBeOpenedTwice(t *testing.T) {
	d := filled(t, "a")
	crowdOut(t)
	if _, err := d.dir.Open(); err == nil || errors.Is(err, store.ErrDamaged) {
		t.Errorf("the second Open gave %v", err)
	}
	must(t, d.Put(manifest, nil))
}

func TestADatabaseThatChangesWhileSuspendedIsDamaged(t *testing.T) {
	in := func(d *db, pattern string) string {
		paths, _ := filepath.Glob(filepath.Join(string(d.dir), pattern))
		return paths[0]
	}
	replace := func(t *testing.T, d *db) {
		twin := filled(t, "b")
		twin.Close()
		must(t, d.dir.ReplaceWith(twin.dir))
	}
	for name, test := range map[string]struct {
		change func(*testing.T, *db)
		// whileOpen makes the change just before the suspension. readable says that r1's table is left.
		whileOpen, readable bool
	}{
		"deleted":             {change: func(t *testing.T, d *db) { must(t, d.dir.Erase()) }},
		"replaced":            {change: replace},
		"replaced while open": {change: replace, whileOpen: true},
		"without CURRENT":     {change: func(t *testing.T, d *db) { must(t, os.Remove(in(d, "CURRENT"))) }, readable: true},
		"opened by another": {readable: true, change: func(t *testing.T, d *db) {
			other, err := grocksdb.OpenDb(shared().db, string(d.dir))
			must(t, err)
			other.Close()
		}},
		"with its manifest cut": {readable: true, change: func(t *testing.T, d *db) {
			info, err := os.Stat(in(d, "MANIFEST-*"))
			must(t, err, os.Truncate(in(d, "MANIFEST-*"), info.Size()-40))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := filled(t, "a")
			if !test.whileOpen {
				crowdOut(t)
			}
			test.change(t, d)
			crowdOut(t)
			existed := d.dir.Exists()
			got, _, err := d.Get(nil, []byte("r1"))
			if test.readable && string(got) != "a" || !test.readable && !errors.Is(err, store.ErrDamaged) {
				t.Errorf("r1 is %q, error %v", got, err)
			}
			_, _, missed := d.Get(nil, []byte("r9"))
			loader := d.Load()
			defer loader.Close()
			for i, err := range []error{missed, d.Put(manifest, nil), loader.Add([]byte("r3"), nil), d.Drop([]byte("r"), []byte("s"))} {
				if !errors.Is(err, store.ErrDamaged) {
					t.Errorf("call %d gave %v", i, err)
				}
			}
			if d.dir.Exists() != existed {
				t.Error("a database was created")
			}
		})
	}
}

func TestManyDatabasesShareFewHandles(t *testing.T) {
	const databases, runs = 8, 12
	limitStores(t, 2)
	var users sync.WaitGroup
	for number := range databases {
		d, written := open(t, Dir(t.TempDir())), make(chan int, runs)
		users.Go(func() {
			defer close(written)
			for run := range runs {
				loader := d.Load()
				err := errors.Join(loader.Add(pageKey(run, 0, 0), pageValue(number, run)), loader.Finish())
				loader.Close()
				if err = errors.Join(err, d.Put(manifest, []byte{byte(run)})); err != nil {
					t.Error(err)
					return
				}
				written <- run
			}
		})
		backups := t.TempDir()
		users.Go(func() {
			for last := range written {
				for run := range last + 1 {
					if got, found, err := d.Get(nil, pageKey(run, 0, 0)); !found || !bytes.Equal(got, pageValue(number, run)) {
						t.Errorf("run %d of database %d: %d bytes, error %v", run, number, len(got), err)
					}
				}
				if err := d.Checkpoint(fmt.Sprint(backups, "/", last)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
}

// Each reopening makes a log, a manifest and options, and may cut a compaction short.
func TestReopeningLeavesNoFilesBehind(t *testing.T) {
	limitStores(t, 1)
	written, read := filled(t, "a"), filled(t, "b")
	for range 100 {
		must(t, written.Put(manifest, nil))
		expect(t, read, "r9", false)
	}
	for _, d := range []*db{written, read} {
		files, err := filepath.Glob(filepath.Join(string(d.dir), "*"))
		// However far compaction lags, RocksDB stops writes at 36 files on level 0.
		if must(t, err); len(files) > 50 {
			t.Errorf("%d files: %v", len(files), files)
		}
	}
}
