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

// Replay carries a plan out and saves the store, whose mark is then the resume
// point. It returns the stage that goes on from there. After an error, call
// Recoil and plan again; progress is kept.
func (p *Partition) Replay(ctx context.Context, plan *Plan) (stage.Stage, error) {
	if err := p.prepare(ctx, plan); err != nil {
		return nil, err
	}
	r := &replay{Partition: p, stage: p.Spec.New(p.store), mark: plan.From, resume: plan.Resume, refused: plan.refused}
	r.mark.Sides = nil // Those of the resume point say nothing about an earlier one.
	if err := r.readTopics(ctx, plan); err != nil {
		return nil, err
	}
	// Topics that were recreated meanwhile would have been read on without a word.
	identity, err := p.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.resume.Check(identity); err != nil {
		return nil, err
	}
	if missing := r.resume.Missing(r.mark.Tallies); missing > 0 {
		return nil, errors.Join(fmt.Errorf("%w: %d are missing from topic %s", ErrHoles, missing, p.Spec.Output), p.erase())
	}
	r.resume.Tallies = r.mark.Tallies
	r.resume.MergeClocks(&r.mark)
	if err := p.Apply(r.resume); err != nil {
		return nil, err
	}
	return r.stage, p.Use((*store.Store).Save)
}

func (p *Partition) prepare(ctx context.Context, plan *Plan) error {
	if plan.Backup != nil {
		return p.restore(ctx, plan.Backup)
	}
	if plan.Discard {
		p.Log.Info("the store is out of date, or of an earlier life of the pipeline, and is replaced")
		if err := p.erase(); err != nil {
			return err
		}
	}
	return p.open()
}

// replay moves mark towards resume. Each mark that it applies on the way is
// one that a later recovery can go on from.
type replay struct {
	*Partition
	stage        stage.Stage
	mark, resume mark.Mark
	refused      map[int64]bool
}

func (r *replay) readTopics(ctx context.Context, plan *Plan) error {
	if holder, holds := r.stage.(stage.Holder); holds {
		return r.rehold(ctx, plan, holder)
	}
	if err := r.judgeInput(ctx, plan.Learn, plan.Resume.Learned.WallMs); err != nil {
		return err
	}
	if err := r.judgeInput(ctx, plan.ReplayInput, plan.ReplayClock); err != nil {
		return err
	}
	return r.indexOutput(ctx, plan.ReplayOutput)
}

func (r *replay) judgeInput(ctx context.Context, within offsets.Range, wallMs int64) error {
	if within.Empty() {
		return nil
	}
	meter := r.newMeter(FromInput, within)
	discarded := stage.NewEffects(r.Spec, r.Number, &r.mark, nil)
	return r.scan(ctx, r.Spec.Input, within, func(records []stream.Record, next int64) error {
		discarded.Reset(wallMs)
		records = slices.DeleteFunc(records, func(record stream.Record) bool { return r.refused[record.Offset] })
		if err := r.stage.Process(stage.Input{Records: records, WallMs: wallMs, Replay: true}, &r.mark, discarded); err != nil {
			return err
		}
		r.mark.Input = next
		meter.reach(next)
		return r.Apply(r.mark)
	})
}

func (r *replay) indexOutput(ctx context.Context, within offsets.Range) error {
	if within.Empty() {
		return nil
	}
	meter := r.newMeter(FromOutput, within)
	hash, horizon := r.resume.Hash(), r.resume.Horizon()
	tallies := slices.Clone(r.mark.Tallies)
	return r.scanOwn(ctx, r.Spec.Output, r.resume.Former, within, func(record *stream.Record, header *offsets.Provenance) error {
		mark.Count(tallies, record.Offset, 1)
		// Before Faithful, offsets may be those of an input that is gone.
		if header.Hash == hash && record.Offset >= r.resume.Replayable.Output {
			r.mark.Input = max(r.mark.Input, header.Offset+1)
		}
		r.mark.Tick(header.Clock)
		if header.Clock <= horizon {
			r.mark.NoteExpiredSkipped(&r.resume)
			return nil
		}
		return r.stage.Remember(record, header)
	}, func(next int64) error {
		r.mark.Reach(next)
		r.mark.Tallies = slices.Clone(tallies)
		meter.reach(next)
		return r.Apply(r.mark)
	})
}
