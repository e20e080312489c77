package task

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// errRefusalFound ends an epoch that has learned which record a topic refuses.
var errRefusalFound = errors.New("a record was refused")

// sender writes an epoch's records.
type sender struct {
	producer kafka.Producer
	// sent says which destinations the open transaction has written to.
	sent [stage.Destinations]bool
	// outputEnd is where the output ends if it has gained nothing but the open
	// batch's records.
	outputEnd int64
	// outputs counts those records.
	outputs int64
}

func (s *sender) sentAny() bool { return s.sent != [stage.Destinations]bool{} }

// send writes the step's effects. Side records are accepted before the output
// that follows them is sent: a late commit may publish any prefix, and an
// output record moves the resume point past all that precedes it.
func (e *epoch) send(ctx context.Context) error {
	for destination := range stage.Destinations {
		records := e.effects.Records[destination]
		if len(records) == 0 {
			continue
		}
		if err := e.sendTo(ctx, destination, records); err != nil {
			return err
		}
		if destination != stage.Output {
			if err := e.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// foresee implements pipeline.Effects.Foresee.
func (e *epoch) foresee(destination stage.Destination, record *stream.Record) string {
	limits := &e.worker.limits[destination]
	if err := limits.foresee(e.sender.producer, record, e.wallMs); err != nil {
		return limits.explain(record, err)
	}
	return ""
}

// sendTo sends each record that may be refused by itself: a refusal fails a
// whole batch and does not say which record it is about.
func (e *epoch) sendTo(ctx context.Context, destination stage.Destination, records []stream.Record) error {
	if destination == stage.Output {
		if err := e.countOutput(ctx, len(records)); err != nil {
			return err
		}
	}
	e.sender.sent[destination] = true
	topic, limits, wallMs := e.state.Spec.Topic(destination), &e.worker.limits[destination], e.state.WallMs()
	for len(records) > 0 {
		safe := 0
		for safe < len(records) && records[safe].Offset >= e.worker.suspectBelow && !limits.suspects(&records[safe], wallMs) {
			safe++
		}
		var err error
		if safe > 0 {
			err = e.unplaced(e.sender.producer.Send(ctx, topic, records[:safe]))
		} else {
			safe, err = 1, e.sendAlone(ctx, destination, records[:1])
		}
		if err != nil {
			return err
		}
		records = records[safe:]
	}
	return nil
}

// countOutput keeps outputEnd. It asks only if the mark cannot say where the
// batch begins.
func (e *epoch) countOutput(ctx context.Context, records int) (err error) {
	if !e.sender.sent[stage.Output] {
		e.sender.outputs = 0
		if e.sender.outputEnd = e.mark.NextOutput(); !e.mark.Marker {
			e.sender.outputEnd, err = e.sender.producer.End(ctx, e.state.Spec.Output)
		}
	}
	e.sender.outputEnd, e.sender.outputs = e.sender.outputEnd+int64(records), e.sender.outputs+int64(records)
	return err
}

func (e *epoch) sendAlone(ctx context.Context, destination stage.Destination, record []stream.Record) error {
	if err := e.flush(ctx); err != nil {
		return err
	}
	topic := e.state.Spec.Topic(destination)
	err := e.sender.producer.Send(ctx, topic, record)
	if err == nil {
		err = e.sender.producer.Flush(ctx)
	}
	if !kafka.IsRefusal(err) {
		return err
	}
	at := stage.Address{Destination: destination, Offset: record[0].Offset}
	limits := &e.worker.limits[destination]
	reason := limits.explain(&record[0], err)
	limits.learn(e.sender.producer, record[0], err, e.state.WallMs())
	if _, again := e.worker.refusals[at]; again {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("not even a note of the record at input offset %d can be written: %s", at.Offset, reason),
			WayOut: "change that setting and start again",
		}
	}
	e.worker.refusals[at] = reason
	return fmt.Errorf("%w: input offset %d: %s", errRefusalFound, at.Offset, reason)
}

func (e *epoch) flush(ctx context.Context) error { return e.unplaced(e.sender.producer.Flush(ctx)) }

// unplaced makes every record of the batch a suspect after a refusal that the
// topic's settings did not foretell.
func (e *epoch) unplaced(err error) error {
	if kafka.IsRefusal(err) {
		e.worker.suspectBelow = e.mark.Input
	}
	return err
}
