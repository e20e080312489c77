package simulation

import (
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// In these scenarios the offsets are lost while a shared producer is about to send. Nobody
// can fence it, so it writes when it wakes, and then aborts. A later recovery must not take
// those records for committed ones that an abort took.

// orphan pauses a node with the input that feed appends, and loses the offsets. wake
// returns once the node has written and aborted.
func (f *fleet) orphan(feed func()) (wake func()) {
	n := f.warm(true)
	paused := n.pauseAt(named("Flush"))
	feed()
	f.await("the pause", paused.began.Load)
	f.loseOffsets(n, paused)
	return func() {
		paused.ended.Store(true)
		f.await("the abort", func() bool { return n.task(0).failures.Load() > 0 })
		f.sleep(fleetInterval)
	}
}

// atEnds matches the call with which a round learns where its records end.
func atEnds(c wireCall) bool { return c.name == "Undecided" && c.partition == noPartition }

func TestAnOrphansRecordAtTheEndOfABatchIsNotWrittenAgain(t *testing.T) {
	for _, markerSkipped := range []bool{false, true} {
		playFleet(t, func(f *fleet) {
			wake := f.orphan(func() { f.feed(0) })
			owner := f.newNode(true).run(0).awaitDone(0)
			f.sleep(3 * time.Second)
			sent := owner.pauseAt(atEnds)
			f.feed(0)
			f.await("the owner's record", sent.began.Load)
			wake()
			f.log.SkipMarkers(func(_, topic string) bool { return markerSkipped && topic == outputTopic })
			sent.ended.Store(true)
			owner.awaitDone(0).kill()
			f.log.SkipMarkers(nil)
			f.newNode(true).run(0).awaitDone(0)
			f.expectExactlyOnce(0)
		})
	}
}

// The wall clock caps an early timestamp, so the two records then differ in their headers.
// Otherwise only their places do.
func TestAnOrphansCopyOfTheOwnersRecordIsNotWrittenAgain(t *testing.T) {
	for _, aheadMs := range []int64{0, time.Minute.Milliseconds()} {
		playFleet(t, func(f *fleet) {
			first := f.warm(true)
			paused := first.pauseAt(named("Flush"))
			record := stream.Record{Key: []byte("early"), Value: []byte("early"), TimestampMs: wallMs() + aheadMs}
			_, err := f.log.Append(inputTopic, 0, record)
			expect.NoError(f.t, err)
			f.fed[0] = append(f.fed[0], record)
			f.await("the pause", paused.began.Load)
			f.loseOffsets(first, paused)
			owner := f.newNode(true)
			sent := owner.pauseAt(atEnds)
			owner.run(0)
			f.await("the owner's record", sent.began.Load)
			// The orphan's transaction stays open, so the owner's marks say that readers wait there.
			open, before := first.pauseAt(named("Close")), f.outputEnd()
			paused.ended.Store(true)
			f.await("the orphan's record", func() bool { return f.outputEnd() > before })
			sent.ended.Store(true)
			f.sleep(5 * time.Second / 2)
			f.append(0, record.Key, 0)
			owner.awaitDone(0).kill()
			open.ended.Store(true)
			f.newNode(true).run(0).awaitDone(0)
			f.expectExactlyOnce(0)
		})
	}
}

func TestAnOrphansSideRecordIsNotWrittenAgain(t *testing.T) {
	playFleet(t, func(f *fleet) {
		f.use(dedup.Options{DuplicatesTopic: duplicatesTopic})
		wake := f.orphan(func() { f.append(0, f.fed[0][0].Key, 0) })
		owner := f.newNode(true).run(0).awaitDone(0)
		wake()
		f.sleep(3 * time.Second)
		// The owner is killed with output that is committed ahead of its offset.
		f.traffic(3*fleetInterval, 0)
		owner.kill()
		f.newNode(true).run(0).awaitDone(0)
		f.expectExactlyOnce(0)
		f.expectValues(duplicatesTopic, 0, f.fed[0][1:2])
	})
}
