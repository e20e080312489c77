package task

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var byKey = dedup.New(dedup.Fields("key"), dedup.Options{})

// hang commits a log's input, with the markers of some topics skipped, and leaves
// the marks as the first release would have written them.
func hang(t *testing.T, log *memlog.Log, disk *memdb.Dir, skipped map[string]bool) {
	t.Helper()
	state := newState(log.Client("p", "in"), byKey, disk)
	task := Manual{Task: New(state, Options{Until: NoEnd})}
	expect.NoError(t, task.Advance(t.Context()))
	log.SkipMarkers(func(_, topic string) bool { return skipped[topic] })
	a := task.attempt
	expect.NoError(t, errors.Join(a.flush(t.Context()), a.layout.noteEnds(t.Context())))
	a.mark.Sent, a.mark.Own, a.mark.Tallies = nil, nil, nil
	expect.NoError(t, errors.Join(a.producer.SendOffset(t.Context(), a.mark.Commit()), a.producer.Commit(t.Context())))
	expect.NoError(t, errors.Join(state.Apply(a.mark), state.Close()))
	log.SkipMarkers(nil)
}

func TestWhatHungUnderTheFirstReleaseIsRepaired(t *testing.T) {
	const count = 5000 // More than one look back takes in.
	for _, skipped := range []map[string]bool{{"out": true}, {memlog.OffsetsTopic: true}, {"out": true, memlog.OffsetsTopic: true}} {
		for _, byHand := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				log, disk := newLog(t, count), &memdb.Dir{}
				hang(t, log, disk, skipped)
				for topic := range skipped {
					if byHand && !log.AbortHanging("p-0", topic) {
						t.Fatalf("nothing hangs in %s", topic)
					}
				}
				_, err := log.Append("in", 0, stream.Record{Key: []byte("7")}, stream.Record{Key: []byte("new")})
				expect.NoError(t, err)
				expect.NoError(t, runUntil(t, newState(log.Client("p", "in"), byKey, disk), count+2, time.Minute))
				expectOutput(t, log, count+1)
			})
		}
	}
}

// denying says once, at a chosen question, that the output does not exist.
type denying struct {
	kafka.Cluster
	questionsLeft int
}

func (d *denying) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	if name == "out" {
		if d.questionsLeft--; d.questionsLeft == 0 {
			return kafka.Topic{}, kafka.ErrNoTopic
		}
	}
	return d.Cluster.Topic(ctx, name)
}

func TestATopicThatIsDeniedForAMomentIsRepaired(t *testing.T) {
	for question := 1; question <= 8; question++ {
		for _, byHand := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				log, disk := newLog(t, 3), &memdb.Dir{}
				hang(t, log, disk, map[string]bool{"out": true})
				if byHand {
					log.AbortHanging("p-0", "out")
				}
				expect.NoError(t, runUntil(t, newState(&denying{log.Client("p", "in"), question}, byKey, disk), 3, time.Minute))
				expectOutput(t, log, 3)
			})
		}
	}
}

func TestRecordsThatCannotBeWrittenAgainStopThePartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, disk := newLog(t, 3), &memdb.Dir{}
		hang(t, log, disk, map[string]bool{"out": true})
		expect.NoError(t, log.Configure("out", kafka.Config{"max.message.bytes": "10"}))
		err := runUntil(t, newState(log.Client("p", "in"), byKey, disk), 3, time.Minute)
		if stop, stops := errors.AsType[*offsets.Stop](err); !stops || stop.Cause != offsets.RecordRefused {
			t.Fatalf("got %v", err)
		}
		expect.NoError(t, log.Configure("out", kafka.Config{"max.message.bytes": "2000"}))
		expect.NoError(t, runUntil(t, newState(log.Client("p", "in"), byKey, disk), 3, time.Minute))
		expectOutput(t, log, 3)
	})
}

func TestAnotherProducersOpenTransactionDisturbsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLog(t, 1)
		state := newState(log.Client("p", "in"), byKey, &memdb.Dir{})
		done := make(chan error)
		go func() { done <- runUntil(t, state, 30, time.Hour) }()
		time.Sleep(time.Second)
		other, err := log.Client("other", "in").Fence(t.Context(), 0)
		expect.NoError(t, errors.Join(err, other.Send(t.Context(), "out", make([]stream.Record, 1)), other.Flush(t.Context())))
		for range 29 {
			_, err := log.Append("in", 0, stream.Record{})
			expect.NoError(t, err)
			time.Sleep(time.Second)
		}
		expect.NoError(t, <-done)
		other.Close()
		expectOutput(t, log, 30)
		if mark, err := mark.Parse(log.Offset("p", "in", 0).Metadata); err != nil || mark.Owner[len(mark.Owner)-2:] != "/1" {
			t.Errorf("the task has recovered: %v, %v", mark, err)
		}
	})
}

// overtaken has a rival come and go when the output's offsets are first asked for.
type overtaken struct {
	kafka.Cluster
	rival func()
}

func (o *overtaken) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	if rival := o.rival; rival != nil && topic == "out" {
		o.rival = nil
		rival()
	}
	return o.Cluster.Bounds(ctx, topic, partition)
}

func TestWhatARivalLeavesHangingDuringARecoveryIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLog(t, 3)
		client := &overtaken{log.Client("p", "in"), func() { hang(t, log, &memdb.Dir{}, map[string]bool{"out": true}) }}
		expect.NoError(t, runUntil(t, newState(client, byKey, &memdb.Dir{}), 3, time.Minute))
		expectOutput(t, log, 3)
	})
}
