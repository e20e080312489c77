package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file reads the facts about a state topic. source_state.go loads its ids.

// StateTopics creates and trims state topics.
type StateTopics interface {
	// Ensure creates the topic if it is missing.
	Ensure(ctx context.Context, topic string) error
	// Trim deletes a partition's records below an offset.
	Trim(ctx context.Context, topic string, partition int32, below int64) error
}

// stateTopic describes the topic that a commit names. Without a mark it is the one in
// which the partition's last mark may be. A mark that names none costs no request.
func (p *Partition) stateTopic(ctx context.Context, committed mark.Commit, stored *mark.Mark) (t decide.StateTopic, err error) {
	m := committed.Mark()
	if p.former = committed.TakesOver(); m != nil {
		p.former = m.Former
	}
	if m == nil && stored != nil && stored.State.On() && p.Spec.StateTopic == "" {
		m = stored
	}
	exists := false
	switch {
	case !p.Spec.CanKeepState() || m != nil && !m.State.On():
		return t, nil
	case m != nil:
		t.Name = m.State.Topic
		t.ID, exists, err = p.exists(ctx, t.Name)
	default:
		if t.Name = p.Spec.StateTopicOrDefault(); !p.mayBeStateTopic(t.Name) {
			return decide.StateTopic{}, nil
		}
		var topic kafka.Topic
		topic, err = p.Cluster.Topic(ctx, t.Name)
		if errors.Is(err, kafka.ErrNoTopic) || kafka.IsDenied(err) && p.Spec.StateTopic == "" {
			err = nil
		}
		t.ID, exists = topic.ID, err == nil && p.Number < topic.Partitions
	}
	if !exists {
		return decide.StateTopic{Name: t.Name}, err
	}
	t.Range, err = p.Cluster.Bounds(ctx, t.Name, p.Number)
	if m == nil && p.Spec.StateTopic == "" {
		// Only its name suggests the topic, so it may be any other, and large.
		unrelated := false
		if err == nil {
			unrelated, err = p.isUnrelated(ctx, topicRange{t.Name, t.Range})
		}
		if unrelated || kafka.IsDenied(err) {
			return decide.StateTopic{}, nil
		}
	}
	// A later chain may lie at the same offsets, if the topic was truncated.
	if p.damage.topicID == t.ID && (m == nil || m.State.Chain == p.damage.chain) {
		t.Damaged = p.damage.below
	}
	return t, err
}

// isUnrelated reports whether a topic has records, but none of this partition's at either end.
// A state topic begins with an entry once it is trimmed, and ends with one unless others write to it.
func (p *Partition) isUnrelated(ctx context.Context, whole topicRange) (bool, error) {
	const endLength = 64
	first, last := whole.within, whole.within
	if whole.within.Empty() {
		return false, nil
	}
	first.End, last.Start = min(first.End, first.Start+endLength), max(last.Start, last.End-endLength)
	for _, within := range [...]offsets.Range{last, first} {
		related := false
		err := p.read(ctx, p.Cluster.ScanAll, whole.topic, within, func(records []stream.Record, _ int64) error {
			related = related || slices.ContainsFunc(records, func(record stream.Record) bool { return p.wroteEntry(&record) })
			return nil
		})
		if related || err != nil {
			return false, err
		}
	}
	return true, nil
}

// mayBeStateTopic rules out a default name that is too long, or that the pipeline uses otherwise.
func (p *Partition) mayBeStateTopic(name string) bool {
	return len(name) <= maxTopicName && name != p.Spec.Input && !slices.Contains(p.destinations(nil), name)
}

// DescribeState returns the state topic that a commit names, as it is now.
func (p *Partition) DescribeState(ctx context.Context, committed mark.Commit) (decide.StateTopic, error) {
	return p.stateTopic(ctx, committed, nil)
}

