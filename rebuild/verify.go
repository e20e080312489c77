package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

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
// `dedup verify` prints them. The verdict of many inputs is their sum.
//
// The error is nil only if the work was finished and found no fault.
func Verify(ctx context.Context, config worker.Config, stage stream.Stage, report io.Writer) (Verdict, error) {
	if report == nil {
		report = io.Discard
	}
	targets, refused, err := pipeline.Targets(ctx, pipeline.Options(config).With(stage))
	if err != nil {
		return Verdict{}, err
	}
	ctx, end := pipeline.ShareConnections(ctx, cmp.Or(config.Log, slog.Default()))
	defer end()
	var sum Verdict
	errs := []error{refused}
	for _, target := range targets {
		if topic := target.OwnTopic(); topic != "" {
			fmt.Fprintf(report, "Input %s:\n", topic)
		}
		summary, err := admin.Verify(ctx, target, verify.NewTextPrinter(report))
		if errs = append(errs, target.About(err)); summary != nil {
			sum = Verdict{sum.Judged + summary.Judged(), sum.Faults + summary.Total(), sum.Gaps + len(summary.Gaps), sum.GivenUp + len(summary.GivenUp)}
		} else if ctx.Err() != nil {
			return sum, errors.Join(append(errs, ctx.Err())...)
		}
	}
	return sum, errors.Join(errs...)
}
