package cdc

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"example.com/kafka-dedup/integration/internal/capture"
)

// A table has the columns id, state and note, and a topic of its own.
type table struct {
	name       string
	partitions int32
	// primaryKey is on id.
	primaryKey bool
	// ordinary and unordered are as in capture.Facts.
	ordinary, unordered bool
	// script is what happens to the table in each round.
	script func(*workload)
}

var (
	accounts = table{name: "accounts", partitions: 3, primaryKey: true, ordinary: true, script: (*workload).everydayChanges}
	drafts   = table{name: "drafts", partitions: 2, primaryKey: true, script: (*workload).sharedPositions}
	profiles = table{name: "profiles", partitions: 2, primaryKey: true, script: (*workload).newDefault}
	sessions = table{name: "sessions", partitions: 1, primaryKey: true, script: (*workload).truncation}
	carts    = table{name: "carts", partitions: 3, primaryKey: true, unordered: true, script: (*workload).truncation}
	// The records of readings get a key from message.key.columns. Those of events have none.
	readings = table{name: "readings", partitions: 2, script: (*workload).equalRows}
	events   = table{name: "events", partitions: 1, script: (*workload).equalRows}
	// progress takes the rows that show how far a connector has read.
	progress = table{name: "progress", partitions: 1, primaryKey: true}

	allTables = []table{accounts, drafts, profiles, sessions, carts, readings, events}
)

// A writer changes one table. Each method returns the number of change events
// that it causes, not counting tombstones.
type writer interface {
	// insert is one statement, and load is the database's bulk load.
	insert(rows ...row) int
	load(rows ...row) int
	update(id int, state string) int
	changeKey(from, to int) int
	remove(id int) int
	truncate() int
	addColumn(name string)
	setDefault(note string)
	// transact runs body in a transaction in which each change has a position of
	// its own. pack asks for one position for all, where the database can do that.
	transact(body func())
	pack(body func())
	rows() capture.Table
}

// A row is written with a null note.
type row struct {
	id    int
	state string
}

// workload makes the seeded changes to one table.
type workload struct {
	writer writer
	random *rand.Rand
	// size is the number of random changes in a round, and of rows in a load.
	size int
	// catchUp waits for the connectors.
	catchUp func()
	live    map[int]bool
	serial  int
	changes int
}

func (w *workload) next() int {
	w.serial++
	return w.serial
}

func (w *workload) state() string { return fmt.Sprint("state ", w.next()) }

func (w *workload) newRows(count int) (rows []row) {
	for range count {
		id := w.next()
		rows, w.live[id] = append(rows, row{id, "new"}), true
	}
	return rows
}

// someID returns the id of a row, which it first inserts if there is none.
func (w *workload) someID() int {
	if len(w.live) == 0 {
		w.changes += w.writer.insert(w.newRows(1)...)
	}
	return slices.Sorted(maps.Keys(w.live))[w.random.IntN(len(w.live))]
}

func (w *workload) remove(id int) {
	w.changes += w.writer.remove(id)
	delete(w.live, id)
}

func (w *workload) changeKey() {
	from, to := w.someID(), w.next()
	w.changes += w.writer.changeKey(from, to)
	delete(w.live, from)
	w.live[to] = true
}

func (w *workload) randomChanges() {
	for range w.size {
		switch w.random.IntN(6) {
		case 0:
			w.changes += w.writer.insert(w.newRows(1 + w.random.IntN(2))...)
		case 1:
			w.remove(w.someID())
		case 2:
			w.changeKey()
		default:
			w.changes += w.writer.update(w.someID(), w.state())
		}
	}
}

// comeAndGo makes changes to one row that differ in nothing but their order.
func (w *workload) comeAndGo(transact func(func())) {
	same := w.newRows(1)[0]
	transact(func() {
		w.changes += w.writer.insert(same) + w.writer.remove(same.id) + w.writer.insert(same)
	})
	id := w.someID()
	w.changes += w.writer.update(id, w.state())
	transact(func() {
		for _, state := range []string{"open", "locked", "open", "locked"} {
			w.changes += w.writer.update(id, state)
		}
	})
}

func (w *workload) everydayChanges() {
	w.writer.pack(func() { w.changes += w.writer.insert(w.newRows(3)...) })
	w.changes += w.writer.load(w.newRows(w.size)...)
	w.comeAndGo(w.writer.transact)
	w.changeKey()
	w.writer.addColumn(fmt.Sprint("extra", w.next()))
	w.randomChanges()
}

func (w *workload) sharedPositions() {
	w.comeAndGo(w.writer.pack)
	w.writer.pack(w.randomChanges)
}

func (w *workload) newDefault() {
	w.changes += w.writer.insert(w.newRows(1)...)
	w.randomChanges()
	// PostgreSQL's connector asks for a column's default when it reads a change.
	w.catchUp()
	w.writer.setDefault(fmt.Sprint(capture.DefaultNote, w.next()))
}

func (w *workload) truncation() {
	w.changes += w.writer.insert(w.newRows(1)...) + w.writer.truncate()
	clear(w.live)
	w.changes += w.writer.insert(w.newRows(3)...)
	w.randomChanges()
}

func (w *workload) equalRows() {
	rows := w.newRows(3)
	w.changes += w.writer.load(rows[0], rows[0], rows[1], rows[0])
	w.changes += w.writer.insert(rows[2], rows[2])
	w.changes += w.writer.update(w.someID(), w.state())
	w.remove(w.someID())
}
