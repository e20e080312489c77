// Package recovery has the steps of the one recovery path, which task/recover.go
// takes in order. Acquire fences the partition. Plan gathers facts for package
// decide. Replay brings the store to the resume point from a list of sources.
//
// Only Acquire, Commit and a Journal write to Kafka. Any committed prefix of the output is a
// valid state, so Plan and Replay may also run beside a live task.
package recovery

import (
	"errors"
	"log/slog"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// Partition is one partition's store and the means to rebuild it. One
// goroutine uses it at a time.
type Partition struct {
	Cluster kafka.Cluster
	Spec    *stage.Spec
	Number  int32
	Disk    store.Disk
	Share   *store.Share
	// MayShare says that the partition's next transactions may be those of a shared producer.
	MayShare bool
	// Editing says that the partition is taken for an edit, and not to run it.
	Editing bool
	// Fences, Backups, StateTopics and OnProgress may be nil. Without StateTopics, a
	// state topic must be named and must exist.
	StateTopics StateTopics
	Fences      *Fences
	Backups     Backups
	OnProgress  func(Progress)
	// WallMs reads the wall clock.
	WallMs func() int64
	Log    *slog.Logger

	store   *store.Store
	history backupHistory
	// hash marks the headers of any pipeline with this input and rule, or is "".
	// neighbour is the last header of another that Plan has come across, or nil.
	hash      string
	neighbour *offsets.Provenance
	// former is the pipeline that this one has taken over, or "".
	former string
	damage damage
	// acquired says that Acquire was called, so no other process should have a transaction here.
	acquired bool
}

// Store returns the open store, or nil. Pass its errors to Rollback.
func (p *Partition) Store() *store.Store { return p.store }

// open opens the store, or an empty one in place of a damaged one.
func (p *Partition) open() error {
	err := p.openOnce()
	if errors.Is(err, store.ErrDamaged) {
		if err = p.discardDamaged(err); err == nil {
			err = p.openOnce()
		}
	}
	return err
}

func (p *Partition) openOnce() error {
	if p.store != nil {
		return nil
	}
	db, err := p.Disk.Open()
	if err == nil {
		p.store, err = store.Open(db, p.Share)
	}
	return err
}

func (p *Partition) discardDamaged(cause error) error {
	p.Log.Warn("the store is damaged and will be rebuilt", "error", cause)
	p.history.damaged = append(p.history.damaged, p.history.restored)
	return p.erase()
}

func (p *Partition) erase() error {
	p.close()
	p.history.restored = ""
	return p.Disk.Erase()
}

func (p *Partition) close() {
	if p.store != nil {
		p.store.Close()
		p.store = nil
	}
}

// Use calls do with the open store. If that fails the store is closed, since
// it may be half changed; the next Plan reopens it as it was last saved.
func (p *Partition) Use(do func(*store.Store) error) error {
	err := do(p.store)
	if err != nil {
		p.close()
	}
	return err
}

// Apply makes what the stage has added, and the mark, the store's state. Call
// it only for what Kafka has committed.
func (p *Partition) Apply(mark mark.Mark) error {
	return p.Use(func(s *store.Store) error { return s.Apply(mark) })
}

// Rollback readies the partition for another Plan after any error: it forgets
// what was not applied, and deletes a store that the error shows is damaged.
func (p *Partition) Rollback(cause error) error {
	if errors.Is(cause, store.ErrDamaged) { //rule:discard-damaged
		return p.discardDamaged(cause)
	}
	if p.Spec.Holds() { //rule:reopen-held
		p.close() // What the stage held went with it.
	} else if p.store != nil {
		p.store.Rollback() //rule:rollback
	}
	return nil
}

// Close saves what has been applied and closes the store.
func (p *Partition) Close() error {
	if p.store == nil {
		return nil
	}
	defer p.close()
	return p.store.SaveChanges()
}
