package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/verify"
)

const logProgressEvery = 2 * time.Second

// Verify compares the output with the input and prints the result. Faults are
// an error, which comes with the summary.
func Verify(ctx context.Context, config pipeline.Config, printer verify.Printer) (summary *verify.Summary, err error) {
	if config.IsOtherThanDedup() && !config.Supersedes {
		return nil, pipeline.UsageError{Err: fmt.Errorf("`dedup verify` is for the pipelines of `dedup run` and `dedup debounce`, and this is one of `dedup %s`", config.Kind)}
	}
	err = pipeline.WithStages(ctx, config, func(stages pipeline.Stages) (err error) {
		summary, err = compare(ctx, stages, printer)
		return err
	})
	if ctx.Err() != nil {
		// The context's error is not wrapped, since that would count as a clean exit.
		summary, err = nil, errors.New("interrupted before the verdict")
	}
	if err = cmp.Or(err, printer.End(summary, err)); err == nil && summary.Total() > 0 {
		err = fmt.Errorf("the output is faulty: %s", summary.FaultList())
	}
	return summary, err
}

func compare(ctx context.Context, stages pipeline.Stages, printer verify.Printer) (*verify.Summary, error) {
	session := stages.Last()
	var routers []verify.Router
	for _, s := range stages.Routers() {
		routers = append(routers, verify.Router{Cluster: s.Cluster, Spec: &s.Config.Spec})
	}
	if opened := session.Config.CommandLine.Opened; opened != nil {
		opened(session.HeapBytes(), "")
	}
	logged := time.Now()
	return verify.Run(ctx, verify.Options{
		Cluster: session.Cluster, Spec: &session.Config.Spec, Routers: routers, Partitions: session.Chosen(), MemoryBytes: session.HeapBytes() / 2,
		WallMs: func() int64 { return time.Now().UnixMilli() }, Log: session.Config.Log, OnFinding: printer.Finding,
		OnProgress: func(progress verify.Progress) {
			if time.Since(logged) >= logProgressEvery {
				logged = time.Now()
				session.Config.Log.Info("verifying", "read", progress.Done, "done", fmt.Sprintf("%d%%", min(100*progress.Done/max(progress.Total, 1), 99)))
			}
		},
	})
}
