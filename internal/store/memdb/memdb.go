// Package memdb keeps a store in memory, for simulations and test drivers.
package memdb

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"sync"

	"example.com/kafka-dedup/internal/store"
)

var (
	errOpen   = errors.New("memdb: the database is open")
	errClosed = errors.New("memdb: the database is closed")
)

// Dir simulates a store's directory: its contents survive Close. Every call
// is durable at once, so closing a store without saving it is a crash.
//
// The zero value is empty and ready. It is safe for concurrent use.
type Dir struct {
	mutex sync.RWMutex
	// values are never changed in place, so clones share them.
	values map[string][]byte
	open   *db
}

// Open opens the database. Like RocksDB, it refuses one that is open.
func (d *Dir) Open() (store.DB, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.open != nil {
		return nil, errOpen
	}
	if d.values == nil {
		d.values = map[string][]byte{}
	}
	d.open = &db{d}
	return d.open, nil
}

// Erase deletes the database, which must be closed.
func (d *Dir) Erase() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.open != nil {
		return errOpen
	}
	d.values = nil
	return nil
}

// Clone returns an independent, closed copy: what a backup or a crash at this
// moment would leave. The original may be open.
func (d *Dir) Clone() *Dir {
	d.mutex.RLock()
	defer d.mutex.RUnlock()
	return &Dir{values: maps.Clone(d.values)}
}

// Contents returns every key and value. The caller must not change a value.
func (d *Dir) Contents() map[string][]byte { return d.Clone().values }

type db struct{ dir *Dir }

func (d *db) Get(dst, key []byte) ([]byte, bool, error) {
	d.dir.mutex.RLock()
	defer d.dir.mutex.RUnlock()
	if d.dir.open != d {
		return dst, false, errClosed
	}
	value, found := d.dir.values[string(key)]
	return append(dst, value...), found, nil
}

func (d *db) change(apply func(values map[string][]byte)) error {
	d.dir.mutex.Lock()
	defer d.dir.mutex.Unlock()
	if d.dir.open != d {
		return errClosed
	}
	apply(d.dir.values)
	return nil
}

func (d *db) Put(key, value []byte) error {
	return d.change(func(values map[string][]byte) { values[string(key)] = bytes.Clone(value) })
}

func (d *db) Drop(from, to []byte) error {
	return d.change(func(values map[string][]byte) {
		maps.DeleteFunc(values, func(key string, _ []byte) bool { return string(from) <= key && key < string(to) })
	})
}

func (d *db) Load() store.Loader { return &loader{db: d, values: map[string][]byte{}} }

func (d *db) Close() {
	d.dir.mutex.Lock()
	defer d.dir.mutex.Unlock()
	if d.dir.open == d {
		d.dir.open = nil
	}
}

type loader struct {
	db     *db
	values map[string][]byte
	last   string
}

func (l *loader) Add(key, value []byte) error {
	if len(l.values) > 0 && string(key) <= l.last {
		return fmt.Errorf("memdb: key %q does not follow %q", key, l.last)
	}
	l.last = string(key)
	l.values[l.last] = bytes.Clone(value)
	return nil
}

func (l *loader) Finish() error {
	return l.db.change(func(values map[string][]byte) { maps.Copy(values, l.values) })
}

func (l *loader) Close() { clear(l.values) }
