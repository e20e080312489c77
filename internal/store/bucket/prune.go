package bucket

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

// A writer puts writingMarker in its series before it relies on the files
// there, and anyone else puts retiredMarker before deleting them. Each then
// looks for the other's marker, so at least one of them backs off.
const (
	writingMarker = "writing"
	retiredMarker = "retired"
	// abandonedAfter is how long a writer may write nothing before it counts as dead.
	abandonedAfter = 15 * time.Minute
)

func (s series) has(name string) bool {
	_, ok := s[name]
	return ok
}

// mark puts a marker in a series and then lists the series.
func (s partitionDir) mark(ctx context.Context, folder, marker string) (series, error) {
	if err := putText(ctx, s, path.Join(folder, marker), marker+"\n"); err != nil {
		return nil, err
	}
	all, err := listSeries(ctx, s, folder)
	return all[folder], err
}

// underWay reports whether a backup is being written, at the target's time now.
func (s series) underWay(now time.Time) bool {
	for name, o := range s {
		if s.has(writingMarker) && name != retiredMarker && now.Sub(o.modified) < abandonedAfter {
			return true
		}
	}
	return false
}

// prune deletes the backups that are not to be kept, once it has seen that the
// one just written is whole. Manifests go before their files.
func (u *upload) prune(ctx context.Context, name string, keep int) (written Backup, kept bool, err error) {
	all, err := listSeries(ctx, u, u.folder())
	if err != nil {
		return written, false, err
	}
	backups, err := u.backups(ctx, all)
	if err != nil {
		return written, false, err
	}
	isWritten := func(b Backup) bool { return b.Name == name }
	at := slices.IndexFunc(backups, isWritten)
	if at < 0 || backups[at].Err != nil {
		return written, false, errors.New("files of the backup vanished while it was being written")
	}
	var remaining []Backup
	for _, b := range backups {
		if !superseded(b, backups, u.checkpoint.Mark, keep) {
			remaining = append(remaining, b)
		} else if err == nil {
			err = u.remove(ctx, b.Name)
		}
	}
	if err == nil {
		err = u.collect(ctx, all, remaining, all[u.own][path.Base(name)].modified)
	}
	if err != nil {
		err = fmt.Errorf("the backup is written, but old ones cannot be deleted: %w", err)
	}
	return backups[at], slices.ContainsFunc(remaining, isWritten), err
}

// superseded reports whether at least keep complete backups of the current history outrank b.
func superseded(b Backup, all []Backup, current *mark.Mark, keep int) bool {
	for _, other := range all {
		if other.Err == nil && sameHistory(other.Mark, current) && outranks(other, b) {
			keep--
		}
	}
	return keep <= 0
}

func outranks(whole, b Backup) bool {
	switch {
	case b.Mark == nil:
		return !errors.Is(b.Err, errForeign) && whole.Created.After(b.Created)
	case sameHistory(whole.Mark, b.Mark):
		return rank(whole, b) > 0
	case whole.Mark.InputID == b.Mark.InputID || whole.Mark.OutputID == b.Mark.OutputID:
		// Offsets from before and after a reset cannot be compared.
		return whole.Mark.CommittedMs > b.Mark.CommittedMs
	}
	return false // It may belong to a pipeline of the same name on another cluster.
}

// sameHistory is mark.SameGeneration, but it also compares the partition counts.
func sameHistory(a, b *mark.Mark) bool {
	return a.Identity == b.Identity && a.Origin.Output == b.Origin.Output && a.Generation == b.Generation
}

// collect deletes the files that no backup needs: singly in the writer's own
// series, and elsewhere only a whole series at a time.
func (u *upload) collect(ctx context.Context, all map[string]series, remaining []Backup, now time.Time) error {
	for folder, objects := range all {
		inUse := slices.ContainsFunc(remaining, func(b Backup) bool { return path.Dir(b.Name) == folder })
		if folder != u.own && !inUse && !objects.underWay(now) {
			if err := u.retire(ctx, folder, now); err != nil {
				return err
			}
		}
	}
	return u.sweep(ctx, all[u.own], remaining)
}

// sweep deletes the files of the writer's own series that no backup names.
func (u *upload) sweep(ctx context.Context, own series, backups []Backup) error {
	needed := map[string]bool{writingMarker: true, retiredMarker: true}
	for _, b := range backups {
		if path.Dir(b.Name) != u.own {
			continue
		}
		if errors.Is(b.Err, errForeign) {
			return nil // There is no telling which files it needs.
		}
		for _, f := range b.files {
			needed[f.object()] = true
		}
	}
	for name, o := range own {
		if !needed[name] && !manifestName.MatchString(name) {
			if err := u.remove(ctx, o.key); err != nil {
				return err
			}
		}
	}
	return nil
}

// retire deletes a series that has no backups, unless its writer is back.
func (s partitionDir) retire(ctx context.Context, folder string, now time.Time) error {
	objects, err := s.mark(ctx, folder, retiredMarker)
	if err != nil || objects.underWay(now) {
		return err
	}
	for name := range objects {
		if manifestName.MatchString(name) {
			return nil
		}
	}
	for name, o := range objects {
		if name != retiredMarker {
			if err := s.remove(ctx, o.key); err != nil {
				return err
			}
		}
	}
	return s.remove(ctx, path.Join(folder, retiredMarker))
}
