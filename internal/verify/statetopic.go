package verify

import (
	"cmp"
	"context"
	"errors"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// This file reads a state topic for what no other topic shows: the edits, the passes that
// the output has lost, and the clocks of renewals. logged.go applies them to the history of an id.

// chainReader follows a generation's chain, and begins again after each hole in it.
// It is the statelog.Sink of its follower.
type chainReader struct {
	*audit
	generation *generation
	// withPasses says that the ids of records that passed are wanted too.
	withPasses bool
	// withClocks says that only their clocks are. A renewed entry does not show when its record passed.
	withClocks bool
	// follower is nil while the next head is sought. first is the mark in the head at which it began.
	follower *statelog.Follower
	first    *mark.Mark
	// editEntries counts the entries of kind Edit that were found.
	editEntries int64
	commands    commands
	sequence    int64

	// The rest is the open entry.
	kind   statelog.Kind
	before *mark.Mark
	ids    []store.Entry
}

// readState should follow the mark at once, since a running task trims the topic.
func (a *audit) readState(ctx context.Context, g *generation) error {
	outputLacksIDs := g.outputDeleted || g.hasHoles() || g.resolved(offsets.OutputRecreated)
	r := &chainReader{audit: a, generation: g, withPasses: outputLacksIDs && !a.isRouted() && !a.ways.Renew, withClocks: a.ways.Renew && !a.isRouted()}
	if g.State.Chained() && (r.withPasses || r.withClocks || g.Edits.Count > 0) {
		if err := r.read(ctx); kafka.IsDenied(err) {
			a.Log.Warn("the state topic may not be read, so less can be checked", "error", err)
		} else if err != nil {
			return err
		}
	}
	if r.follower == nil {
		r.first = &g.Mark
	} else if g.State.Whole && g.State.Behind == nil && r.first.State.Last.Number <= g.State.Base.Number {
		a.chain = g.wholeChain(r.first, r.withPasses)
	}
	r.commands.note(&g.Mark)
	var gone *mark.Mark
	// Keeping the ids of a recreated output is counted as an edit too, but has no entry and is not listed.
	if r.editEntries < g.Edits.Count && len(r.first.Edits.Latest) > 0 {
		gone = r.first
		a.noteEditsGone(g, gone)
	}
	a.edits = append(a.edits, r.commands.list(a.topics[a.stageInput()], g.partition, gone)...)
	return nil
}

// read leaves a follower only if the chain is unbroken from first to its end.
func (r *chainReader) read(ctx context.Context) error {
	g := r.generation
	within, err := r.findState(ctx, g.partition, g.State.Topic, g.State.ID)
	within.End = min(within.End, g.State.End)
	if err == nil {
		err = r.scan(ctx, scanRange{topic: stateTopic, partition: g.partition, Range: within}, r.take)
	}
	if err == nil && r.follower != nil {
		err = r.follower.Finish()
	}
	if err != nil {
		r.follower = nil
	}
	if isBreak(err) {
		return nil
	}
	return err
}

// findState returns what a state topic holds of a partition. id may be empty.
func (a *audit) findState(ctx context.Context, partition int32, name, id string) (offsets.Range, error) {
	topic, err := a.Cluster.Topic(ctx, name)
	if errors.Is(err, kafka.ErrNoTopic) || err == nil && (partition >= topic.Partitions || !mark.SameTopic(cmp.Or(id, topic.ID), topic.ID)) {
		return offsets.Range{}, nil
	} else if err != nil {
		return offsets.Range{}, err
	}
	a.topics[stateTopic] = name
	return a.bounds(ctx, stateTopic, partition)
}

func isBreak(err error) bool {
	_, isGap := errors.AsType[statelog.Gap](err)
	return isGap || errors.Is(err, statelog.ErrOtherBranch)
}

func (r *chainReader) take(record *stream.Record) error {
	if r.follower != nil {
		if err := r.follower.Take(record); !isBreak(err) {
			return err
		}
		r.follower = nil
	}
	target, head := r.generation.Mark, markInHead(record)
	if head == nil || head.State.Chain != target.State.Chain {
		return nil
	}
	target.State.Base.Number = head.State.Last.Number
	r.first, r.follower = head, statelog.FollowFromBase(&target, r)
	r.commands.note(head)
	return r.follower.Take(record)
}

// markInHead returns nil for any record but a head that can be read.
func markInHead(record *stream.Record) *mark.Mark {
	part, err := statelog.Parse(record)
	if err != nil || !part.IsHead() {
		return nil
	}
	m, _ := part.Mark()
	return m
}

func (r *chainReader) Begin(kind statelog.Kind, before *mark.Mark, _ int64) {
	r.kind, r.before, r.ids = kind, before, r.ids[:0]
}

func (r *chainReader) Add(ids []store.Entry) {
	for _, id := range ids {
		if r.withPasses || r.withClocks || id.Offset < 0 {
			r.ids = append(r.ids, id)
		}
	}
}

func (r *chainReader) Discard() {}

func (r *chainReader) Confirm(after *mark.Mark) error {
	g, before := r.generation, r.before
	r.commands.note(after)
	entry := logged{input: before.Input, output: before.Output}
	otherInput := before.Unstarted || before.Rebased != g.Rebased
	if otherInput {
		entry.input = none
	}
	if before.OutputID != g.OutputID {
		entry.output = none
	}
	if latest := after.Edits.Latest; r.kind == statelog.Edit && len(latest) > 0 {
		r.editEntries, entry.commandMs = r.editEntries+1, latest[len(latest)-1].WallMs
	}
	for _, id := range r.ids {
		l := entry
		r.sequence++
		l.id, l.clock, l.sequence = id.Digest, id.Clock, r.sequence
		switch {
		case id.Offset == store.Forgotten:
			l.kind = loggedForget
		case id.Offset < 0:
			l.kind, l.preloaded = loggedAdd, id.Offset == store.Preloaded
		case r.withClocks && !otherInput:
			l.kind, l.input = loggedClock, after.Input
		case otherInput || r.kind == statelog.Copy && g.Rebased != 0:
			l.kind, l.input = loggedSometime, none
		default:
			l.kind, l.input = loggedPass, id.Offset
		}
		r.logged.add(l)
	}
	return r.logged.failure()
}

// markFromState returns the last mark in the state topic, for a group that has lost its offset.
// It returns nil if there is none for these topics and this id rule.
func (a *audit) markFromState(ctx context.Context, partition int32, now mark.Identity) (found *mark.Mark, _ error) {
	left, err := a.findState(ctx, partition, a.Spec.StateTopicOrDefault(), "")
	writer := kafka.Writer{Pipeline: a.Spec.Name, Partition: partition}
	if err == nil {
		err = a.scanBackwards(ctx, scanRange{topic: stateTopic, partition: partition, Range: left}, func(record *stream.Record) bool {
			_, own := writer.Wrote(record)
			if head := markInHead(record); own && head != nil && (found == nil || !found.State.After(&head.State)) {
				found = head
			}
			return found != nil
		})
	}
	if kafka.IsDenied(err) && a.Spec.StateTopic == "" {
		return nil, nil
	}
	if found == nil || err != nil {
		return nil, err
	}
	if now = found.MatchIDs(now); now.Hash() != found.Hash() || now.OutputID != found.OutputID {
		return nil, nil
	}
	return found, nil
}
