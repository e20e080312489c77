package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// life is what one output partition and its commit say about their history.
type life struct {
	mark.Mark
	partition int32
	hash      string
	// inputHasID says that hash tells this input from others.
	inputHasID bool
	// committed is false where the mark had to be made from the output alone.
	committed bool
	// output is what to read: from the origin, if it survives, to the topic's end.
	output offsets.Range
	// earlier is the output before the origin.
	earlier offsets.Range
	// outputDeleted says that the start of this life's output is gone.
	outputDeleted bool

	// The rest is found by reading the output.

	// firstSource is the source offset of the first record that survives under
	// the present rule, and firstClock the clock of the first under any.
	firstSource, firstClock int64
	// inherited says that output of an earlier rule or input comes first, and
	// inheritedClock is where that left the clock.
	inherited      bool
	inheritedClock int64
	// holes says that compaction may have removed the copies of input below an
	// offset, which had passed by a clock. It is zero if there can be none.
	holes struct{ below, clock int64 }
	// unreadable says that the last commit's records cannot be read yet.
	unreadable bool
	// eras are in input order.
	eras []era
	// windowClocks has the clock of the first record under each window, or after it.
	windowClocks []int64
}

// recalled reports that the mark's origin is a guess.
func (l *life) recalled() bool { return l.Generation == 0 }

func (l *life) resolved(causes ...offsets.Cause) bool {
	return slices.ContainsFunc(l.Resolved, func(r mark.Resolution) bool { return slices.Contains(causes, r.Cause) })
}

// resolutionsComplete reports that the mark has dropped none of them.
func (l *life) resolutionsComplete() bool { return len(l.Resolved) < mark.MaxResolutions }

// unsettled is how many offsets at the end of a topic an open transaction may hold
// back: those from committed on, and those of a commit that Kafka has not finished.
func unsettled(topic offsets.Range, committed int64, sent *offsets.Range) int64 {
	if sent != nil && !sent.Empty() {
		committed = min(committed, sent.Start)
	}
	return topic.End - committed
}

// isUnreadable reports whether a topic holds the records of a commit, but gave a
// reader none of the last. The pipeline's next start writes them again.
func isUnreadable(topic offsets.Range, lastRead int64, sent *offsets.Range) bool {
	const marker = 1
	return sent != nil && !sent.Empty() && topic.Start < sent.End && sent.End <= topic.End && (lastRead < sent.Start || lastRead+1+marker < sent.End)
}

// readMark returns nil if the group has no offset, or something else has set it.
func readMark(ctx context.Context, from kafka.Cluster, partition int32) (*mark.Mark, error) {
	committed, err := from.Committed(ctx, partition)
	if err != nil {
		return nil, err
	}
	m, err := mark.Parse(committed.Metadata)
	if err != nil && !errors.Is(err, mark.ErrNotMark) {
		return nil, fmt.Errorf("the commit of partition %d: %w", partition, err)
	}
	return m, nil
}

// readLife returns nil for a partition that has not started.
func (a *audit) readLife(ctx context.Context, partition int32) (*life, error) {
	m, err := readMark(ctx, a.Cluster, partition)
	if err != nil {
		return nil, err
	}
	if m != nil && m.Reset {
		a.traced = true
		a.concedeReset(a.stageInput(), partition, m.CommittedMs)
		return nil, nil
	}
	now, output, err := a.identity(ctx)
	if m == nil && (errors.Is(err, kafka.ErrNoTopic) || err == nil && partition >= output.Partitions) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	l := &life{partition: partition, committed: m != nil, firstSource: math.MaxInt64, inheritedClock: offsets.NoClock}
	if l.output, err = a.bounds(ctx, outputTopic, partition); err != nil {
		return nil, err
	}
	if m == nil {
		if m, err = a.recallMark(ctx, l, now); m == nil {
			return nil, err
		}
	}
	l.Mark, l.firstClock, a.traced = *m, math.MaxInt64, true
	if l.committed {
		now = m.MatchIDs(now)
		l.hash = now.Hash()
	}
	if l.Hash() != l.hash && l.committed {
		return nil, a.otherIdentity(partition)
	}
	l.inputHasID = l.hash != now.Hashes()[1]
	a.concedeMark(a.stageInput(), l)
	a.findOrigin(l, now)
	return l, nil
}

