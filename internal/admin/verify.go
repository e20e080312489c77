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
// an error, which comes with the summary. onHeap, unless it is nil, is told the
// Go heap's part of the memory budget before the work begins.
func Verify(ctx context.Context, config pipeline.Config, printer verify.Printer, onHeap func(bytes int64)) (*verify.Summary, error) {
	if config.Holds() {
		return nil, pipeline.UsageError{Err: fmt.Errorf("`dedup verify` is for the pipelines of `dedup run`, and this is one of `dedup %s`", config.Kind)}
	}
	summary, err := audit(ctx, config, printer, onHeap)
	if ctx.Err() != nil {
		// It does not wrap the context's error, which passes for a clean end.
		summary, err = nil, errors.New("interrupted before the verdict")
	}
	if err = cmp.Or(err, printer.End(summary, err)); err == nil && summary.Total() > 0 {
		err = fmt.Errorf("the output is faulty: %s", summary.FaultList())
	}
	return summary, err
}

func audit(ctx context.Context, config pipeline.Config, printer verify.Printer, onHeap func(bytes int64)) (*verify.Summary, error) {
	stages, err := pipeline.ConnectStages(ctx, config)
	if err != nil {
		return nil, err
	}
	defer stages.Close()
	session := stages[len(stages)-1]
	var router *verify.Router
	if len(stages) > 1 {
		router = &verify.Router{Cluster: stages[0].Cluster, Spec: &stages[0].Spec}
	}
	if onHeap != nil {
		onHeap(session.HeapBytes())
	}
	logged := time.Now()
	return verify.Run(ctx, verify.Options{
		Cluster: session.Cluster, Spec: &session.Spec, Router: router, Partitions: session.Chosen(), MemoryBytes: session.HeapBytes() / 2,
		WallMs: func() int64 { return time.Now().UnixMilli() }, Log: session.Log, OnFinding: printer.Finding,
		OnProgress: func(progress verify.Progress) {
			if time.Since(logged) >= logProgressEvery {
				logged = time.Now()
				session.Log.Info("verifying", "read", progress.Done, "done", fmt.Sprintf("%d%%", min(100*progress.Done/max(progress.Total, 1), 99)))
			}
		},
	})
}
