package recovery

import (
	"context"
	"slices"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// FromInput is the input topic.
const FromInput Source = "input"

// inputSource gives the ids that the output lacks: those that were learned at the
// start, and those of records that retention has deleted from it.
var inputSource = source{steps: inputSteps, load: (*replay).readInput}

func inputSteps(plan *Plan) []Step {
	input := plan.Facts.Spec.Input
	return []Step{{Source: FromInput, Name: input, Offsets: plan.Learn}, {Source: FromInput, Name: input, Offsets: plan.ReplayInput}}
}

func (r *replay) readInput(ctx context.Context) error {
	if err := r.judgeInput(ctx, r.plan.Learn, r.plan.Resume.Learned.WallMs); err != nil {
		return err
	}
	return r.judgeInput(ctx, r.plan.ReplayInput, r.plan.ReplayClock)
}

func (r *replay) judgeInput(ctx context.Context, within offsets.Range, wallMs int64) error {
	if within.Empty() {
		return nil
	}
	meter := r.newMeter(FromInput, within)
	return r.scan(ctx, r.Spec.Input, within, func(records []stream.Record, next int64) error {
		var refused []stream.Record
		records = slices.DeleteFunc(records, func(record stream.Record) bool { //rule:replay-skips-refused
			if r.plan.refused[record.Offset] {
				refused = append(refused, record)
			}
			return r.plan.refused[record.Offset]
		})
		if err := r.process(records, wallMs, refused...); err != nil {
			return err
		}
		r.mark.Input = next
		meter.reach(next)
		return r.advance(ctx)
	})
}
