package rocks

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/linxGnu/grocksdb"
)

// fileBytes is the size at which a loader starts another file.
const fileBytes = 64 << 20

// loader writes table files and ingests them, bypassing the memtable.
type loader struct {
	db *db
	// using says that it keeps the database open, as it does from its first key until Close.
	using  bool
	paths  []string
	writer *grocksdb.SSTFileWriter
	bytes  int
	// first and last are the range of its keys.
	first, last []byte
}

func (l *loader) Add(key, value []byte) error {
	if !l.using {
		if _, err := l.db.handle.use(); err != nil {
			return err
		}
		l.using = true
	}
	if l.last = append(l.last[:0], key...); len(l.paths) == 0 {
		l.first = bytes.Clone(key)
	}
	if l.writer == nil {
		path := filepath.Join(l.db.dir.loading(), fmt.Sprintf("%d.part", l.db.files.Add(1)))
		l.paths, l.bytes = append(l.paths, path), 0
		l.writer = grocksdb.NewSSTFileWriter(shared().env, shared().db)
		if err := l.writer.Open(path); err != nil {
			return classify(err)
		}
	}
	if err := l.writer.Put(key, value); err != nil {
		return classify(err)
	}
	if l.bytes += len(value); l.bytes >= fileBytes {
		return l.endFile()
	}
	return nil
}

func (l *loader) endFile() error {
	if l.writer == nil {
		return nil
	}
	err := l.writer.Finish()
	l.writer.Destroy()
	l.writer = nil
	if err == nil {
		// The writer has dropped the file from the cache, and the C interface cannot stop that.
		// Lookups, merges and releases would then wait for the disk once for every page.
		prefetch(l.paths[len(l.paths)-1])
	}
	return classify(err)
}

func (l *loader) Finish() error {
	if err := l.endFile(); err != nil || len(l.paths) == 0 {
		return err
	}
	return l.db.change(l.first, l.last, func(rocks *grocksdb.DB) error {
		return rocks.IngestExternalFile(l.paths, shared().ingest)
	})
}

func (l *loader) Close() {
	if l.writer != nil {
		l.writer.Destroy()
		l.writer = nil
	}
	for _, path := range l.paths {
		_ = os.Remove(path) // Ingested files are gone already, and Open clears the rest.
	}
	if l.using {
		l.using = false
		l.db.handle.release()
	}
}
