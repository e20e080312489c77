package bucket

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Restore writes the files of a listed backup into an empty directory and
// checks each against its checksum. The error wraps ErrDamaged if the fault is
// the backup's, and not that of the network or the disk. After any error the
// directory is of no use.
//
// onBytes, unless nil, is told how much has arrived, by one goroutine at a time.
func (t *Target) Restore(ctx context.Context, backup Backup, dir string, onBytes func(done int64)) error {
	if backup.Err != nil {
		return backup.Err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	progress := &counter{report: onBytes}
	for _, f := range backup.files {
		group.Go(func() error { return t.fetch(ctx, path.Dir(backup.Name), f, dir, progress) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("restoring from %s: %w", t, err)
	}
	return nil
}

func (t *Target) fetch(ctx context.Context, folder string, f file, dir string, progress io.Writer) error {
	local, err := os.OpenFile(filepath.Join(dir, f.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	err = t.backend.get(ctx, path.Join(folder, f.object()), io.MultiWriter(local, hash, progress), f.Size)
	switch {
	case errors.Is(err, errNoObject):
		err = fmt.Errorf("%w: file %s is missing", ErrDamaged, f.Name)
	case err == nil && hex.EncodeToString(hash.Sum(nil)) != f.SHA256:
		err = fmt.Errorf("%w: file %s does not match its checksum", ErrDamaged, f.Name)
	case err == nil:
		err = local.Sync()
	}
	return cmp.Or(err, local.Close())
}

// counter adds up the bytes of several transfers.
type counter struct {
	mutex  sync.Mutex
	done   int64
	report func(done int64)
}

func (c *counter) Write(data []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.done += int64(len(data)); c.report != nil {
		c.report(c.done)
	}
	return len(data), nil
}
