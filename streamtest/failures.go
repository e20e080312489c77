package streamtest

import (
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

// Abort fails the open transaction. The task recovers and processes its records again.
func (d *Driver) Abort() {
	d.t.Helper()
	d.must(d.task.Abort())
	d.Pipe()
}

// Crash kills the process and starts another. The open transaction is lost,
// with all that the store had not yet written.
func (d *Driver) Crash() {
	d.t.Helper()
	d.startOn(d.disk.Clone())
}

// LoseDisk is Crash, but the new process has no state at all.
func (d *Driver) LoseDisk() {
	d.t.Helper()
	d.startOn(&memdb.Dir{})
}

func (d *Driver) startOn(disk *memdb.Dir) {
	d.t.Helper()
	d.halt()
	d.disk = disk
	d.start(d.spec.Definition)
}

// Restart commits, stops the process cleanly and starts it with a stage, which
// may be the same one or have other options.
func (d *Driver) Restart(st stream.Stage) {
	d.t.Helper()
	d.Commit()
	d.halt()
	d.start(stage.Unseal(st))
}
