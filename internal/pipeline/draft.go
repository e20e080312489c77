package pipeline

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// catchUpTries is how often a draft meets an error before it gives up. A backup
// that fails does not count, since the next plan does without it.
const catchUpTries = 3

// Draft is a temporary store. The real one is unchanged until Install.
type Draft struct {
	Partition *recovery.Partition
	// Original is the real store.
	Original rocks.Dir
	// Journal is nil, or recovery.Unlogged for a draft that is neither installed nor edited.
	Journal recovery.Journal

	dir     rocks.Dir
	session *Session
}

// WithDraft calls do with a draft that is empty, or a copy of the local store.
func (s *Session) WithDraft(number int32, copied bool, do func(*Draft) error) error {
	workspace, remove, err := s.Config.NewWorkspace()
	if err != nil {
		return err
	}
	defer remove()
	d := &Draft{Partition: s.Partition(number), Original: s.Config.StoreDir(number), dir: rocks.Dir(filepath.Join(workspace, "store")), session: s}
	defer d.Partition.Share.Release()
	// A backup is fetched into the workspace too, since it is then renamed into place.
	private := s.Config
	private.StateDir = filepath.Join(workspace, "state")
	d.Partition.Disk, d.Partition.Backups = d.dir, private.backupsFor(number, d.dir)
	if err := os.Mkdir(string(d.dir), 0o700); err != nil {
		return err
	}
	if copied && d.Original.Exists() {
		if err := d.Original.CloneTo(d.dir); err != nil {
			return err
		}
	}
	return errors.Join(do(d), d.Partition.Close())
}

// CatchUp plans and replays until the store is up to date. approve sees each plan
// first, and ends the work by returning false.
func (d *Draft) CatchUp(ctx context.Context, approve func(*recovery.Plan) bool) error {
	for failures := 0; ; {
		plan, err := d.Partition.Plan(ctx)
		if err == nil && approve(plan) {
			_, err = d.Partition.Replay(ctx, plan, d.Journal)
		}
		if err == nil {
			return nil
		}
		if plan == nil || plan.Backup == nil {
			failures++
		}
		if _, stops := errors.AsType[*offsets.Stop](err); stops || failures == catchUpTries || ctx.Err() != nil {
			return err
		}
		d.Partition.Log.Warn("trying again after an error", "error", err)
		if err := d.Partition.Rollback(err); err != nil {
			return err
		}
		wait.Sleep(ctx, time.Duration(failures)*500*time.Millisecond)
	}
}

// HasStarted is that of the draft's partition.
func (d *Draft) HasStarted(plan *recovery.Plan) bool { return d.Partition.HasStarted(plan) }

// Install puts the draft in the real store's place.
func (d *Draft) Install() error {
	if err := d.Partition.Close(); err != nil {
		return err
	}
	return d.Original.ReplaceWith(d.dir)
}
