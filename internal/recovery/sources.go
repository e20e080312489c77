package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// sources are tried in this order. Each brings the store as far as it can, and
// leaves the rest to those after it.
var sources = []source{backupSource, storeSource, stateSource, heldSource, inputSource, outputSource}

// source is something that a store can be rebuilt from. Only load is required.
type source struct {
	// offer may change the plan so that this source does part of the work. It gets
	// the plan's error, which may be a stop that it can avert, and returns the new one.
	offer func(p *Partition, ctx context.Context, plan *Plan, planErr error) error
	// steps says what the plan needs of this source.
	steps func(plan *Plan) []Step
	// load does that. It applies only marks that a later recovery can go on from.
	load func(r *replay, ctx context.Context) error
}

// Source is the name of a source, as logs and commands give it.
type Source string

// Step is one use of a source.
type Step struct {
	Source Source
	// Name is that of a backup or a topic.
	Name string
	// Mark is the position that a store or backup reflects, and Bytes a backup's size.
	Mark  *offsets.Position
	Bytes int64
	// Offsets are those that are read from a topic.
	Offsets offsets.Range
}

// Steps returns what carrying the plan out takes, in order.
func (p *Plan) Steps() (steps []Step) {
	for _, source := range sources {
		if source.steps != nil {
			steps = append(steps, source.steps(p)...)
		}
	}
	return slices.DeleteFunc(steps, func(step Step) bool { return step.Mark == nil && step.Offsets.Empty() })
}

// Long reports whether carrying the plan out takes more than a moment.
func (p *Plan) Long() bool {
	const shortOffsets = 2000
	total := int64(0)
	for _, step := range p.Steps() {
		total += step.Offsets.Len()
	}
	// An offset of the state topic can have thousands of ids.
	return p.Backup != nil || p.FromBase && p.Resume.State.Written-p.Resume.State.Base.Written > 1<<20 || total > shortOffsets
}

// replay carries out a plan. Its mark moves from plan.From to plan.Resume.
type replay struct {
	*Partition
	// plan is a copy, of which each source clears what it has done for a later one.
	plan Plan
	mark mark.Mark
	// journal may be nil.
	journal Journal
	// stage and discarded are set once the store is open.
	stage     stage.Stage
	input     stage.Input
	discarded *stage.Effects
}

// Replay carries a plan out and saves the store, whose mark is then the resume
// point. It returns the stage that goes on from there. After an error, call
// Rollback and plan again; progress is kept.
//
// If the plan has a chain, journal gets the ids of the tail. Without a journal, the
// store ends where the entries do.
func (p *Partition) Replay(ctx context.Context, plan *Plan, journal Journal) (stage.Stage, error) {
	if journal == nil {
		if err := p.checkUnfenced(ctx, plan); err != nil {
			return nil, err
		}
	}
	r := &replay{Partition: p, plan: *plan, mark: plan.From, journal: journal}
	r.mark.Sides = nil // Those of the resume point say nothing about an earlier one.
	for _, source := range sources {
		if err := source.load(r, ctx); err != nil {
			return nil, err
		}
	}
	// A topic that was recreated meanwhile would have been read on with no error.
	resume := &r.plan.Resume
	identity, err := p.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if err := resume.Check(identity); err != nil {
		return nil, err
	}
	if missing := resume.Missing(r.mark.Tallies); missing > 0 { //rule:count-output
		return nil, errors.Join(fmt.Errorf("%w: %d are missing from topic %s", ErrHoles, missing, p.Spec.Output), p.erase())
	}
	resume.Tallies = r.mark.Tallies
	resume.MergeClocks(&r.mark)
	if err := r.logTail(ctx, nil); err != nil {
		return nil, err
	}
	if err := p.Apply(*resume); err != nil {
		return nil, err
	}
	return r.stage, p.Use((*store.Store).Save)
}

// process gives the stage input that it has had before. Its effects are not sent.
func (r *replay) process(records []stream.Record, wallMs int64, alreadySent ...stream.Record) error {
	r.input = stage.Input{Mark: r.mark, Records: records, AlreadySent: alreadySent, WallMs: wallMs, Replay: true}
	err := stage.Step(r.stage, &r.input, r.discarded)
	r.mark.Advance(&r.discarded.Progress)
	return err
}
