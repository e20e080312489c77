package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/wait"
)

// The defaults of a BackupConfig, and its limit.
const (
	DefaultBackupEvery = 5 * time.Minute
	DefaultBackupKeep  = 3
	MaxBackupKeep      = 1000
)

const (
	minBackupEvery = 100 * time.Millisecond
	// listTimeout bounds how long a target that does not answer delays a recovery.
	listTimeout = 20 * time.Second
)

// BackupConfig says where backups go. Zero values mean the defaults.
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
		return setting.BackupEvery.Errorf("the time between backups is %v; it must be at least %v", b.Every, minBackupEvery)
	case b.Keep < 0 || b.Keep > MaxBackupKeep:
		return setting.BackupKeep.Errorf("the number of backups to keep is %d; it must lie between 1 and %d", b.Keep, MaxBackupKeep)
	case b.URL != "":
		if b.Target, err = bucket.Open(b.URL); err != nil {
			return setting.BackupTo.Errorf("the backup target cannot be used: %w", err)
		}
	}
	return nil
}

// ErrNoTarget is the error of a job that needs backups and has none.
var ErrNoTarget = UsageError{setting.BackupTo.Errorf("say where the backups are, such as file:///var/backups/dedup or s3://bucket/prefix")}

// askTarget calls the backup target. It returns within listTimeout even if the call does not.
func askTarget[Result any](ctx context.Context, target *bucket.Target, call func(context.Context) (Result, error)) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("backup target %s has not answered in %v", target, listTimeout))
	defer cancel()
	result, err := wait.Call(ctx, new(sync.WaitGroup), func() (Result, error) { return call(ctx) })
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// Probe finds out whether backups could be written, read and pruned. It clears
// up after itself, even if ctx ends first.
func (b BackupConfig) Probe(ctx context.Context) error {
	_, err := askTarget(ctx, b.Target, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*listTimeout)
		defer cancel()
		return struct{}{}, b.Target.Check(ctx)
	})
	return err
}
