package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
)

// copyStepBytes is how much is copied between checks of the context.
const copyStepBytes = 8 << 20

// directory is a bucket on a file system. Writing creates it. Reading a missing one is an
// error, since it may be a volume that is not mounted.
type directory string

func openDirectory(root string) *Target {
	root = filepath.Clean(root)
	return &Target{name: (&url.URL{Scheme: "file", Path: root}).String(), backend: directory(root)}
}

func (d directory) path(key string) string { return filepath.Join(string(d), filepath.FromSlash(key)) }

func (d directory) create() error { return os.MkdirAll(string(d), 0o700) }

func (d directory) reach() error {
	_, err := os.Stat(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the directory does not exist; mount it, or create it if it is meant to be empty")
	}
	return err
}

func (d directory) nearestExisting() directory {
	for {
		if _, err := os.Stat(string(d)); !errors.Is(err, fs.ErrNotExist) {
			return d
		}
		d = directory(filepath.Dir(string(d)))
	}
}

func (d directory) put(ctx context.Context, key string, body io.ReadSeeker, _ int64) error {
	final := d.path(key)
	if err := os.MkdirAll(filepath.Dir(final), 0o700); err != nil {
		return err
	}
	part, err := os.CreateTemp(filepath.Dir(final), "*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	if err := cmp.Or(copyUntilDone(ctx, part, body), part.Sync(), part.Close()); err != nil {
		return err
	}
	if err := os.Rename(part.Name(), final); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(final))
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}

func (d directory) get(ctx context.Context, key string, dst io.Writer, _ int64) error {
	source, err := os.Open(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(d.reach(), fmt.Errorf("%w: %s", errNoObject, key))
	} else if err != nil {
		return err
	}
	defer source.Close()
	return copyUntilDone(ctx, dst, source)
}

func (d directory) list(ctx context.Context, folder string) (objects []object, err error) {
	err = fs.WalkDir(os.DirFS(d.path(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				objects = append(objects, object{path.Join(folder, name), info.Size(), info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It was never written, or has been pruned meanwhile.
		}
		return cmp.Or(err, ctx.Err())
	})
	return objects, cmp.Or(d.reach(), err)
}

func (d directory) remove(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(d.path(key))) // This fails until the folder is empty.
	return nil
}

func copyUntilDone(ctx context.Context, dst io.Writer, source io.Reader) error {
	for ctx.Err() == nil {
		if _, err := io.CopyN(dst, source, copyStepBytes); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
