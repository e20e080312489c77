package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestCountsFilesAtAnyDepthAlsoBehindALink(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(
		os.Mkdir(filepath.Join(dir, "inner"), 0o700), os.Symlink(dir, link), os.Symlink(dir, filepath.Join(dir, "loop")),
		os.WriteFile(filepath.Join(dir, "a"), make([]byte, 1000), 0o600), os.WriteFile(filepath.Join(dir, "inner", "b"), make([]byte, 234), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int64{dir: 1234, link: 1234, filepath.Join(dir, "missing"): 0, "": 0} {
		if got := DirBytes(path); got != want {
			t.Errorf("%q has %d bytes, want %d", path, got, want)
		}
	}
}
