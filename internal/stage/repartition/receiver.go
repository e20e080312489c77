package repartition

import (
	"errors"
	"fmt"
	"iter"
	"strconv"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// receiver gives a stage each routed record once, without its stamp and with
// the time at which it was routed, and puts the record's own time and place
// back into what the stage sends.
type receiver struct {
	stage.Stage
	// whole is the pipeline of which this is the second stage.
	whole *stage.Spec
	stamp stamp

	arrivals []arrival
	records  []stream.Record
	text     []byte
}

// arrival is what the stamp said about the record at an offset.
type arrival struct {
	offset, timestampMs int64
	from                origin
	// hash is that of the router's identity.
	hash string
}

func (r *receiver) Process(in *stage.Input, out *stage.Effects) error {
	if len(in.Records) == 0 && len(in.AlreadySent) == 0 {
		return r.Stage.Process(in, out)
	}
	before, err := parseSeen(out.Seen)
	if err != nil {
		return err
	}
	// A replay skips repeats too, or one could put back an earlier value. What was seen beyond it does not count.
	if in.Replay && before.upTo.Input > firstOffset(in) { //rule:replay-has-own-seen
		before = seen{}
	}
	after, end := before.clone(), int64(0)
	stop := r.unstamp(in, &after, &end)
	in.Records = r.records
	err = r.Stage.Process(in, out)
	if in.Replay {
		after.upTo.Input = end
		out.Seen = after.String() //rule:replay-skips-repeats
		return err
	}
	if _, stops := errors.AsType[*offsets.Stop](err); stops {
		after, end = before, out.Next
		for _, arrival := range r.arrivals {
			if arrival.offset < end {
				after.advance(arrival.from)
			}
		}
	} else if err == nil && stop != nil {
		out.Next, err = end, stop
	}
	if emitted := out.Records[stage.Output]; len(emitted) > 0 {
		after.emitted = emitted[len(emitted)-1].Offset + 1
	}
	after.upTo = offsets.Position{Input: end, Output: in.Mark.Output}
	after.makeRoom(r.whole)
	out.Seen = after.String()
	r.restore(out)
	return err
}

// Remember takes no compared value from an earlier rule. That rule may have sent the id's later records to other partitions.
func (r *receiver) Remember(record *stream.Record, header *offsets.Provenance) error {
	if header.Hash == "" && r.whole.Judging.Changed != nil { //rule:no-values-from-other-routes
		return nil
	}
	return r.Stage.Remember(record, header)
}

// firstOffset is that of a step's first record.
func firstOffset(in *stage.Input) int64 {
	for record := range inOrder(in) {
		return record.Offset
	}
	return in.Mark.Input
}

// unstamp gathers the records that are new. It sets end to the offset after the
// last one that it has looked at, or to that of a record that stops the partition.
func (r *receiver) unstamp(in *stage.Input, s *seen, end *int64) *offsets.Stop {
	r.arrivals, r.records = r.arrivals[:0], r.records[:0]
	for record, sent := range inOrder(in) {
		from, timestampMs, err := r.stamp.read(record)
		if err != nil && !in.Replay {
			*end = record.Offset
			return &offsets.Stop{
				Cause:  offsets.BadRecord,
				Detail: fmt.Sprintf("the record at offset %d of topic %s has no source: %v", record.Offset, Topic(r.whole), err),
				WayOut: "let nothing else write to that topic, and run `dedup resolve` to skip the record",
			}
		}
		if *end = record.Offset + 1; err != nil || !s.advance(from) {
			continue
		}
		if r.arrivals = append(r.arrivals, arrival{record.Offset, timestampMs, from, r.stamp.header.Hash}); !sent {
			r.records = append(r.records, *record)
			r.records[len(r.records)-1].Headers = record.Headers[:len(record.Headers)-1]
		}
	}
	return nil
}

// inOrder yields a step's records by offset, and whether each was already sent.
func inOrder(in *stage.Input) iter.Seq2[*stream.Record, bool] {
	return func(yield func(*stream.Record, bool) bool) {
		for fresh, sent := in.Records, in.AlreadySent; len(fresh)+len(sent) > 0; {
			next := &fresh
			if len(fresh) == 0 || len(sent) > 0 && sent[0].Offset < fresh[0].Offset {
				next = &sent
			}
			if !yield(&(*next)[0], next == &sent) {
				return
			}
			*next = (*next)[1:]
		}
	}
}

// restore relies on each destination's records being in input order.
func (r *receiver) restore(out *stage.Effects) {
	r.text = r.text[:0]
	for destination, records := range out.Records {
		arrivals := r.arrivals
		for i := range records {
			record := &records[i]
			for arrivals[0].offset != record.Offset {
				arrivals = arrivals[1:]
			}
			if stage.Destination(destination) != stage.Output {
				r.restoreSide(record, arrivals[0])
				continue
			}
			provenance, start := &record.Headers[len(record.Headers)-1], len(r.text)
			r.text = arrivals[0].from.appendNote(append(r.text, provenance.Value...))
			provenance.Value, record.TimestampMs = r.text[start:], arrivals[0].timestampMs
		}
	}
}

func (r *receiver) restoreSide(record *stream.Record, arrival arrival) {
	if input := r.inputOf(arrival); input != "" {
		setLast(record.Headers, stage.SourceHeader, fmt.Appendf(nil, "%s/%d/%d", input, arrival.from.partition, arrival.from.offset))
	}
	setLast(record.Headers, stage.TimestampHeader, strconv.AppendInt(nil, arrival.timestampMs, 10))
}

// inputOf returns a record's real input. That can be unknown, and "", only for one that was
// routed before the pipeline began to merge.
func (r *receiver) inputOf(arrival arrival) string {
	if arrival.from.input != "" {
		return arrival.from.input
	}
	for _, input := range inputsOf(r.whole) {
		if !r.whole.Merges || input.Hash == arrival.hash { //rule:find-unnamed-input
			return input.Name
		}
	}
	return ""
}

func setLast(headers []stream.Header, name string, value []byte) {
	for i := len(headers) - 1; i >= 0; i-- {
		if string(headers[i].Name) == name {
			headers[i].Value = value
			return
		}
	}
}