// eachHead visits the heads that this partition has written, under its name or a former one.
func (p *Partition) eachHead(ctx context.Context, open opener, from topicRange, visit func(statelog.Kind, *mark.Mark) error) error {
	return p.read(ctx, open, from.topic, from.within, func(records []stream.Record, _ int64) error {
		for i := range records {
			part, err := statelog.Parse(&records[i])
			if errors.Is(err, statelog.ErrForeign) || err == nil && !part.IsHead() || !p.wroteEntry(&records[i]) {
				continue
			}
			var before *mark.Mark
			if err == nil {
				before, err = part.Mark()
			}
			if err != nil {
				return mark.Unreadable(fmt.Sprintf("offset %d of topic %s", records[i].Offset, from.topic), err)
			}
			if err := visit(part.Kind, before); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Partition) wroteEntry(record *stream.Record) bool {
	_, own := p.Writer().Wrote(record)
	_, former := kafka.Writer{Pipeline: p.former, Partition: p.Number}.Wrote(record)
	return own || former && p.former != ""
}

// lastHead returns the latest mark near the end of a range, or nil. Each was committed
// before it was written, so those in aborted transactions count too.
func (p *Partition) lastHead(ctx context.Context, from topicRange) (found *mark.Mark, err error) {
	for left, length := from.within, int64(16); found == nil && err == nil && !left.Empty(); length *= 8 {
		from.within = offsets.Range{Start: max(left.Start, left.End-length), End: left.End}
		err = p.eachHead(ctx, p.Cluster.ScanAll, from, func(_ statelog.Kind, before *mark.Mark) error {
			if found == nil || !found.State.After(&before.State) {
				found = before
			}
			return nil
		})
		left.End = from.within.Start
	}
	return found, err
}

// announced reports whether a transaction that announced output has been committed.
func (p *Partition) announced(ctx context.Context, from topicRange) (found bool, _ error) {
	err := p.eachHead(ctx, p.Cluster.Scan, from, func(kind statelog.Kind, _ *mark.Mark) error {
		found = found || kind == statelog.Announced
		return nil
	})
	return found, err
}

// lastMark returns a commit's mark, or else the last in the state topic, or nil.
func (p *Partition) lastMark(ctx context.Context, committed mark.Commit) (*mark.Mark, error) {
	if m := committed.Mark(); m != nil {
		return m, nil
	}
	topic, err := p.stateTopic(ctx, committed, nil)
	if err != nil {
		return nil, err
	}
	return p.lastHead(ctx, topicRange{topic.Name, topic.Range})
}

// BeginChain begins a chain in a mark, at the end of a state topic. It creates the topic
// if need be, and stops if the partition cannot use it. Trimming would destroy what others wrote there.
func (p *Partition) BeginChain(ctx context.Context, m *mark.Mark, name string) error {
	if p.StateTopics != nil {
		if err := p.StateTopics.Ensure(ctx, name); err != nil {
			return err
		}
	}
	topic, err := p.Cluster.Topic(ctx, name)
	if err != nil {
		return err
	}
	unusable := func(wayOut, detail string) error {
		return &offsets.Stop{
			Cause: offsets.StateUnusable, Detail: "state topic " + name + " " + detail,
			WayOut: "name a state topic that does not exist yet, or " + wayOut + "; then start again",
		}
	}
	if topic.Partitions <= p.Number {
		return unusable("give this one as many partitions as the input has", fmt.Sprintf("has only %d partitions", topic.Partitions))
	}
	config, err := p.Cluster.Config(ctx, name)
	if err != nil {
		return err
	}
	if config.MaxMessageBytes() < kafka.MaxBatchBytes {
		return unusable(fmt.Sprintf("set this one's max.message.bytes to %d or more", kafka.MaxBatchBytes),
			fmt.Sprintf("takes at most %d bytes at once", config.MaxMessageBytes()))
	}
	bounds, err := p.Cluster.Bounds(ctx, name, p.Number)
	if err != nil {
		return err
	}
	if stranger, err := p.lastStranger(ctx, topicRange{name, bounds}); err != nil {
		return err
	} else if stranger != "" { //rule:foreign-state-stops
		return unusable("empty this one if you are sure that nobody needs its records", "has records of "+stranger)
	}
	m.BeginChain(name, topic.ID, bounds.End, p.WallMs())
	return nil
}

// lastStranger names another writer of a topic's last records, or returns "".
func (p *Partition) lastStranger(ctx context.Context, from topicRange) (name string, _ error) {
	from.within.Start = max(from.within.Start, from.within.End-16)
	err := p.read(ctx, p.Cluster.ScanAll, from.topic, from.within, func(records []stream.Record, _ int64) error {
		for i := range records {
			var header offsets.Provenance
			switch record := &records[i]; {
			case p.wroteEntry(record) || kafka.IsAbortRecord(record):
			case header.Parse(mark.HeaderOf(record)) == nil:
				name = "pipeline " + header.Pipeline
			default:
				name = "another producer"
			}
		}
		return nil
	})
	return name, err
}

// OutputServes reports whether the partition could do without its state topic. No batch may be open.
func (p *Partition) OutputServes(ctx context.Context) (bool, error) {
	facts, err := p.factsFor(ctx, nil)
	if err != nil {
		return false, err
	}
	return Settle(ctx, facts, p.Answer, decide.OutputServes)
}
