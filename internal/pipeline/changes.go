package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/store/rocks"
)

// ConfirmChanges logs how the settings differ from those that the pipeline last
// ran with. It returns a UsageError for a change that may be a slip and cannot
// be undone, so call it before anything is committed.
func (s *Session) ConfirmChanges(ctx context.Context) error {
	marks, err := s.lastMarks(ctx)
	if err != nil && (s.AmbiguousWindow != "" || confluent.IsOutage(err)) {
		return err
	}
	// Any other error costs only a warning, and the workers will meet it too.
	var report check.Report
	report.CheckChanges(&s.Spec, s.AmbiguousWindow, marks)
	for _, finding := range report.Findings {
		if finding.Level == check.Fault {
			return UsageError{fmt.Errorf("%s; %s", finding.Found, finding.Fix)}
		}
	}
	if s.AmbiguousWindow != "" {
		// A remark has said all that there is to say of this window.
		report.Findings = slices.DeleteFunc(report.Findings, func(f check.Finding) bool { return f.Subject == "window" })
	}
	report.Log(s.Log)
	return nil
}

// lastMarks returns the last mark of each chosen partition that has run. It
// does not wait for open transactions.
func (s *Session) lastMarks(ctx context.Context) (marks []*mark.Mark, _ error) {
	commits, err := s.Client.LastCommits(ctx)
	if err != nil {
		// A user who may not see the group gets no coordinator, and so a time-out.
		if denied := s.Client.TryGroup(ctx, s.Name); kafka.IsDenied(denied) {
			return nil, denied
		}
		return nil, err
	}
	for _, number := range s.Chosen() {
		m, err := mark.Parse(commits[number].Metadata)
		if errors.Is(err, mark.ErrNotMark) {
			if m, err = s.savedMark(ctx, number); err != nil {
				return nil, err
			}
		}
		if m != nil && !m.Reset {
			marks = append(marks, m)
		}
	}
	return marks, nil
}

// savedMark stands in for a commit that has expired or was overwritten. It
// returns the mark of the store, or nil. Only a window that may have to be
// refused is worth asking the backups too.
func (s *Session) savedMark(ctx context.Context, number int32) (*mark.Mark, error) {
	if !s.StoreDir(number).Exists() && s.AmbiguousWindow == "" {
		return nil, nil
	}
	state := s.readOnly(number)
	defer state.Share.Release()
	if mark := storedMark(state); mark != nil || state.Backups == nil || s.AmbiguousWindow == "" {
		return mark, nil
	}
	backups, err := state.Backups.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s may mean minutes or months, and the backups cannot say which window the pipeline had; write m or d: %w", s.AmbiguousWindow, err)
	}
	if len(backups) == 0 {
		return nil, nil
	}
	return backups[0].Mark, nil
}

// storedMark returns nil for a store that is empty or cannot be read.
func storedMark(state *recovery.Partition) *mark.Mark {
	db, err := state.Disk.Open()
	if err != nil {
		return nil
	}
	known, err := store.Open(db, state.Share)
	if err != nil {
		return nil
	}
	defer known.Close()
	return known.Mark()
}

// readOnly is Partition for a look at the store, also while a worker has it open.
func (s *Session) readOnly(number int32) *recovery.Partition {
	state := s.Partition(number)
	state.Disk = &rocks.ReadOnly{Dir: s.StoreDir(number)}
	if _, err := os.Stat(string(s.StoreDir(number))); err != nil {
		state.Disk = new(memdb.Dir) // A state directory that cannot be used is no damaged store.
	}
	return state
}
