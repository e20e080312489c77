package recovery

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Facts opens the store and reads what every decision rests on. The order matters:
// each end offset is read after everything that could point beyond it.
func (p *Partition) Facts(ctx context.Context) (facts decide.Facts, err error) {
	if err := p.openReadable(ctx); err != nil {
		return facts, err
	}
	return p.factsFor(ctx, p.store.Mark())
}

func (p *Partition) factsFor(ctx context.Context, stored *mark.Mark) (facts decide.Facts, err error) {
	facts = decide.Facts{Spec: p.Spec, Stored: stored, Editing: p.Editing, WallMs: p.WallMs(), Answers: map[decide.Question]decide.Answer{}}
	if facts.Committed, err = p.Cluster.Committed(ctx, p.Number); err != nil { //rule:commit-first
		return facts, err
	}
	if facts.Identity, err = p.Identity(ctx); err != nil {
		return facts, err
	}
	// Without an id, the hash of one input is that of any other.
	if p.hash, p.neighbour = facts.Identity.Hash(), nil; mark.NoTopicID(facts.Identity.InputID) {
		p.hash = ""
	}
	if facts.Start, err = p.startOf(ctx, &facts); err != nil {
		return facts, err
	}
	cleanup, err := p.CheckCompaction(ctx)
	if err != nil {
		return facts, err
	}
	facts.InputCompacted, facts.OutputCompacted = cleanup.InputCompacted, cleanup.Output.Compacted()
	facts.TombstoneMs = cleanup.Output.Int("delete.retention.ms", 0)
	if facts.State, err = p.stateTopic(ctx, facts.Committed, stored); err != nil {
		return facts, err
	}
	if facts.Output, err = p.Cluster.Bounds(ctx, p.Spec.Output, p.Number); err != nil { //rule:ends-last
		return facts, err
	}
	facts.Input, err = p.Cluster.Bounds(ctx, p.Spec.Input, p.Number)
	return facts, err
}

// Identity returns the pipeline's identity as it is now.
func (p *Partition) Identity(ctx context.Context) (mark.Identity, error) {
	input, err := p.Cluster.Topic(ctx, p.Spec.Input)
	var output kafka.Topic
	if err == nil {
		output, err = p.Cluster.Topic(ctx, p.Spec.Output)
	}
	return mark.Identity{InputID: input.ID, OutputID: output.ID, Rule: p.Spec.RuleHash(), Partitions: input.Partitions}, err
}

// startOf says where a new generation would begin. For a partition that has never run,
// partition 0's mark tells whether it was added to the input later. If so, it is
// read from its start. This comes before the offsets, since the output may lack
// the partition.
func (p *Partition) startOf(ctx context.Context, facts *decide.Facts) (stage.Start, error) {
	start, own := p.Spec.Start, facts.Committed.Mark()
	onlyEdited := own != nil && own.LooksNew()
	if p.Number == 0 || !onlyEdited && (!facts.Committed.HasNoPosition() || facts.Stored != nil) {
		return start, nil
	}
	committed, err := p.Cluster.Committed(ctx, 0)
	sibling := committed.Mark()
	if err != nil || sibling == nil {
		return start, err
	}
	if sibling.Added > 0 && p.Number >= sibling.Added {
		start = stage.Start{}
	}
	if onlyEdited {
		return start, nil // Its own mark shows any growth.
	}
	return start, sibling.CheckSibling(facts.Identity, p.Number)
}

// Answerer reads the fact that a decision asks for.
type Answerer func(context.Context, *decide.Facts, decide.Question) (decide.Answer, error)

// Settle makes a decision, and makes it again with the answer to each question that it asks.
func Settle[Result any](ctx context.Context, facts decide.Facts, answer Answerer, decision func(decide.Facts) (Result, error)) (Result, error) {
	for {
		result, err := decision(facts)
		question, asks := errors.AsType[decide.Question](err)
		if !asks {
			return result, err
		}
		found, err := answer(ctx, &facts, question)
		if err != nil {
			return result, err
		}
		facts.Answers[question] = found
	}
}

// Answer is the Answerer for all that the partition's own topics can tell.
func (p *Partition) Answer(ctx context.Context, facts *decide.Facts, q decide.Question) (answer decide.Answer, err error) {
	switch q.Kind {
	case decide.FirstHeader:
		answer.Header, err = p.first(ctx, q.Within)
	case decide.LastHeader:
		err = p.scanEnd(ctx, q.Within, func(record *stream.Record, header *offsets.Provenance) {
			answer.Header, answer.Offset = keep(answer.Header, header), record.Offset
		})
	case decide.Shape:
		answer, err = p.shape(ctx, q.Within)
	case decide.Run:
		answer, err = p.unbrokenRun(ctx, q.Within)
	case decide.LastHead:
		answer.Mark, err = p.lastHead(ctx, topicRange{facts.State.Name, q.Within})
	case decide.Announcement:
		answer.Found, err = p.announced(ctx, topicRange{facts.State.Name, q.Within})
	case decide.OutputSample:
		err = p.scanEnd(ctx, q.Within, func(record *stream.Record, header *offsets.Provenance) {
			answer.Sample = mark.SampleOf(record, header.Offset)
		})
	case decide.InputSample:
		err = p.scan(ctx, p.Spec.Input, q.Within, func(records []stream.Record, _ int64) error {
			if len(records) > 0 {
				answer.Sample = mark.SampleOf(&records[0], records[0].Offset)
			}
			return nil
		})
	case decide.OffsetAtTime:
		answer.Offset, err = p.Cluster.OffsetAt(ctx, p.Spec.Input, p.Number, q.TimeMs)
	case decide.SideStart:
		answer.Offset, err = p.sideStart(ctx, q.Name, q.ID)
	case decide.SiblingsWriter:
		answer.Name, err = p.siblingsWriter(ctx, facts.Identity)
	default:
		err = fmt.Errorf("%s cannot be read from here", q.Kind)
	}
	return answer, err
}

// sideStart returns the first offset that a side topic still has, or one past
// all of them if it is no longer the same topic.
func (p *Partition) sideStart(ctx context.Context, name, id string) (int64, error) {
	topic, err := p.Cluster.Topic(ctx, name)
	if errors.Is(err, kafka.ErrNoTopic) || err == nil && !mark.SameTopic(topic.ID, id) {
		return mark.Never, nil
	}
	if err != nil {
		return 0, err
	}
	bounds, err := p.Cluster.Bounds(ctx, name, p.Number)
	return bounds.Start, err
}
