package recovery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// readSides finds the input that side topics hold although the resume point
// has not passed it: a late commit can publish part of a batch. Topics that the
// pipeline no longer writes to count as well, until that input has been passed.
func (p *Partition) readSides(ctx context.Context, plan *Plan) error {
	sides := slices.Clone(plan.Resume.Sides)
	committed := plan.Facts.Committed.Mark() != nil
	for _, topic := range p.Spec.Sides() {
		if !slices.ContainsFunc(sides, func(side mark.Side) bool { return side.Topic == topic }) {
			sides = append(sides, mark.Side{Topic: topic})
		}
	}
	plan.Resume.Sides, plan.Reported, plan.refused = nil, map[int64]bool{}, map[int64]bool{}
	for _, side := range sides {
		inUse := slices.Contains(p.Spec.Sides(), side.Topic)
		sent, err := p.readSide(ctx, &side, plan, committed)
		if err != nil && (inUse || !errors.Is(err, kafka.ErrNoTopic)) {
			return err
		}
		if inUse || len(sent) > 0 || err == nil && plan.Resume.RebuildReads(side) {
			plan.Resume.Sides = append(plan.Resume.Sides, side)
		}
		plan.AlreadySent = append(plan.AlreadySent, sent...) //rule:read-sides
	}
	plan.AlreadySent = union(plan.AlreadySent)
	return nil
}

// union sorts ranges and joins those that overlap, as a report and a later dead
// letter of one record do.
func union(ranges []offsets.Range) (joined []offsets.Range) {
	slices.SortFunc(ranges, func(a, b offsets.Range) int { return cmp.Compare(a.Start, b.Start) })
	for _, next := range ranges {
		if last := len(joined) - 1; last >= 0 && next.Start < joined[last].End {
			joined[last].End = max(joined[last].End, next.End)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// readSide moves side.End to the topic's end if it holds no input beyond the resume point, and
// otherwise returns that input.
// A commit lists a topic before anything is sent to it, so one that is new to a
// committed mark holds nothing.
func (p *Partition) readSide(ctx context.Context, side *mark.Side, plan *Plan, committed bool) (sent []offsets.Range, err error) {
	resume := &plan.Resume
	topic, err := p.Cluster.Topic(ctx, side.Topic)
	if err != nil {
		return nil, err
	}
	bounds, err := p.Cluster.Bounds(ctx, side.Topic, p.Number)
	if err != nil {
		return nil, err
	}
	switch {
	case side.ID == "" && committed:
		resume.RestartSide(side, bounds.End)
	case !mark.SameTopic(side.ID, topic.ID) || side.End > bounds.End:
		resume.RestartSide(side, bounds.Start)
	}
	if err := p.readRefusals(ctx, topicRange{side.Topic, offsets.Range{Start: bounds.Start, End: side.End}}, plan); err != nil {
		return nil, err
	}
	side.ID, bounds.Start = topic.ID, max(bounds.Start, side.End)
	side.Sent, side.Own = &offsets.Range{Start: bounds.End, End: bounds.End}, nil
	ahead := false
	err = p.scanResults(ctx, topicRange{side.Topic, bounds}, resume, func(_ *stream.Record, header *offsets.Provenance) error {
		if _, released := mark.Released(header); released {
			// It was sent from a committed position. That commit is gone, or a live
			// task has made it since the output's end was taken.
			if !committed {
				resume.Input = max(resume.Input, header.Offset+1)
			}
			ahead = ahead || header.Offset >= resume.Input
			return nil
		}
		if string(header.Note) == stage.RefusedNote {
			resume.Replayable.Input, plan.refused[header.Offset] = max(resume.Replayable.Input, header.Offset+1), true
		}
		if header.Offset >= resume.Input {
			// A dead letter is final, whichever topic is read first.
			reported, seen := plan.Reported[header.Offset]
			late := string(header.Note) == stage.LateNote
			isReport := bytes.HasPrefix(header.Note, []byte(stage.DuplicateNote)) || late && side.Topic != p.Spec.DeadLetters
			plan.Reported[header.Offset] = (reported || !seen) && isReport
			if late && !isReport { // The policy may let it pass by now.
				resume.Replayable.Input, plan.refused[header.Offset] = max(resume.Replayable.Input, header.Offset+1), true
			}
			sent = addOffset(sent, header.Offset)
		}
		return nil
	})
	if len(sent) == 0 && !ahead {
		side.End = bounds.End
	}
	return sent, err
}

// readRefusals notes the refused records in a part of a side topic that the mark has
// passed. A generation known only from its headers may learn input that it once judged,
// and the id of a refused record must not count as seen.
func (p *Partition) readRefusals(ctx context.Context, from topicRange, plan *Plan) error {
	if plan.Learn.Empty() || plan.Resume.Generation != 0 { //rule:refusals-not-learned
		return nil
	}
	return p.scanResults(ctx, from, &plan.Resume, func(_ *stream.Record, header *offsets.Provenance) error {
		if string(header.Note) == stage.RefusedNote {
			plan.refused[header.Offset] = true
		}
		return nil
	})
}

func addOffset(ranges []offsets.Range, offset int64) []offsets.Range {
	if last := len(ranges) - 1; last >= 0 && ranges[last].End == offset {
		ranges[last].End++
		return ranges
	}
	return append(ranges, offsets.Range{Start: offset, End: offset + 1})
}
