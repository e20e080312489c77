package repartition

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// holdingReceiver is the receiver of a stage that holds records. A rebuild reads those
// again, and must skip the same repeats as the first time. So the mark has what had been
// seen before the oldest of them, and each recovery reads the rest from the topic.
//
// A superseded record leaves no trace in the output, and the mark can be lost. So an output
// record now and then carries that state, and the topic is trimmed only up to there.
//
// The stage keeps each record's stamp as its tag.
type holdingReceiver struct {
	receiver
	// now is nil before the first step. waiting, unless nil, is an earlier state that goes
	// into the mark once nothing before it is held. marked is the position of the one there.
	now, waiting *seen
	marked       int64
	// publishedMs and publishedClock are the times at which an output record last carried the state.
	publishedMs, publishedClock int64

	tags [][]byte
}

// seenNote, with a Mark.Seen, comes before an output record's own place in its note.
const seenNote = ";seen="

// holdBehind makes spec the second stage of whole, which holds records.
func holdBehind(spec, whole *stage.Spec) {
	spec.FollowsInput = true
	spec.New = func(held *store.Store) (stage.Stage, error) {
		next, err := whole.New(held)
		return &holdingReceiver{receiver: receiver{Stage: next, whole: whole, stamp: stamp{router: Name(whole.Name)}}}, err
	}
	spec.Restore = func(resume mark.Mark, topics stage.Topics) (_ mark.StageState, err error) {
		if err = checkName(whole, topics); err == nil {
			resume.Seen, err = restoreSeenBeforeHeld(whole, resume, topics)
		}
		return resume.StageState, err
	}
}

// restoreSeenBeforeHeld is restoreSeen up to the oldest held record.
func restoreSeenBeforeHeld(whole *stage.Spec, m mark.Mark, topics stage.Topics) (_ string, err error) {
	if m.Seen, err = lastPublished(whole, &m, topics); err != nil { //rule:seen-from-output
		return "", err
	}
	// If that does not reach the topic's start, a stop was accepted. Each released record still tells of its own source.
	scan, outputEnd := topics.Scan, m.Output
	topics.Scan = func(topic string, within offsets.Range, visit func(*stream.Record)) error {
		if topic != whole.Output {
			return scan(topic, within, visit)
		}
		header := offsets.Provenance{Pipeline: whole.Name}
		return scan(topic, offsets.Range{Start: within.Start, End: outputEnd}, func(record *stream.Record) {
			// A later record would make those of its source that are still held look like repeats.
			if mark.ReadHeader(&header, record) == nil && mark.SourceOf(&header) < topics.InputStart { //rule:seen-only-trimmed
				visit(record)
			}
		})
	}
	m.Position = offsets.Position{Input: m.Holding.From, Output: m.Holding.Base.Output}
	return restoreSeen(whole, &m, topics)
}

// lastPublished returns what a mark has seen or, if the records after that are trimmed, the
// last state that the output has.
func lastPublished(whole *stage.Spec, m *mark.Mark, topics stage.Topics) (string, error) {
	text := m.Seen
	latest, err := parseSeen(text)
	if err != nil {
		return "", mark.Unreadable("the last commit", err)
	}
	if text == "" {
		latest.upTo = m.Origin
	}
	if latest.upTo.Input >= topics.InputStart {
		return text, nil
	}
	header, hash := offsets.Provenance{Pipeline: whole.Name}, m.Hash()
	var malformed error
	err = topics.Scan(whole.Output, offsets.Range{Start: latest.upTo.Output, End: m.Output}, func(record *stream.Record) {
		if mark.ReadHeader(&header, record) != nil || header.Hash != hash {
			return
		}
		_, note, has := bytes.Cut(header.Note, []byte(seenNote))
		if note, _, _ = bytes.Cut(note, []byte(";")); !has {
			return
		}
		if s, err := parseSeen(string(note)); err != nil {
			malformed = mark.Unreadable(fmt.Sprintf("the header of output offset %d", record.Offset), err)
		} else if s.upTo.Input <= m.Holding.From {
			text, malformed = string(note), nil
		}
	})
	return text, cmp.Or(err, malformed)
}

