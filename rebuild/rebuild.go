// Package rebuild is `dedup rebuild` and `dedup verify` for an embedded
// pipeline. Give it the config and the stage that worker.Run gets.
//
// A worker rebuilds a missing store by itself; doing so ahead of time shortens
// its start. Nothing here writes to Kafka, so a live worker does not notice.
//
// The rebuilding itself is in internal/recovery, and the comparison in internal/verify.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

// Options are the settings of Plan and Run.
type Options struct {
	// FromScratch ignores the local stores. Each stays until its replacement
	// is whole.
	FromScratch bool
	// OnProgress, unless nil, is told the fraction of all the work that is
	// done, by one goroutine at a time.
	OnProgress func(fraction float64)
}

// Run brings the stores in config.StateDir to the committed position, each from
// its best source. It has a result for each of config.Partitions, or for all.
// Many inputs are rebuilt one after another.
//
// If some fail, it returns the results beside an error that joins theirs.
func Run(ctx context.Context, config worker.Config, stage stream.Stage, options Options) ([]Result, error) {
	return job{config: pipeline.Options(config).With(stage), options: options}.run(ctx)
}

// Plan says what Run would do, and changes no store.
func Plan(ctx context.Context, config worker.Config, stage stream.Stage, options Options) ([]Result, error) {
	return job{config: pipeline.Options(config).With(stage), options: options, dryRun: true}.run(ctx)
}

type job struct {
	config  pipeline.Config
	options Options
	dryRun  bool
}

func (j job) run(ctx context.Context) (results []Result, _ error) {
	targets, refused, err := pipeline.Targets(ctx, j.config)
	if err != nil {
		return nil, err
	}
	ctx, end := pipeline.ShareConnections(ctx, cmp.Or(j.config.Log, slog.Default()))
	defer end()
	errs, progress := []error{refused}, gauge{parts: make([]float64, len(targets)), report: j.options.OnProgress}
	for i, target := range targets {
		one := job{config: target, options: j.options, dryRun: j.dryRun}
		one.options.OnProgress = func(fraction float64) { progress.set(i, fraction) }
		found, err := one.runTarget(ctx)
		for _, result := range found {
			result.Topic = target.OwnTopic()
			results = append(results, result)
		}
		if errs = append(errs, target.About(err)); ctx.Err() != nil && err != nil {
			break
		}
	}
	return results, errors.Join(errs...)
}

func (j job) runTarget(ctx context.Context) ([]Result, error) {
	if !j.dryRun {
		if err := j.config.MakePipelineDir(); err != nil {
			return nil, err
		}
	}
	results, err := pipeline.AskOrLock(ctx, &j.config,
		func() ([]Result, error) { return j.leaveToWorker(ctx) },
		func() ([]Result, error) { return j.rebuildAll(ctx) })
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		if result.Err != nil {
			err = errors.Join(err, fmt.Errorf("partition %d: %w", result.Partition, result.Err))
		}
	}
	return results, err
}

func (j job) rebuildAll(ctx context.Context) ([]Result, error) {
	if err := pipeline.CheckNotOneOfMany(ctx, j.config); err != nil {
		return nil, err
	}
	session, err := pipeline.Connect(ctx, j.config)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	results := make([]Result, len(session.Chosen()))
	progress := gauge{parts: make([]float64, len(results)), report: j.options.OnProgress}
	return results, session.EachChosen(ctx, pipeline.RebuildsAtOnce, func(ctx context.Context, i int, number int32) error {
		results[i] = j.rebuildOne(ctx, session, number, func(fraction float64) { progress.set(i, fraction) })
		progress.set(i, 1)
		return ctx.Err()
	})
}

func (j job) rebuildOne(ctx context.Context, session *pipeline.Session, number int32, onProgress func(float64)) Result {
	result := Result{Partition: number, Steps: []Step{}}
	result.Err = session.WithDraft(number, !j.options.FromScratch, func(draft *pipeline.Draft) error {
		err := draft.CatchUp(ctx, func(plan *recovery.Plan) bool {
			result.describe(draft, plan)
			draft.Partition.OnProgress = follow(result.Steps, onProgress)
			return !j.dryRun && result.Outcome == Planned
		})
		if err != nil || j.dryRun || result.Outcome != Planned {
			return err
		}
		result.Outcome = Rebuilt
		return draft.Install()
	})
	if errors.Is(result.Err, kafka.ErrNoTopic) {
		result.Err = fmt.Errorf("%w; check its name, or run the pipeline first, which creates it", result.Err)
	}
	if result.Err != nil {
		result.Outcome = Failed
	}
	return result
}

// leaveToWorker changes nothing: a running process rebuilds its own stores.
func (j job) leaveToWorker(ctx context.Context) (results []Result, _ error) {
	tasks, err := pipeline.TasksRoute.Call(ctx, new(j.config.SecondStage()).Control(), struct{}{})
	if err != nil {
		return nil, err
	}
	inUse := setting.StateDir.Errorf("a running worker is using the state directory %s; stop it first, or rebuild into another", j.config.StateDir)
	numbers := pipeline.ChosenOr(j.config.Partitions, slices.Sorted(maps.Keys(tasks)))
	if j.options.FromScratch || len(numbers) == 0 {
		return nil, inUse
	}
	for _, number := range numbers {
		result := Result{Partition: number, Outcome: Failed, Steps: []Step{}}
		switch state, owned := tasks[number]; {
		case !owned:
			result.Err = fmt.Errorf("no task here owns it, but %w", inUse)
		case state.Stop != nil:
			result.Err = fmt.Errorf("the running worker has stopped this partition: %w", state.Stop)
		default:
			result.Outcome, result.Position = Live, state.Position
		}
		results = append(results, result)
	}
	return results, nil
}

// gauge adds up the progress of equal parts. It never runs backwards.
type gauge struct {
	mutex  sync.Mutex
	parts  []float64
	sum    float64
	report func(fraction float64)
}

func (g *gauge) set(part int, fraction float64) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.report != nil && fraction > g.parts[part] {
		g.sum, g.parts[part] = g.sum+fraction-g.parts[part], fraction
		g.report(g.sum / float64(len(g.parts)))
	}
}

// follow counts each step that takes time as an equal part of the work.
func follow(steps []Step, report func(fraction float64)) func(recovery.Progress) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(step Step) bool { return step.Source == FromStore })
	return func(progress recovery.Progress) {
		before := slices.IndexFunc(steps, func(step Step) bool { return step.Source == Source(progress.Source) })
		report((float64(before) + float64(progress.Done)/float64(max(progress.Total, 1))) / float64(max(len(steps), 1)))
	}
}
