package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// firstBackupAfter is short, so that a process that restarts often still gets backed up.
	firstBackupAfter = time.Minute
	retryBackupAfter = 15 * time.Second
	// backupStopTimeout bounds the wait for a backup that was told to stop.
	backupStopTimeout = 5 * time.Second
	lastCommitWait    = 5 * time.Second
)

// BackupStatus is how a partition's scheduled backups have gone in this process.
type BackupStatus struct {
	Every time.Duration
	// LastGood is when the checkpoint of the last good backup was taken, or zero.
	LastGood time.Time
	Failures int64
	// Err is the error of the last attempt.
	Err error
}

// backupLog is what a feed knows of its backups.
type backupLog struct {
	mutex    sync.Mutex
	statuses map[int32]BackupStatus
}

// BackupStatus returns nil if the stage has no backup target.
func (f *Feed) BackupStatus(number int32) *BackupStatus {
	if f.Session.Config.Backup.Target == nil {
		return nil
	}
	f.backups.mutex.Lock()
	defer f.backups.mutex.Unlock()
	status := f.backups.statuses[number]
	status.Every = f.Session.Config.Backup.Every
	return &status
}

// note records an attempt, and returns the new status.
func (l *backupLog) note(number int32, receipt bucket.Receipt, err error) BackupStatus {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	status := l.statuses[number]
	status.Err = err
	if receipt.Kept {
		status.LastGood = receipt.Created
	} else if err == nil {
		status.Err = errors.New("it was not kept, since others have higher marks; another worker may own the partition")
	}
	if status.Err != nil {
		status.Failures++
	}
	l.statuses[number] = status
	return status
}

// backUp waits for any other backup to end, and then takes one.
func (f *Feed) backUp(ctx context.Context, number int32, access StoreAccess, to BackupConfig) (bucket.Receipt, error) {
	if err := f.group.backingUp.Acquire(ctx, 1); err != nil {
		return bucket.Receipt{}, err
	}
	defer f.group.backingUp.Release(1)
	config, began := &f.Session.Config, time.Now()
	receipt, err := config.BackUpStore(ctx, number, access, to)
	// A task may have ended while its backup waited for those of other inputs.
	_, idle := errors.AsType[task.NotRunning](err)
	if ctx.Err() != nil || idle || to.Target != config.Backup.Target || errors.Is(err, ErrEmptyStore) {
		return receipt, err
	}
	if status := f.backups.note(number, receipt, err); status.Err != nil {
		f.log.Warn("a backup failed; deduplication goes on", "partition", number, "error", status.Err, "failures", status.Failures)
	} else {
		f.log.Info("backed up", "partition", number, "position", receipt.Mark.Input, "size", units.FormatSize(receipt.Bytes),
			"sent", units.FormatSize(receipt.SentBytes), "after", time.Since(began).Round(time.Millisecond))
	}
	return receipt, err
}

// awaitBackup reports whether a backup that was told to stop has done so in time.
func (g *Group) awaitBackup() bool {
	ctx, cancel := context.WithTimeout(context.Background(), backupStopTimeout)
	defer cancel()
	if g.backingUp.Acquire(ctx, 1) != nil {
		return false
	}
	g.backingUp.Release(1)
	return true
}

// backUpPeriodically backs each running partition up until ctx ends.
func (f *Feed) backUpPeriodically(ctx context.Context) {
	to, due := f.Session.Config.Backup, map[int32]time.Time{}
	for ; ctx.Err() == nil; wait.Sleep(ctx, min(to.Every/4, time.Second)) {
		owned := f.owned()
		maps.DeleteFunc(due, func(number int32, _ time.Time) bool { return !slices.Contains(owned, number) })
		for _, number := range owned {
			switch m, now := f.member(number), time.Now(); {
			case due[number].IsZero():
				due[number] = now.Add(min(to.Every, firstBackupAfter))
			case m != nil && m.Status().State == task.Running && now.After(due[number]):
				due[number] = now.Add(to.Every)
				if _, err := f.backUp(ctx, number, m.WithStore, to); err != nil {
					due[number] = time.Now().Add(min(to.Every, retryBackupAfter))
				}
			}
		}
	}
}

// backUpAtEnd is for a run under ExitAtEnd, which may finish before any backup is
// due. The tasks must have ended. A failure is only logged.
func (f *Feed) backUpAtEnd(ctx context.Context) {
	config := &f.Session.Config
	if !cmp.Or(config.Whole, config).ExitAtEnd || config.Backup.Target == nil || ctx.Err() != nil || !f.group.awaitBackup() {
		return
	}
	for _, number := range config.LocalStores() {
		_, _ = f.backUp(ctx, number, config.ClosedStore(number), config.Backup)
	}
}

// BackUpNow answers BackupRoute.
func (f *Feed) BackUpNow(ctx context.Context, request BackupRequest) ([]BackupReply, error) {
	own := f.Session.Config.Backup
	to := BackupConfig{URL: request.URL, Keep: cmp.Or(request.Keep, own.Keep)}
	if err := to.Complete(); err != nil {
		return nil, err
	}
	if to.Target == nil || own.Target != nil && own.Target.String() == to.Target.String() {
		to.Target = own.Target
	}
	if to.Target == nil {
		return nil, ErrNoTarget
	}
	return BackUpEach(ChosenOr(request.Partitions, f.owned()), func(number int32) (bucket.Receipt, error) {
		receipt, err := f.backUp(ctx, number, f.RunningStore(number), to)
		if err == nil {
			err = f.checkHasEdits(ctx, number, receipt.Mark)
		}
		return receipt, err
	}), nil
}

// checkHasEdits fails for a store whose task is idle, and so has not yet noticed an edit.
func (f *Feed) checkHasEdits(ctx context.Context, number int32, stored *mark.Mark) error {
	ctx, cancel := context.WithTimeout(ctx, lastCommitWait)
	defer cancel()
	last, _ := f.Session.Cluster.LastCommit(ctx, number) // A backup does not depend on the brokers.
	if m := last.Mark(); m != nil && m.Edits.Count > stored.Edits.Count {
		return errors.New("the backup lacks the latest edit, which an idle partition takes in within a minute; take another then")
	}
	return nil
}
