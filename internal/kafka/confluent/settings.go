package confluent

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka/confluent/batch"
)

// reserved lists the librdkafka settings that users may not change, and why.
var reserved = map[string]string{
	"bootstrap.servers":             "the brokers have a setting of their own",
	"metadata.broker.list":          "the brokers have a setting of their own",
	"group.id":                      "the group has the pipeline's name",
	"transactional.id":              "each partition's id is made from the pipeline's name, and fencing depends on it",
	"isolation.level":               "aborted records must not be read",
	"enable.auto.commit":            "offsets are committed only together with their records",
	"auto.commit.enable":            "offsets are committed only together with their records",
	"enable.auto.offset.store":      "offsets are committed only together with their records",
	"auto.offset.reset":             "a reset would skip or repeat records silently",
	"enable.partition.eof":          "recovery depends on seeing the end of a partition",
	"enable.idempotence":            "transactions need it",
	"acks":                          "transactions need every replica's answer",
	"request.required.acks":         "transactions need every replica's answer",
	"message.timeout.ms":            "a record must not time out before its transaction; set transaction.timeout.ms",
	"delivery.timeout.ms":           "a record must not time out before its transaction; set transaction.timeout.ms",
	"queuing.strategy":              "records must stay in order",
	"delivery.report.only.error":    "the Go client does not support it",
	"allow.auto.create.topics":      "a topic that was deleted must not come back unnoticed",
	"partition.assignment.strategy": "partitions move one at a time, with cooperative-sticky",
	"test.mock.num.brokers":         "the mock cluster has no real transactions",
}

// replacedBy gives our own setting that takes the place of a refused one.
var replacedBy = map[string][]setting.Name{
	"bootstrap.servers":    {setting.Brokers},
	"metadata.broker.list": {setting.Brokers},
	"group.id":             {setting.Pipeline},
	"transactional.id":     {setting.Pipeline},
	"application.id":       {setting.Pipeline},
	"metric.reporters":     {setting.Listen},
	"buffer.memory":        {setting.Memory},
}

// whyFixed says why users may not change a setting, or returns "".
func whyFixed(name string) string {
	if strings.HasPrefix(name, "go.") || name == "default.topic.config" {
		return "the Go client's own options are fixed"
	}
	return reserved[strings.TrimPrefix(strings.TrimPrefix(name, "{topic}."), "topic.")]
}

// CheckSettings refuses settings that would break the promise, and those that
// librdkafka does not know. It contacts no broker.
func CheckSettings(settings map[string]string) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		var fault error
		if reason := whyFixed(name); reason != "" {
			fault = fmt.Errorf("the setting %s cannot be changed: %s", name, reason)
		} else if advice := javaAdvice(name); advice != "" {
			fault = fmt.Errorf("only Java's clients know the setting %s: %s", name, advice)
		}
		faults = append(faults, setting.About(fault, replacedBy[name]...))
	}
	if err := errors.Join(append(faults, checkTokenSource(settings))...); err != nil {
		return err
	}
	config := ckafka.ConfigMap{}
	for name, value := range settings {
		config[name] = value
	}
	config["log_level"] = 0
	delete(config, "debug") // It would go to stderr uncensored.
	newTokenFile(settings).hide(config)
	if protocol := strings.ToLower(settings["security.protocol"]); usesOAuth(settings) && protocol != "" {
		// With SASL on, librdkafka would fetch a token.
		config["security.protocol"] = strings.TrimPrefix(protocol, "sasl_")
	}
	client, err := ckafka.NewAdminClient(&config)
	if err != nil {
		return fmt.Errorf("librdkafka refuses a setting: %s; its CONFIGURATION.md lists them", newCensor(settings).Replace(err.Error()))
	}
	client.Close()
	return nil
}

// config applies the defaults, then the user's settings, then the fixed ones.
func (c *Client) config(defaults, fixed ckafka.ConfigMap) *ckafka.ConfigMap {
	config := ckafka.ConfigMap{
		"client.id":                c.options.Name,
		"socket.keepalive.enable":  true,
		"socket.nagle.disable":     true,
		"reconnect.backoff.max.ms": 1000,
		// Back-to-back transactions wait this long for the last one's markers.
		"retry.backoff.ms": 5,
	}
	maps.Copy(config, defaults)
	for name, value := range c.options.Settings {
		config[name] = value
	}
	c.token.hide(config)
	maps.Copy(config, ckafka.ConfigMap{
		"bootstrap.servers":        c.options.Brokers,
		"allow.auto.create.topics": false,
		"go.logs.channel.enable":   true,
		"go.logs.channel":          c.logs,
	})
	maps.Copy(config, fixed)
	return &config
}

// producerConfig is for any producer. The binding's two channels would
// otherwise take 24 MB.
func (c *Client) producerConfig(defaults, fixed ckafka.ConfigMap) *ckafka.ConfigMap {
	config := c.config(defaults, fixed)
	maps.Copy(*config, ckafka.ConfigMap{
		"go.delivery.reports": false, "go.delivery.report.fields": "none",
		"go.events.channel.size": 16, "go.produce.channel.size": 1,
		// The producer's offset queries must give the high watermark.
		"isolation.level": "read_uncommitted",
	})
	return config
}

