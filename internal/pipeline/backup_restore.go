package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/store/rocks"
)

// restorer puts one partition's backups into a store's directory.
type restorer struct {
	config    *Config
	partition int32
	dir       rocks.Dir
	listed    []bucket.Backup
}

// backupsFor returns nil if there is no target.
func (c *Config) backupsFor(partition int32, dir rocks.Dir) recovery.Backups {
	if c.Backup.Target == nil {
		return nil
	}
	return &restorer{config: c, partition: partition, dir: dir}
}

func (r *restorer) List(ctx context.Context) (whole []recovery.Backup, err error) {
	c := r.config
	r.listed, err = askTarget(ctx, c.Backup.Target, func(ctx context.Context) ([]bucket.Backup, error) {
		return c.Backup.Target.List(ctx, c.BackupName(), r.partition)
	})
	for _, b := range r.listed {
		if b.Err != nil {
			c.Log.Warn("a backup cannot be used", "partition", r.partition, "backup", b.Name, "error", b.Err)
		} else {
			whole = append(whole, recovery.Backup{Name: b.Name, Mark: b.Mark, Bytes: b.Bytes})
		}
	}
	return whole, err
}

func (r *restorer) Restore(ctx context.Context, chosen recovery.Backup, onBytes func(done int64)) error {
	at := slices.IndexFunc(r.listed, func(b bucket.Backup) bool { return b.Name == chosen.Name })
	if at < 0 {
		return fmt.Errorf("backup %s is not among those listed", chosen.Name)
	}
	staging, err := r.config.newScratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	err = r.config.Backup.Target.Restore(ctx, r.listed[at], staging, onBytes)
	if errors.Is(err, bucket.ErrDamaged) {
		return damagedBackup{err}
	} else if err != nil {
		return err
	}
	return r.dir.ReplaceWith(rocks.Dir(staging))
}

// damagedBackup matches store.ErrDamaged but leaves out its text, which is about
// the local store.
type damagedBackup struct{ error }

func (damagedBackup) Unwrap() error { return store.ErrDamaged }
