package rocks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/store"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir Dir) *db {
	opened, err := dir.Open()
	must(t, err)
	t.Cleanup(opened.Close)
	return opened.(*db)
}

func load(t *testing.T, d *db, value []byte, keys ...string) {
	loader := d.Load()
	defer loader.Close()
	for _, key := range keys {
		must(t, loader.Add([]byte(key), value))
	}
	must(t, loader.Finish())
}

func expect(t *testing.T, d *db, key string, want bool) {
	t.Helper()
	if _, found, err := d.Get(nil, []byte(key)); err != nil || found != want {
		t.Fatalf("%s: found is %t, error %v", key, found, err)
	}
}

// Drop rests on this: it deletes only whole files, and none on level 0.
func TestLoadedFilesStayApartWhileTheManifestIsRewritten(t *testing.T) {
	const runs = 200
	d := open(t, Dir(t.TempDir()))
	prefix := func(run int) string { return fmt.Sprintf("r%03d", run) }
	for i := range runs {
		run := i * 7 % runs // Merges finish out of order.
		load(t, d, nil, prefix(run)+"a", prefix(run)+"z")
		must(t, d.Put([]byte("manifest"), []byte(prefix(run))))
	}
	for run := 0; run < runs; run += 2 {
		must(t, d.Drop([]byte(prefix(run)), []byte(prefix(run+1))))
	}
	for run := range runs {
		expect(t, d, prefix(run)+"a", run%2 == 1)
		expect(t, d, prefix(run)+"z", run%2 == 1)
	}
	must(t, d.Drop([]byte("r"), []byte("s")))
	expect(t, d, "manifest", true)
	d.Close()
	tables, err := filepath.Glob(filepath.Join(string(d.dir), "*.sst"))
	t.Log(len(tables), "files")
	// However far compaction lags, RocksDB stops writes at 36 files on level 0.
	if must(t, err); len(tables) > 45 {
		t.Errorf("%d files hold the manifest", len(tables))
	}
}

func TestALoadOfSeveralFilesIsReadAndDroppedWhole(t *testing.T) {
	d := open(t, Dir(t.TempDir()))
	var keys []string
	for i := range fileBytes>>20 + 1 {
		keys = append(keys, fmt.Sprintf("r%03d", i))
	}
	load(t, d, make([]byte, 1<<20), keys...)
	if files := len(d.handle.rocks.GetLiveFilesMetaData()); files != 2 {
		t.Errorf("%d files", files)
	}
	for _, want := range []bool{true, false} {
		expect(t, d, keys[0], want)
		expect(t, d, keys[len(keys)-1], want)
		must(t, d.Drop([]byte("r"), []byte("s")))
	}
}

func TestUnfinishedAndEmptyLoadsLeaveNothing(t *testing.T) {
	d := open(t, Dir(t.TempDir()))
	load(t, d, nil)
	loader := d.Load()
	must(t, loader.Add([]byte("r"), []byte("1")))
	loader.Close()
	expect(t, d, "r", false)
	if left, err := os.ReadDir(d.dir.loading()); err != nil || len(left) > 0 {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestASecondOpenIsRefusedButIsNotDamage(t *testing.T) {
	d := open(t, Dir(t.TempDir()))
	if _, err := d.dir.Open(); err == nil || errors.Is(err, store.ErrDamaged) {
		t.Errorf("the second Open gave %v", err)
	}
}

func TestEraseLeavesAnEmptyDatabase(t *testing.T) {
	d := open(t, Dir(filepath.Join(t.TempDir(), "new", "0")))
	must(t, d.Put([]byte("manifest"), []byte("1")))
	d.Close()
	must(t, d.dir.Erase(), d.dir.Erase())
	expect(t, open(t, d.dir), "manifest", false)
}

func TestAFullDiskIsNotDamage(t *testing.T) {
	for text, damage := range map[string]bool{
		"IO error: No space left on device: While appending to file: 1.part": false,
		"IO error: While open a file for appending: Too many open files":     false,
		"IO error: While pread offset 0: Input/output error":                 true,
		"Corruption: block checksum mismatch":                                true,
	} {
		if err := classify(errors.New(text)); errors.Is(err, store.ErrDamaged) != damage || !strings.Contains(err.Error(), text) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
