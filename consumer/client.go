package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const onlyConfirmed = "only confirmed records are committed"

// reserved lists the librdkafka settings that users may not change, and why.
var reserved = map[string]string{
	"bootstrap.servers":        "use Config.Brokers",
	"metadata.broker.list":     "use Config.Brokers",
	"group.id":                 "use Config.Group",
	"enable.auto.commit":       onlyConfirmed,
	"auto.commit.enable":       onlyConfirmed,
	"enable.auto.offset.store": onlyConfirmed,
	"enable.partition.eof":     "it moves commits past transaction markers",
	"default.topic.config":     "give each setting by its own name",
}

func checkSettings(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		bare := strings.TrimPrefix(strings.TrimPrefix(name, "{topic}."), "topic.")
		reason, value := reserved[bare], strings.ToLower(settings[name])
		if strings.HasPrefix(name, "go.") {
			reason = "the Go client's own options are fixed"
		}
		if bare == "auto.offset.reset" && value != "earliest" && value != "error" {
			reason = `only "earliest" and "error" skip nothing; for a new group, use Config.StartAtEnd`
		}
		if reason != "" {
			return fmt.Errorf("Config.Kafka cannot set %s: %s", name, reason)
		}
	}
	return nil
}

// settings applies the defaults, then the user's settings, then the fixed ones.
func (c Config) settings(defaults, fixed kafka.ConfigMap) *kafka.ConfigMap {
	settings := kafka.ConfigMap{"client.id": c.Group, "socket.keepalive.enable": true, "reconnect.backoff.max.ms": 1000}
	maps.Copy(settings, defaults)
	for name, value := range c.Kafka {
		settings[name] = value
	}
	maps.Copy(settings, fixed)
	maps.Copy(settings, kafka.ConfigMap{"bootstrap.servers": c.Brokers, "go.logs.channel.enable": true})
	return &settings
}

func newClient(c Config) (*kafka.Consumer, error) {
	defaults := kafka.ConfigMap{
		"isolation.level": "read_committed", "auto.offset.reset": "earliest", "check.crcs": true,
		"fetch.min.bytes": c.MinBytes, "fetch.wait.max.ms": int(c.MaxWait.Milliseconds()), "max.partition.fetch.bytes": c.PartitionBytes,
		// What is fetched ahead is thrown away when a partition is paused.
		"queued.min.messages": 20_000, "queued.max.messages.kbytes": max(16<<10, c.PartitionBytes>>10), "fetch.queue.backoff.ms": 10,
	}
	if !strings.EqualFold(c.Kafka["group.protocol"], "consumer") {
		defaults["group.protocol"], defaults["partition.assignment.strategy"] = "classic", "cooperative-sticky"
	}
	client, err := kafka.NewConsumer(c.settings(defaults, kafka.ConfigMap{
		"group.id": c.Group, "enable.auto.commit": false, "enable.auto.offset.store": false, "enable.partition.eof": true,
	}))
	if err != nil {
		return nil, fmt.Errorf("librdkafka refuses a setting: %w; its CONFIGURATION.md lists them", err)
	}
	go forwardLogs(client.Logs(), c.Log)
	return client, nil
}

// forwardLogs ends when the client is closed.
func forwardLogs(events <-chan kafka.LogEvent, log *slog.Logger) {
	const syslogWarning = 4
	for event := range events {
		level := slog.LevelDebug
		// Failed connections also arrive as errors, and the dead letters'
		// producer warns of every setting that is meant for the consumer.
		if event.Level <= syslogWarning && event.Tag != "FAIL" && event.Tag != "CONFWARN" {
			level = slog.LevelWarn
		}
		log.Log(context.Background(), level, event.Message, "librdkafka", event.Tag)
	}
}

func hasCode(err error, codes ...kafka.ErrorCode) bool {
	failure, ok := errors.AsType[kafka.Error](err)
	return ok && slices.Contains(codes, failure.Code())
}

// isFatal says that waiting will not help. After a batch that it cannot
// decode, librdkafka would go on with the next, so that is fatal too.
func isFatal(err error) bool {
	failure, _ := errors.AsType[kafka.Error](err)
	return failure.IsFatal() || hasCode(err,
		kafka.ErrFatal, kafka.ErrFencedInstanceID, kafka.ErrAutoOffsetReset,
		kafka.ErrTopicAuthorizationFailed, kafka.ErrGroupAuthorizationFailed, kafka.ErrSaslAuthenticationFailed,
		kafka.ErrInvalidGroupID, kafka.ErrInvalidSessionTimeout, kafka.ErrInconsistentGroupProtocol,
		kafka.ErrBadMsg, kafka.ErrBadCompression, kafka.ErrNotImplemented,
	) || isLoginRefused(err)
}

// isLoginRefused tells a broker's refusal from a connection that broke during
// the login, which has the same code.
func isLoginRefused(err error) bool {
	return hasCode(err, kafka.ErrAuthentication) && strings.Contains(err.Error(), "Authentication failed")
}
