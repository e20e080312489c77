package pipeline

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"example.com/kafka-dedup/internal/config/setting"
)

// A workspace is a command's temporary directory. It is locked while it is in use, so it
// needs no lock on the state directory, and what a killed command leaves can be told apart.

const workspacePrefix = "dedup-work-"

// NewWorkspace makes one beside the stores. If the pipeline has no directory here that can
// be written, it makes none, and uses the system's temporary directory.
func (c *Config) NewWorkspace() (dir string, remove func(), err error) {
	dir, remove, err = newWorkspace(c.PipelineDir())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOTDIR) {
		dir, remove, err = newWorkspace(os.TempDir())
	}
	if err != nil {
		return "", nil, setting.StateDir.Errorf("there is no place for temporary files; use the pipeline's state directory, or set TMPDIR: %w", err)
	}
	return dir, remove, nil
}

func newWorkspace(parent string) (dir string, remove func(), err error) {
	sweepWorkspaces(parent)
	for {
		if dir, err = os.MkdirTemp(parent, workspacePrefix); err != nil {
			return "", nil, err
		}
		// Another process may sweep it away before it is locked.
		remove, err = claimWorkspace(dir)
		if _, gone := os.Stat(dir); remove != nil && gone == nil {
			return dir, remove, nil
		} else if remove != nil {
			remove()
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, errors.Join(err, os.Remove(dir))
		}
	}
}

// claimWorkspace returns nil if the workspace is in use.
func claimWorkspace(dir string) (remove func(), _ error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return func() {
		_ = os.RemoveAll(dir) // What stays is swept later.
		_ = lock.Close()      // Closing frees the lock even if it fails.
	}, nil
}

// sweepWorkspaces deletes those that are not in use, as far as it can.
func sweepWorkspaces(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), workspacePrefix) {
			continue
		}
		if remove, _ := claimWorkspace(filepath.Join(parent, entry.Name())); remove != nil {
			remove()
		}
	}
}
