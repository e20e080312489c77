package task

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// settingsCounter counts the reads of a topic's settings.
type settingsCounter struct {
	kafka.Cluster
	reads atomic.Int64
}

func (c *settingsCounter) Config(ctx context.Context, topic string) (kafka.Config, error) {
	c.reads.Add(1)
	return c.Cluster.Config(ctx, topic)
}

// besideQuietTask calls script once a task has passed three records, and has been idle since.
func besideQuietTask(t *testing.T, dozes bool, script func(*testing.T, *memlog.Log, *settingsCounter)) {
	synctest.Test(t, func(t *testing.T) {
		log, done := newLog(t, 3), make(chan struct{})
		cluster := &settingsCounter{Cluster: log.Client("p", "in")}
		options := Options{CommitInterval: 100 * time.Millisecond, Until: NoEnd, Rebuilds: semaphore.NewWeighted(1), Dozes: dozes}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer close(done)
			_ = New(newState(cluster, byKey, &memdb.Dir{}), options).Run(ctx) // The output shows a stop.
		}()
		defer func() { cancel(); <-done }()
		time.Sleep(2 * dozeAfter)
		script(t, log, cluster)
	})
}

func TestATaskThatDozesAsksLessAndWakesAtOnce(t *testing.T) {
	reads := map[bool]int64{}
	for _, dozes := range []bool{false, true} {
		besideQuietTask(t, dozes, func(t *testing.T, log *memlog.Log, cluster *settingsCounter) {
			cluster.reads.Store(0)
			time.Sleep(10 * time.Minute)
			reads[dozes] = cluster.reads.Load()
			_, err := log.Append("in", 0, stream.Record{Key: []byte("new")})
			expect.NoError(t, err)
			time.Sleep(100 * time.Millisecond)
			expectOutput(t, log, 4)
		})
	}
	if reads[true] == 0 || reads[true] > reads[false]/(dozeFactor/2) {
		t.Errorf("the settings were read %d times while dozing, and %d times otherwise", reads[true], reads[false])
	}
}

// Compaction could remove that record, while no state topic has its id.
func TestATaskThatWakesKnowsTheSettingsBeforeItPassesARecord(t *testing.T) {
	besideQuietTask(t, true, func(t *testing.T, log *memlog.Log, _ *settingsCounter) {
		expect.NoError(t, log.Configure("out", kafka.Config{"cleanup.policy": "compact"}))
		time.Sleep(settingsEvery)
		_, err := log.Append("in", 0, stream.Record{Key: []byte("new")})
		expect.NoError(t, err)
		time.Sleep(time.Minute)
		expectOutput(t, log, 3)
	})
}
