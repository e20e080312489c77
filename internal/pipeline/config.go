// Package pipeline holds what a running process and every command need of a
// pipeline: its configuration, its state directory, its backups and its
// connection to the cluster.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// The defaults of a Config.
const (
	DefaultStateDir       = "./dedup-state"
	DefaultCommitInterval = 100 * time.Millisecond
	DefaultMemoryBytes    = 1 << 30
)

const (
	minMemoryBytes    = 128 << 20
	maxCommitInterval = time.Minute
)

// Config is everything about a process. Package worker documents its fields.
type Config struct {
	stage.Spec
	Brokers        string
	Settings       map[string]string
	StateDir       string
	Partitions     []int32
	ExitAtEnd      bool
	CommitInterval time.Duration
	MemoryBytes    int64
	Backup         BackupConfig
	Listen         string
	Log            *slog.Logger

	// Remarks are about how the settings were given. A process logs them after its first line.
	Remarks []slog.Record `json:"-"`
	// AmbiguousWindow is the window as it was written, if that may have meant months.
	AmbiguousWindow string

	Repartition bool
	// Whole is the repartitioned pipeline of which this is a stage, or nil.
	Whole *Config
}

// UsageError is a fault in a Config that shows without asking Kafka.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// legalName is Kafka's rule for topics. It also keeps a pipeline's name safe
// in a path and in the provenance header.
var legalName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// Complete fills in the defaults and returns a UsageError for any fault.
func (c *Config) Complete() error {
	c.Brokers = strings.Join(strings.Fields(strings.ReplaceAll(c.Brokers, ",", " ")), ",")
	c.Name = cmp.Or(c.Name, "dedup-"+c.Input+"-to-"+c.Output)
	c.StateDir = cmp.Or(c.StateDir, DefaultStateDir)
	c.CommitInterval = cmp.Or(c.CommitInterval, DefaultCommitInterval)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, DefaultMemoryBytes)
	c.Log = cmp.Or(c.Log, slog.Default())
	if err := cmp.Or(c.checkNames(), c.Err, c.checkNumbers(), checkListen(c.Listen), c.checkRepartition(), c.Backup.Complete(), confluent.CheckSettings(c.Settings)); err != nil {
		return UsageError{err}
	}
	return nil
}

// LogRemarks writes the Remarks to the log, once.
func (c *Config) LogRemarks(ctx context.Context) {
	for _, remark := range c.Remarks {
		if c.Log.Enabled(ctx, remark.Level) {
			remark.Time = time.Now()
			_ = c.Log.Handler().Handle(ctx, remark) // A Logger ignores this error too.
		}
	}
	c.Remarks = nil
}

func (c *Config) checkNames() error {
	if c.Brokers == "" || c.Input == "" || c.Output == "" {
		return errors.New("--brokers, --input and --output are required")
	}
	topics := append([]string{c.Input, c.Output}, c.Sides()...)
	for i, topic := range topics {
		if !isLegal(topic) {
			return fmt.Errorf("%q is not a topic's name: use up to 249 letters, digits, dots, dashes and underscores", topic)
		}
		if slices.Contains(topics[:i], topic) {
			return fmt.Errorf("topic %s has two roles: the input, the output and the side topics must differ", topic)
		}
	}
	if !isLegal(c.Name) {
		return fmt.Errorf("%q cannot name a pipeline: give --name up to 249 letters, digits, dots, dashes and underscores", c.Name)
	}
	return nil
}

func isLegal(name string) bool { return legalName.MatchString(name) && name != "." && name != ".." }

func (c *Config) checkNumbers() error {
	switch {
	case c.CommitInterval < time.Millisecond || c.CommitInterval > maxCommitInterval:
		return fmt.Errorf("--commit-interval is %v; it must lie between 1ms and %v", c.CommitInterval, maxCommitInterval)
	case c.MemoryBytes < minMemoryBytes && c.Whole == nil:
		return fmt.Errorf("--memory is %s; it must be at least %s", units.FormatSize(c.MemoryBytes), units.FormatSize(minMemoryBytes))
	case c.Holds() && (c.Start.Learn || c.Repartition):
		return fmt.Errorf("--learn and --repartition are for `dedup run`, not `dedup %s`", c.Kind)
	case c.Start.Learn && !c.Start.Latest && c.Start.TimeMs == 0:
		return errors.New("there is nothing to learn before the earliest record: add --start-from latest, or a time")
	}
	return nil
}

func checkListen(address string) error {
	if _, port, err := net.SplitHostPort(address); address != "" && (err != nil || port == "") {
		return fmt.Errorf("--listen is %q; give HOST:PORT as in localhost:9464, or :9464 for every interface", address)
	}
	return nil
}

func (c *Config) checkRepartition() error {
	switch {
	case !c.Repartition:
		return nil
	case len(c.Partitions) > 0:
		return errors.New("--partitions cannot be used with --repartition, whose two stages are each shared through a group")
	case !isLegal(repartition.Name(c.Name)):
		return errors.New("the intermediate topic is named after the pipeline, whose name is too long for that; give a shorter --name")
	}
	return repartition.Check(&c.Spec)
}

// ChosenOr returns the chosen partitions in order, or else the others.
func ChosenOr(chosen, others []int32) []int32 {
	if len(chosen) == 0 {
		return others
	}
	return slices.Compact(slices.Sorted(slices.Values(chosen)))
}

// ChosenOf leaves out the partitions that --partitions does.
func (c *Config) ChosenOf(numbers []int32) []int32 {
	return slices.DeleteFunc(numbers, func(n int32) bool { return len(c.Partitions) > 0 && !slices.Contains(c.Partitions, n) })
}
