package streamtest

import (
	"errors"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
)

// UseStateTopic commits, and restarts the pipeline with a state topic, as setting
// worker.Config.StateTopic does. Only a stage of dedup.New can have one.
func (d *Driver) UseStateTopic() {
	d.t.Helper()
	d.needIDs()
	d.Commit()
	d.halt()
	d.stateTopic = d.spec.StateTopicOrDefault()
	d.start(d.spec.Definition)
}

// Forget commits, and then lets an id pass once more, as `dedup forget` does. It turns the
// state topic on. Give one value for each of the id's fields.
func (d *Driver) Forget(id ...string) {
	d.t.Helper()
	d.edit(mark.Forget, id)
}

// Remember commits, and then takes an id as seen at the present wall-clock time, as
// `dedup remember` does. It turns the state topic on. Give one value for each of the id's fields.
func (d *Driver) Remember(id ...string) {
	d.t.Helper()
	d.must(d.spec.Judging.CheckPreload())
	d.edit(mark.Remember, id)
}

// LoseOutput commits, and then deletes the records of the output, as retention would. It also
// deletes the input that the stage is done with, which could otherwise replace them.
// Read no longer returns those records.
func (d *Driver) LoseOutput() {
	d.t.Helper()
	d.Commit()
	output, err := d.log.Bounds(Output, 0)
	d.must(errors.Join(err, d.log.DeleteBefore(Output, 0, output.End), d.log.DeleteBefore(input, 0, d.task.Status().Oldest)))
}

// CompactOutput commits, makes the output a compacted topic, and removes each of its records
// that has a later one with its key. The pipeline restarts, which turns the state topic on.
// From then on the output refuses records without a key.
func (d *Driver) CompactOutput() {
	d.t.Helper()
	d.Commit()
	d.halt()
	d.must(d.log.Configure(Output, kafka.Config{"cleanup.policy": "compact"}))
	d.start(d.spec.Definition)
	d.Commit()
	_, err := d.log.Compact(Output, 0)
	d.must(err)
}

func (d *Driver) needIDs() {
	d.t.Helper()
	if !d.spec.CanKeepState() {
		d.t.Fatal("only a stage of dedup.New has a state topic, or can forget and remember ids")
	}
}

// edit works on a copy of the store, as a command does. The task must find the change in the state topic.
func (d *Driver) edit(kind mark.EditKind, id []string) {
	d.t.Helper()
	d.needIDs()
	digest, err := d.spec.Digest(id)
	if err != nil {
		d.t.Fatalf("%q cannot be an id: %v", id, err)
	}
	d.Commit()
	d.halt()
	state, editor := d.newTask(d.disk.Clone())
	_, err = editor.Edit(d.t.Context(), task.Edit{Kind: kind, WallMs: d.wallMs, Piece: func(ids *store.Store, _ uint64) (store.Piece, error) {
		return store.Piece{IDs: []store.Entry{{Digest: digest, Offset: store.Preloaded, Clock: max(d.wallMs, ids.Mark().Clock)}}, Done: 1}, nil
	}})
	d.must(errors.Join(err, state.Close()))
	d.start(d.spec.Definition)
}
