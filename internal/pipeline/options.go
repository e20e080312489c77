package pipeline

import (
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// Options has the fields of worker.Config, which documents them and converts to
// it. That lets other packages read one without an exported way in.
type Options struct {
	Brokers        string
	Input, Output  string
	Name           string
	StateDir       string
	Kafka          map[string]string
	Partitions     []int32
	Repartition    bool
	StartAt        time.Time
	StartAtEnd     bool
	Learn          bool
	ExitAtEnd      bool
	CommitInterval time.Duration
	MemoryBytes    int64
	BackupTo       string
	BackupEvery    time.Duration
	BackupKeep     int
	Listen         string
	Log            *slog.Logger
}

// NoStage serves the jobs that do not look into records.
var NoStage = stage.Seal(stage.Definition{})

// With returns the Config of the pipeline that runs stage. It is not complete.
func (o Options) With(st stream.Stage) Config {
	start := stage.Start{Latest: o.StartAtEnd, TimeMs: max(o.StartAt.UnixMilli(), 0), Learn: o.Learn}
	return Config{
		Spec:    stage.Spec{Name: o.Name, Input: o.Input, Output: o.Output, Start: start, Definition: stage.Unseal(st)},
		Brokers: o.Brokers, Settings: o.Kafka, StateDir: o.StateDir, Partitions: o.Partitions, Repartition: o.Repartition, ExitAtEnd: o.ExitAtEnd,
		Backup:         BackupConfig{URL: o.BackupTo, Every: o.BackupEvery, Keep: o.BackupKeep},
		CommitInterval: o.CommitInterval, MemoryBytes: o.MemoryBytes, Listen: o.Listen, Log: o.Log,
	}
}
