package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// FromBackup is a backup of the store.
const FromBackup Source = "backup"

// backupSource replaces the store with a backup that is well ahead of it.
var backupSource = source{offer: (*Partition).offerBackup, steps: backupSteps, load: (*replay).restore}

func backupSteps(plan *Plan) []Step {
	if plan.Backup == nil {
		return nil
	}
	return []Step{{Source: FromBackup, Name: plan.Backup.Name, Mark: &plan.Backup.Mark.Position, Bytes: plan.Backup.Bytes}}
}

const (
	// worthRestoring is how many offsets a local store may be behind before a
	// backup is looked for.
	worthRestoring = 1_000_000
	// restoreTries is how often a restore may fail before the topics are used.
	restoreTries = 2
)

// Backup is a copy of a partition's store.
type Backup struct {
	Name  string
	Mark  *mark.Mark
	Bytes int64
}

// Backups are those of one partition.
type Backups interface {
	// List returns the complete backups, the highest mark first.
	List(ctx context.Context) ([]Backup, error)
	// Restore puts a backup in the place of the store, which is closed, once
	// all of it has verified. If it does not, the error wraps store.ErrDamaged.
	Restore(ctx context.Context, backup Backup, onBytes func(done int64)) error
}

// errNextBackup asks for another Plan, which will pass over a damaged backup.
var errNextBackup = errors.New("a backup did not verify; recovering without it")

// backupHistory is what earlier recoveries have learned about the backups.
type backupHistory struct {
	// restored is the backup that the store grew from. damaged has those that did
	// not verify, or gave a store that turned out to be damaged.
	restored string
	damaged  []string
	// failures counts the restores in a row that failed through no fault of
	// their backup, and failure is the last one's error.
	failures int
	failure  error
	orphan   *mark.Mark
}

// OrphanBackup returns the mark of the backup that made the last Plan stop, or nil.
// Such a backup is the only trace left of the partition's earlier work.
func (p *Partition) OrphanBackup() *mark.Mark { return p.history.orphan }

// offerBackup changes the plan to start from a backup, if one does better
// than the local store. local is the error that the local store leads to.
func (p *Partition) offerBackup(ctx context.Context, plan *Plan, local error) error {
	facts := &plan.Facts
	p.history.orphan = nil
	if p.Backups == nil || !wantsBackup(plan, local) { //rule:use-backups
		return local
	}
	backups, err := p.listBackups(ctx)
	if err != nil {
		return p.withoutBackups(facts, local, err)
	}
	for _, backup := range backups {
		if slices.Contains(p.history.damaged, backup.Name) || !isWorthRestoring(backup.Mark, plan, local) {
			continue
		}
		candidate, err := p.decideFrom(ctx, *facts, backup.Mark)
		if err != nil && mark.StopIn(err) == nil {
			return err
		}
		if err != nil || candidate.Discard {
			continue
		}
		if ahead, err := p.isAhead(ctx, backup.Mark); err != nil {
			return err
		} else if !ahead { //rule:aborted-backup
			plan.Plan, plan.Backup = candidate, &backup
			return nil
		}
	}
	if local == nil && plan.startsAfresh() {
		return p.checkIsNew(ctx, facts, backups)
	}
	return local
}

func (p *Partition) decideFrom(ctx context.Context, facts decide.Facts, stored *mark.Mark) (decide.Plan, error) {
	facts.Stored = stored
	return Settle(ctx, facts, p.Answer, decide.Decide)
}

// listBackups counts a target that lists but does not deliver as unreachable,
// for one plan.
func (p *Partition) listBackups(ctx context.Context) ([]Backup, error) {
	if p.history.failures >= restoreTries {
		p.history.failures = 0
		return nil, p.history.failure
	}
	return p.Backups.List(ctx)
}

