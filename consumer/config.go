package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Config says what to read and who keeps the offsets. It needs Brokers, Group,
// and one of Topics, Partitions and Offsets.
type Config struct {
	// Brokers is a list of HOST:PORT, separated by commas.
	Brokers string
	// Group is the consumer group. It also names the markers of idempotent
	// handlers, so it is needed even where nothing is committed.
	Group string

	// Topics are shared with the other consumers of the Group.
	Topics []string
	// Partitions are read by this consumer, whatever others do.
	Partitions []TopicPartition
	// Offsets are read like Partitions, from these offsets, and nothing is
	// committed to Kafka.
	Offsets Offsets

	// OnAssign, if set, keeps the offsets out of Kafka: it is asked where
	// newly assigned partitions start, and nothing is committed. An error ends
	// the run.
	OnAssign func(ctx context.Context, partitions []TopicPartition) (Offsets, error)
	// OnRevoke is told of partitions that have gone, also at the end of a run.
	// Everything below the offsets was confirmed; an offset is negative if the
	// position was not yet known. With lost, another consumer may be reading
	// them already.
	OnRevoke func(confirmed Offsets, lost bool)
	// StartAtEnd makes a partition with no offset, in Kafka or from OnAssign,
	// start at its end. By default it starts at its earliest record.
	StartAtEnd bool

	// DrainTimeout is how long work in flight may take to finish before a
	// partition is handed over or the run ends; by default 30 s. In a group
	// it is at most half of max.poll.interval.ms, which is 5 minutes by default.
	DrainTimeout time.Duration
	// HeldRecords bounds the records of one partition from its oldest
	// unconfirmed one onwards; by default 10,000.
	HeldRecords int
	// HeldBytes bounds the unconfirmed records of all partitions, in equal
	// shares that one record may overstep; by default 64 MiB.
	HeldBytes int

	// MinBytes is how much a broker gathers before it answers a fetch, and
	// MaxWait how long it may take over that; by default 1 and 100 ms.
	MinBytes int
	MaxWait  time.Duration
	// PartitionBytes is the most to fetch from one partition at once; by
	// default 1 MiB. A larger record still arrives.
	PartitionBytes int

	// Kafka holds librdkafka settings, such as those of TLS and SASL. Those
	// that would commit unconfirmed records are refused.
	Kafka map[string]string
	// Log is slog.Default by default.
	Log *slog.Logger
}

// resolved checks the Config, fills in its defaults and turns Offsets into
// Partitions with an OnAssign.
func (c Config) resolved() (Config, error) {
	if err := errors.Join(
		c.checkSource(), checkSettings(c.Kafka), c.resolveDrainTimeout(),
		orDefault(&c.HeldRecords, 10_000, "Config.HeldRecords"),
		orDefault(&c.HeldBytes, 64<<20, "Config.HeldBytes"),
		orDefault(&c.MinBytes, 1, "Config.MinBytes"),
		orDefault(&c.MaxWait, 100*time.Millisecond, "Config.MaxWait"),
		orDefault(&c.PartitionBytes, 1<<20, "Config.PartitionBytes"),
	); err != nil {
		return c, err
	}
	c.Log = cmp.Or(c.Log, slog.Default()).With("group", c.Group)
	if offsets := maps.Clone(c.Offsets); len(offsets) > 0 {
		c.Partitions = slices.Collect(maps.Keys(offsets))
		c.OnAssign = func(context.Context, []TopicPartition) (Offsets, error) { return offsets, nil }
	}
	return c, c.checkNames()
}

// resolveDrainTimeout keeps a drain shorter than max.poll.interval.ms. Nothing polls
// during a drain, and librdkafka would leave the group without saying so.
func (c *Config) resolveDrainTimeout() error {
	pollLimit := 5 * time.Minute
	if ms, err := strconv.Atoi(strings.TrimSpace(c.Kafka["max.poll.interval.ms"])); err == nil {
		pollLimit = time.Duration(ms) * time.Millisecond
	}
	if len(c.Topics) > 0 && c.DrainTimeout > pollLimit/2 {
		return fmt.Errorf("Config.DrainTimeout is %v, but the group waits only %v: set max.poll.interval.ms in Config.Kafka to %d or more",
			c.DrainTimeout, pollLimit, 2*c.DrainTimeout.Milliseconds())
	}
	return orDefault(&c.DrainTimeout, min(30*time.Second, pollLimit/2), "Config.DrainTimeout")
}

func (c Config) checkSource() error {
	switch {
	case strings.TrimSpace(c.Brokers) == "":
		return errors.New("Config.Brokers is empty: give HOST:PORT, as in localhost:9092")
	case strings.TrimSpace(c.Group) == "":
		return errors.New("Config.Group is empty: give the name that all copies of this service share")
	case min(len(c.Topics), 1)+min(len(c.Partitions), 1)+min(len(c.Offsets), 1) != 1:
		return errors.New("set exactly one of Config.Topics, Config.Partitions and Config.Offsets")
	case len(c.Offsets) > 0 && c.OnAssign != nil:
		return errors.New("Config.Offsets and Config.OnAssign both say where to start: keep one")
	}
	return nil
}

func (c Config) checkNames() error {
	var problems []error
	for _, topic := range c.Topics {
		problems = append(problems, checkTopic(topic))
	}
	seen := map[TopicPartition]bool{}
	for _, id := range c.Partitions {
		if id.Partition < 0 || seen[id] {
			return fmt.Errorf("partition %s is negative or given twice", id.name())
		}
		seen[id] = true
		problems = append(problems, checkTopic(id.Topic))
	}
	return errors.Join(problems...)
}

func checkTopic(name string) error {
	const legal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > 249 || strings.Trim(name, legal) != "" {
		return fmt.Errorf("%q is not a topic: a name has 1 to 249 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// orDefault replaces zero with fallback, and refuses a negative value.
func orDefault[T int | time.Duration](value *T, fallback T, name string) error {
	if *value < 0 {
		return fmt.Errorf("%s is %v: give a positive value, or zero for %v", name, *value, fallback)
	}
	*value = cmp.Or(*value, fallback)
	return nil
}
