package simulation

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

// These scenarios show what the partitions of one shared producer cost each other.

// busy returns a node whose partitions all share a producer, in the middle of traffic.
func (f *fleet) busy() *node {
	n := f.newNode(true).run(0, 1, 2).awaitDone(0, 1, 2)
	f.traffic(time.Second, 0, 1, 2)
	return n
}

func (f *fleet) limitOutput() {
	expect.NoError(f.t, f.log.Configure(outputTopic, kafka.Config{"max.message.bytes": fmt.Sprint(recordLimit)}))
}

// expectUndisturbed wants partitions to have finished their input in their first attempt.
func (n *node) expectUndisturbed(partitions ...int32) {
	f := n.fleet
	f.t.Helper()
	n.awaitDone(partitions...)
	f.expectExactlyOnce(partitions...)
	for _, partition := range partitions {
		if got := n.task(partition).Status().Recoveries; got != 1 || f.committed(partition).Shared() == "" {
			f.t.Errorf("partition %d has recovered %d times, and names the producer %q", partition, got, f.committed(partition).Shared())
		}
	}
}

func TestAStopDisturbsNoNeighbour(t *testing.T) {
	playFleet(t, func(f *fleet) {
		f.use(dedup.Options{OnBadRecord: dedup.Stop})
		n := f.busy()
		f.append(0, nil, 0)
		f.traffic(time.Second, 1, 2)
		n.run(0)
		f.traffic(time.Second, 1, 2)
		if stop := n.task(0).Status().Stop; stop == nil || stop.Cause != offsets.BadRecord {
			f.t.Errorf("the stop is %v", stop)
		}
		n.expectUndisturbed(1, 2)
	})
}

func TestARevocationDisturbsNoNeighbour(t *testing.T) {
	for _, shares := range []bool{false, true} {
		playFleet(t, func(f *fleet) {
			n := f.busy()
			n.revoke(slot{0, 0})
			next := f.newNode(shares).run(0)
			f.traffic(time.Second, 0, 1, 2)
			n.expectUndisturbed(1, 2)
			next.awaitDone(0)
			f.expectExactlyOnce(0)
		})
	}
}

// refuse feeds partition 0 a record that the output does not take, amid traffic that lasts
// until the partition shares again.
func (n *node) refuse(padding int) {
	f := n.fleet
	f.t.Helper()
	at := len(f.fed[0])
	f.append(0, []byte("large"), padding)
	f.traffic(2*time.Second, 0, 1, 2)
	n.awaitDone(0)
	f.sleep(2 * time.Minute)
	f.traffic(time.Second, 0, 1, 2)
	n.awaitDone(0, 1, 2)
	f.expectValues(deadLetterTopic, 0, f.fed[0][at:at+1])
	f.expectValues(outputTopic, 0, slices.Concat(f.fed[0][:at], f.fed[0][at+1:]))
	for partition := range int32(fleetPartitions) {
		if name := f.committed(partition).Shared(); name == "" {
			f.t.Errorf("partition %d does not share a producer again", partition)
		}
	}
}

func TestAForeseenRefusalDisturbsNobody(t *testing.T) {
	playFleet(t, func(f *fleet) {
		f.limitOutput()
		n := f.busy()
		n.refuse(2 * recordLimit)
		if n.expectUndisturbed(1, 2); n.task(0).Status().Recoveries != 1 {
			f.t.Error("the partition has recovered")
		}
	})
}

func TestADoubtfulRecordDisturbsNoNeighbour(t *testing.T) {
	playFleet(t, func(f *fleet) {
		f.limitOutput()
		n := f.busy()
		n.refuse(recordLimit - 100)
		if n.expectUndisturbed(1, 2); n.task(0).failures.Load() != 1 {
			f.t.Error("the record was not sent to be refused")
		}
	})
}

func TestAnUnforeseenRefusalAbortsTheNeighboursOnce(t *testing.T) {
	playFleet(t, func(f *fleet) {
		f.noLimits = true
		f.limitOutput()
		n := f.busy()
		n.refuse(2 * recordLimit)
		for _, partition := range []int32{1, 2} {
			if f.expectExactlyOnce(partition); n.task(partition).failures.Load() != 1 {
				f.t.Errorf("partition %d has met %d errors", partition, n.task(partition).failures.Load())
			}
		}
	})
}

func TestAnUnwritablePartitionAbortsTheNeighboursOnce(t *testing.T) {
	playFleet(t, func(f *fleet) {
		n := f.busy()
		f.traffic(3*time.Second, 0, 1, 2)
		f.unwritable.Store(true)
		f.traffic(time.Second, 0, 1, 2)
		f.sleep(time.Minute)
		f.traffic(10*time.Second, 0, 1, 2)
		n.awaitDone(1, 2)
		for _, partition := range []int32{1, 2} {
			if failures := n.task(partition).failures.Load(); failures != 1 || f.committed(partition).Shared() == "" {
				f.t.Errorf("partition %d has met %d errors, and names the producer %q", partition, failures, f.committed(partition).Shared())
			}
		}
		f.unwritable.Store(false)
		n.awaitDone(0)
		f.expectExactlyOnce(0, 1, 2)
	})
}

