package check

import (
	"cmp"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// trial runs the pipeline's own stage for one partition, on a store in memory. It gives the
// stage one record in each step, so that what a step has counted is that record's outcome.
type trial struct {
	spec    *stage.Spec
	stage   stage.Stage
	mark    mark.Mark
	effects *stage.Effects
	// wallMs is the present. A stage that holds records gets them as if each arrived at its timestamp.
	wallMs, arrivedMs int64
	// released is told the offset of each record that was held, as it goes out.
	released func(offset int64, isSuperseded bool)
}

// outcome is what the stage made of one record when it arrived.
type outcome struct {
	stage.Counts
	// sent says that it went to the output. stops says that it would stop the partition.
	sent, stops bool
}

// withTrial lets do give records to a new stage, and then releases all that the stage holds.
func withTrial(spec *stage.Spec, partition int32, released func(offset int64, isSuperseded bool), do func(*trial) error) error {
	return pipeline.WithStore(new(memdb.Dir), store.NewMemory(1<<20, 1<<20).Share(), func(known *store.Store) (err error) {
		t := &trial{spec: spec, mark: mark.New(mark.Identity{}, offsets.Position{}, spec.WindowMs), wallMs: time.Now().UnixMilli(), released: released}
		if t.stage, err = spec.New(known); err != nil {
			return err
		}
		if t.effects = stage.NewEffects(spec, partition, &t.mark); spec.Holds() {
			t.mark.HoldNothing()
		}
		if err := do(t); err != nil {
			return err
		}
		return t.wait(mark.Never - 1)
	})
}

// take goes on after a record that would stop the partition, as if that had been skipped.
func (t *trial) take(record *stream.Record) (o outcome, err error) {
	wallMs := t.wallMs
	if t.spec.Holds() {
		wallMs = max(t.arrivedMs, min(record.TimestampMs, t.wallMs), 1)
		if err := t.wait(wallMs); err != nil {
			return o, err
		}
		t.arrivedMs = wallMs
	}
	for more := true; more && err == nil; more = t.effects.Unfinished && t.effects.Next <= record.Offset {
		err = t.step(&stage.Input{Records: []stream.Record{*record}, WallMs: wallMs})
		o.Add(t.effects.Counts)
		for _, sent := range t.effects.Records[stage.Output] {
			o.sent = o.sent || sent.Offset == record.Offset
		}
	}
	if stop, stops := errors.AsType[*offsets.Stop](err); stops && stop.Cause == offsets.BadRecord {
		o.In, o.Bad, o.Reason, o.stops, err = 1, 1, errors.New(stop.Detail), true, nil
	}
	t.mark.Input = record.Offset + 1
	t.mark.NoteRead(wallMs)
	return o, err
}

// wait lets the wall clock run on with no input.
func (t *trial) wait(untilMs int64) error {
	for {
		_, dueMs := t.stage.Holding(t.mark)
		if dueMs > untilMs {
			return nil
		}
		t.arrivedMs = max(t.arrivedMs, dueMs)
		if err := t.step(&stage.Input{WallMs: t.arrivedMs, CaughtUpMs: t.arrivedMs, End: stage.End{Offset: t.mark.Input, TimeMs: t.arrivedMs}}); err != nil {
			return err
		}
		if _, next := t.stage.Holding(t.mark); next <= dueMs && !t.effects.SendsAny() && !t.effects.Unfinished {
			return errors.New("the stage does not release what is due")
		}
	}
}

func (t *trial) step(in *stage.Input) error {
	in.Mark, in.Committed = t.mark, true
	err := stage.Step(t.stage, in, t.effects)
	t.mark.Advance(&t.effects.Progress)
	if t.spec.Holds() {
		held, _ := t.stage.Holding(t.mark)
		t.mark.Hold(held)
		for _, sent := range t.effects.Records[stage.Output] {
			header := offsets.Provenance{Pipeline: t.spec.Name}
			err = cmp.Or(err, mark.ReadHeader(&header, &sent))
			_, isSuperseded := header.DuplicateOf()
			t.released(sent.Offset, isSuperseded)
		}
	}
	return err
}
