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

// writerFile lies in a store's directory and goes with it. It lets the store's
// backups share files across restarts.
const writerFile = "backup-writer"

// ErrEmptyStore says that a store reflects no position yet.
var ErrEmptyStore = errors.New("the store is empty")

// Visitor gives do a turn with a partition's store, as Worker.Visit does.
type Visitor func(ctx context.Context, do func(*store.Store) error) error

// VisitClosed opens a store that no worker has. The caller holds the lock.
func (c *Config) VisitClosed(number int32) Visitor {
	return func(_ context.Context, do func(*store.Store) error) error {
		if !c.StoreDir(number).Exists() {
			return fmt.Errorf("%s holds no store of this partition", c.PipelineDir())
		}
		db, err := c.StoreDir(number).Open()
		if err != nil {
			return err
		}
		ids, err := store.Open(db, newBudget(minMemoryBytes, 1, &c.Definition).stores().Share())
		if err != nil {
			return err
		}
		defer ids.Close()
		return do(ids)
	}
}

// BackUpStore writes one backup of the store that visit gives a turn with.
func (c *Config) BackUpStore(ctx context.Context, number int32, visit Visitor, to BackupConfig) (bucket.Receipt, error) {
	scratch, err := c.newScratch()
	if err != nil {
		return bucket.Receipt{}, err
	}
	defer os.RemoveAll(scratch)
	checkpoint, err := c.checkpoint(ctx, number, visit, filepath.Join(scratch, "checkpoint"))
	if err != nil {
		return bucket.Receipt{}, err
	}
	return to.Target.Write(ctx, checkpoint, cmp.Or(to.Keep, DefaultBackupKeep))
}

// checkpoint links a store's files into dir, which is all that a worker waits for.
func (c *Config) checkpoint(ctx context.Context, number int32, visit Visitor, dir string) (bucket.Checkpoint, error) {
	checkpoint := bucket.Checkpoint{Dir: dir, Pipeline: c.Name, Partition: number}
	var failure error // It is not the store's, so the worker must not hear of it.
	err := visit(ctx, func(ids *store.Store) error {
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
	host, _ := os.Hostname() // The token does without it.
	return strings.Join([]string{string(token), host, path}, "\n"), err
}
