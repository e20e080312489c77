package recovery

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// FromOutput is the output topic.
const FromOutput Source = "output"

// outputSource comes last, since it alone has every record that has passed.
var outputSource = source{steps: outputSteps, load: (*replay).indexOutput}

var errCompactedMeanwhile = errors.New("the output was compacted while it was being read")

func outputSteps(plan *Plan) []Step {
	return []Step{{Source: FromOutput, Name: plan.Facts.Spec.Output, Offsets: plan.ReplayOutput}}
}

func (r *replay) indexOutput(ctx context.Context) error {
	within, resume := r.plan.ReplayOutput, &r.plan.Resume
	if within.Empty() {
		return nil
	}
	meter := r.newMeter(FromOutput, within)
	hash, horizon := resume.Hash(), resume.Horizon()
	tallies := slices.Clone(r.mark.Tallies)
	unbroken := r.plan.Unbroken
	err := r.scanOwn(ctx, r.Spec.Output, resume.Former, within, func(record *stream.Record, header *offsets.Provenance) error {
		if !unbroken.Empty() && record.Offset != unbroken.Start { //rule:still-unbroken
			return errCompactedMeanwhile
		}
		unbroken.Start++
		mark.Count(tallies, record.Offset, 1)
		// Before Replayable, offsets may be those of an input that is gone.
		if header.Hash == hash && record.Offset >= resume.Replayable.Output {
			r.mark.Input = max(r.mark.Input, header.Offset+1)
		}
		r.mark.Tick(header.Clock)
		if header.Clock <= horizon {
			r.mark.NoteExpiredSkipped(resume)
			return nil
		}
		if header.Hash != hash {
			header = new(*header)
			header.Hash = ""
		}
		return r.stage.Remember(record, header) //rule:index-output
	}, func(next int64) error {
		r.mark.Reach(next)
		r.mark.Tallies = slices.Clone(tallies)
		meter.reach(next)
		return r.advance(ctx)
	})
	if err == nil && !unbroken.Empty() { //rule:unbroken-to-its-end
		return errCompactedMeanwhile
	}
	return err
}
