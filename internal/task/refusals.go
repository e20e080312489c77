package task

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// A topic can refuse a record, for its size or its timestamp. That aborts the
// transaction, and the broker's error does not say which record it is about. So a
// task predicts refusals where it can, and sends each doubtful record by itself.

// errRefusalFound ends an attempt that has learned which record a topic refuses.
var errRefusalFound = errors.New("a record was refused")

// singlyRecords bounds a step whose records are each sent by themselves. Each costs
// a round trip, and a step must fit in a transaction.
const singlyRecords = 32

// refusals is what a task has learned about refused records. It outlasts an attempt.
type refusals struct {
	found  stage.Refusals
	limits [stage.Destinations]limits
	// singlyBelow is the input offset below which every record is sent by itself,
	// after a refusal that the topic's settings did not predict.
	singlyBelow int64
}

// maxRecords bounds a step that may send the record at an input offset, or is 0.
func (r *refusals) maxRecords(offset int64) int64 {
	if offset < r.singlyBelow {
		return singlyRecords
	}
	return 0
}

func (r *refusals) sendsAlone(destination stage.Destination, record *stream.Record, wallMs int64) bool {
	return record.Offset < r.singlyBelow || r.limits[destination].mayRefuse(record, wallMs)
}

func (r *refusals) forgetBefore(offset int64) {
	maps.DeleteFunc(r.found, func(at stage.Address, _ string) bool { return at.Offset < offset })
}

// foresee implements stage.Constraints.Foresee.
func (a *attempt) foresee(destination stage.Destination, record *stream.Record) string {
	limits := &a.task.refusals.limits[destination]
	if err := limits.foresee(a.producer, record, a.in.WallMs); err != nil {
		return limits.explain(record, err)
	}
	return ""
}

// sendTo sends the step's records for one destination, in order.
func (a *attempt) sendTo(ctx context.Context, destination stage.Destination) error {
	records, refusals, wallMs := a.effects.Records[destination], &a.task.refusals, a.state.WallMs()
	err := a.keepDoubtsApart(destination, wallMs) //rule:doubts-apart
	for from, to := 0, 0; from < len(records) && err == nil; from = to {
		for to < len(records) && !refusals.sendsAlone(destination, &records[to], wallMs) {
			to++
		}
		if to > from {
			err = a.noteRefusal(a.layout.send(ctx, destination, from, to))
		} else {
			to, err = from+1, a.sendAlone(ctx, destination, from)
		}
	}
	return err
}

func (a *attempt) sendAlone(ctx context.Context, destination stage.Destination, index int) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	err := a.layout.send(ctx, destination, index, index+1)
	if err == nil {
		err = a.producer.Flush(ctx)
	}
	if !kafka.IsRefusal(err) {
		return err
	}
	record, refusals := &a.effects.Records[destination][index], &a.task.refusals
	at, limits := stage.Address{Destination: destination, Offset: record.Offset}, &refusals.limits[destination]
	reason := limits.explain(record, err)
	limits.learn(a.producer, *record, err, a.state.WallMs())
	if _, again := refusals.found[at]; again {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("not even a note of the record at input offset %d can be written: %s", at.Offset, reason),
			WayOut: "change that setting and start again",
		}
	}
	refusals.found[at] = reason
	return fmt.Errorf("%w: input offset %d: %s", errRefusalFound, at.Offset, reason)
}

// flush waits until the broker has accepted all that was sent.
func (a *attempt) flush(ctx context.Context) error { return a.noteRefusal(a.producer.Flush(ctx)) }

// noteRefusal returns err. If that is a refusal, it could be of any record of the
// batch, so the next attempt sends them one by one.
func (a *attempt) noteRefusal(err error) error {
	if kafka.IsRefusal(err) {
		a.task.refusals.singlyBelow = a.mark.Input //rule:find-refused-record
	}
	return err
}
