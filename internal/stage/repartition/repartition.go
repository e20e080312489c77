// Package repartition brings equal ids together, for an input that is not
// partitioned by the id. A router copies the input to an intermediate topic,
// each record to the partition that its id picks, and the real stage runs on
// that topic behind a receiver.
//
// The router keeps no state and cannot see what a late commit has published, so
// it may repeat records. It routes deterministically and stamps each record with
// its source; the receiver skips whatever does not advance its source's offset.
//
// Several inputs merge by having a router each, which all write to one intermediate topic.
package repartition

import (
	"errors"
	"fmt"
	"strconv"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

// MaxSources is the most partitions that the input may have: the highest offset
// of each must fit in a commit's metadata.
const MaxSources = 192

// MaxFeeds is the most inputs that may be merged. Their partitions count towards MaxSources together.
const MaxFeeds = 64

// Name is that of the router's pipeline.
func Name(pipelineName string) string { return pipelineName + "-repartition" }

// Topic is the name of the intermediate topic. Inputs that merge share one.
func Topic(spec *stage.Spec) string { return spec.WithFeed(Name(spec.Name)) }

// Check says why a pipeline cannot be repartitioned, or returns nil.
func Check(spec *stage.Spec) error {
	switch {
	case spec.IDs == nil:
		return setting.Repartition.Errorf("only the dedup and debounce stages can be repartitioned")
	case spec.Changelog:
		return setting.About(errors.New("a changelog cannot be repartitioned, since that would put a key's changes out of order. "+
			"It is partitioned by its key already, so turn repartitioning off"), setting.Repartition, setting.Changelog, setting.Preset)
	case spec.Start.Latest || spec.Start.Relative || spec.Start.Learn:
		// "Latest" or "12h" would mean a later record if the router ever lost its position.
		return setting.About(errors.New("a repartitioned pipeline starts at the earliest record or at a fixed time such as 2026-03-01T09:00:00Z, and cannot learn ids"),
			setting.Repartition, setting.StartFrom, setting.Learn)
	}
	return nil
}

// Router returns the first stage of spec, for an intermediate topic of so many
// partitions.
func Router(spec stage.Spec, partitions int32) stage.Spec {
	fresh := router{ids: spec.IDs, partitions: partitions}
	if spec.Merges {
		fresh.input = spec.Feed //rule:stamp-names-input
	}
	return stage.Spec{
		Name: Name(spec.Name), Input: spec.Input, Output: Topic(&spec), Feed: spec.Feed, Merges: spec.Merges, Start: spec.Start,
		Definition: stage.Definition{
			Kind: "repartition", Rule: fmt.Sprintf("route to %d by %s", partitions, spec.IDs.String()), WindowMs: mark.Forever, Routes: true, RouteCount: partitions,
			New: func(*store.Store) (stage.Stage, error) { return new(fresh), nil },
		},
	}
}

// Receiver returns the second stage of spec.
func Receiver(spec stage.Spec) stage.Spec {
	inner := spec
	spec.Input, spec.Start, spec.Rule = Topic(&inner), stage.Start{}, "repartitioned "+spec.Rule
	if spec.Merges {
		spec.Feed, spec.Merges = "", false // It has one input, whatever comes before.
	}
	if spec.Holds() {
		holdBehind(&spec, &inner)
		return spec
	}
	spec.New = func(ids *store.Store) (stage.Stage, error) {
		next, err := inner.New(ids)
		return &receiver{Stage: next, whole: &inner, stamp: stamp{router: Name(inner.Name)}}, err
	}
	spec.Restore = func(resume mark.Mark, topics stage.Topics) (state mark.StageState, err error) {
		if err = checkName(&inner, topics); err == nil {
			resume.Seen, err = restoreSeen(&inner, &resume, topics) //rule:restore-seen
		}
		return resume.StageState, err
	}
	return spec
}

// TopicConfig is the intermediate topic's settings. It is trimmed by position,
// so retention is off. The window runs on its append time: on record time, a
// source that is ahead would expire the ids of one that is behind.
func TopicConfig() map[string]string {
	return map[string]string{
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
func Trimmable(m *mark.Mark) int64 {
	seen, err := parseSeen(m.Seen)
	if err != nil || m.Reset {
		return 0
	}
	return min(seen.emitted, seen.upTo.Input, m.Input) //rule:trim-below-emitted
}
