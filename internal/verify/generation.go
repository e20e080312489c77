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

// generation is the history of one output partition since the pipeline began, or since the last
// `dedup reset`. It comes from the partition's mark and from its output.
type generation struct {
	mark.Mark
	partition int32
	hash      string
	// inputHasID says that hash includes the input's topic id.
	inputHasID bool
	// committed is false where the mark had to be made from the output alone.
	committed bool
	// output is what to read: from the origin, if it survives, to the topic's end.
	output offsets.Range
	// earlier is the output before the origin.
	earlier offsets.Range
	// outputDeleted says that the start of this generation's output is gone.
	outputDeleted bool
	// settings are the output's.
	settings kafka.Config

	// The rest is found by reading the output.

	// firstSource is the source offset of the first record that survives under
	// the present rule, and firstClock the clock of the first under any.
	firstSource, firstClock int64
	// inherited says that output of an earlier rule or input comes first, and
	// inheritedClock is where that left the clock.
	inherited      bool
	inheritedClock int64
	// holes says that compaction may have removed the copies of the input before offset
	// below. Those had passed by clock. It is zero if nothing can have been removed.
	holes struct{ below, clock int64 }
	// unreadable says that the last commit's records cannot be read yet.
	unreadable bool
	// ruleRanges are in input order.
	ruleRanges []ruleRange
	// windowClocks has the clock of the first record under each window, or after it.
	windowClocks []int64
}

// markWasLost reports that the mark was once lost, so its origin comes from the output's headers.
func (g *generation) markWasLost() bool { return g.Generation == 0 }

func (g *generation) resolved(causes ...offsets.Cause) bool {
	return slices.ContainsFunc(g.Resolved, func(r mark.Resolution) bool { return slices.Contains(causes, r.Cause) })
}

// resolutionsComplete reports that the mark still has every decision of `dedup resolve`.
func (g *generation) resolutionsComplete() bool { return len(g.Resolved) < mark.MaxResolutions }

// mayBeHeldBack is how many offsets at the end of a topic an open transaction may hold
// back: those from committed on, and those of a commit that Kafka has not finished.
func mayBeHeldBack(topic offsets.Range, committed int64, sent *offsets.Range) int64 {
	if sent != nil && !sent.Empty() {
		committed = min(committed, sent.Start)
	}
	return topic.End - committed
}

// isUnreadable reports whether the last commit's records are in the topic, but Kafka
// has not shown the last of them to the reader. The pipeline's next start writes them again.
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

// readGeneration returns nil for a partition that has not started.
func (a *audit) readGeneration(ctx context.Context, partition int32) (*generation, error) {
	m, err := readMark(ctx, a.Cluster, partition)
	if err != nil {
		return nil, err
	}
	if m != nil && m.Reset {
		a.hasRun = true
		a.acceptReset(a.stageInput(), partition, m.CommittedMs)
		return nil, nil
	}
	now, output, err := a.identity(ctx)
	if m == nil && (errors.Is(err, kafka.ErrNoTopic) || err == nil && partition >= output.Partitions) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if m == nil {
		if m, err = a.markFromState(ctx, partition, now); err != nil {
			return nil, err
		}
	}
	g := &generation{partition: partition, committed: m != nil, firstSource: math.MaxInt64, inheritedClock: offsets.NoClock}
	if g.output, err = a.bounds(ctx, outputTopic, partition); err != nil {
		return nil, err
	}
	if m == nil {
		if m, err = a.markFromOutput(ctx, g, now); m == nil {
			return nil, err
		}
	}
	g.Mark, g.firstClock, a.hasRun = *m, math.MaxInt64, true
	if g.committed {
		now = m.MatchIDs(now)
		g.hash = now.Hash()
	}
	if g.Hash() != g.hash && g.committed {
		return nil, a.otherIdentity(partition, a.topics[inputTopic])
	}
	g.inputHasID = g.hash != now.Hashes()[1]
	a.listMarkLosses(a.stageInput(), g)
	a.findOrigin(g, now)
	if g.settings, err = a.Cluster.Config(ctx, a.Spec.Output); err != nil {
		return nil, err
	}
	a.noteCompaction(g)
	return g, a.readState(ctx, g)
}

