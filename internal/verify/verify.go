// Package verify compares a pipeline's output with its input. It judges from
// the topics alone, and shares no decision with the stage or the store.
//
// Each partition gets an audit, which works in three steps:
//
//  1. It reads the output and the side topics (outputs.go, sides.go). It reads the state
//     topic only for edits, and for passes that the output has lost (statetopic.go).
//  2. It reads the input, and pairs each record with its copies (source.go).
//  3. It goes through the history of each id, to see whether each record was right
//     to pass or be dropped (ids.go). For a changelog it does so for each key too (sinks.go).
//     Under the other ways to judge, likeness.go says what repeats the last pass.
//
// At the end, the ids that passed are compared across partitions (across.go). A debounce
// pipeline has steps of its own (bursts.go).
//
// Some facts cannot be known afterwards, such as the clock at which a record was
// dropped. They are kept as a lower and an upper bound. A record is a fault only if
// it is wrong for every value between them. If it is wrong for some, it is a gap.
package verify

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// maxAudits bounds the partitions judged at once; each has one reader.
	maxAudits = 4
	// maxAttempts bounds how often retention may make an audit start again.
	maxAttempts = 4
)

// Options say what to verify.
type Options struct {
	Cluster kafka.Cluster
	Spec    *stage.Spec
	// Routers has one for each input if the pipeline is repartitioned. Spec.Input is then the intermediate topic.
	Routers []Router
	// Partitions are the partitions of Spec.Input to judge. With Routers, that must be all.
	Partitions []int32
	// MemoryBytes bounds the memory for sorting. The rest goes to os.TempDir.
	MemoryBytes int64
	// WallMs reads the wall clock.
	WallMs func() int64
	Log    *slog.Logger
	// OnFinding gets every fault, one at a time: those of each partition in
	// input order, then the repeats across partitions and pipelines.
	OnFinding func(Finding) error
	// OnProgress may be nil.
	OnProgress func(Progress)
}

// Progress is how far a verification has come, in offsets of all its topics.
// Total is an estimate.
type Progress struct{ Done, Total int64 }

// verifier is what the audits of one Run share.
type verifier struct {
	Options
	offsetsRead atomic.Int64
	// passes has the ids that passed, from all audits.
	passes      *sorter[pass]
	passesMutex sync.Mutex
	// The rest belongs to the audit whose turn it is to report.
	summary Summary
	// hasRun says that some partition has a commit or an output record of the pipeline.
	hasRun bool
	// firstAdded is a partition that the input has gained, or 0.
	firstAdded int32
}

// Run judges the pipeline up to its latest commit. It changes nothing, so the
// pipeline may be running. Faults are not an error.
func Run(ctx context.Context, options Options) (*Summary, error) {
	v := &verifier{Options: options, summary: Summary{Partitions: []Tally{}, Gaps: []Gap{}, GivenUp: []AcceptedLoss{}, Edits: []Edit{}, Faults: map[Kind]int64{}}}
	v.passes = newSorter(v.MemoryBytes/4, passLess)
	defer v.passes.close()
	defer v.showProgress(ctx)()
	auditBytes := v.MemoryBytes - v.MemoryBytes/4
	if err := v.judgeEach(ctx, auditBytes); err != nil {
		return nil, err
	}
	if !v.hasRun {
		return nil, setting.Pipeline.Errorf("pipeline %s has no offsets, and no records in topic %s; if it has run, use the name and topics that it ran with",
			v.Spec.Name, v.Spec.Output)
	}
	if err := v.judgeAcross(ctx, auditBytes); err != nil {
		return nil, err
	}
	input, err := v.Cluster.Topic(ctx, v.inputNames()[0])
	if err != nil {
		return nil, err
	}
	v.summary.finish(input.Partitions)
	return &v.summary, nil
}

// judgeEach runs the audits, several at once. They report in the order of their partitions.
func (v *verifier) judgeEach(ctx context.Context, memoryBytes int64) error {
	units := slices.Collect(slices.Chunk(v.Partitions, 1))
	if v.isRouted() {
		units = [][]int32{v.Partitions}
	}
	atOnce := max(min(len(units), runtime.GOMAXPROCS(0), maxAudits), 1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	turn := make(chan struct{})
	close(turn)
	for _, partitions := range units {
		mine, next := turn, make(chan struct{})
		group.Go(func() error {
			err := v.judge(ctx, partitions, memoryBytes/int64(atOnce), mine)
			if err == nil {
				close(next)
			}
			return err
		})
		turn = next
	}
	return group.Wait()
}

func (o *Options) isRouted() bool { return len(o.Routers) > 0 }

func (o *Options) merges() bool { return o.isRouted() && o.Routers[0].Spec.Merges }

// inputNames are the topics that the output is compared with.
func (o *Options) inputNames() (names []string) {
	if !o.isRouted() {
		return []string{o.Spec.Input}
	}
	for _, router := range o.Routers {
		names = append(names, router.Spec.Input)
	}
	return names
}

// judge audits some partitions, and reports when its turn has come.
func (v *verifier) judge(ctx context.Context, partitions []int32, memoryBytes int64, turn <-chan struct{}) error {
	for attempt := 1; ; attempt++ {
		a := v.newAudit(memoryBytes)
		var err error
		if v.Spec.Supersedes {
			err = a.judgeBursts(ctx, partitions, memoryBytes)
		} else {
			err = a.run(ctx, partitions)
		}
		if err == nil {
			select {
			case <-turn:
				err = a.report(ctx)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		a.close()
		if !errors.Is(err, errDeletedMeanwhile) || attempt == maxAttempts {
			return err
		}
		v.Log.Warn("checking a partition again from its start", "error", err)
	}
}

// showProgress calls OnProgress every second until stop is called.
func (v *verifier) showProgress(ctx context.Context) (stop func()) {
	if v.OnProgress == nil {
		return func() {}
	}
	return wait.Go(ctx, func(ctx context.Context) {
		for total := v.estimate(ctx); wait.Sleep(ctx, time.Second); {
			done := v.offsetsRead.Load()
			v.OnProgress(Progress{done, max(done, total)})
		}
	})
}

// estimate returns the number of offsets to read. It ignores errors, which the audits will meet too.
func (v *verifier) estimate(ctx context.Context) (total int64) {
	for _, topic := range slices.Concat(v.Spec.Sides(), v.inputNames(), []string{v.Spec.Output}) {
		for _, partition := range v.Partitions {
			if bounds, err := v.Cluster.Bounds(ctx, topic, partition); err == nil {
				total += bounds.Len()
			}
		}
	}
	return total
}
