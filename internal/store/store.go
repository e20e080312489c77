package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

// Store is the remembered ids of one partition and the mark that they reflect.
// After a crash it opens at an earlier mark, with exactly that mark's ids.
//
// One goroutine uses it at a time. After an error, only Close may be called.
type Store struct {
	db    DB
	share *Share

	table      table
	tableLimit int
	// applied counts the table's entries that mark covers.
	applied int
	// runs are ordered from the oldest ids to the newest; saved is their mark.
	runs        []*run
	nextRun     uint64
	mark, saved *mark.Mark
	// fittedAt is when it last looked at its share of memory.
	savedAt, fittedAt time.Time

	// keeper is nil unless the stage holds records.
	keeper       Keeper
	encodeKeeper func() ([]byte, error)
	// kept is as of the last save. Segments have since been written, and others spent.
	kept           kept
	unsaved, spent []Segment
	// touched says that the keeper has changed since the last Apply, and keeperChanged since the last save.
	touched, keeperChanged bool
	// reserved is the bytes that it has reserved for large records.
	reserved int64

	merges     []*merge
	background context.Context
	cancel     context.CancelFunc
	lookup     lookup
	cache      pageCache
}

// Open takes ownership of db. If it fails, it closes db.
func Open(db DB, share *Share) (*Store, error) {
	s := &Store{db: db, share: share, table: table{slots: make([]uint32, minSlots)}, savedAt: time.Now()}
	s.background, s.cancel = context.WithCancel(context.Background())
	if err := share.memory.turns.opens.do(s.background, s.load); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) load() error {
	for _, step := range []func() error{s.readManifest, s.dropOrphans, s.dropUnkept, s.fitMemory} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Mark returns the last mark applied, or nil. The caller must not change it.
func (s *Store) Mark() *mark.Mark { return s.mark }

// Saved returns the mark at which the store would open after a crash, or nil.
func (s *Store) Saved() *mark.Mark { return s.saved }

// Add makes an entry visible to lookups at once. It cannot reach the disk
// before the next Apply, and Rollback takes it away again.
func (s *Store) Add(entry Entry) { s.table.add(entry) }

// Added returns a copy of the entries that were added since the last Apply, in order.
func (s *Store) Added() []Entry {
	added := make([]Entry, len(s.table.entries)-s.applied)
	for i := range added {
		added[i] = s.table.entry(s.applied + i)
	}
	return added
}

// Full says that the caller should stop adding and Apply soon.
func (s *Store) Full() bool { return s.table.size() >= s.tableLimit || s.keeperIsFull() }

// Rollback forgets what was added since the last Apply.
func (s *Store) Rollback() {
	if len(s.table.entries) > s.applied {
		s.table.truncate(s.applied)
	}
}

// Apply makes the added entries and the mark one state. Call it only for what
// Kafka has committed: a store that is ahead of the output loses records.
func (s *Store) Apply(mark mark.Mark) error {
	s.mark, s.applied, s.touched = &mark, len(s.table.entries), false
	return s.Maintain()
}

// Maintain does the saves, merges and expiry that are due. An idle partition calls
// it now and then, with nothing added since the last Apply. Unless the store is full,
// it never waits for other stores, and leaves the work to a later call instead.
func (s *Store) Maintain() error {
	if s.Full() { //rule:save-when-full
		return s.Save()
	}
	saves := s.share.memory.turns.saves
	switch {
	case s.saveIsDue():
		return saves.doIfFree(s.saveChanges)
	case slices.ContainsFunc(s.merges, (*merge).isDone):
		return saves.doIfFree(s.publishMerges)
	case s.hasPassed(fitEvery, s.fittedAt):
		return saves.doIfFree(s.tidy)
	}
	return nil
}

func (s *Store) publishMerges() error {
	replaced, err := s.installMerges()
	if err != nil {
		return err
	}
	return s.publish(replaced)
}

// Save makes the last Apply durable, and rolls back anything later. If the
// keeper has changed since, it does nothing.
func (s *Store) Save() error { return s.share.memory.turns.saves.do(context.Background(), s.save) }

func (s *Store) save() error {
	if s.touched {
		return nil
	}
	s.Rollback() //rule:save-only-applied
	s.savedAt = time.Now()
	unwanted, err := s.installMerges()
	if err != nil {
		return err
	}
	if s.mark == s.saved && len(unwanted) == 0 {
		return s.fitMemory()
	}
	var spent []Segment
	if s.mark != s.saved {
		if spent, err = s.keep(); err != nil {
			return err
		}
	}
	horizon := s.mark.Disposable()
	if err := s.writeTable(horizon); err != nil {
		return err
	}
	s.runs = slices.DeleteFunc(s.runs, func(r *run) bool {
		expired := r.Clocks.Max <= horizon && !r.merging //rule:delete-expired
		if expired {
			unwanted = append(unwanted, r)
		}
		return expired
	})
	s.saved, s.keeperChanged = s.mark, false
	if err := s.publish(unwanted); err != nil {
		return err
	}
	return s.dropSegments(spent)
}

// writeTable moves the table's live entries to a new run.
func (s *Store) writeTable(horizon int64) error {
	order := s.table.sorted(horizon)
	defer s.table.truncate(0)
	s.applied = 0
	if len(order) == 0 {
		return nil
	}
	r := s.newRun(0)
	r.Values = len(s.table.values) > 0
	for _, entry := range s.table.entries {
		if entry.Clock > horizon {
			r.Offsets, r.Clocks = r.Offsets.join(span{entry.Offset, entry.Offset}), r.Clocks.join(span{entry.Clock, entry.Clock})
		}
	}
	s.runs = append(s.runs, r)
	return writeRun(s.db, r, uint64(len(order)), func(add func(*Entry) error) error {
		// Each entry is a cache miss. A loop that only copies them waits for many at once.
		var fetched [256]Entry
		for numbers := range slices.Chunk(order, len(fetched)) {
			for i, number := range numbers {
				s.table.read(int(number), &fetched[i])
			}
			for i := range numbers {
				if err := add(&fetched[i]); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// publish records the list of runs, and only then frees those that left it.
func (s *Store) publish(unwanted []*run) error {
	if err := s.writeManifest(); err != nil {
		return err
	}
	for _, r := range unwanted { //rule:manifest-first
		r.filter, r.cached = nil, nil
		if err := s.db.Drop(runPrefix(r.ID), runPrefix(r.ID+1)); err != nil {
			return err
		}
	}
	if err := s.startMerges(); err != nil { //rule:merge-runs
		return err
	}
	return s.fitMemory()
}

func (s *Store) newRun(level int) *run {
	s.nextRun++
	return &run{ID: s.nextRun - 1, Level: level, Offsets: emptySpan, Clocks: emptySpan}
}

// Close abandons the merges under way. It does not save.
func (s *Store) Close() {
	s.cancel()
	s.Unreserve()
	for _, m := range s.merges {
		<-m.done
	}
	s.db.Close()
}

// Checkpoint writes the store, as it was last saved, to a directory that does
// not exist yet. If it fails, the store can still be used.
func (s *Store) Checkpoint(dir string) error {
	db, ok := s.db.(interface{ Checkpoint(dir string) error })
	if !ok {
		return errors.New("this database has no checkpoints")
	}
	return db.Checkpoint(dir)
}
