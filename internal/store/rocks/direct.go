package rocks

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store/rocks/sst"
)

// Listing the tables and reading an index are put off until slow reads have cost
// more than they will. So a quiet store pays for neither, and a store whose indexes
// do not fit in memory loses little.
const (
	readsPerListing = 64
	// A table's index is read after minReads, and one more for each bytesPerRead of its size.
	minReads, bytesPerRead = 8, 64 << 10
)

var errOtherFile = errors.New("another file has taken the table's name")

// direct reads the tables in frequent use without RocksDB, whose own work for a
// page is three times that of reading it. It answers only with a value that it
// has found and checked, and leaves every doubt and every error to RocksDB.
type direct struct {
	dir Dir
	// ifOpen calls a function with the database, unless that is suspended.
	ifOpen func(func(*grocksdb.DB))
	// tables are in order, and each is the only table that has keys in its range.
	tables atomic.Pointer[[]*table]
	// unlisted counts the reads of keys that are in none of them.
	unlisted atomic.Int64
	// mutex is for changing tables.
	mutex sync.Mutex
}

// table is a table file. The cache hot sets and clears its index and its file.
type table struct {
	path              string
	id                fileID
	size              int64
	smallest, largest []byte

	index     atomic.Pointer[sst.Index]
	file      atomic.Pointer[os.File]
	slowReads atomic.Int64
	forgotten atomic.Bool
	// eager has the next read take the index at once, which costs less than reopening the database.
	// That happens once for each suspension, since indexes that do not fit would be read again and again.
	eager atomic.Bool
}

func newDirect(dir Dir, ifOpen func(func(*grocksdb.DB))) *direct {
	d := &direct{dir: dir, ifOpen: ifOpen}
	d.tables.Store(new([]*table))
	return d
}

// get appends a key's value to dst. If it does not, the key may still have one.
func (d *direct) get(dst, key []byte) (value []byte, ok bool) {
	t := covering(*d.tables.Load(), key)
	if t == nil {
		if d.unlisted.Add(1)%readsPerListing == 0 {
			d.ifOpen(func(rocks *grocksdb.DB) { d.relist(rocks.GetLiveFilesMetaData) })
		}
		return dst, false
	}
	index := t.index.Load()
	if index == nil && !t.eager.Swap(false) && t.slowReads.Add(1) != minReads+t.size/bytesPerRead {
		return dst, false
	}
	value, err := t.read(dst, index, key)
	if err != nil {
		hot.evict(t)
	}
	return value, err == nil
}

// read first reads the index if that is nil.
func (t *table) read(dst []byte, index *sst.Index, key []byte) ([]byte, error) {
	file, err := hot.open(t)
	if err != nil {
		return dst, err
	}
	if index == nil {
		// Later reads need no such check, since the index has the salt of the table's checksums.
		if id, err := identify(file.Stat()); err != nil || id != t.id {
			return dst, cmp.Or(err, errOtherFile)
		}
		if index, err = sst.ReadIndex(file, t.size, t.smallest, t.largest); err != nil {
			return dst, err
		}
		hot.keep(t, index)
	}
	return index.Get(dst, file, key)
}

func covering(tables []*table, key []byte) *table {
	i, _ := slices.BinarySearchFunc(tables, key, func(t *table, key []byte) int { return bytes.Compare(t.largest, key) })
	if i == len(tables) || bytes.Compare(key, tables[i].smallest) < 0 {
		return nil
	}
	return tables[i]
}

// standIn readies the tables to answer for a database that is about to be suspended.
func (d *direct) standIn(rocks *grocksdb.DB) {
	d.relist(rocks.GetLiveFilesMetaData)
	for _, t := range *d.tables.Load() {
		t.eager.Store(true)
	}
}

// relist takes the tables from RocksDB, except those that overlap another.
func (d *direct) relist(list func() []grocksdb.LiveFileMetadata) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	files, known := list(), *d.tables.Load()
	slices.SortFunc(files, func(a, b grocksdb.LiveFileMetadata) int { return bytes.Compare(a.SmallestKey, b.SmallestKey) })
	var tables []*table
	var reached []byte
	for i, file := range files {
		alone := (i == 0 || bytes.Compare(reached, file.SmallestKey) < 0) &&
			(i == len(files)-1 || bytes.Compare(file.LargestKey, files[i+1].SmallestKey) < 0)
		if bytes.Compare(reached, file.LargestKey) < 0 {
			reached = file.LargestKey
		}
		if !alone {
			continue
		}
		path := string(d.dir) + file.Name // The name starts with a slash.
		t := covering(known, file.SmallestKey)
		if t == nil || t.path != path {
			id, _ := identify(os.Stat(path)) // Without it, the table is left to RocksDB.
			t = &table{path: path, id: id, size: file.Size, smallest: file.SmallestKey, largest: file.LargestKey}
		}
		tables = append(tables, t)
	}
	d.replace(tables)
}

// forget must follow each change to the keys from one to another, both included.
func (d *direct) forget(from, to []byte) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.replace(slices.DeleteFunc(slices.Clone(*d.tables.Load()), func(t *table) bool {
		return bytes.Compare(from, t.largest) <= 0 && bytes.Compare(t.smallest, to) <= 0
	}))
}

func (d *direct) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.replace(nil)
}

// replace also closes the tables that are left out, so that a deleted one frees its disk.
func (d *direct) replace(tables []*table) {
	for _, t := range *d.tables.Swap(&tables) {
		if covering(tables, t.smallest) != t {
			t.forgotten.Store(true)
			hot.evict(t)
		}
	}
}
