package verify

import (
	"cmp"
	"context"
	"hash/maphash"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// audit judges one partition, or all partitions of a repartitioned pipeline.
// One goroutine runs it.
type audit struct {
	*Options
	shared *verifier
	topics []string
	// inputs are those of topics that the output is compared with, in order.
	inputs []topicIndex
	// sources are the input partitions, and generations the output partitions.
	sources     map[shard]*source
	generations []*generation
	// comparesTimestamps is false if the broker sets the output's timestamps.
	comparesTimestamps bool
	// hiddenClock is the latest clock at which an id may have passed that no topic
	// shows any more, or never.
	hiddenClock int64
	// holeClock is the same for passes that compaction has taken from both the input and
	// the output. Unlike the others, these may follow a pass that is known.
	holeClock int64
	chain     wholeChain
	editsGone goneEdits
	ways      ways
	unseen    unseen
	hasBreaks bool

	// spareBytes is the memory of copies, which is free once they are paired.
	spareBytes int64

	copies *sorter[written]
	events *sorter[event]
	steps  *sorter[step]
	faults *sorter[fault]
	logged *sorter[logged]
	// keys gives removable, the input offsets whose copies compaction may have removed.
	keys      *sorter[keyed]
	removable *sorter[int64]
	edits     []Edit
	gaps      []Gap
	losses    []AcceptedLoss
	// entries has the index in gaps or losses of each entry that counts single records.
	entries map[entryKey]int
	// pipelines maps the name of another pipeline to the reason for its gap.
	// hasOthers says that the output has ids from another pipeline or generation.
	pipelines map[string]string
	hasOthers bool

	// followsChanges says that the records are, or once were, a changelog's.
	followsChanges bool
	changeReader   func(*stream.Record) (stage.Change, error)
	// changes follows the input then, and is nil otherwise.
	changes *changelog

	seed maphash.Seed
	// id belongs to the record that was identified last. formerOnly says that only
	// the first release found an id in that record.
	id         field.ID
	formerOnly bool
	text       []byte
	hasRun     bool
}

// entryKey has no cause for a gap.
type entryKey struct {
	topic       topicIndex
	partition   int32
	cause, text string
}

func (v *verifier) newAudit(memoryBytes int64) *audit {
	names := v.inputNames()
	topics, inputs := []string{inputTopic: names[0], outputTopic: v.Spec.Output, routedTopic: v.Spec.Input, stateTopic: ""}, []topicIndex{inputTopic}
	for _, name := range names[1:] {
		topics, inputs = append(topics, name), append(inputs, topicIndex(len(topics)))
	}
	return &audit{
		Options: &v.Options, shared: v, topics: topics, inputs: inputs,
		sources: map[shard]*source{}, hiddenClock: never, holeClock: never, ways: ways{Judging: &v.Spec.Judging}, unseen: nothingUnseen, spareBytes: memoryBytes / 4,
		copies: newSorter(memoryBytes/4, writtenLess), events: newSorter(memoryBytes/20*7, eventLess),
		logged: newSorter(memoryBytes/10, loggedLess), keys: newSorter(memoryBytes/20, keyedLess), removable: newSorter(memoryBytes/20, func(a, b *int64) bool { return *a < *b }),
		steps: newSorter(memoryBytes/20*3, stepLess), faults: newSorter(memoryBytes/20, faultLess), followsChanges: v.Spec.Changelog && !v.isRouted(),
		entries: map[entryKey]int{}, pipelines: map[string]string{}, seed: maphash.MakeSeed(),
	}
}

func (a *audit) close() {
	a.copies.close()
	a.events.close()
	a.steps.close()
	a.faults.close()
	a.logged.close()
	a.keys.close()
	a.removable.close()
	a.ways.versions.long.close()
}

func (a *audit) failure() error {
	return cmp.Or(a.copies.failure(), a.events.failure(), a.steps.failure(), a.faults.failure(), a.logged.failure(), a.keys.failure(), a.removable.failure(),
		a.ways.versions.long.failure())
}

func (a *audit) run(ctx context.Context, partitions []int32) (err error) {
	if a.isRouted() {
		err = a.pairRepartitioned(ctx, partitions)
	} else {
		err = a.pairPartition(ctx, partitions[0])
	}
	if err != nil {
		return err
	}
	a.copies.close()
	if a.isRouted() && !a.ways.isPlain() {
		err = a.orderRouted(ctx)
	}
	if err == nil && a.hasBreaks {
		err = a.markBreaks(ctx)
	}
	if err == nil {
		err = a.judgeIDs(ctx)
	}
	if err == nil && a.changes != nil {
		err = a.changes.judgeRows(ctx)
	}
	return cmp.Or(err, a.failure())
}

// resort visits the events in their present order, and puts those that visit keeps in another.
func (a *audit) resort(ctx context.Context, less func(x, y *event) bool, visit func(*event) (keep bool)) error {
	old := a.events
	defer old.close()
	a.events = newSorter(a.spareBytes, less)
	return old.each(ctx, func(e *event) {
		if visit(e) {
			a.events.add(*e)
		}
	})
}

// stageInput is the topic that the stage which drops duplicates reads.
func (a *audit) stageInput() topicIndex {
	if a.isRouted() {
		return routedTopic
	}
	return inputTopic
}

func (a *audit) gap(topic topicIndex, partition int32, within offsets.Range, why string) {
	if !within.Empty() {
		a.gaps = append(a.gaps, Gap{Topic: a.topics[topic], Partition: partition, Range: within, Why: why})
	}
}

// cannotJudge counts one record that cannot be judged.
func (a *audit) cannotJudge(at place, why string) { a.extendGap(at, why).Records++ }

// extendGap makes the gap with a reason include a record.
func (a *audit) extendGap(at place, why string) *Gap {
	key := entryKey{at.topic, at.partition, "", why}
	i, known := a.entries[key]
	if !known {
		i, a.entries[key] = len(a.gaps), len(a.gaps)
		a.gap(at.topic, at.partition, offsets.Range{Start: at.offset, End: at.offset + 1}, why)
	}
	gap := &a.gaps[i]
	gap.Start, gap.End = min(gap.Start, at.offset), max(gap.End, at.offset+1)
	return gap
}

// report adds the audit's result to the verifier's.
func (a *audit) report(ctx context.Context) error {
	v := a.shared
	for faults := a.faults.sorted(ctx); faults.peek() != nil; faults.pop() {
		f := faults.peek()
		finding := Finding{causes[f.cause].Kind, a.locate(f.source), a.locate(f.at), a.locate(f.other), causes[f.cause].Detail}
		v.summary.Faults[finding.Kind]++
		if err := cmp.Or(a.OnFinding(finding), ctx.Err()); err != nil {
			return err
		}
	}
	for _, s := range a.sources {
		v.summary.Partitions = append(v.summary.Partitions, s.Tally)
	}
	for _, g := range a.generations {
		v.firstAdded = max(v.firstAdded, g.Added)
	}
	v.summary.Gaps, v.summary.GivenUp = append(v.summary.Gaps, a.gaps...), append(v.summary.GivenUp, a.losses...)
	v.summary.Edits = append(v.summary.Edits, a.edits...)
	v.hasRun = v.hasRun || a.hasRun
	return a.failure()
}

func (a *audit) locate(p place) *Place {
	if p.topic == 0 {
		return nil
	}
	return &Place{a.topics[p.topic], p.partition, p.offset}
}
