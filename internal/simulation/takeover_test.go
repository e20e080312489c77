package simulation

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
)

// In these scenarios a process is paused, another takes its partition, and the first wakes.

// atEachCall plays a script once for each of the first calls of a process. The script gets
// what matches that call.
func atEachCall(t *testing.T, calls int32, script func(f *fleet, matches func(wireCall) bool)) {
	t.Helper()
	for chosen := int32(1); chosen <= calls && !t.Failed(); chosen++ {
		playFleet(t, func(f *fleet) {
			var made atomic.Int32
			script(f, func(wireCall) bool { return made.Add(1) == chosen })
		})
		if t.Failed() {
			t.Logf("the process was paused at call %d", chosen)
		}
	}
}

// takeOver has a node finish the input of partition 0 and leave, before the paused one wakes.
func (n *node) takeOver(from *node, paused *pause) {
	f := n.fleet
	f.t.Helper()
	f.await("the pause", paused.began.Load)
	f.feed(0)
	n.run(0).awaitDone(0).revoke(slot{0, 0})
	paused.ended.Store(true)
	f.feed(0)
	from.awaitDone(0)
	f.expectExactlyOnce(0)
}

// The group lists both processes, as it does one that has inherited a partition. So only
// the fences keep them apart.
func TestATakeoverFencesAProcessAtAnyCall(t *testing.T) {
	atEachCall(t, 25, func(f *fleet, matches func(wireCall) bool) {
		f.feed(0)
		first := f.newNode(true)
		paused := first.pauseAt(matches)
		f.newNode(true).takeOver(first.run(0), paused)
	})
}

func TestEachTakeoverFencesAnew(t *testing.T) {
	playFleet(t, func(f *fleet) {
		first, second := f.newNode(true).run(0).awaitDone(0), f.newNode(true)
		for range 2 {
			paused := first.pauseAt(named("Flush"))
			f.feed(0)
			second.takeOver(first, paused)
		}
	})
}

func TestAProducerThatIsNamedJustBeforeTheFenceIsFenced(t *testing.T) {
	playFleet(t, func(f *fleet) {
		second := f.newNode(true)
		late := second.pauseAt(named("Fence"))
		second.run(0)
		f.await("the pause", late.began.Load)
		first := f.newNode(true).run(0).awaitDone(0)
		paused := first.pauseAt(named("Flush"))
		f.feed(0)
		f.await("the pause", paused.began.Load)
		late.ended.Store(true)
		second.awaitDone(0).revoke(slot{0, 0})
		paused.ended.Store(true)
		f.sleep(time.Minute)
		f.expectExactlyOnce(0)
	})
}

func TestAStaleMarkHidesNoProducer(t *testing.T) {
	playFleet(t, func(f *fleet) {
		first, second := f.newNode(true).run(0).awaitDone(0), f.newNode(true)
		var answered atomic.Bool
		second.hook(func(c wireCall) error {
			if c.name == "LastCommit" && !answered.Swap(true) {
				return errStale
			}
			return nil
		})
		paused := first.pauseAt(named("Flush"))
		f.feed(0)
		second.takeOver(first, paused)
	})
}

func TestAProcessThatIsEvictedDuringARepairFencesNoMore(t *testing.T) {
	playFleet(t, func(f *fleet) {
		first := f.warm(false)
		// The first producer is closed after its error, and the second after the repair.
		var closes atomic.Int32
		paused := first.pauseAt(func(c wireCall) bool { return c.name == "Close" && closes.Add(1) == 2 })
		f.log.SkipMarkers(func(_, topic string) bool { return topic == memlog.OffsetsTopic })
		f.feed(0)
		f.await("the repair", paused.began.Load)
		f.log.SkipMarkers(nil)
		f.sleep(session)
		first.evicted.Store(true)
		second := f.newNode(false).run(0).awaitDone(0)
		paused.ended.Store(true)
		f.traffic(time.Second, 0)
		if got := second.awaitDone(0).task(0).Status().Recoveries; got != 1 {
			f.t.Errorf("the owner has recovered %d times", got)
		}
	})
}

