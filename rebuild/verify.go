package rebuild

import (
	"context"
	"errors"
	"io"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/verify"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

// Verdict counts what Verify has found.
type Verdict struct {
	// Judged counts the input records that the output was compared with.
	Judged int64
	// Faults counts the records that are lost, repeated, altered, out of order
	// or invented.
	Faults int64
	// Gaps counts the ranges that could not be judged in full, such as those
	// that retention has deleted.
	Gaps int
	// GivenUp counts the places where the guarantee was given up, such as a
	// reset or a decision of Resolve.
	GivenUp int
}

// Verify compares the output with the input, up to the last commit, for a stage
// of dedup.New. It needs no state directory, and shares only the id rule with
// the worker. Unless report is nil, it gets the result in words, as
// `dedup verify` prints them.
//
// The error is nil only if the work was finished and found no fault.
func Verify(ctx context.Context, config worker.Config, stage stream.Stage, report io.Writer) (Verdict, error) {
	if report == nil {
		report = io.Discard
	}
	summary, err := admin.Verify(ctx, pipeline.Options(config).With(stage), verify.NewTextPrinter(report))
	if summary == nil {
		return Verdict{}, errors.Join(err, ctx.Err())
	}
	return Verdict{Judged: summary.Judged(), Faults: summary.Total(), Gaps: len(summary.Gaps), GivenUp: len(summary.GivenUp)}, err
}
