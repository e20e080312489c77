package worker

import (
	"sync/atomic"
	"testing"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestAReaderNoticesTimestampsInAnotherUnit(t *testing.T) {
	const ms = 1_700_000_000_000
	for timestamp, wrong := range map[int64]bool{ms: false, stream.NoTimestamp: false, 5: false, ms / 1000: true, ms * 1000: true, ms * 1_000_000: true} {
		log := memlog.New(nil)
		log.CreateTopic("in", 1, nil)
		_, err := log.Append("in", 0, stream.Record{TimestampMs: timestamp})
		expect.NoError(t, err)
		var found atomic.Pointer[check.WrongTime]
		reader, err := watchedCluster{log.Client("p", "in"), &found}.Follow(0, 0)
		expect.NoError(t, err)
		batch, err := reader.Read(10, 0)
		expect.NoError(t, err)
		if got := found.Load(); len(batch.Records) != 1 || (got != nil) != wrong {
			t.Errorf("%d gives %v from %v", timestamp, got, batch)
		}
	}
}
