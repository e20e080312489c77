package task

import (
	"context"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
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
	// outputs counts the open batch's output records. outputEnd is where the output
	// ends if it has gained nothing else.
	outputs, outputEnd int64
	watches            map[string]*kafka.MarkerWatch
}

func (o *ownPartition) send(ctx context.Context, destination stage.Destination, from, to int) error {
	if destination == stage.Output {
		if err := o.countOutput(ctx, int64(to-from)); err != nil {
			return err
		}
	}
	return o.producer.Send(ctx, o.state.Spec.Topic(destination), o.effects.Records[destination][from:to])
}

// countOutput asks the broker only if the mark cannot say where the batch begins.
func (o *ownPartition) countOutput(ctx context.Context, records int64) (err error) {
	if o.outputs == 0 {
		o.outputEnd = o.mark.NextOutput()
		if !o.mark.Marker {
			o.outputEnd, err = o.producer.End(ctx, o.state.Spec.Output)
		}
	}
	o.outputEnd, o.outputs = o.outputEnd+records, o.outputs+records
	return err
}

func (o *ownPartition) noteEnds(ctx context.Context) error {
	for destination := range stage.Destinations {
		if !o.batch.sent[destination] {
			continue
		}
		topic := o.state.Spec.Topic(destination)
		end, err := o.producer.End(ctx, topic)
		if err != nil {
			return err
		}
		o.mark.NoteSent(topic, end) //rule:note-sent
		switch {
		case destination == stage.Output:
			if end > o.mark.Output {
				o.mark.Tally(o.outputs)
			}
			// If a late commit has written the marker already, the count is off, and
			// the next offset is the first record of the next batch.
			o.mark.Marker = end == o.outputEnd //rule:count-marker
			o.mark.Output, o.outputs = end, 0
		case len(o.input.alreadySent) == 0: // Else the next recovery must find those records again.
			o.mark.Side(topic).End = end
		}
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
