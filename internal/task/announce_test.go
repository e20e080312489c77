package task

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// farther takes longer than a commit interval to accept records.
type farther struct {
	kafka.Cluster
	log *memlog.Log
}

func (f farther) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	producer, err := f.Cluster.Fence(ctx, partition)
	for range 3 {
		producer = distantProducer{producer, f.log}
	}
	return producer, err
}

func TestTheWaitForAnAnnouncementDoesNotEndTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 20 * readRecords
		log := newLog(t, count)
		log.CreateTopic("state", 1, nil)
		expect.NoError(t, log.Configure("out", kafka.Config{"cleanup.policy": "compact"}))
		state := newState(farther{log.Client("p", "in"), log}, byKey, &memdb.Dir{})
		state.Spec.StateTopic = "state"
		expect.NoError(t, runUntil(t, state, count, time.Minute))
		expectOutput(t, log, count)
		bounds, err := log.Bounds("out", 0)
		if expect.NoError(t, err); bounds.End-count > 5 {
			t.Errorf("a backlog of 20 reads took %d transactions", bounds.End-count)
		}
	})
}
