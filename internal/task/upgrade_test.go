package task

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var byDebezium = dedup.New(dedup.Debezium(), dedup.Options{})

// noteless indexes the output as the first release does, which reads no doubts.
type noteless struct{ stage.Stage }

func (s noteless) Remember(record *stream.Record, header *offsets.Provenance) error {
	header.Note = nil
	return s.Stage.Remember(record, header)
}

// catchUpAsReleased leaves the store that the first release would.
func catchUpAsReleased(t *testing.T, log *memlog.Log, disk *memdb.Dir) {
	t.Helper()
	state := newState(log.Client("p", "in"), byDebezium, disk)
	newStage := state.Spec.New
	state.Spec.New = func(s *store.Store) (stage.Stage, error) {
		inner, err := newStage(s)
		return noteless{inner}, err
	}
	plan, err := state.Plan(t.Context())
	expect.NoError(t, err)
	plan.Resume.Sent = nil
	_, err = state.Replay(t.Context(), plan, nil)
	expect.NoError(t, errors.Join(err, state.Close()))
}

func TestADoubtOutlivesATurnOfTheFirstRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, disk := newLog(t, 0), &memdb.Dir{}
		send := func(op string, lsn int, state string, sentMs int) {
			value := fmt.Appendf(nil, `{"op":%q,"after":{"state":%q},"source":{"connector":"postgresql","lsn":%d},"ts_ms":%d}`, op, state, lsn, sentMs)
			_, err := log.Append("in", 0, stream.Record{Key: []byte("row"), Value: value, TimestampMs: time.Now().UnixMilli()})
			expect.NoError(t, err)
		}
		send("c", 1, "new", 0)
		send("u", 2, "paid", 0)
		// The replay differs, so it passes and sets the row back.
		send("c", 1, "default", 1)
		expect.NoError(t, runUntil(t, newState(log.Client("p", "in"), byDebezium, &memdb.Dir{}), 3, time.Minute))
		expectOutput(t, log, 3)

		catchUpAsReleased(t, log, disk)
		send("u", 2, "paid", 1)
		expect.NoError(t, runUntil(t, newState(log.Client("p", "in"), byDebezium, disk), 4, time.Minute))
		expectOutput(t, log, 4)
	})
}
