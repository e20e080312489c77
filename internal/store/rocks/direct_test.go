package rocks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks/sst"
)

func pageKey(run, page int, kind byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{'r', byte(run)}, uint32(page)), kind)
}

// pageValue has sizes from none to several blocks, so that some pages share a block.
func pageValue(run, page int) []byte {
	return bytes.Repeat([]byte{byte(run), byte(page), byte(page >> 8)}, page*37%900)
}

// loadRun gives every seventh page a second key, as a filter does.
func loadRun(t *testing.T, d *db, run, pages int) {
	loader := d.Load()
	defer loader.Close()
	for page := range pages {
		must(t, loader.Add(pageKey(run, page, 0), pageValue(run, page)))
		if page%7 == 0 {
			must(t, loader.Add(pageKey(run, page, 1), pageValue(run+1, page)))
		}
	}
	must(t, loader.Finish())
}

// warm reads a key until it is read directly.
func warm(t *testing.T, d *db, key []byte) {
	t.Helper()
	for range 1000 {
		if _, ok := d.direct.get(nil, key); ok {
			return
		}
	}
	t.Fatalf("%q is never read directly", key)
}

// This fails if a new RocksDB writes tables that package sst does not know.
func TestEveryKeyOfABusyTableIsReadDirectly(t *testing.T) {
	d := open(t, Dir(t.TempDir()))
	for run, pages := range []int{1, 2, 300, 3000} {
		loadRun(t, d, run, pages)
		warm(t, d, pageKey(run, 0, 0))
		for page := range pages {
			for kind := 0; kind == 0 || kind == 1 && page%7 == 0; kind++ {
				got, ok := d.direct.get([]byte("had"), pageKey(run, page, byte(kind)))
				if !ok || string(got) != "had"+string(pageValue(run+kind, page)) {
					t.Fatalf("page %d of %d, kind %d: %d bytes, read directly: %t", page, pages, kind, len(got), ok)
				}
			}
		}
		if got, found, err := d.Get([]byte("had"), pageKey(run, 1, 1)); found || err != nil || string(got) != "had" {
			t.Errorf("a key that was not written gave %q, %t, %v", got, found, err)
		}
	}
}

func TestDirectReadsFollowEveryChange(t *testing.T) {
	d := open(t, Dir(t.TempDir()))
	holds := func(key, want string) {
		t.Helper()
		for range 3 * readsPerListing {
			if got, _, err := d.Get(nil, []byte(key)); err != nil || string(got) != want {
				t.Fatalf("%s is %q, want %q; error %v", key, got, want, err)
			}
		}
	}
	for _, value := range []string{"1", "2", "3", "4", "5", "6"} {
		must(t, d.Put([]byte("manifest"), []byte(value)))
		holds("manifest", value)
	}
	load(t, d, []byte("old"), "r1", "r3")
	warm(t, d, []byte("r1"))
	must(t, d.Drop([]byte("r"), []byte("s")))
	holds("r1", "")
	load(t, d, []byte("old"), "r1", "r3", "r5")
	warm(t, d, []byte("r3"))
	load(t, d, []byte("new"), "r2", "r3")
	holds("r3", "new")
	holds("r1", "old")
}

func TestDamageToABusyTableIsAnError(t *testing.T) {
	for name, damage := range map[string]func(*os.File) error{
		"a changed byte": func(file *os.File) error { _, err := file.WriteAt([]byte{0xff}, 3000); return err },
		"a cut":          func(file *os.File) error { return file.Truncate(3000) },
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, Dir(t.TempDir()))
			load(t, d, make([]byte, 2000), "r1", "r2", "r3") // RocksDB caches the first and the last.
			warm(t, d, []byte("r2"))
			paths, _ := filepath.Glob(filepath.Join(string(d.dir), "*.sst"))
			file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
			must(t, err, damage(file), file.Close())
			for range 3 * minReads {
				if _, _, err := d.Get(nil, []byte("r2")); !errors.Is(err, store.ErrDamaged) {
					t.Fatalf("the read gave %v", err)
				}
			}
		})
	}
}

func TestDirectReadsStayWithinTheirMemoryAndFiles(t *testing.T) {
	const runs, pages, limit = hotFiles + 10, 20, 8000
	defer func(before int64) { hot.limit = before }(hot.limit)
	hot.limit = limit
	d := open(t, Dir(t.TempDir()))
	for run := range runs {
		loadRun(t, d, run, pages)
		warm(t, d, pageKey(run, 0, 0))
	}
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for n := range 5000 {
				run, page := (n/5+reader*17)%runs, n%pages
				if got, _, err := d.Get(nil, pageKey(run, page, 0)); err != nil || !bytes.Equal(got, pageValue(run, page)) {
					t.Errorf("page %d of run %d: %d bytes, error %v", page, run, len(got), err)
					return
				}
			}
		})
	}
	readers.Wait()
	if hot.bytes > limit || hot.bytes < limit/2 || len(hot.opened) != hotFiles {
		t.Errorf("%d bytes and %d files are in use", hot.bytes, len(hot.opened))
	}
	if d.Close(); hot.bytes != 0 || len(hot.opened) != 0 {
		t.Errorf("%d bytes and %d files are left after Close", hot.bytes, len(hot.opened))
	}
}

func TestNoChangedByteMakesADirectReadWrong(t *testing.T) {
	const pages = 16
	d := open(t, Dir(t.TempDir()))
	loadRun(t, d, 0, pages)
	listed := d.handle.rocks.GetLiveFilesMetaData()[0]
	content, err := os.ReadFile(string(d.dir) + listed.Name)
	must(t, err)
	refused := 0
	for at := range content {
		content[at] ^= 0x81
		file := bytes.NewReader(content)
		index, err := sst.ReadIndex(file, listed.Size, listed.SmallestKey, listed.LargestKey)
		for page := 0; err == nil && page < pages; page++ {
			var got []byte
			if got, err = index.Get(nil, file, pageKey(0, page, 0)); err == nil && !bytes.Equal(got, pageValue(0, page)) {
				t.Fatalf("a change to byte %d changed page %d", at, page)
			}
		}
		if content[at] ^= 0x81; err != nil {
			refused++
		}
	}
	if refused < len(content)/2 || refused == len(content) {
		t.Errorf("%d of %d changes were noticed", refused, len(content))
	}
}
