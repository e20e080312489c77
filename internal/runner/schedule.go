package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/task"
)

const (
	// firstBackupAfter keeps a process that is often restarted from never
	// reaching its first backup.
	firstBackupAfter = time.Minute
	retryBackupAfter = 15 * time.Second
)

var errOutranked = errors.New("it was not kept, since others have higher marks; another worker may own the partition")

// backupStatus is how a partition's backups to --backup-to have gone in this process.
type backupStatus struct {
	// LastGood is when the checkpoint of the last good backup was taken, or
	// zero; Bytes is that backup's size.
	LastGood time.Time
	Bytes    int64
	// Err is the last attempt's error, and nil again after a success.
	Err      error
	Failures int64
}

// backupLog is what a process knows of its backups. Its zero value is ready.
type backupLog struct {
	// turn is held during a backup: one at a time bounds their cost.
	turn sync.Mutex

	mutex    sync.Mutex
	statuses map[int32]backupStatus
}

// backupStatuses has an entry for each partition that the process owns, if it
// has a backup target.
func (p *Process) backupStatuses() map[int32]backupStatus {
	if p.Backup.Target == nil {
		return nil
	}
	statuses, owned := map[int32]backupStatus{}, p.owned()
	p.backups.mutex.Lock()
	defer p.backups.mutex.Unlock()
	for _, number := range owned {
		statuses[number] = p.backups.statuses[number]
	}
	return statuses
}

// note records an attempt, and returns the new status.
func (l *backupLog) note(number int32, receipt bucket.Receipt, err error) backupStatus {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.statuses == nil {
		l.statuses = map[int32]backupStatus{}
	}
	if err == nil && !receipt.Kept {
		err = errOutranked
	}
	status := l.statuses[number]
	if status.Err = err; err != nil {
		status.Failures++
	}
	if receipt.Kept {
		status.LastGood, status.Bytes = receipt.Created, receipt.Bytes
	}
	l.statuses[number] = status
	return status
}

func (p *Process) backUpInTurn(ctx context.Context, number int32, visit pipeline.Visitor, to pipeline.BackupConfig) (bucket.Receipt, error) {
	p.backups.turn.Lock()
	defer p.backups.turn.Unlock()
	if ctx.Err() != nil {
		return bucket.Receipt{}, ctx.Err()
	}
	began := time.Now()
	receipt, err := p.BackUpStore(ctx, number, visit, to)
	if ctx.Err() != nil || to.Target != p.Backup.Target || errors.Is(err, pipeline.ErrEmptyStore) {
		return receipt, err
	}
	if status := p.backups.note(number, receipt, err); status.Err != nil {
		p.Log.Warn("a backup failed; deduplication goes on", "partition", number, "error", status.Err, "failures", status.Failures)
	} else {
		p.Log.Info("backed up", "partition", number, "position", receipt.Mark.Input, "size", units.FormatSize(receipt.Bytes),
			"sent", units.FormatSize(receipt.SentBytes), "after", time.Since(began).Round(time.Millisecond))
	}
	return receipt, err
}

// backUpPeriodically backs each running partition up until ctx ends.
func (p *Process) backUpPeriodically(ctx context.Context) {
	every := p.Backup.Every
	tick := time.NewTicker(min(every/4, time.Second))
	defer tick.Stop()
	due := map[int32]time.Time{}
	for ctx.Err() == nil {
		owned := p.owned()
		maps.DeleteFunc(due, func(number int32, _ time.Time) bool { return !slices.Contains(owned, number) })
		for _, number := range owned {
			worker, now := p.fleet.worker(number), time.Now()
			switch {
			case due[number].IsZero():
				due[number] = now.Add(min(every, firstBackupAfter))
			case worker != nil && worker.Status().State == task.Running && now.After(due[number]):
				due[number] = now.Add(every)
				if _, err := p.backUpInTurn(ctx, number, worker.WithStore, p.Backup); err != nil {
					due[number] = time.Now().Add(min(every, retryBackupAfter))
				}
			}
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

// backUpAtEnd serves jobs that finish before any backup is due. The workers
// have ended. A failure is logged, and is not the job's.
func (p *Process) backUpAtEnd(ctx context.Context) {
	isJob := p.ExitAtEnd || p.Whole != nil && p.Whole.ExitAtEnd
	if !isJob || p.Backup.Target == nil || ctx.Err() != nil || !p.awaitBackup() {
		return
	}
	for _, number := range p.LocalStores() {
		_, _ = p.backUpInTurn(ctx, number, p.VisitClosed(number), p.Backup)
	}
}