// withoutBackups goes on only if the topics are whole, since a backup may hold
// what they have lost.
func (p *Partition) withoutBackups(facts *decide.Facts, local, cause error) error {
	switch {
	case local != nil:
		// The stop is not wrapped: once the target is back, it may not be one.
		return setting.BackupTo.Errorf("recovery needs the backups, which cannot be read: %w; without a backup target it would stop with %s", cause, mark.StopIn(local).Cause)
	case facts.HasNoMark() && facts.Output.Start > 0:
		return fmt.Errorf("recovery needs the backups, which cannot be read: %w", cause)
	case facts.Output.End == 0:
		p.Log.Debug("the backups cannot be read, but nothing has been written yet", "error", cause)
	default:
		p.Log.Warn("the backups cannot be read; rebuilding from the topics instead", "error", cause)
	}
	return nil
}

// checkIsNew stops a partition that looks new, if a backup that it cannot go
// on from shows otherwise. Starting afresh would repeat its records.
func (p *Partition) checkIsNew(ctx context.Context, facts *decide.Facts, backups []Backup) error {
	for _, backup := range backups {
		if backup.Mark.Check(facts.Identity) != nil {
			continue
		}
		_, err := p.decideFrom(ctx, *facts, backup.Mark)
		if err == nil && backup.Mark.Position != backup.Mark.Origin {
			// The backup is damaged, but its mark still says where the work stood.
			err = &offsets.Stop{
				Cause:  offsets.OutputDeleted,
				Detail: fmt.Sprintf("backup %s is the only trace of input read up to offset %d, and it is damaged", backup.Name, backup.Mark.Input),
				WayOut: "put back a state directory or a sound backup; or run " + mark.ResetWayOut,
			}
		} else if err != nil {
			p.history.orphan = backup.Mark
		}
		return err
	}
	return nil
}

// isWorthRestoring reports whether a backup is far enough ahead of the store to be worth
// fetching. Any distance is, if the output alone cannot make it up.
func isWorthRestoring(backup *mark.Mark, plan *Plan, local error) bool {
	switch stored := plan.Facts.Stored; {
	case stored == nil || plan.Discard:
		return true
	case local != nil || !plan.Learn.Empty() || !plan.ReplayInput.Empty():
		return backup.Input > stored.Input || backup.Output > stored.Output || backup.State.After(&stored.State)
	default:
		return backup.Output-stored.Output > worthRestoring/2
	}
}

func wantsBackup(plan *Plan, local error) bool {
	facts := &plan.Facts
	if local != nil {
		stop := mark.StopIn(local)
		return stop != nil && (facts.HasNoMark() || stop.Cause == offsets.OutputDeleted || stop.Cause == offsets.LearnedLost || stop.Cause == offsets.StateLost ||
			facts.Spec.Holds() && stop.Cause == offsets.InputDeleted)
	}
	return facts.Stored == nil || plan.Discard || !plan.Learn.Empty() || !plan.ReplayInput.Empty() ||
		plan.Resume.Output-facts.Stored.Output > worthRestoring
}

func (r *replay) restore(ctx context.Context) error {
	backup := r.plan.Backup
	if backup == nil {
		return nil
	}
	r.close()
	meter := r.newMeter(FromBackup, offsets.Range{End: backup.Bytes})
	err := r.Backups.Restore(ctx, *backup, meter.reach)
	if err == nil {
		r.history.restored = backup.Name
		err = r.open()
	}
	if err == nil && (r.store.Mark() == nil || r.store.Mark().String() != backup.Mark.String()) {
		err = errors.Join(fmt.Errorf("%w: it does not hold the mark that its manifest gives", store.ErrDamaged), r.erase())
	}
	if errors.Is(err, store.ErrDamaged) { //rule:verify-backup
		// The error must not say "damaged": the local store may be sound.
		r.Log.Warn("a backup is damaged", "backup", backup.Name, "error", err)
		r.history.damaged = append(r.history.damaged, backup.Name)
		return errNextBackup
	}
	r.history.failures, r.history.failure = r.history.failures+1, err
	if err == nil {
		r.history.failures = 0
	}
	return err
}