func (a *audit) identity(ctx context.Context) (now mark.Identity, output kafka.Topic, err error) {
	input, err := a.Cluster.Topic(ctx, a.Spec.Input)
	if err == nil {
		output, err = a.Cluster.Topic(ctx, a.Spec.Output)
	}
	return mark.Identity{InputID: input.ID, OutputID: output.ID, Rule: a.Spec.RuleHash()}, output, err
}

func (a *audit) otherIdentity(partition int32) error {
	err := fmt.Errorf("partition %d was written under another id rule than %q, or from an earlier topic named %s; use the id rule and the repartitioning that the pipeline ran with",
		partition, a.Spec.Rule, a.input())
	return setting.About(err, setting.ID, setting.Preset, setting.Repartition)
}

// findOrigin narrows the output to this life.
func (a *audit) findOrigin(l *life, now mark.Identity) {
	if l.committed && l.OutputID != now.OutputID {
		// What the mark says of output offsets is about another topic.
		a.gap(outputTopic, l.partition, l.output, whyOutputNew)
		l.Output, l.Replayable.Output, l.Forgotten, l.Compacted, l.Sent = l.output.Start, 0, 0, 0, nil
		return
	}
	l.earlier = offsets.Range{Start: l.output.Start, End: min(l.Origin.Output, l.output.End)}
	a.gap(outputTopic, l.partition, l.earlier, whyEarlierLife)
	a.gap(outputTopic, l.partition, offsets.Range{Start: l.Origin.Output, End: l.Forgotten}, whyForgiven)
	l.outputDeleted = l.output.Start > l.Origin.Output
	l.output.Start = max(l.output.Start, l.Origin.Output)
	a.gap(outputTopic, l.partition, offsets.Range{Start: l.output.Start, End: min(l.Compacted, l.output.End)}, whyWasCompacted)
}

// recallMark stands in for a commit that is gone, by the output's last header.
// Reading the output fills in the position. It returns nil if there is none.
func (a *audit) recallMark(ctx context.Context, l *life, now mark.Identity) (*mark.Mark, error) {
	header, found := offsets.Provenance{Pipeline: a.Spec.Name}, false
	var last offsets.Provenance
	for left, length := l.output, int64(4096); !found && !left.Empty(); length *= 8 {
		tail := offsets.Range{Start: max(left.Start, left.End-length), End: left.End}
		err := a.scan(ctx, stretch{topic: outputTopic, partition: l.partition, Range: tail}, func(record *stream.Record) error {
			if mark.ReadHeader(&header, record) == nil {
				last, found = header, true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		left.End = tail.Start
	}
	switch {
	case !found:
		return nil, nil
	case last.Hash != now.Hashes()[0] && last.Hash != now.Hashes()[1]:
		return nil, a.otherIdentity(l.partition)
	}
	l.hash = last.Hash
	recalled := mark.New(mark.Identity{}, offsets.Position{Output: last.Origin}, a.Spec.WindowMs)
	recalled.Output, recalled.Clock = l.output.End, last.Clock
	return &recalled, nil
}

// author is who wrote a record, by its provenance header.
type author uint8

const (
	// thisPipeline includes a pipeline that this one has taken over.
	thisPipeline author = iota
	anotherPipeline
	// anotherProducer wrote no header that can be read.
	anotherProducer
	// damagedHeader has this pipeline's name, but cannot be read.
	damagedHeader
)

// takeHeader reads a record's provenance header and says who wrote it. If the header
// can be read, it is removed, so that the record can be compared with its source.
func (l *life) takeHeader(record *stream.Record, header *offsets.Provenance, pipeline string) author {
	header.Pipeline = pipeline
	by := thisPipeline
	switch err := mark.ReadHeader(header, record); {
	case err == nil:
	case !errors.Is(err, mark.ErrOtherPipeline):
		return damagedHeader
	case header.Parse(mark.HeaderOf(record)) != nil:
		return anotherProducer
	case l.Former == "" && !l.recalled(), !l.wrote(header), header.Partition != l.partition:
		by = anotherPipeline // It cannot be one that was taken over.
	}
	record.Headers = record.Headers[:len(record.Headers)-1]
	return by
}

// wrote reports whether a header has this generation's input, id rule and origin.
func (l *life) wrote(header *offsets.Provenance) bool {
	return header.Hash == l.hash && header.Origin == l.Origin.Output
}
