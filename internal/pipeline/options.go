package pipeline

import (
	"context"
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/stream"
)

// Options has the fields of worker.Config, which documents them. Converting a
// worker.Config to it lets other packages read one, with no addition to the public API.
type Options struct {
	Brokers                  string
	Input, Output            string
	Inputs                   []string
	InputPattern             string
	Name                     string
	StateDir                 string
	StateTopic               string
	Kafka                    map[string]string
	Partitions               []int32
	Repartition              bool
	StartAt                  time.Time
	StartAtEnd               bool
	Learn                    bool
	ExitAtEnd                bool
	CommitInterval           time.Duration
	PerPartitionTransactions bool
	MemoryBytes              int64
	Standby                  bool
	StandbyDiskBytes         int64
	BackupTo                 string
	BackupEvery              time.Duration
	BackupKeep               int
	Listen                   string
	Log                      *slog.Logger
}

// NoStage is the stage for commands that do not look into records.
var NoStage = stage.Seal(stage.Definition{})

// With returns the Config of the pipeline that runs a stage. Call Complete on it.
func (o Options) With(st stream.Stage) Config {
	start := stage.Start{Latest: o.StartAtEnd, TimeMs: max(o.StartAt.UnixMilli(), 0), Learn: o.Learn}
	return Config{
		Spec:   stage.Spec{Name: o.Name, Input: o.Input, Output: o.Output, StateTopic: o.StateTopic, Start: start, Definition: stage.Unseal(st)},
		Inputs: o.Inputs, InputPattern: o.InputPattern, Standby: o.Standby, StandbyDiskBytes: o.StandbyDiskBytes,
		Brokers: o.Brokers, Settings: o.Kafka, StateDir: o.StateDir, Partitions: o.Partitions, Repartition: o.Repartition, ExitAtEnd: o.ExitAtEnd,
		Backup:         BackupConfig{URL: o.BackupTo, Every: o.BackupEvery, Keep: o.BackupKeep},
		CommitInterval: o.CommitInterval, PerPartition: o.PerPartitionTransactions, MemoryBytes: o.MemoryBytes, Listen: o.Listen, Log: o.Log,
	}
}

// CommandLine is what the dedup command adds to a worker.Config. It travels in the
// context, which keeps it out of the public API. Any field may be zero.
type CommandLine struct {
	// AmbiguousWindow is the window as it was written, if that may have meant months.
	AmbiguousWindow string
	// RelativeStart says that the start was given as a time ago.
	RelativeStart bool
	// Started is called after the first line of the log.
	Started func()
	// Opened is called before the first task starts, and again when the process needs
	// another heap. The URL is that of the status page.
	Opened func(heapBytes int64, statusURL string)
	// Advise adds flags to a task's stop and error. It must not change what the status points to.
	// The topic is the Config's OwnTopic.
	Advise func(topic string, status *task.Status)
}

type commandLineKey struct{}

// WithCommandLines returns a context that has one for each pipeline of a worker, in order.
func WithCommandLines(ctx context.Context, lines ...CommandLine) context.Context {
	return context.WithValue(ctx, commandLineKey{}, lines)
}

// TakeCommandLine applies the CommandLine that the context has for the pipeline at an index, if any.
func (c *Config) TakeCommandLine(ctx context.Context, index int) {
	if lines, _ := ctx.Value(commandLineKey{}).([]CommandLine); index < len(lines) {
		c.CommandLine = lines[index]
	}
	c.Start.Relative = c.CommandLine.RelativeStart
}
