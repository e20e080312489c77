package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/bucket"
)

// writerFile holds a token in the store's directory, and is deleted with the store.
// It lets the store's backups share files across restarts.
const writerFile = "backup-writer"

// ErrEmptyStore says that a store reflects no position yet.
var ErrEmptyStore = errors.New("the store is empty")

// StoreAccess calls do with a partition's store, while nothing else uses it.
type StoreAccess func(ctx context.Context, do func(*store.Store) error) error

// ClosedStore gives access to a store that no task has open. The caller holds the lock.
func (c *Config) ClosedStore(number int32) StoreAccess {
	return func(_ context.Context, do func(*store.Store) error) error {
		if !c.StoreDir(number).Exists() {
			return fmt.Errorf("%s holds no store of this partition", c.FeedDir())
		}
		return WithStore(c.StoreDir(number), newBudget(minMemoryBytes, 1, &c.Definition, false).stores().Share(), do)
	}
}

// WithStore opens the store on a disk, and closes it unsaved when do returns.
func WithStore(disk store.Disk, share *store.Share, do func(*store.Store) error) error {
	db, err := disk.Open()
	if err != nil {
		return err
	}
	ids, err := store.Open(db, share)
	if err != nil {
		return err
	}
	defer ids.Close()
	return do(ids)
}

// BackUpStore writes one backup of a store.
func (c *Config) BackUpStore(ctx context.Context, number int32, access StoreAccess, to BackupConfig) (bucket.Receipt, error) {
	scratch, err := c.newScratch()
	if err != nil {
		return bucket.Receipt{}, err
	}
	defer os.RemoveAll(scratch)
	checkpoint, err := c.checkpoint(ctx, number, access, filepath.Join(scratch, "checkpoint"))
	if err != nil {
		return bucket.Receipt{}, err
	}
	return to.Target.Write(ctx, checkpoint, cmp.Or(to.Keep, DefaultBackupKeep))
}

// checkpoint links a store's files into dir. The task waits only for this.
func (c *Config) checkpoint(ctx context.Context, number int32, access StoreAccess, dir string) (bucket.Checkpoint, error) {
	checkpoint := bucket.Checkpoint{Dir: dir, Pipeline: c.BackupName(), Partition: number}
	var failure error // Returning this would make the task close a sound store.
	err := access(ctx, func(ids *store.Store) error {
		if ids.Mark() == nil {
			failure = ErrEmptyStore
			return nil
		}
		if err := ids.Save(); err != nil {
			return err
		}
		if checkpoint.Mark = ids.Mark(); checkpoint.Mark.Rule == c.RuleHash() {
			checkpoint.Rule = c.Rule
		}
		if checkpoint.Writer, failure = writerOf(string(c.StoreDir(number))); failure == nil {
			failure = ids.Checkpoint(dir)
		}
		return nil
	})
	if err = errors.Join(err, failure); err != nil {
		return checkpoint, fmt.Errorf("taking a checkpoint: %w", err)
	}
	return checkpoint, nil
}

// writerOf names a store. The host and the path tell it from a copy of it.
func writerOf(dir string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, writerFile))
	if err != nil {
		return "", err
	}
	token, _ := os.ReadFile(path) // A new token costs one full backup.
	if len(token) == 0 {
		token = []byte(rand.Text())
		err = os.WriteFile(path, token, 0o600)
	}
	host, _ := os.Hostname() // The token alone is nearly as good.
	return strings.Join([]string{string(token), host, path}, "\n"), err
}
