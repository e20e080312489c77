// Package repartition brings equal ids together, for an input that is not
// partitioned by the id. A router copies the input to an intermediate topic,
// each record to the partition that its id picks, and the real stage runs on
// that topic behind a receiver.
//
// The router keeps no state and cannot see what a late commit has published, so
// it may repeat records. It routes deterministically and stamps each record with
// its source; the receiver skips whatever does not advance its source's offset.
package repartition

import (
	"errors"
	"fmt"
	"strconv"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// MaxSources is the most partitions that the input may have: the highest offset
// of each must fit in a commit's metadata.
const MaxSources = 192

// Name is that of the intermediate topic, and of the router's pipeline.
func Name(pipelineName string) string { return pipelineName + "-repartition" }

// Check says why a pipeline cannot be repartitioned, or returns nil.
func Check(spec *stage.Spec) error {
	switch {
	case spec.IDs == nil:
		return errors.New("--repartition is for `dedup run` only")
	case spec.Changelog:
		return errors.New("--repartition cannot be used with --changelog or --preset debezium: it would put a key's changes out of order. " +
			"A changelog is partitioned by its key already, so drop --repartition")
	case spec.Start.Latest || spec.Start.Relative || spec.Start.Learn:
		// "Latest" or "12h" would mean a later record if the router ever lost its position.
		return errors.New("with --repartition, --start-from is earliest or a fixed time such as 2026-03-01T09:00:00Z, and --learn is not available")
	}
	return nil
}

// Router returns the first stage of spec, for an intermediate topic of so many
// partitions. It must run on the cluster that Scatter returns.
func Router(spec stage.Spec, partitions int32) stage.Spec {
	return stage.Spec{
		Name: Name(spec.Name), Input: spec.Input, Output: Name(spec.Name), Start: spec.Start,
		Definition: stage.Definition{
			Kind: "repartition", Rule: fmt.Sprintf("route to %d by %s", partitions, spec.Rule), WindowMs: mark.Forever, Restore: resend,
			New: func(*store.Store) stage.Stage { return &router{ids: spec.IDs, partitions: partitions} },
		},
	}
}

// Reword corrects what a router's concessions say that they give up.
func Reword(concessions []mark.Loss) {
	for i := range concessions {
		if concessions[i].Cause == offsets.RuleChanged {
			concessions[i].GivesUp = "ids go to other partitions from now on, so each may pass once more"
		}
	}
}

// Receiver returns the second stage of spec.
func Receiver(spec stage.Spec) stage.Spec {
	inner := spec
	spec.Input, spec.Start, spec.Rule = Name(spec.Name), stage.Start{}, "repartitioned "+spec.Rule
	spec.New = func(ids *store.Store) stage.Stage {
		return &receiver{Stage: inner.New(ids), source: inner.Input, stamp: stamp{router: Name(inner.Name)}}
	}
	spec.Restore = func(mark *mark.Mark, topics stage.Topics) error {
		if err := checkName(&inner, mark.Partitions, topics); err != nil {
			return err
		}
		return survey(&spec, mark, topics)
	}
	return spec
}

// TopicConfig is the intermediate topic's settings. It is trimmed by position,
// so retention is off. The window runs on its append time: on record time, a
// source that is ahead would expire the ids of one that is behind.
func TopicConfig() kafka.Config {
	return kafka.Config{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
		"message.timestamp.type": "LogAppendTime",
		// Small segments let trimming free the disk.
		"segment.bytes": strconv.Itoa(128 << 20),
		// Only the second stage can dead-letter, so this topic refuses nothing.
		"max.message.bytes": "100000000",
	}
}

// Trimmable returns the offset of the intermediate topic below which the second
// stage needs nothing. That is not its position: without its mark, it would
// resume after the last record that it emitted.
func Trimmable(mark *mark.Mark) int64 {
	seen, err := parseSeen(mark.Seen)
	if err != nil || mark.Reset {
		return 0
	}
	return min(seen.emitted, seen.upTo.Input, mark.Input)
}