func TestADamagedStoreAndItsLongRebuildDisturbNoNeighbour(t *testing.T) {
	playFleet(t, func(f *fleet) {
		n := f.busy()
		var rebuilding, mayFinish atomic.Bool
		n.hook(func(c wireCall) error {
			for c.partition == 0 && n.task(0).Status().Progress.Source != "" && !mayFinish.Load() && !n.dead.Load() {
				rebuilding.Store(true)
				time.Sleep(time.Second)
			}
			return nil
		})
		_ = n.task(0).WithStore(f.t.Context(), func(*store.Store) error { return errRot }) // It returns that error.
		f.traffic(time.Second, 0, 1, 2)
		f.await("the rebuild", rebuilding.Load)
		f.sleep(2 * time.Minute)
		f.traffic(time.Second, 0, 1, 2)
		n.expectUndisturbed(1, 2)
		mayFinish.Store(true)
		f.append(0, f.fed[0][0].Key, 0)
		n.awaitDone(0)
		f.expectExactlyOnce(0)
	})
}

func TestIdlePartitionsRecommitTogether(t *testing.T) {
	playFleet(t, func(f *fleet) {
		n := f.busy().awaitDone(0, 1, 2)
		f.sleep(10 * time.Second)
		transactions, before := n.count("Commit"), n.task(0).Status().Commits
		f.sleep(3 * time.Minute)
		if commits := n.task(0).Status().Commits - before; transactions.Load() != 3 || commits != 3 {
			f.t.Errorf("three minutes took %d transactions, and %d commits of one partition", transactions.Load(), commits)
		}
		for partition := range int32(fleetPartitions) {
			if ageMs := wallMs() - f.committed(partition).Mark().CommittedMs; ageMs > time.Minute.Milliseconds() {
				f.t.Errorf("the commit of partition %d is %d ms old", partition, ageMs)
			}
		}
	})
}

// count counts the node's calls of one name from now on.
func (n *node) count(name string) *atomic.Int32 {
	var count atomic.Int32
	n.hook(func(c wireCall) error {
		if c.name == name {
			count.Add(1)
		}
		return nil
	})
	return &count
}

func TestWhenSharedOffsetsAreCommitted(t *testing.T) {
	playFleet(t, func(f *fleet) {
		n := f.busy()
		expectBehind := func(when string, records, offsets int) {
			for partition, fed := range f.fed {
				passed, offset := len(f.records(outputTopic, int32(partition))), int(f.committed(int32(partition)).Offset)
				if len(fed)-passed > records || len(fed)-offset > offsets {
					f.t.Errorf("%s, %d records of %d have passed, and the offset is %d", when, passed, len(fed), offset)
				}
			}
		}
		requests := n.count("SendOffsets")
		for range 15 {
			f.traffic(340*time.Millisecond, 0, 1, 2)
			expectBehind("under traffic", 3, 55)
		}
		if got := requests.Load(); got < 4 || got > 6 {
			f.t.Errorf("five seconds of traffic took %d commits of offsets", got)
		}
		f.sleep(fleetInterval * 3 / 2)
		expectBehind("after traffic", 0, 0)
		f.sleep(2 * fleetInterval)
		f.feed(0)
		f.sleep(fleetInterval / 4)
		expectBehind("after a silence", 0, 0)
	})
}

func TestADeniedSharedIDLeavesEachPartitionItsOwn(t *testing.T) {
	playFleet(t, func(f *fleet) {
		n := f.newNode(true)
		n.hook(func(c wireCall) error {
			if c.name == "FenceShared" {
				return kafka.Denied{{Resource: kafka.TransactionResource}}
			}
			return nil
		})
		n.run(0, 1, 2)
		f.traffic(time.Second, 0, 1, 2)
		f.sleep(2 * time.Minute)
		f.expectExactlyOnce(0, 1, 2)
		for partition := range int32(fleetPartitions) {
			if status := n.task(partition).Status(); status.Recoveries != 1 || f.committed(partition).Shared() != "" {
				f.t.Errorf("partition %d has recovered %d times, and has committed %v", partition, status.Recoveries, f.committed(partition))
			}
		}
		if got := n.denials.Load(); got != 1 {
			f.t.Errorf("the denial was reported %d times", got)
		}
	})
}

func TestNothingOfARecreatedInputIsCommittedEarly(t *testing.T) {
	for _, noIDs := range []bool{false, true} {
		playFleet(t, func(f *fleet) {
			f.noIDs = noIDs
			n := f.busy()
			n.revoke(slot{0, 1})
			n.revoke(slot{0, 2})
			// The new records must arrive while a batch is open, and no offsets are due.
			commits := n.task(0).Status().Commits
			for n.task(0).Status().Commits == commits {
				f.traffic(fleetInterval/5, 0)
			}
			f.traffic(2*fleetInterval/5, 0)
			// A read in between would fail, and so give the change away.
			reading, recreated := make(chan struct{}, 1), make(chan struct{})
			n.hook(func(c wireCall) error {
				if c.name == "Read" && len(reading) == 0 {
					reading <- struct{}{}
					<-recreated
				}
				return nil
			})
			f.feed(0)
			f.await("a read", func() bool { return len(reading) > 0 })
			old := slices.Clone(f.fed[0])
			f.log.DeleteTopic(inputTopic)
			f.log.CreateTopic(inputTopic, fleetPartitions, nil)
			for i := range len(old) + 5 {
				f.append(0, fmt.Append(nil, "new-", i), 0)
			}
			close(recreated)
			f.await("the stop", func() bool { return n.task(0).Status().State == task.Stopped })
			if passed := f.records(outputTopic, 0); len(passed) > len(old) || string(passed[len(passed)-1].Key[:3]) == "new" {
				f.t.Errorf("records of the new input have passed: %v", valuesOf(passed))
			}
		})
	}
}