// No mark names the producer that was being repaired any more, so a transaction of it whose
// marker is skipped would hang for good.
func TestAFormerOwnersRepairLeavesNothingHanging(t *testing.T) {
	playFleet(t, func(f *fleet) {
		skipOffsets := func(_, topic string) bool { return topic == memlog.OffsetsTopic }
		first := f.warm(true)
		var fences atomic.Int32
		paused := first.pauseAt(func(c wireCall) bool { return c.name == "FenceShared" && fences.Add(1) == 2 })
		f.log.SkipMarkers(skipOffsets)
		f.feed(0)
		f.await("the repair", paused.began.Load)
		f.log.SkipMarkers(nil)
		first.evicted.Store(true)
		second := f.newNode(true).run(0).awaitDone(0)
		f.sleep(3 * time.Second)
		f.log.SkipMarkers(skipOffsets)
		paused.ended.Store(true)
		f.sleep(time.Second)
		f.log.SkipMarkers(nil)
		second.revoke(slot{0, 0})
		f.feed(0)
		second.run(0).awaitDone(0)
		f.expectExactlyOnce(0)
	})
}

// loseOffsets does so as Kafka can: once the group has evicted its paused member.
func (f *fleet) loseOffsets(member *node, paused *pause) {
	f.t.Helper()
	for !paused.began.Load() {
		f.traffic(fleetInterval/5, 0)
	}
	f.sleep(session)
	member.evicted.Store(true)
	f.log.SetOffset(pipelineName, inputTopic, 0, mark.Commit{Offset: -1})
}

// warm returns a node that has passed a record of partition 0, and is idle.
func (f *fleet) warm(shares bool) *node {
	f.feed(0)
	n := f.newNode(shares).run(0).awaitDone(0)
	f.sleep(3 * time.Second)
	return n
}

func TestAProducerThatNoMarkNamesCommitsNothing(t *testing.T) {
	atEachCall(t, 25, func(f *fleet, matches func(wireCall) bool) {
		first := f.warm(true)
		paused := first.pauseAt(matches)
		f.loseOffsets(first, paused)
		f.feed(0)
		f.newNode(true).run(0).awaitDone(0)
		paused.ended.Store(true)
		f.sleep(2 * time.Second)
		if f.expectExactlyOnce(0); strings.HasPrefix(f.committed(0).Mark().Owner, first.name) {
			f.t.Errorf("the evicted process has committed %v", f.committed(0))
		}
	})
}

// With no record in the log, nothing makes the next owner wait for the transaction.
func TestAProducerThatNoMarkNamesCommitsNoOffset(t *testing.T) {
	playFleet(t, func(f *fleet) {
		first := f.warm(true)
		paused := first.pauseAt(named("SendOffsets"))
		f.append(0, f.fed[0][0].Key, 0)
		f.await("the pause", paused.began.Load)
		f.loseOffsets(first, paused)
		f.newNode(true).run(0).awaitDone(0)
		f.sleep(3 * time.Second)
		want := f.committed(0).Shared()
		paused.ended.Store(true)
		if f.sleep(time.Second); f.committed(0).Shared() != want {
			f.t.Errorf("the evicted process has committed %v", f.committed(0))
		}
	})
}

func TestAnEvictedProcessBeginsNoRound(t *testing.T) {
	playFleet(t, func(f *fleet) {
		first := f.warm(true)
		paused := first.pauseAt(named("ConfirmMember"))
		f.loseOffsets(first, paused)
		before := f.outputEnd()
		paused.ended.Store(true)
		if f.sleep(time.Second); f.outputEnd() != before {
			f.t.Error("it has written to the output")
		}
	})
}

func (f *fleet) outputEnd() int64 {
	bounds, _ := f.log.Bounds(outputTopic, 0) // The topic exists.
	return bounds.End
}

// This is the one history that the guarantee excludes for shared transactions.
func TestLostOffsetsAndALateCommitRepeatARecordOnlyIfShared(t *testing.T) {
	for shares, want := range map[bool][]string{false: {"0/0", "0/1"}, true: {"0/0", "0/1", "0/1"}} {
		playFleet(t, func(f *fleet) {
			first := f.warm(shares)
			var producer atomic.Pointer[memlog.Producer]
			paused := first.pauseAt(func(c wireCall) bool {
				producer.Store(c.producer)
				return c.name == "Flush"
			})
			f.feed(0)
			f.await("the pause", paused.began.Load)
			f.loseOffsets(first, paused)
			f.newNode(shares).run(0).awaitDone(0)
			_ = producer.Load().Flush(f.t.Context()) // It fails if the producer is fenced.
			producer.Load().HoldCommit().Arrive()
			if got := valuesOf(f.records(outputTopic, 0)); !slices.Equal(got, want) {
				f.t.Errorf("shared: %v; the output has %v, want %v", shares, got, want)
			}
		})
	}
}
