package recovery

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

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

// errNextBackup asks for another Plan, which will pass over a spoilt backup.
var errNextBackup = errors.New("a backup did not verify; recovering without it")

// targetState is what recoveries have learned about the backups' target.
type targetState struct {
	// failures counts the restores in a row that failed through no fault of
	// their backup, and failure is the last one's error.
	failures int
	failure  error
	witness  *mark.Mark
}

// OrphanBackup returns the mark of the backup that made the last Plan stop, being
// the only trace left of the partition's earlier work; or nil.
func (p *Partition) OrphanBackup() *mark.Mark { return p.target.witness }

// preferBackup changes the plan to start from a backup, if one does better
// than the local store. local is the error that the local store leads to.
func (p *Partition) preferBackup(ctx context.Context, facts mark.Facts, plan *Plan, local error) error {
	p.target.witness = nil
	if !wantsBackup(facts, plan, local) {
		return local
	}
	backups, err := p.reachBackups(ctx)
	if err != nil {
		return p.withoutBackups(facts, local, err)
	}
	for _, backup := range backups {
		if p.spoilt[backup.Name] || !gains(backup.Mark, facts.Stored, plan, local) {
			continue
		}
		candidate, err := decideFrom(facts, backup.Mark)
		if err != nil && asStop(err) == nil {
			return err
		}
		if err != nil || candidate.Discard {
			continue
		}
		if ahead, err := p.ahead(ctx, backup.Mark); err != nil {
			return err
		} else if !ahead {
			plan.Plan, plan.Backup = candidate, &backup
			return nil
		}
	}
	if local == nil && hasNoMark(facts) && plan.Resume.Position == plan.Resume.Origin {
		return p.checkNewLife(facts, backups)
	}
	return local
}

func decideFrom(facts mark.Facts, stored *mark.Mark) (mark.Plan, error) {
	facts.Stored = stored
	return mark.Decide(facts)
}

// reachBackups counts a target that lists but does not deliver as unreachable,
// for one plan.
func (p *Partition) reachBackups(ctx context.Context) ([]Backup, error) {
	if p.target.failures >= restoreTries {
		p.target.failures = 0
		return nil, p.target.failure
	}
	return p.Backups.List(ctx)
}

// withoutBackups goes on only if the topics are whole, since a backup may hold
// what they have lost.
func (p *Partition) withoutBackups(facts mark.Facts, local, cause error) error {
	switch {
	case local != nil:
		// The stop is not wrapped: once the target is back, it may not be one.
		return fmt.Errorf("recovery needs the backups, which cannot be read: %w; without --backup-to it would stop with %s", cause, asStop(local).Cause)
	case hasNoMark(facts) && facts.Output.Start > 0:
		return fmt.Errorf("recovery needs the backups, which cannot be read: %w", cause)
	case facts.Output.End == 0:
		p.Log.Debug("the backups cannot be read, but nothing has been written yet", "error", cause)
	default:
		p.Log.Warn("the backups cannot be read; rebuilding from the topics instead", "error", cause)
	}
	return nil
}

func hasNoMark(facts mark.Facts) bool {
	_, noMark := mark.Parse(facts.Committed.Metadata)
	return noMark != nil && facts.Stored == nil
}

// checkNewLife stops a partition that looks new, if a backup that it cannot go
// on from shows otherwise. Starting afresh would repeat its records.
func (p *Partition) checkNewLife(facts mark.Facts, backups []Backup) error {
	for _, backup := range backups {
		if backup.Mark.Check(facts.Identity) != nil {
			continue
		}
		_, err := decideFrom(facts, backup.Mark)
		if err == nil && backup.Mark.Position != backup.Mark.Origin {
			// The backup is damaged, but its mark still says where the work stood.
			err = &offsets.Stop{
				Cause:  offsets.OutputDeleted,
				Detail: fmt.Sprintf("backup %s is the only trace of input read up to offset %d, and it is damaged", backup.Name, backup.Mark.Input),
				WayOut: "put back a state directory or a sound backup; or run `dedup reset` to start the pipeline afresh",
			}
		} else if err != nil {
			p.target.witness = backup.Mark
		}
		return err
	}
	return nil
}

// gains reports whether a backup is far enough ahead of the store to be worth
// fetching. Any distance is, if the output alone cannot make it up.
func gains(backup, stored *mark.Mark, plan *Plan, local error) bool {
	switch {
	case stored == nil || plan.Discard:
		return true
	case local != nil || !plan.Learn.Empty() || !plan.ReplayInput.Empty():
		return backup.Input > stored.Input || backup.Output > stored.Output
	}
	return backup.Output-stored.Output > worthRestoring/2
}

func wantsBackup(facts mark.Facts, plan *Plan, local error) bool {
	if local != nil {
		stop := asStop(local)
		return stop != nil && (hasNoMark(facts) || stop.Cause == offsets.OutputDeleted || stop.Cause == offsets.LearnedLost ||
			facts.Holds && stop.Cause == offsets.InputDeleted)
	}
	return facts.Stored == nil || plan.Discard || !plan.Learn.Empty() || !plan.ReplayInput.Empty() ||
		plan.ReplayOutput.Len() > worthRestoring
}

func (p *Partition) restore(ctx context.Context, backup *Backup) error {
	p.close()
	meter := p.newMeter(FromBackup, offsets.Range{End: backup.Bytes})
	err := p.Backups.Restore(ctx, *backup, meter.reach)
	if err == nil {
		p.restored = backup.Name
		err = p.open()
	}
	if err == nil && (p.store.Mark() == nil || p.store.Mark().String() != backup.Mark.String()) {
		err = errors.Join(fmt.Errorf("%w: it does not hold the mark that it names", store.ErrDamaged), p.erase())
	}
	if errors.Is(err, store.ErrDamaged) {
		// The error must not say "damaged": the local store may be sound.
		p.Log.Warn("a backup is damaged", "backup", backup.Name, "error", err)
		p.spoil(backup.Name)
		return errNextBackup
	}
	if p.target.failures, p.target.failure = p.target.failures+1, err; err == nil {
		p.target.failures = 0
	}
	return err
}

func (p *Partition) spoil(backup string) {
	if p.spoilt == nil {
		p.spoilt = map[string]bool{}
	}
	p.spoilt[backup] = true
}
