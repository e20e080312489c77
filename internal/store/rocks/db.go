// Package rocks keeps a store in RocksDB. It is the only importer of grocksdb.
package rocks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store"
)

// Dir is the directory of one partition's store.
type Dir string

// Open opens the database, or creates an empty one. It does not keep other
// processes out of the directory, since an unused database lets go of RocksDB's lock.
func (d Dir) Open() (store.DB, error) {
	giveUp, err := d.claim()
	if err != nil {
		return nil, err
	}
	defer takeTurn()()
	h := &handle{dir: d}
	opened := &db{handle: h, dir: d, direct: newDirect(d, h.ifOpen), giveUp: giveUp}
	h.onSuspend = opened.direct.standIn
	if err = d.prepare(); err == nil {
		err = h.create()
	}
	if err != nil {
		giveUp()
		return nil, err
	}
	return opened, nil
}

// prepare clears up after a crash.
func (d Dir) prepare() error {
	if err := d.finishReplacing(); err != nil {
		return err
	}
	// Without CURRENT there is no database, only files that could confuse a new one.
	leftovers := d.loading()
	if !d.hasDatabase() {
		leftovers = string(d)
	}
	if err := os.RemoveAll(leftovers); err != nil {
		return err
	}
	return os.MkdirAll(d.loading(), 0o700)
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
	handle *handle
	dir    Dir
	direct *direct
	files  atomic.Uint64
	// giveUp ends the claim on dir.
	giveUp func()
}

func (d *db) Get(dst, key []byte) ([]byte, bool, error) {
	dst, found := d.direct.get(dst, key)
	if found {
		return dst, true, nil
	}
	rocks, err := d.handle.use()
	if err != nil {
		return dst, false, err
	}
	defer d.handle.release()
	value, err := rocks.GetPinned(shared().read, key)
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
	return d.change(key, key, func(rocks *grocksdb.DB) error {
		if err := rocks.Put(shared().write, key, value); err != nil {
			return err
		}
		return rocks.Flush(shared().flush)
	})
}

// change calls write, which may change the keys from one to another, both included.
func (d *db) change(from, to []byte, write func(*grocksdb.DB) error) error {
	rocks, err := d.handle.use()
	if err != nil {
		return err
	}
	defer d.handle.release()
	defer d.direct.forget(from, to)
	return classify(write(rocks))
}

func (d *db) Load() store.Loader { return &loader{db: d} }

// Drop deletes whole files. That frees everything because a loader's files
// hold its keys alone, and overlap no others, so they are never compacted.
func (d *db) Drop(from, to []byte) error {
	return d.change(from, to, func(rocks *grocksdb.DB) error {
		return rocks.DeleteFileInRange(grocksdb.Range{Start: from, Limit: to})
	})
}

func (d *db) Close() {
	if d.handle.close() {
		d.direct.close()
		d.giveUp()
	}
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
