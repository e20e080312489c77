// Package rocks keeps a store in RocksDB. It is the only importer of grocksdb.
package rocks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store"
)

// Dir is the directory of one partition's store.
type Dir string

// Open opens the database, or creates an empty one.
func (d Dir) Open() (store.DB, error) {
	defer takeTurn()()
	if err := d.finishReplacing(); err != nil {
		return nil, err
	}
	// Without CURRENT there is no database, only files that could confuse a new one.
	leftovers := d.loading()
	if !d.hasDatabase() {
		leftovers = string(d)
	}
	if err := os.RemoveAll(leftovers); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.loading(), 0o700); err != nil {
		return nil, err
	}
	rocks, err := grocksdb.OpenDb(shared().forOpening(), string(d))
	if err != nil {
		return nil, classify(err)
	}
	return &db{rocks: rocks, dir: d, direct: newDirect(d, rocks.GetLiveFilesMetaData)}, nil
}

// Erase deletes the database, which must be closed.
func (d Dir) Erase() error {
	defer takeTurn()()
	return d.erase()
}

func (d Dir) erase() error {
	// CURRENT goes first, so that a crash leaves no half of a database.
	if err := os.RemoveAll(filepath.Join(string(d), "CURRENT")); err != nil {
		return err
	}
	return os.RemoveAll(string(d))
}

// loading holds table files until they are ingested.
func (d Dir) loading() string { return filepath.Join(string(d), "loading") }

type db struct {
	rocks  *grocksdb.DB
	dir    Dir
	direct *direct
	files  atomic.Uint64
	// closed guards against a second Close, which would crash in C.
	closed sync.Once
}

func (d *db) Get(dst, key []byte) ([]byte, bool, error) {
	dst, found := d.direct.get(dst, key)
	if found {
		return dst, true, nil
	}
	value, err := d.rocks.GetPinned(shared().read, key)
	if err != nil {
		return dst, false, classify(err)
	}
	defer value.Destroy()
	if !value.Exists() {
		return dst, false, nil
	}
	return append(dst, value.Data()...), true, nil
}

func (d *db) Put(key, value []byte) error {
	defer d.direct.forget(key, key)
	if err := d.rocks.Put(shared().write, key, value); err != nil {
		return classify(err)
	}
	return classify(d.rocks.Flush(shared().flush))
}

func (d *db) Load() store.Loader { return &loader{db: d} }

// Drop deletes whole files. That frees everything because a loader's files
// hold its keys alone, and overlap no others, so they are never compacted.
func (d *db) Drop(from, to []byte) error {
	defer d.direct.forget(from, to)
	return classify(d.rocks.DeleteFileInRange(grocksdb.Range{Start: from, Limit: to}))
}

func (d *db) Close() {
	d.closed.Do(func() {
		defer takeTurn()()
		d.direct.close()
		d.rocks.Close()
	})
}

// machineFaults lists the errors that a rebuild would not fix.
var machineFaults = []string{
	"No space left", "Disk quota", "File too large", "Too many open files", "Permission denied",
	"Read-only file system", "Cannot allocate memory", "lock hold by", "While lock file",
}

// classify counts every other error as damage, which costs only a rebuild.
func classify(err error) error {
	if err == nil {
		return nil
	}
	for _, text := range machineFaults {
		if strings.Contains(err.Error(), text) {
			return fmt.Errorf("the store's disk: %w", err)
		}
	}
	return fmt.Errorf("%w: %w", store.ErrDamaged, err)
}