// consumerConfig is for any consumer.
func (c *Client) consumerConfig(defaults ckafka.ConfigMap) *ckafka.ConfigMap {
	return c.config(defaults, ckafka.ConfigMap{
		"group.id": c.options.Name, "isolation.level": "read_committed", "auto.offset.reset": "error",
		"enable.auto.commit": false, "enable.auto.offset.store": false, "enable.partition.eof": true,
	})
}

// nonMemberConfig is for a consumer that never joins the group. With the settings
// of a member, the broker would check its commits against the group.
func (c *Client) nonMemberConfig(isolation string, defaults ckafka.ConfigMap) *ckafka.ConfigMap {
	config := c.consumerConfig(defaults)
	(*config)["isolation.level"] = isolation
	for _, name := range []string{"group.instance.id", "group.protocol", "group.remote.assignor", "session.timeout.ms", "max.poll.interval.ms"} {
		delete(*config, name)
	}
	return config
}

// maxAheadBytes is as much as one partition has use for.
const maxAheadBytes = 48 << 20

func queueKbytes(bytes int64) int64 { return max(min(bytes, maxAheadBytes)/4>>10, 64) }

// fetchDefaults keeps what is fetched ahead for one partition near bytes.
func fetchDefaults(bytes int64, wait time.Duration) ckafka.ConfigMap {
	bytes = min(bytes, maxAheadBytes)
	return ckafka.ConfigMap{
		// librdkafka spends about 500 bytes on each queued record, and one more
		// fetch, which unpackBytes bounds, lands on a full queue.
		"queued.min.messages":        int(min(max(bytes/2/500, 100), 25_000)),
		"queued.max.messages.kbytes": int(queueKbytes(bytes)),
		"max.partition.fetch.bytes":  int(fetchBytes(bytes)),
		// A task empties a small queue in a few milliseconds, and would spend
		// its turn waiting for the next fetch.
		"fetch.queue.backoff.ms": 1,
		// A broker has one fetch open for all partitions, so a busy one that
		// was left out of it waits this long for the idle ones.
		"fetch.wait.max.ms":      int(wait.Milliseconds()),
		"fetch.error.backoff.ms": 100,
		"check.crcs":             true,
	}
}

// The fetcher's fetches wait on the broker for busyWait, or for idleWait while nothing
// comes. A new reader, or any request on the same connection, can wait that long too.
const busyWait, idleWait = 15 * time.Millisecond, 250 * time.Millisecond

// fetcherConfig is for the consumer that reads all partitions, with bytes for each.
func (c *Client) fetcherConfig(bytes int64) *ckafka.ConfigMap {
	// Left alone, librdkafka limits a whole response to the size of one queue, or to
	// message.max.bytes if that is more. With many partitions, each round trip would
	// bring only a megabyte. It refuses a limit that it has no room to receive.
	const responseBytes, framingBytes = 4 << 20, 512
	defaults := fetchDefaults(bytes, busyWait)
	own := max(c.number("queued.max.messages.kbytes", queueKbytes(bytes))<<10, c.number("message.max.bytes", 0))
	if own < responseBytes && c.number("receive.message.max.bytes", math.MaxInt32) >= responseBytes+framingBytes {
		defaults["fetch.max.bytes"] = responseBytes
	}
	return c.nonMemberConfig("read_committed", defaults)
}

// pace is for a fetcher that has bytes for each partition. A wait that the user
// has set is that of every fetch.
func (c *Client) pace(bytes int64) batch.Pace {
	const name = "fetch.wait.max.ms"
	size := c.number("max.partition.fetch.bytes", c.number("fetch.message.max.bytes", fetchBytes(bytes)))
	return batch.Pace{
		ShortWait: time.Duration(c.number(name, busyWait.Milliseconds())) * time.Millisecond,
		LongWait:  time.Duration(c.number(name, idleWait.Milliseconds())) * time.Millisecond,
		// This gives 2 ms for 4 partitions, 7 for 48 and 23 for 512.
		Gap: time.Millisecond,
		// Some brokers send only whole batches, so a full fetch can be well short of its size.
		BacklogBytes: max(min(size, c.number("fetch.max.bytes", size))/2, 1),
	}
}

// fetchBytes is the compressed size of a fetch for a partition that has bytes.
func fetchBytes(bytes int64) int64 { return min(max(bytes/20, 16<<10), 1<<20) }

// unpackBytes is the memory that such a fetch may take once it is unpacked.
// Ordinary records grow less than fifteenfold, so no part of their fetches is
// fetched twice. It grows if the user sets a larger fetch size.
func (c *Client) unpackBytes(bytes int64) int64 {
	fetched := max(fetchBytes(bytes), c.number("max.partition.fetch.bytes", 0), c.number("fetch.message.max.bytes", 0))
	return max(min(bytes/4*3, 128<<20), 15*fetched)
}

// number returns the user's value of a setting, or else fallback.
func (c *Client) number(name string, fallback int64) int64 {
	if value, err := strconv.ParseInt(c.options.Settings[name], 0, 64); err == nil {
		return value
	}
	return fallback
}

// LibraryVersion is that of the librdkafka in this program.
func LibraryVersion() string {
	_, version := ckafka.LibraryVersion()
	return version
}

// TransactionTimeout is the one in force, which a setting may have changed.
func (c *Client) TransactionTimeout() time.Duration {
	if ms, err := strconv.Atoi(c.options.Settings["transaction.timeout.ms"]); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	return c.options.TransactionTimeout
}
