package repartition

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

func TestAStartThatMovesIsRefused(t *testing.T) {
	for start, allowed := range map[stage.Start]bool{{}: true, {TimeMs: 5}: true, {TimeMs: 5, Relative: true}: false, {Latest: true}: false} {
		if err := Check(&stage.Spec{Start: start, Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{}))}); (err == nil) != allowed {
			t.Errorf("%+v gives %v", start, err)
		}
	}
}

func TestAChangelogIsRefused(t *testing.T) {
	for _, st := range []stream.Stage{dedup.New(dedup.Fields("key"), dedup.Options{Changelog: true}), dedup.New(dedup.Debezium(), dedup.Options{})} {
		if err := Check(&stage.Spec{Definition: stage.Unseal(st)}); err == nil || !strings.Contains(err.Error(), "turn repartitioning off") {
			t.Errorf("got %v", err)
		}
	}
}
