package rocks

import (
	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// ReadOnly is a store's directory for a command that only reads, even while a
// worker has it open. It shows the last save.
type ReadOnly struct {
	Dir     Dir
	ignored bool
}

// Open opens the database, or an empty one in memory if there is none.
func (r *ReadOnly) Open() (store.DB, error) {
	if r.ignored || !r.Dir.hasDatabase() {
		return new(memdb.Dir).Open()
	}
	defer takeTurn()()
	rocks, err := grocksdb.OpenDbForReadOnly(shared().db, string(r.Dir), false)
	if err != nil {
		return nil, classify(err)
	}
	// It is never suspended and reads no table directly, since the owner may change the files.
	never := func(func(*grocksdb.DB)) {}
	return readOnlyDB{&db{handle: &handle{rocks: rocks}, dir: r.Dir, direct: newDirect(r.Dir, never), giveUp: func() {}}}, nil
}

// Erase only makes Open ignore the directory.
func (r *ReadOnly) Erase() error {
	r.ignored = true
	return nil
}

// readOnlyDB leaves the leftovers of a crash to the directory's owner. RocksDB
// refuses every other write.
type readOnlyDB struct{ *db }

func (readOnlyDB) Drop(_, _ []byte) error { return nil }
