package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/store/bucket"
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

func (b BackupConfig) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, listPatience, fmt.Errorf("backup target %s has not answered in %v", b.Target, listPatience))
}

// probe finds out whether backups could be written, read and pruned. It clears
// up after itself, even if ctx ends first.
func (b BackupConfig) probe(ctx context.Context) error {
	ctx, cancel := b.withPatience(ctx)
	defer cancel()
	_, err := abandonable(ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*listPatience)
		defer cancel()
		return struct{}{}, b.Target.Check(ctx)
	})
	return err
}

// abandonable returns when ctx ends even if do does not, as on a dead NFS server.
func abandonable[Result any](ctx context.Context, do func() (Result, error)) (none Result, _ error) {
	var result Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = do()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
