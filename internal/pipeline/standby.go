package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
)

// standby is the warm store of a partition that another process owns. standbys.go says
// when it catches up.
type standby struct {
	state *recovery.Partition
	// cancel and done are those of the latest pass. The group's assigning guards them.
	cancel context.CancelFunc
	done   chan struct{}

	mutex sync.Mutex
	// stored is the mark after the last pass that succeeded, and committed the owner's as last read. Either may be nil.
	stored, committed *mark.Mark
	caughtUp, tried   time.Time
	// failures counts the passes in a row that have failed, and err is the last one's.
	failures int
	err      error
}

// StandbyStatus is a standby at one moment.
type StandbyStatus struct {
	Partition int32
	// Behind is the input offsets between the store and the owner's last commit, or negative if that is not known.
	Behind int64
	// CaughtUp is when the store last had all that was committed, or zero.
	CaughtUp time.Time
	Err      error
}

// failuresToWarn allows for an owner that commits, trims or recovers in the middle of a pass.
const failuresToWarn = 3

func (f *Feed) newStandby(number int32) *standby {
	s := &standby{state: f.Session.Partition(number), cancel: func() {}, done: make(chan struct{})}
	s.state.Log = s.state.Log.With("standby", true)
	close(s.done)
	return s
}

// Standbys returns the status of each, in the order of their partitions.
func (f *Feed) Standbys() (statuses []StandbyStatus) {
	standbys := f.standbysNow()
	for _, number := range slices.Sorted(maps.Keys(standbys)) {
		statuses = append(statuses, standbys[number].status())
	}
	return statuses
}

// standby returns nil if the partition has none here.
func (f *Feed) standby(number int32) *standby {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.standbys[number]
}

func (f *Feed) standbysNow() map[int32]*standby {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return maps.Clone(f.standbys)
}

func (s *standby) status() StandbyStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	status := StandbyStatus{Partition: s.state.Number, Behind: -1, CaughtUp: s.caughtUp}
	if s.failures >= failuresToWarn {
		status.Err = s.err
	}
	switch {
	case s.committed == nil:
	case s.stored != nil && s.stored.SameGeneration(s.committed):
		status.Behind = max(s.committed.Input-s.stored.Input, 0)
	default:
		status.Behind = max(s.committed.Input-s.committed.Origin.Input, 0)
	}
	return status
}

// noteCommit takes the owner's mark as it was at a time, or nil if that is not known.
func (s *standby) noteCommit(committed *mark.Mark, at time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.committed = committed; committed != nil && !s.lacksAny() && at.After(s.caughtUp) {
		s.caughtUp = at
	}
}

// lacksAny needs the mutex, and a committed mark.
func (s *standby) lacksAny() bool {
	have, want := s.stored, s.committed
	return have == nil || !have.SameGeneration(want) || have.Rebased != want.Rebased || have.Input < want.Input || have.Output < want.Output ||
		have.State.Chain != want.State.Chain || have.State.End < want.State.End || have.Edits.Count < want.Edits.Count
}

// need reports whether a pass is due, whether the store is far behind, and when the last pass ended.
func (s *standby) need() (due, urgent bool, tried time.Time) {
	const littleOffsets, longestBackOff = 1000, 12
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.committed == nil || s.isBusy() || time.Since(s.tried) < ObserveEvery()/2*time.Duration(min(1+2*s.failures, longestBackOff)) {
		return false, false, s.tried
	}
	return s.lacksAny(), s.failures == 0 && (s.stored == nil || s.committed.Input-s.stored.Input >= littleOffsets), s.tried
}

func (s *standby) isBusy() bool {
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

// beginPass catches up once, in another goroutine, and then calls ended.
func (s *standby) beginPass(ctx context.Context, ended func()) {
	ctx, s.cancel = context.WithCancel(ctx)
	done, cancel, log := make(chan struct{}), s.cancel, s.state.Log
	s.done = done
	go func() {
		defer ended()
		defer close(done)
		defer cancel()
		began, first := time.Now(), s.status().CaughtUp.IsZero()
		if !first {
			s.state.Log = slog.New(onlyWarnings{log.Handler()})
		}
		stored, err := s.pass(ctx)
		s.state.Log = log
		if failures := s.notePass(stored, began, err); ctx.Err() == nil && failures == failuresToWarn {
			log.Warn("the standby cannot catch up, and keeps trying", "error", err)
		} else if first && stored != nil {
			log.Info("the standby is warm", "position", stored.Input, "after", time.Since(began).Round(time.Millisecond))
		}
	}()
}

// pass returns the mark that the store has reached, or nil.
func (s *standby) pass(ctx context.Context) (*mark.Mark, error) {
	plan, err := s.state.KeepUp(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.state.Store() == nil: // That of a stage which holds records is closed.
		return &plan.Resume, nil
	}
	return s.state.Store().Mark(), nil
}

func (s *standby) notePass(stored *mark.Mark, began time.Time, err error) (failures int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.tried, s.err, s.stored = time.Now(), err, cmp.Or(stored, s.stored)
	if s.failures++; stored != nil {
		s.failures, s.caughtUp = 0, began
	}
	return s.failures
}

// endStandbys takes those of the partitions out of the feed, once their passes have ended.
// The caller holds the group's assigning, and must close their stores or give them to tasks.
func (f *Feed) endStandbys(numbers []int32) map[int32]*recovery.Partition {
	ending, states := f.standbysNow(), map[int32]*recovery.Partition{}
	maps.DeleteFunc(ending, func(number int32, _ *standby) bool { return !slices.Contains(numbers, number) })
	for _, s := range ending {
		s.cancel()
	}
	for number, s := range ending {
		<-s.done
		states[number] = s.state
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	maps.DeleteFunc(f.standbys, func(number int32, _ *standby) bool { return ending[number] != nil })
	return states
}

// closeStandbys is endStandbys for all, or for some, whose stores no task takes.
func (f *Feed) closeStandbys(numbers ...int32) {
	for _, state := range f.endStandbys(ChosenOr(numbers, slices.Collect(maps.Keys(f.standbysNow())))) {
		Release(state)
	}
}

// onlyWarnings keeps the routine steps of a rebuild out of the log.
type onlyWarnings struct{ slog.Handler }

func (h onlyWarnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
