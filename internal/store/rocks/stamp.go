package rocks

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/linxGnu/grocksdb"

	"example.com/kafka-dedup/internal/store"
)

// stamp shows whether a suspended database is as it was left. Its store still has
// the list of runs in memory, and would take another's pages for its own.
type stamp struct {
	// lock is the file LOCK, which lasts as long as the database. current is
	// CURRENT, which is written anew whenever anyone opens it.
	lock, current fileID
	// writes is RocksDB's sequence number. It would fall if the manifest lost its end.
	writes uint64
}

// newStamp is for a database that is open. If a file cannot be examined, checks fail.
func newStamp(dir Dir) stamp {
	lock, _ := identify(os.Stat(filepath.Join(string(dir), "LOCK")))
	return stamp{lock: lock}
}

// noteFiles is for a database that RocksDB has just let go of.
func (s *stamp) noteFiles(dir Dir) {
	s.current, _ = identify(os.Stat(filepath.Join(string(dir), "CURRENT")))
}

// checkDir fails if the directory is no longer the one that was first opened.
func (s *stamp) checkDir(dir Dir) error { return s.lock.check(dir, "LOCK") }

func (s *stamp) checkFiles(dir Dir) error {
	return cmp.Or(s.checkDir(dir), s.current.check(dir, "CURRENT"))
}

func (s *stamp) noteWrites(rocks *grocksdb.DB) { s.writes = rocks.GetLatestSequenceNumber() }

func (s *stamp) checkWrites(rocks *grocksdb.DB) error {
	if rocks.GetLatestSequenceNumber() < s.writes {
		return fmt.Errorf("%w: it has lost its last writes", store.ErrDamaged)
	}
	return nil
}

// fileID tells a file from one that has taken its name. The time is needed because inodes are reused.
type fileID struct {
	inode      uint64
	modifiedNs int64
}

// identify takes the results of a Stat.
func identify(info fs.FileInfo, err error) (fileID, error) {
	if err != nil {
		return fileID{}, err
	}
	return fileID{info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano()}, nil
}

func (id fileID) check(dir Dir, name string) error {
	switch found, err := identify(os.Stat(filepath.Join(string(dir), name))); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %s was deleted while it was in use", store.ErrDamaged, dir)
	case err != nil:
		return fmt.Errorf("the store's disk: %w", err)
	case found != id:
		return fmt.Errorf("%w: %s was replaced or opened by another program while it was in use", store.ErrDamaged, dir)
	}
	return nil
}
