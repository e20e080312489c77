package recovery

import (
	"context"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file finds records that were committed and then aborted, which
// a skipped marker makes possible. They are still in the log. An abort hits all
// since the producer's last marker, so they are the last ones of a destination.
//
// Other aborted records of the partition may lie among them, from a shared producer
// that nobody could fence. mark.Own tells them apart.

// written is a range of a destination that is still there. The destination
// ends at end, and the records that were sent with those of the range begin at from.
type written struct {
	mark.SentRange
	from, end int64
}

// locate leaves out what retention, a truncation or a new topic has removed.
func (p *Partition) locate(ctx context.Context, ranges []mark.SentRange) (found []written, _ error) {
	for _, sent := range ranges {
		id, exists, err := p.exists(ctx, sent.Topic)
		if err != nil {
			return nil, err
		}
		// A broker that has just started may not know the partition yet.
		if !exists && !sent.Empty() && slices.Contains(p.destinations(nil), sent.Topic) {
			return nil, fmt.Errorf("partition %d of topic %s: %w", p.Number, sent.Topic, kafka.ErrNoTopic)
		}
		if !exists || !mark.SameTopic(id, sent.ID) {
			continue
		}
		bounds, err := p.Cluster.Bounds(ctx, sent.Topic, p.Number)
		if err != nil {
			return nil, err
		}
		if sent.End <= bounds.End {
			sent.Start, sent.End = max(sent.Start, bounds.Start), max(sent.End, bounds.Start)
			from := sent.Start
			if sent.Own != nil { //rule:own-from
				from = max(sent.Own.From, bounds.Start)
			}
			found = append(found, written{sent, from, bounds.End})
		}
	}
	return found, nil
}

// eachWritten visits the partition's records in a range, whole, each with the
// input offset in its header.
func (p *Partition) eachWritten(ctx context.Context, open opener, topic string, within offsets.Range,
	visit func(record *stream.Record, source int64) error,
) error {
	return p.read(ctx, open, topic, within, func(records []stream.Record, _ int64) error {
		for i := range records {
			if source, own := p.Writer().Wrote(&records[i]); own {
				if err := visit(&records[i], source); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// readable reports whether readers see a record of the partition in a range.
func (p *Partition) readable(ctx context.Context, topic string, within offsets.Range) (found bool, _ error) {
	err := p.eachWritten(ctx, p.Cluster.Scan, topic, within, func(*stream.Record, int64) error {
		found = true
		return kafka.ErrEnough
	})
	return found, err
}

// aborted reports whether the last record in a range that belongs to a commit is aborted.
func (p *Partition) aborted(ctx context.Context, w written) (bool, error) {
	if w.Empty() {
		return false, nil
	}
	if w.Own != nil { //rule:own-last-record
		return p.lastOwnAborted(ctx, w)
	}
	if seen, err := p.readable(ctx, w.Topic, offsets.Range{Start: w.End - 1, End: w.End}); seen || err != nil {
		return false, err
	}
	var last offsets.Range
	err := p.eachWritten(ctx, p.Cluster.ScanAll, w.Topic, w.Range, func(record *stream.Record, _ int64) error {
		last = offsets.Range{Start: record.Offset, End: record.Offset + 1}
		return nil
	})
	if err != nil || last.Empty() {
		return false, err
	}
	seen, err := p.readable(ctx, w.Topic, last)
	return !seen && err == nil, err
}

func (p *Partition) lastOwnAborted(ctx context.Context, w written) (bool, error) {
	find := func(open opener, from int64) (found bool, _ error) {
		err := p.eachWritten(ctx, open, w.Topic, offsets.Range{Start: from, End: w.End}, func(record *stream.Record, source int64) error {
			if found = w.Owns(source) && mark.HeaderSum(record) == w.Own.Last; found {
				return kafka.ErrEnough
			}
			return nil
		})
		return found, err
	}
	// It is nearly always the last of the range.
	for _, from := range []int64{w.End - 1, w.from} {
		if seen, err := find(p.Cluster.Scan, from); seen || err != nil {
			return false, err
		}
	}
	return find(p.Cluster.ScanAll, w.Start)
}

// resend commits copies of the records that readers must see and do not. It
// returns what it has found, or nil if nothing is missing.
func (p *Partition) resend(ctx context.Context, producer kafka.Producer, ranges []mark.SentRange) (found, err error) {
	destinations, err := p.locate(ctx, ranges)
	if err != nil {
		return nil, err
	}
	passed, err := p.passedAfter(ctx, destinations)
	if err != nil {
		return nil, err
	}
	copies := 0
	for _, w := range destinations {
		owed, err := p.owed(ctx, w, passed)
		if err != nil {
			return nil, err
		}
		count, err := p.sendMissing(ctx, producer, w, owed, passed)
		if kafka.IsRefusal(err) {
			return nil, &offsets.Stop{
				Cause:  offsets.RecordRefused,
				Detail: fmt.Sprintf("an abort has taken committed records at offsets %v of topic %s, which now refuses them: %v", owed, w.Topic, err),
				WayOut: "give the topic the limits on size and timestamps that it had, or wider ones, and start again",
			}
		} else if err != nil {
			return nil, err
		}
		copies += count
	}
	if copies == 0 {
		return nil, nil
	}
	return fmt.Errorf("an abort had taken %d committed records, which are written again", copies), producer.Commit(ctx)
}

// passedAfter returns the input offset up to which readers see records that
// came after the mark, or 0. Their transaction was committed without its offset,
// and may have lost the side records of input that the resume point will pass.
func (p *Partition) passedAfter(ctx context.Context, destinations []written) (passed int64, _ error) {
	if !slices.ContainsFunc(destinations, func(w written) bool { return w.Topic != p.Spec.Output && w.End < w.end }) {
		return 0, nil
	}
	for _, w := range destinations {
		// A mark of the first release may stand before side records that it knows of.
		if w.Guessed && w.Topic != p.Spec.Output {
			continue
		}
		err := p.eachWritten(ctx, p.Cluster.Scan, w.Topic, offsets.Range{Start: w.End, End: w.end}, func(_ *stream.Record, source int64) error {
			passed = max(passed, source+1)
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return passed, nil
}

// owed returns the offsets of a destination at which records may be missing.
func (p *Partition) owed(ctx context.Context, w written, passed int64) (offsets.Range, error) {
	owed := offsets.Range{Start: w.End, End: w.End}
	if passed > 0 && w.Topic != p.Spec.Output { //rule:resend-torn-sides
		owed.End = w.end
	}
	aborted, err := p.aborted(ctx, w)
	switch {
	case aborted && w.Guessed: //rule:first-release-run
		owed.Start, err = p.startOfRun(ctx, w)
	case aborted:
		owed.Start = w.Start //rule:resend-aborted
	}
	return owed, err
}

// startOfRun returns where the unbroken run of the partition's records begins
// that ends a range. No marker lies in it, so all have one outcome.
func (p *Partition) startOfRun(ctx context.Context, w written) (start int64, _ error) {
	bounds, err := p.Cluster.Bounds(ctx, w.Topic, p.Number)
	for length := int64(4096); err == nil; length *= 8 {
		from, next := max(bounds.Start, w.End-length), int64(-1)
		err = p.eachWritten(ctx, p.Cluster.ScanAll, w.Topic, offsets.Range{Start: from, End: w.End}, func(record *stream.Record, _ int64) error {
			if record.Offset != next {
				start = record.Offset
			}
			next = record.Offset + 1
			return nil
		})
		if start > from || from == bounds.Start {
			break
		}
	}
	return start, err
}

// sendMissing sends each record in owed of which readers see no copy, and waits
// until they are accepted. A provenance header tells a record from all others.
func (p *Partition) sendMissing(ctx context.Context, producer kafka.Producer, w written, owed offsets.Range, passed int64) (count int, _ error) {
	if owed.Empty() {
		return 0, nil
	}
	there := map[store.Digest]bool{}
	err := p.eachWritten(ctx, p.Cluster.Scan, w.Topic, offsets.Range{Start: min(owed.Start, w.from), End: w.end}, func(record *stream.Record, _ int64) error {
		there[store.Sum(mark.HeaderOf(record))] = true //rule:resend-once
		return nil
	})
	if err != nil {
		return 0, err
	}
	config, err := p.Cluster.Config(ctx, w.Topic)
	if err != nil {
		return 0, err
	}
	queuedBytes := int64(0)
	err = p.eachWritten(ctx, p.Cluster.ScanAll, w.Topic, owed, func(record *stream.Record, source int64) error {
		digest := store.Sum(mark.HeaderOf(record))
		torn := source >= w.Settled //rule:settled-not-torn
		if there[digest] || record.Offset < w.End && !w.Owns(source) || record.Offset >= w.End && (!torn || source >= passed) {
			return nil
		}
		there[digest], count = true, count+1
		// A batch must not be refused for the sake of records that would each fit.
		if queuedBytes += kafka.RawBytes(record); queuedBytes > config.MaxMessageBytes() {
			queuedBytes = kafka.RawBytes(record)
			if err := producer.Flush(ctx); err != nil {
				return err
			}
		}
		return producer.Send(ctx, w.Topic, []stream.Record{*record})
	})
	if err != nil || count == 0 {
		return 0, err
	}
	return count, producer.Flush(ctx)
}

// isAhead reports whether a store with this mark, which may be nil, reflects
// records that were aborted. Even if they have been written again it is of no
// use, since it would meet them a second time.
func (p *Partition) isAhead(ctx context.Context, stored *mark.Mark) (bool, error) {
	if stored == nil {
		return false, nil
	}
	destinations, err := p.locate(ctx, slices.DeleteFunc(stored.SentRanges(p.Spec.Output), mark.SentRange.Empty))
	for _, w := range destinations {
		if aborted, err := p.aborted(ctx, w); aborted || err != nil {
			return aborted, err
		}
	}
	return false, err
}

// openReadable opens the store at a mark that is not ahead of what readers see: the
// present one, the last that was saved, or none.
func (p *Partition) openReadable(ctx context.Context) error {
	for {
		unsaved := p.store != nil
		if err := p.open(); err != nil {
			return err
		}
		if ahead, err := p.isAhead(ctx, p.store.Mark()); !ahead { //rule:aborted-store
			return err
		}
		if p.close(); !unsaved {
			p.Log.Warn("the store holds records that were aborted, and will be rebuilt")
			if err := p.erase(); err != nil {
				return err
			}
		}
	}
}
