package task

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// layout is where a task's records go in their topics, and how its mark tracks them.
type layout interface {
	// send queues the step's records for a destination, from one index up to another.
	send(ctx context.Context, destination stage.Destination, from, to int) error
	// noteEnds puts in the mark where the batch's records end. They are all accepted.
	noteEnds(ctx context.Context) error
	// checkReadable moves the mark past the records that readers can see, and
	// reports whether that is all. It fails if they wait for a marker that Kafka
	// has skipped. No batch may be open.
	checkReadable(ctx context.Context) (all bool, err error)
}

func newLayout(a *attempt) layout {
	if a.state.Spec.Routes {
		return &routed{attempt: a, unread: map[int32]*unread{}}
	}
	return &ownPartition{attempt: a, watches: map[string]*kafka.MarkerWatch{}}
}

// ownPartition writes to the partition of each topic that has the task's number.
type ownPartition struct {
	*attempt
	// outputs counts the open batch's output records.
	outputs int64
	watches map[string]*kafka.MarkerWatch
}

func (o *ownPartition) send(ctx context.Context, destination stage.Destination, from, to int) error {
	if destination == stage.Output {
		o.outputs += int64(to - from)
	}
	records := o.effects.Records[destination][from:to]
	o.noteOwn(destination, records)
	return o.producer.Send(ctx, o.state.Spec.Topic(destination), records)
}

// noteOwn mostly reads two headers, since the input offsets in them never fall. They do in
// dead letters for records that were held.
func (o *ownPartition) noteOwn(destination stage.Destination, records []stream.Record) {
	writer, last := o.state.Writer(), &records[len(records)-1]
	if o.batch.own[destination] == nil {
		least, _ := writer.Wrote(&records[0])
		o.batch.own[destination] = &mark.Own{Least: least}
	}
	own := o.batch.own[destination]
	own.Last = mark.HeaderSum(last)
	if destination == stage.Output || !o.state.Spec.Holds() { //rule:held-sources-fall
		own.Most, _ = writer.Wrote(last)
		return
	}
	for i := range records {
		source, _ := writer.Wrote(&records[i])
		own.Least, own.Most = min(own.Least, source), max(own.Most, source)
	}
}

func (o *ownPartition) noteEnds(ctx context.Context) error {
	readable := true
	for destination := range stage.Destinations {
		topic := o.state.Spec.Topic(destination)
		if !o.batch.sent[destination] {
			readable = readable && (topic == "" || o.mark.NoteStable(topic, -1))
			continue
		}
		undecided, err := o.transactions.undecided(ctx, topic)
		if err != nil {
			return err
		}
		end := undecided.End
		readable = o.mark.NoteStable(topic, undecided.Start) && readable
		o.mark.NoteSent(topic, end, *o.batch.own[destination]) //rule:note-sent
		switch {
		case destination == stage.Output:
			// If an early or late commit has written a marker already, the count is off,
			// and the next offset may be the first record of the next batch.
			counted := end == o.mark.NextOutput()+o.outputs //rule:count-marker
			if end > o.mark.Output {
				o.mark.Tally(o.outputs)
			}
			o.mark.Output, o.mark.Marker, o.outputs = end, counted, 0
		case len(o.input.alreadySent) == 0: // Else the next recovery must find those records again.
			o.mark.Side(topic).End = end
		}
	}
	if readable {
		// Readers see all earlier batches, so asking again can wait.
		o.topics.readableChecked = time.Now()
	}
	return nil
}

func (o *ownPartition) checkReadable(ctx context.Context) (all bool, _ error) {
	all, state := true, o.state
	for _, sent := range o.mark.SentRanges(state.Spec.Output) {
		if sent.Empty() {
			continue
		}
		undecided, err := state.Cluster.Undecided(ctx, sent.Topic, state.Number)
		if err != nil {
			return false, err
		}
		o.mark.NoteReadable(sent.Topic, undecided[0]) //rule:note-readable
		if undecided[0].Start >= sent.End {
			continue
		}
		all = false
		if o.watches[sent.Topic] == nil {
			o.watches[sent.Topic] = &kafka.MarkerWatch{}
		}
		if err := o.watches[sent.Topic].Check(ctx, state.Cluster, state.Writer(), sent.Topic, state.Number, undecided[0]); err != nil {
			return false, err
		}
	}
	return all, nil
}
