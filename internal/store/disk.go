package store

import (
	"os"
	"path/filepath"
)

// Disk is where a partition's store lives.
type Disk interface {
	// Open opens the database, or creates an empty one.
	Open() (DB, error)
	// Erase deletes the database, which is closed.
	Erase() error
}

// DirBytes adds up the files in a directory and below it. The directory itself may
// be a link. It skips what it cannot read, since a live store deletes files.
func DirBytes(dir string) (total int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			total += DirBytes(filepath.Join(dir, entry.Name()))
		} else if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
	}
	return total
}
