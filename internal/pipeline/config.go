package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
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

// Config describes a pipeline, or one stage of it. Package worker documents the fields.
type Config struct {
	stage.Spec
	// Inputs and InputPattern are a set of inputs. See inputs.go.
	Inputs       []string
	InputPattern string
	pattern      *regexp.Regexp
	// neighbours are the topics that the worker's other pipelines write, with their placeholders.
	neighbours []string

	Brokers          string
	Settings         map[string]string
	StateDir         string
	Partitions       []int32
	ExitAtEnd        bool
	CommitInterval   time.Duration
	PerPartition     bool
	MemoryBytes      int64
	Standby          bool
	StandbyDiskBytes int64
	Backup           BackupConfig
	Listen           string
	Log              *slog.Logger

	CommandLine CommandLine `json:"-"`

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
	if err := c.completeInputs(); err != nil {
		return UsageError{err}
	}
	c.Name = cmp.Or(c.Name, c.defaultName())
	c.StateDir = cmp.Or(c.StateDir, DefaultStateDir)
	c.CommitInterval = cmp.Or(c.CommitInterval, DefaultCommitInterval)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, DefaultMemoryBytes)
	c.Log = cmp.Or(c.Log, slog.Default())
	if err := cmp.Or(c.checkNames(), c.Err, c.checkNumbers(), checkListen(c.Listen), c.checkRepartition(), c.Backup.Complete(), confluent.CheckSettings(c.Settings)); err != nil {
		return UsageError{err}
	}
	return nil
}

func (c *Config) checkNames() error {
	if c.Brokers == "" || c.InputsText() == "" || c.Output == "" {
		return setting.About(errors.New("the brokers, the input and the output are required"), setting.Brokers, setting.Input, setting.Output)
	}
	if c.HasManyInputs() {
		return c.checkInputs()
	}
	topics := append([]string{c.Input, c.Output}, c.Sides()...)
	if c.StateTopic != "" {
		topics = append(topics, c.StateTopic)
	}
	for i, topic := range topics {
		if hasBraces(topic) {
			return fmt.Errorf("%q is not a topic's name: the only placeholder is %s, and inputs that merge share all their topics", topic, Placeholder)
		}
		if !isLegal(topic) {
			return fmt.Errorf("%q is not a topic's name: use up to 249 letters, digits, dots, dashes and underscores", topic)
		}
		if slices.Contains(topics[:i], topic) {
			return fmt.Errorf("topic %s has two roles: the input, the output, the side topics and the state topic must differ", topic)
		}
	}
	if c.Feed != "" && c.Repartition && !isLegal(repartition.Topic(&c.Spec)) {
		return setting.Pipeline.Errorf("the intermediate topic is named after the pipeline and its input %s, which is too long; give the pipeline a shorter name", c.Input)
	}
	if !isLegal(c.Name) {
		return setting.Pipeline.Errorf("%q cannot name a pipeline: use up to 249 letters, digits, dots, dashes and underscores", c.Name)
	}
	return nil
}

func isLegal(name string) bool { return legalName.MatchString(name) && name != "." && name != ".." }

func (c *Config) checkNumbers() error {
	switch {
	case c.CommitInterval < time.Millisecond || c.CommitInterval > maxCommitInterval:
		return setting.CommitInterval.Errorf("the commit interval is %v; it must lie between 1ms and %v", c.CommitInterval, maxCommitInterval)
	case c.MemoryBytes < minMemoryBytes && c.Whole == nil:
		return setting.Memory.Errorf("the memory budget is %s; it must be at least %s", units.FormatSize(c.MemoryBytes), units.FormatSize(minMemoryBytes))
	case c.IsOtherThanDedup() && c.Start.Learn:
		return setting.Learn.Errorf("only the dedup stage can learn ids, and this is the %s stage", c.Kind)
	case c.StandbyDiskBytes < 0, c.StandbyDiskBytes > 0 && !c.Standby:
		return setting.About(errors.New("a limit on the standbys' disk must be above zero, and needs standbys; turn them on, or leave it out"), setting.StandbyDisk, setting.Standby)
	case c.IsOtherThanDedup() && c.StateTopic != "":
		return setting.StateTopic.Errorf("only the dedup stage has a state topic; the %s stage rebuilds what it holds from the input and the output", c.Kind)
	case c.Start.Learn && !c.Start.Latest && c.Start.TimeMs == 0:
		return setting.About(errors.New("there is nothing to learn before the earliest record: start at the latest record, or at a time"), setting.Learn, setting.StartFrom)
	}
	return nil
}

func checkListen(address string) error {
	if _, port, err := net.SplitHostPort(address); address != "" && (err != nil || port == "") {
		return setting.Listen.Errorf("the address to listen on is %q; give HOST:PORT as in localhost:9464, or :9464 for every interface", address)
	}
	return nil
}

func (c *Config) checkRepartition() error {
	switch {
	case !c.Repartition:
		return nil
	case len(c.Partitions) > 0:
		return setting.About(errors.New("a repartitioned pipeline cannot be pinned to partitions, since each of its two stages is shared through a consumer group"),
			setting.Partitions, setting.Repartition)
	case !isLegal(repartition.Topic(&c.Spec)):
		return setting.Pipeline.Errorf("the intermediate topic is named after the pipeline, whose name is too long for that; give it a shorter name")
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

// ChosenOf returns those of the numbers that are in Partitions, or all if that is empty.
func (c *Config) ChosenOf(numbers []int32) []int32 {
	return slices.DeleteFunc(numbers, func(n int32) bool { return len(c.Partitions) > 0 && !slices.Contains(c.Partitions, n) })
}
