package task

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/stream"
)

const (
	// headerBytes is more than a provenance header and a batch's framing take.
	headerBytes = 512
	// maxHeaders is the most that librdkafka reads, and so that a rebuild could.
	maxHeaders = 100_000
)

// limits is what a destination will take. A refusal aborts the transaction and
// costs a recovery, so a record that is sure to be refused is not sent.
type limits struct {
	topic  string
	config kafka.Config
	rules
	// refusedBytes is the least size at which a record has been refused, as
	// foresee measures it, or 0. It covers the sizes that are too close to call.
	refusedBytes int64
	// clocksAgree says that the broker has refused a timestamp that it should by
	// this machine's clock. Until then, that clock may be what is wrong.
	clocksAgree bool
}

// rules are the settings by which a topic refuses records.
type rules struct {
	bytes, aheadMs, behindMs int64
	needsKey                 bool
	compression              string
}

// set takes the topic's settings. What was learned under others is forgotten.
func (l *limits) set(topic string, config kafka.Config) {
	now := rules{config.MaxMessageBytes(), math.MaxInt64, math.MaxInt64, config.Compacted(), config["compression.type"]}
	if config["message.timestamp.type"] != "LogAppendTime" {
		now.aheadMs = config.Int("message.timestamp.after.max.ms", now.aheadMs)
		now.behindMs = config.Int("message.timestamp.before.max.ms", now.behindMs)
	}
	if now != l.rules {
		*l = limits{topic: topic, config: config, rules: now}
	}
}

func (l *limits) outOfTime(record *stream.Record, wallMs int64) bool {
	return record.TimestampMs >= 0 && (record.TimestampMs-wallMs > l.aheadMs || wallMs-record.TimestampMs > l.behindMs)
}

// mayRefuse reports whether the topic may refuse a record. Only sending it tells, since
// compression and the broker's own clock count too.
func (l *limits) mayRefuse(record *stream.Record, wallMs int64) bool {
	return kafka.RawBytes(record) > l.bytes || l.outOfTime(record, wallMs)
}

// foresee returns the refusal that a record is sure to meet once it has its
// provenance header, or nil.
func (l *limits) foresee(producer kafka.Producer, record *stream.Record, wallMs int64) error {
	trustsClock := l.clocksAgree //rule:broker-clock-first
	switch {
	case l.needsKey && record.Key == nil, len(record.Headers) >= maxHeaders:
		return kafka.ErrInvalid
	case trustsClock && l.outOfTime(record, wallMs):
		return kafka.ErrTimestamp
	case kafka.RawBytes(record)+headerBytes <= l.bytes:
		return nil
	}
	if about, least := producer.PackedBytes(record, l.config); least > l.bytes || l.refusedBytes > 0 && about >= l.refusedBytes {
		return kafka.ErrTooLarge
	}
	return nil
}

// learn takes a record that was sent and refused. It learns only from what the
// settings explain, since they may have been others for a moment.
func (l *limits) learn(producer kafka.Producer, record stream.Record, refusal error, wallMs int64) {
	switch {
	case errors.Is(refusal, kafka.ErrTimestamp):
		l.clocksAgree = l.clocksAgree || l.outOfTime(&record, wallMs)
	case errors.Is(refusal, kafka.ErrTooLarge) && kafka.RawBytes(&record) > l.bytes:
		record.Headers = record.Headers[:len(record.Headers)-1]
		if about, _ := producer.PackedBytes(&record, l.config); about+headerBytes > l.bytes/10*9 {
			l.refusedBytes = min(about, cmp.Or(l.refusedBytes, about)) //rule:learn-size
		}
	}
}

func (l *limits) explain(record *stream.Record, err error) string {
	switch {
	case errors.Is(err, kafka.ErrTooLarge):
		return fmt.Sprintf("with its headers it is larger than max.message.bytes (%d) of topic %s", l.bytes, l.topic)
	case errors.Is(err, kafka.ErrTimestamp):
		return fmt.Sprintf("its timestamp (%d) is outside message.timestamp.after.max.ms (%d) or message.timestamp.before.max.ms (%d) of topic %s",
			record.TimestampMs, l.aheadMs, l.behindMs, l.topic)
	case len(record.Headers) >= maxHeaders:
		return fmt.Sprintf("in topic %s it would have more than %d headers, which is the most that librdkafka reads", l.topic, maxHeaders)
	}
	return fmt.Sprintf("topic %s calls it invalid; a cleanup.policy of compact, for one, needs a key (%v)", l.topic, err)
}
