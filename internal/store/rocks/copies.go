package rocks

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Checkpoint links the database's files into a directory that does not exist yet.
func (d *db) Checkpoint(dir string) error {
	rocks, err := d.handle.use()
	if err != nil {
		return err
	}
	defer d.handle.release()
	defer takeTurn()()
	checkpoint, err := rocks.NewCheckpoint()
	if err != nil {
		return err
	}
	defer checkpoint.Destroy()
	return checkpoint.CreateCheckpoint(dir, 0)
}

// Exists reports whether the directory holds a database, or its replacement.
func (d Dir) Exists() bool {
	return d.hasDatabase() || d.successor().hasDatabase()
}

func (d Dir) hasDatabase() bool {
	_, err := os.Stat(filepath.Join(string(d), "CURRENT"))
	return !errors.Is(err, fs.ErrNotExist)
}

// CloneTo fills an empty directory with a copy of a closed database. Table
// files never change, so they are linked and take no room.
func (d Dir) CloneTo(clone Dir) error {
	if err := d.finishReplacing(); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(string(d), entry.Name()), filepath.Join(string(clone), entry.Name())
		if entry.IsDir() || filepath.Ext(from) == ".sst" && os.Link(from, to) == nil {
			continue
		}
		if err := copyFile(from, to); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return cmp.Or(err, target.Sync(), target.Close())
}

// ReplaceWith moves a whole database on the same file system into the place of
// this one. Both are closed. After a crash, Open finds one or the other.
func (d Dir) ReplaceWith(whole Dir) error {
	if err := cmp.Or(d.finishReplacing(), syncDir(string(whole)), os.MkdirAll(filepath.Dir(string(d)), 0o700)); err != nil {
		return err
	}
	if err := os.Rename(string(whole), string(d.successor())); err != nil {
		return err
	}
	if err := syncDir(filepath.Dir(string(d))); err != nil {
		return err
	}
	return d.finishReplacing()
}

// successor holds a replacement once it is complete.
func (d Dir) successor() Dir { return d + ".new" }

func (d Dir) finishReplacing() error {
	if _, err := os.Stat(string(d.successor())); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := d.erase(); err != nil {
		return err
	}
	return os.Rename(string(d.successor()), string(d))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
