package consumer_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func TestRebalancesRepeatAndSkipNothing(t *testing.T) {
	t.Parallel()
	protocols := map[string]map[string]string{
		"cooperative": {"heartbeat.interval.ms": "300"},
		"eager":       {"heartbeat.interval.ms": "300", "partition.assignment.strategy": "range"},
	}
	if !strings.HasPrefix(testbroker.Version(), "3.") {
		protocols["KIP-848"] = map[string]string{"group.protocol": "consumer"}
	}
	for name, settings := range protocols {
		t.Run(name, func(t *testing.T) {
			f := parallel(t, 4)
			f.config.Kafka, f.config.HeldRecords = settings, 40
			rebalanceUnderLoad(f)
		})
	}
}

// rebalanceUnderLoad has members join and leave while the handlers are behind.
func rebalanceUnderLoad(f *fixture) {
	var handled journal[consumer.Record]
	sent := 0
	topUp := func() {
		if sent-len(handled.all()) < 400 {
			for partition := range int32(4) {
				f.fill(partition, 100, 7)
			}
			sent += 400
		}
	}
	var members []*run
	for range 4 {
		var working atomic.Bool
		members = append(members, f.pool(consumer.Pool{Workers: 8, CommitInterval: 100 * time.Millisecond},
			func(ctx context.Context, record consumer.Record) error {
				working.Store(true)
				time.Sleep(time.Duration(record.Offset%5) * 10 * time.Millisecond)
				return handled.handle(ctx, record)
			}))
		expect.Eventually(f, "the new member to work", func() bool {
			topUp()
			return working.Load()
		})
		if len(members) > 2 {
			members[0].stop()
			members = members[1:]
		}
	}
	for partition := range int32(4) {
		f.awaitCommitted(partition, int64(sent/4))
	}
	checkKeyOrder(f.T, handled.all())
	expect.Equal(f, "records", len(handled.all()), sent)
}

// It runs alone, since it kills the broker. Each case prepares a consumer, and
// returns what to check during the outage and after it.
func TestLossOfTheBroker(t *testing.T) {
	var during, after []func()
	for _, prepare := range []func(*fixture) (during, after func()){commitWaitsForTheBroker, runEndsInTheOutage, sessionExpires} {
		f := newFixture(t, 1)
		f.fill(0, 2, 1)
		first, second := prepare(f)
		during, after = append(during, first), append(after, second)
	}
	func() {
		cluster.Nodes[0].Kill()
		defer func() { expect.NoError(t, cluster.Nodes[0].Start(t.Context())) }()
		for _, check := range during {
			check()
		}
	}()
	for _, check := range after {
		check()
	}
}

var oneByOne = consumer.Batches{Size: 1, ConfirmTimeout: time.Hour}

func commitWaitsForTheBroker(f *fixture) (during, after func()) {
	f.pin(0)
	r, next := f.passOn(oneByOne)
	batch := next()
	var result <-chan error
	return func() { result = batch.CommitAsync() }, func() {
		expect.NoError(f, receive(f, result))
		expect.Equal(f, "the commit", f.committed(0), 1)
		f.fill(0, 1, 1)
		next().Confirm()
		next().Confirm()
		r.stop()
		expect.Equal(f, "the last commit", f.committed(0), 3)
	}
}

func sessionExpires(f *fixture) (during, after func()) {
	var losses journal[bool]
	f.config.Kafka["session.timeout.ms"] = "6000"
	f.config.OnRevoke = func(_ consumer.Offsets, lost bool) { losses.add(lost) }
	r, next := f.passOn(oneByOne)
	stale := next()
	return func() { expect.Equal(f, "lost", losses.await(f, 1)[0], true) }, func() {
		again := next()
		expect.Equal(f, "the offset after rejoining", again.Records[0].Offset, 0)
		expect.Equal(f, "the stale commit", stale.Commit(f.Context()), consumer.ErrRevoked)
		expect.Equal(f, "it has committed", f.committed(0) > 0, false)
		again.Confirm()
		next().Confirm()
		r.stop()
	}
}

func runEndsInTheOutage(f *fixture) (during, after func()) {
	r, next := f.passOn(oneByOne)
	next().Confirm()
	last := next()
	return func() {
		f.awaitLog("still trying")
		r.cancel()
		last.Confirm()
		expect.Error(f, r.wait(), "confirmed records may be read again")
		expect.Equal(f, "the stale commit", last.Commit(f.Context()), consumer.ErrRevoked)
	}, func() {}
}
