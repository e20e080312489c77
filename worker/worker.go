// Package worker runs pipelines in a Go program. The dedup command calls it too.
// A worker is the process: it holds the lock on the state directory, serves the
// status page and the metrics, answers commands and reports in the log.
package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/stream"
)

// Config says where a pipeline runs. Only the first three fields are required.
type Config struct {
	// Brokers is a list of HOST:PORT, separated by commas.
	Brokers string
	// Input and Output are the topics. A missing output is created.
	Input, Output string
	// Inputs are further inputs, or stand in for Input. InputPattern adds every topic whose
	// whole name matches this regular expression, now or later, unless the pipeline writes it.
	//
	// With "{topic}" in Output, each input has its own output and its own ids. Side topics and
	// the state topic then need it too. Without it the inputs merge, which needs Repartition.
	Inputs       []string
	InputPattern string

	// Name is the pipeline and its consumer group; by default
	// "dedup-INPUT-to-OUTPUT", or for many inputs "dedup-to-OUTPUT". Under a new name it starts afresh.
	Name string
	// StateDir holds the stores; by default "./dedup-state". One process
	// uses it at a time. Losing it costs a rebuild.
	StateDir string
	// StateTopic keeps the ids in this topic too, which makes a rebuild faster and independent
	// of the output. A missing one is created. A feature that needs one turns it on as "NAME-state".
	StateTopic string
	// Kafka holds librdkafka settings. Those that would break the promise are
	// refused.
	Kafka map[string]string
	// Partitions pins the process to these, outside any group. By default it
	// shares all partitions with the other processes of the same Name.
	Partitions []int32
	// Repartition brings equal ids together first, through an intermediate
	// topic, for an input that is not partitioned by the id.
	Repartition bool

	// StartAt makes a new pipeline begin at the first record of that time, and
	// StartAtEnd at the input's end, instead of its start. With Learn, the ids
	// of the window before that point count as seen.
	StartAt    time.Time
	StartAtEnd bool
	Learn      bool
	// ExitAtEnd makes Run return once the input, as it stood at the start, is done.
	ExitAtEnd bool

	// CommitInterval is the longest that a record waits for its transaction to
	// start committing; by default 100 ms.
	CommitInterval time.Duration
	// PerPartitionTransactions gives each partition a producer and transactions of its
	// own, as pinned partitions always have. By default they share a few, which is
	// much cheaper when there are many.
	PerPartitionTransactions bool
	// MemoryBytes sizes the stores and Kafka's buffers; by default 1 GiB. To
	// bound garbage too, set GOMEMLIMIT to half of it plus the program's own heap.
	MemoryBytes int64
	// Standby also keeps warm stores of the partitions that other processes own, so that this
	// one can take them over without a rebuild. StandbyDiskBytes, unless 0, bounds those stores.
	Standby          bool
	StandbyDiskBytes int64
	// BackupTo is where backups go, and where recovery looks for one, as in
	// "file:///var/backups/dedup" or "s3://bucket/prefix". By default there are none.
	BackupTo string
	// BackupEvery is the time between a partition's backups, by default 5
	// minutes. BackupKeep of them are kept, by default 3.
	BackupEvery time.Duration
	BackupKeep  int

	// Listen is a HOST:PORT on which to serve the status page, /metrics,
	// /healthz and /readyz. By default nothing listens.
	Listen string
	// Log is slog.Default by default.
	Log *slog.Logger
}

// Pipeline is one pipeline of a Worker.
type Pipeline struct {
	Config Config
	Stage  stream.Stage
}

// Worker runs several pipelines in one process. They share one memory budget, in equal
// parts, one state directory and one listener.
type Worker struct {
	jobs    []*job
	monitor *monitor.Monitor
	started atomic.Bool
}

// New checks the pipelines, and contacts nothing. Their names must differ. StateDir,
// MemoryBytes and Listen are the worker's: those pipelines that set one must agree.
func New(pipelines ...Pipeline) (*Worker, error) {
	configs := make([]pipeline.Config, len(pipelines))
	for i, p := range pipelines {
		configs[i] = pipeline.Options(p.Config).With(p.Stage)
	}
	if err := pipeline.CompleteTogether(configs); err != nil {
		return nil, err
	}
	w := &Worker{}
	for _, config := range configs {
		w.jobs = append(w.jobs, newJob(config))
	}
	w.monitor = monitor.New(w.snapshots)
	return w, nil
}

// Run is the function Run for all the pipelines, and may be called once. It returns when
// all have ended. One that stops or fails does not end the others. One that has failed
// is started again, as long as another is running and none is to exit at the end.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("a Worker runs only once; make another with New")
	}
	return w.run(ctx)
}

// Handler serves what Config.Listen would: the status page, /metrics, /healthz and /readyz.
// To mount it below a path, use http.StripPrefix, and end the page's address with a slash.
func (w *Worker) Handler() http.Handler { return w.monitor.Handler() }

// Collector gives the pipelines' metrics to the program's own Prometheus registry.
func (w *Worker) Collector() prometheus.Collector { return w.monitor.Collector() }

// Run runs a pipeline until ctx ends, then finishes the open batches, saves
// the stores and returns nil. It recovers from every fault that it can.
//
// If partitions had to stop to keep the promise and none is left, the error
// holds an *offsets.Stop for each, which errors.As finds.
//
// A program may call it for several pipelines at once, also with one StateDir. Each then
// has a memory budget of its own. To share one, use New.
func Run(ctx context.Context, config Config, stage stream.Stage) error {
	w, err := New(Pipeline{config, stage})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

// Resolve is `dedup resolve` for an embedded pipeline. For each stopped
// partition it tells approve what would be given up, and records that if the
// answer is true. Ask a person: always saying yes would accept every future loss unseen.
// After the input has gained partitions, it moves the ids only if every answer is true.
func Resolve(ctx context.Context, config Config, stage stream.Stage, approve func(givesUp string) bool) error {
	ctx, end := pipeline.ShareConnections(ctx, cmp.Or(config.Log, slog.Default()))
	defer end()
	targets, refused, err := pipeline.Targets(ctx, pipeline.Options(config).With(stage))
	if err != nil {
		return err
	}
	errs := []error{refused}
	for _, target := range targets {
		ask := approve
		if err := pipeline.CheckNotOneOfMany(ctx, target); err != nil {
			return err
		}
		if target.OwnTopic() != "" {
			ask = func(givesUp string) bool { return approve("Input " + target.Feed + ": " + givesUp) }
		}
		errs = append(errs, target.About(pipeline.WithStages(ctx, target, func(stages pipeline.Stages) error {
			resolution, err := admin.Propose(ctx, stages)
			return errors.Join(err, resolution.Approved(ask).Accept(ctx, func(string) {}))
		})))
	}
	return errors.Join(errs...)
}
