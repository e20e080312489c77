// Package worker runs a pipeline in a Go program. The dedup command calls it too.
// A worker is the process: it holds the lock on the state directory, serves the
// status page and the metrics, answers commands and reports in the log.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/stream"
)

// Config says where a pipeline runs. Only the first three fields are required.
type Config struct {
	// Brokers is a list of HOST:PORT, separated by commas.
	Brokers string
	// Input and Output are the topics. A missing output is created.
	Input, Output string

	// Name is the pipeline and its consumer group; by default
	// "dedup-INPUT-to-OUTPUT". Under a new name it starts afresh.
	Name string
	// StateDir holds the stores; by default "./dedup-state". One pipeline of
	// one process uses it at a time. Losing it costs a rebuild.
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

// Run runs a pipeline until ctx ends, then finishes the open batches, saves
// the stores and returns nil. It recovers from every fault that it can.
//
// If partitions had to stop to keep the promise and none is left, the error
// holds an *offsets.Stop for each, which errors.As finds.
func Run(ctx context.Context, config Config, stage stream.Stage) error {
	p := &process{config: pipeline.Options(config).With(stage)}
	p.config.TakeCommandLine(ctx)
	if err := p.config.Complete(); err != nil {
		return err
	}
	return p.run(ctx)
}

// Resolve is `dedup resolve` for an embedded pipeline. For each stopped
// partition it tells approve what would be given up, and records that if the
// answer is true. Ask a person: always saying yes would accept every future loss unseen.
// After the input has gained partitions, it moves the ids only if every answer is true.
func Resolve(ctx context.Context, config Config, stage stream.Stage, approve func(givesUp string) bool) error {
	return pipeline.WithStages(ctx, pipeline.Options(config).With(stage), func(stages pipeline.Stages) error {
		resolution, err := admin.Propose(ctx, stages)
		return errors.Join(err, resolution.Approved(approve).Accept(ctx, func(string) {}))
	})
}
