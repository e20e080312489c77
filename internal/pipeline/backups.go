package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/wait"
)

// The defaults of a BackupConfig.
const (
	DefaultBackupEvery = 5 * time.Minute
	DefaultBackupKeep  = 3
)

const (
	minBackupEvery = 100 * time.Millisecond
	maxBackupKeep  = 1000
	// listPatience bounds how long a silent target holds a recovery up.
	listPatience = 20 * time.Second
)

// BackupConfig says where backups go. Zero values stand for the defaults.
type BackupConfig struct {
	// URL may hold a secret. Show Target instead.
	URL   string `json:"-"`
	Every time.Duration
	Keep  int

	// Target is set by Complete, unless there are no backups.
	Target *bucket.Target `json:"-"`
}

// Complete fills in the defaults and opens the target.
func (b *BackupConfig) Complete() (err error) {
	b.Every = cmp.Or(b.Every, DefaultBackupEvery)
	switch {
	case b.Every < minBackupEvery:
		return fmt.Errorf("--backup-every is %v; it must be at least %v", b.Every, minBackupEvery)
	case b.Keep < 0 || b.Keep > maxBackupKeep:
		return fmt.Errorf("--backup-keep is %d; it must lie between 1 and %d", b.Keep, maxBackupKeep)
	case b.URL != "":
		if b.Target, err = bucket.Open(b.URL); err != nil {
			return fmt.Errorf("--backup-to: %w", err)
		}
	}
	return nil
}

// ErrNoTarget is the error of a job that needs backups and has none.
var ErrNoTarget = UsageError{errors.New("say where the backups are, as in --backup-to file:///var/backups/dedup or s3://bucket/prefix")}

// askTarget gives a call to the backup target listPatience, and returns by then
// even if the call does not.
func askTarget[Result any](ctx context.Context, target *bucket.Target, call func(context.Context) (Result, error)) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listPatience, fmt.Errorf("backup target %s has not answered in %v", target, listPatience))
	defer cancel()
	result, err := wait.Call(ctx, new(sync.WaitGroup), func() (Result, error) { return call(ctx) })
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// probe finds out whether backups could be written, read and pruned. It clears
// up after itself, even if ctx ends first.
func (b BackupConfig) probe(ctx context.Context) error {
	_, err := askTarget(ctx, b.Target, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*listPatience)
		defer cancel()
		return struct{}{}, b.Target.Check(ctx)
	})
	return err
}
