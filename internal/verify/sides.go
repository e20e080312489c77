package verify

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// readSides reads the side topics that the settings or the mark name.
func (a *audit) readSides(ctx context.Context, g *generation) error {
	names := a.Spec.Sides()
	for _, side := range g.Sides {
		if !slices.Contains(names, side.Topic) {
			names = append(names, side.Topic)
		}
	}
	for _, name := range names {
		if !slices.Contains(a.topics, name) {
			a.topics = append(a.topics, name)
		}
		if err := a.readSide(ctx, g, topicIndex(slices.Index(a.topics, name))); err != nil {
			return err
		}
	}
	return nil
}

func (a *audit) readSide(ctx context.Context, g *generation, topic topicIndex) error {
	name := a.topics[topic]
	found, err := a.Cluster.Topic(ctx, name)
	var bounds offsets.Range
	if err == nil && g.partition < found.Partitions {
		bounds, err = a.bounds(ctx, topic, g.partition)
	}
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	header, first := offsets.Provenance{}, map[shard]int64{}
	var committed mark.Side
	if i := slices.IndexFunc(g.Sides, func(side mark.Side) bool { return side.Topic == name }); i >= 0 {
		committed = g.Sides[i]
	}
	lastRead := int64(none)
	err = a.scan(ctx, scanRange{topic, g.partition, bounds, mayBeHeldBack(bounds, bounds.End, committed.Sent)}, func(record *stream.Record) error {
		lastRead = record.Offset
		if g.takeHeader(record, &header, a.Spec.Name) == thisPipeline && g.wrote(&header) && header.Offset < g.Input {
			a.side(g, record, &header, topic, first)
		}
		return nil
	})
	recreated := committed.Topic != "" && !mark.SameTopic(committed.ID, found.ID)
	unreadable := !recreated && isUnreadable(bounds, lastRead, committed.Sent)
	if unreadable {
		a.gap(topic, g.partition, *committed.Sent, whyUnreadable)
	}
	if (bounds.Start > 0 || recreated || unreadable) && (name == a.Spec.DeadLetters || name != a.Spec.Reports) {
		for from, s := range a.sources {
			survivor, survives := first[from]
			if !survives || unreadable {
				survivor = s.bounds.End
			}
			s.deadLettersDeletedBelow = max(s.deadLettersDeletedBelow, survivor)
		}
	}
	return err
}

// side takes note of a side record. first collects the first input offset seen for each partition.
func (a *audit) side(g *generation, record *stream.Record, header *offsets.Provenance, topic topicIndex, first map[shard]int64) {
	w := written{at: place{record.Offset, g.partition, topic}, clock: header.Clock, overtaker: -1, verdict: verdictOf(header.Note, topic)}
	if w.verdict == lateDrop && a.topics[topic] == a.Spec.DeadLetters {
		w.verdict = lateLetter
	}
	writtenMs := record.TimestampMs
	text, omitted, ok := restoreSide(record)
	if ok {
		w.source, ok = a.sourceOfSide(header, text)
	}
	switch {
	case !ok:
		a.faults.add(fault{at: w.at, cause: alteredProvenance})
	case w.source.topic == 0:
		a.cannotJudge(w.at, whyOtherInput)
	case a.sources[w.source.shard()] == nil:
		a.faults.add(fault{source: w.source, at: w.at, cause: noSource})
	default:
		w.print, w.omitted = a.fingerprint(record), omitted
		w.old = writtenMs < max(g.Generation, a.sources[w.source.shard()].rebasedMs)
		a.copies.add(w)
		if _, known := first[w.source.shard()]; !known {
			first[w.source.shard()] = w.source.offset
		}
	}
}
