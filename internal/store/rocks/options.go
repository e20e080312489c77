package rocks

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"
)

const minCacheBytes = 4 << 20

// GrowCache makes the block cache that all databases share at least this large.
// It is for the indexes of tables that are not read directly. Their pages pass through
// it, but are read at random and left to the operating system's cache.
func GrowCache(bytes int64) {
	if cache := shared().cache; uint64(bytes) > cache.GetCapacity() {
		cache.SetCapacity(uint64(bytes))
	}
}

// LimitOpenTables makes each database that is opened from here on keep at most this many
// tables open, and open the others as it needs them. A limit that no store would reach is
// not set, since it costs a look-up for each read.
func LimitOpenTables(tables int64) {
	const unreached, otherFiles = 4096, 10
	if tables < unreached {
		db := shared().db.Clone()
		db.SetMaxOpenFiles(int(tables) + otherFiles)
		shared().limited.Store(newOpening(db))
	}
}

// opening is the options for a database that may be new, and for one that must exist.
type opening struct{ creating, existing *grocksdb.Options }

func newOpening(creating *grocksdb.Options) *opening {
	existing := creating.Clone()
	existing.SetCreateIfMissing(false)
	return &opening{creating, existing}
}

func (o *options) forOpening() *opening { return cmp.Or(o.limited.Load(), o.unlimited) }

type options struct {
	// limited is unlimited with a limit on open files, or nil.
	limited   atomic.Pointer[opening]
	unlimited *opening
	db        *grocksdb.Options
	cache     *grocksdb.Cache
	read      *grocksdb.ReadOptions
	write     *grocksdb.WriteOptions
	flush     *grocksdb.FlushOptions
	env       *grocksdb.EnvOptions
	ingest    *grocksdb.IngestExternalFileOptions
}

// shared lives as long as the process: destroying grocksdb options frees
// things that RocksDB still owns.
var shared = sync.OnceValue(func() *options {
	table := grocksdb.NewDefaultBlockBasedTableOptions()
	table.SetFormatVersion(6) // Pinned, so that stores move between builds.
	table.SetBlockSize(1024)  // Less than a page, so each page is read alone.
	table.SetBlockSizeDeviation(0)
	table.SetIndexType(grocksdb.KTwoLevelIndexSearchIndexType)
	table.SetIndexBlockRestartInterval(4)
	cache := grocksdb.NewLRUCache(minCacheBytes)
	table.SetBlockCache(cache)

	db := grocksdb.NewDefaultOptions()
	db.SetBlockBasedTableFactory(table)
	db.SetCreateIfMissing(true)
	db.SetCompression(grocksdb.NoCompression) // Digests do not compress.
	db.SetWriteBufferSize(1 << 20)
	db.SetMaxFileOpeningThreads(1)
	db.SetArenaBlockSize(4 << 10)
	db.SetTableCacheNumshardbits(0)     // Shards cost memory, and each would round its part of a limit up.
	db.SetMaxManifestFileSize(64 << 10) // Opening replays it. RocksDB raises this for a store of many tables.
	db.SetManifestPreallocationSize(0)
	db.WriteIdentityFile(false) // The manifest has the same id.
	db.SetSkipStatsUpdateOnDBOpen(true)
	db.SetInfoLog(silentLogger())
	db.SetStatsDumpPeriodSec(0)
	db.SetStatsPersistPeriodSec(0)

	o := &options{
		db: db, unlimited: newOpening(db), cache: cache,
		read: grocksdb.NewDefaultReadOptions(), write: grocksdb.NewDefaultWriteOptions(),
		flush: grocksdb.NewDefaultFlushOptions(), env: grocksdb.NewDefaultEnvOptions(),
		ingest: grocksdb.NewDefaultIngestExternalFileOptions(),
	}
	o.write.DisableWAL(true) // Put flushes, so a checkpoint is its files alone.
	o.ingest.SetMoveFiles(true)
	o.ingest.SetSnapshotConsistency(false)
	return o
})