func (a *audit) identity(ctx context.Context) (now mark.Identity, output kafka.Topic, err error) {
	input, err := a.Cluster.Topic(ctx, a.Spec.Input)
	if err == nil {
		output, err = a.Cluster.Topic(ctx, a.Spec.Output)
	}
	return mark.Identity{InputID: input.ID, OutputID: output.ID, Rule: a.Spec.RuleHash()}, output, err
}

func (a *audit) otherIdentity(partition int32, input string) error {
	err := fmt.Errorf("partition %d was written under another id rule than %q, or from an earlier topic named %s; use the id rule and the repartitioning that the pipeline ran with",
		partition, a.Spec.Rule, input)
	return setting.About(err, setting.ID, setting.Preset, setting.Repartition)
}

// findOrigin narrows the output to this generation.
func (a *audit) findOrigin(g *generation, now mark.Identity) {
	if g.committed && g.OutputID != now.OutputID {
		// What the mark says of output offsets is about another topic.
		a.gap(outputTopic, g.partition, g.output, whyOutputNew)
		g.Output, g.Replayable.Output, g.Forgotten, g.Compacted, g.Sent = g.output.Start, 0, 0, 0, nil
		return
	}
	g.earlier = offsets.Range{Start: g.output.Start, End: min(g.Origin.Output, g.output.End)}
	a.gap(outputTopic, g.partition, g.earlier, whyEarlierGeneration)
	a.gap(outputTopic, g.partition, offsets.Range{Start: g.Origin.Output, End: g.Forgotten}, whyIDsForgotten)
	g.outputDeleted = g.output.Start > g.Origin.Output
	g.output.Start = max(g.output.Start, g.Origin.Output)
}

// markFromOutput rebuilds a lost mark from the pipeline's last header in the output, or returns
// nil if there is none. readDestinations fills in the input position later.
func (a *audit) markFromOutput(ctx context.Context, g *generation, now mark.Identity) (*mark.Mark, error) {
	header, found := offsets.Provenance{Pipeline: a.Spec.Name}, false
	var last offsets.Provenance
	err := a.scanBackwards(ctx, scanRange{topic: outputTopic, partition: g.partition, Range: g.output}, func(record *stream.Record) bool {
		if mark.ReadHeader(&header, record) == nil {
			last, found = header, true
		}
		return found
	})
	switch {
	case err != nil || !found:
		return nil, err
	case last.Hash != now.Hashes()[0] && last.Hash != now.Hashes()[1]:
		return nil, a.otherIdentity(g.partition, a.topics[inputTopic])
	}
	g.hash = last.Hash
	m := mark.New(mark.Identity{}, offsets.Position{Output: last.Origin}, a.Spec.WindowMs)
	m.Output, m.Clock = g.output.End, last.Clock
	return &m, nil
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
func (g *generation) takeHeader(record *stream.Record, header *offsets.Provenance, pipeline string) author {
	header.Pipeline = pipeline
	by := thisPipeline
	switch err := mark.ReadHeader(header, record); {
	case err == nil:
	case !errors.Is(err, mark.ErrOtherPipeline):
		return damagedHeader
	case header.Parse(mark.HeaderOf(record)) != nil:
		return anotherProducer
	case g.Former == "" && !g.markWasLost(), !g.wrote(header), header.Partition != g.partition:
		by = anotherPipeline // It cannot be one that was taken over.
	}
	record.Headers = record.Headers[:len(record.Headers)-1]
	return by
}

// wrote reports whether a header has this generation's input, id rule and origin.
func (g *generation) wrote(header *offsets.Provenance) bool {
	return header.Hash == g.hash && header.Origin == g.Origin.Output
}