func (r *holdingReceiver) Process(in *stage.Input, out *stage.Effects) error {
	if r.now == nil {
		marked, err := parseSeen(out.Seen)
		if err != nil {
			return err
		}
		r.now, r.marked = &marked, marked.upTo.Input
	}
	after, end := r.now.clone(), r.now.upTo.Input
	stop := r.unstamp(in, &after, &end)
	r.prepare(in)
	err := r.Stage.Process(in, out)
	if err != nil || out.Unfinished {
		after, end = *r.now, out.Next
		for _, arrival := range r.arrivals {
			if arrival.offset < end {
				after.advance(arrival.from)
			}
		}
	} else if stop != nil {
		out.Next, err = end, stop
	}
	after.upTo = offsets.Position{Input: max(end, r.now.upTo.Input), Output: in.Mark.Output}
	after.makeRoom(r.whole)
	if r.now = &after; in.Replay {
		return err
	}
	r.publish(in, out)
	r.note(in.Mark, out)
	return cmp.Or(r.restoreHeld(out), err)
}

// publish puts the mark's state into the step's first output record, if it is time to. That state
// is from before the oldest held record, from which the stage would read again without its mark.
func (r *holdingReceiver) publish(in *stage.Input, out *stage.Effects) {
	recent := func(thenMs, nowMs int64) bool { return thenMs <= nowMs && nowMs < thenMs+mark.SeenEveryMs }
	if len(out.Records[stage.Output]) == 0 || recent(r.publishedMs, in.WallMs) && recent(r.publishedClock, out.Clock) {
		return
	}
	headers := out.Records[stage.Output][0].Headers
	provenance := &headers[len(headers)-1]
	provenance.Value = slices.Concat(provenance.Value, []byte(seenNote), []byte(in.Mark.Seen))
	r.publishedMs, r.publishedClock = in.WallMs, out.Clock
	r.now.emitted = r.marked //rule:trim-below-held
}

// prepare gives the stage the new records, with their own times and their stamps.
func (r *holdingReceiver) prepare(in *stage.Input) {
	r.tags = r.tags[:0]
	stamped, arrivals := in.Records, r.arrivals
	for i := range r.records {
		record := &r.records[i]
		for stamped[0].Offset != record.Offset {
			stamped = stamped[1:]
		}
		for arrivals[0].offset != record.Offset {
			arrivals = arrivals[1:]
		}
		record.TimestampMs, r.tags = arrivals[0].timestampMs, append(r.tags, mark.HeaderOf(&stamped[0]))
	}
	in.Records, in.Tags = r.records, r.tags
}

// note puts in the mark the latest state that it knows from before all that is held.
func (r *holdingReceiver) note(at mark.Mark, out *stage.Effects) {
	at.Input = r.now.upTo.Input
	held, _ := r.Holding(at)
	if held.From >= at.Input {
		r.waiting = r.now
	}
	if w := r.waiting; w != nil && w.upTo.Input <= held.From { //rule:seen-before-held
		if w.upTo.Input > r.marked {
			w.emitted = r.now.emitted
			out.Seen, r.marked = w.String(), w.upTo.Input
		}
		r.waiting = nil
	}
	if r.waiting == nil && at.Input > r.marked {
		r.waiting = new(r.now.clone())
	}
}

// restoreHeld puts its own place back into each record that the stage sends.
func (r *holdingReceiver) restoreHeld(out *stage.Effects) error {
	r.text = r.text[:0]
	for destination, records := range out.Records {
		for i := range records {
			record := &records[i]
			arrival, err := r.arrivalOf(record.Offset, out)
			if err != nil {
				return err
			}
			if stage.Destination(destination) != stage.Output {
				r.restoreSide(record, arrival)
				continue
			}
			provenance, start := &record.Headers[len(record.Headers)-1], len(r.text)
			r.text = arrival.from.appendNote(append(r.text, provenance.Value...))
			provenance.Value = r.text[start:]
		}
	}
	return nil
}

func (r *holdingReceiver) arrivalOf(offset int64, out *stage.Effects) (arrival, error) {
	if i, inStep := slices.BinarySearchFunc(r.arrivals, offset, func(a arrival, offset int64) int { return cmp.Compare(a.offset, offset) }); inStep {
		return r.arrivals[i], nil
	}
	from, timestampMs, err := r.stamp.read(&stream.Record{Headers: []stream.Header{{Name: []byte(offsets.HeaderName), Value: out.Tags[offset]}}})
	if err != nil {
		return arrival{}, fmt.Errorf("%w: the held record of offset %d has lost its source: %w", store.ErrDamaged, offset, err)
	}
	return arrival{offset, timestampMs, from, r.stamp.header.Hash}, nil
}
