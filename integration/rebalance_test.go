package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// What a member logs.
const (
	givingUp      = "giving up partitions"
	lostPartition = "lost=true"
	retrying      = "recovering after an error"
)

// forEachProtocol runs a test under the classic group protocol and under
// KIP-848. A broker that lacks the latter must be named as the cause instead.
func forEachProtocol(t *testing.T, partitions int32, test func(*testing.T, *harness.Pipeline)) {
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, partitions).With("-X", "group.protocol="+protocol)
			if !isClassic(p) && strings.HasPrefix(testbroker.Version(), "3.") {
				p.Start().WaitExit(1).WaitLog("group.protocol=consumer needs Kafka 4.0")
				return
			}
			test(t, p)
		})
	}
}

func isClassic(p *harness.Pipeline) bool { return !slices.Contains(p.Flags, "group.protocol=consumer") }

// waitOutput waits until each output partition has records, committed or not.
func waitOutput(t *testing.T, p *harness.Pipeline, end int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		if ends := p.Ends(p.Output); slices.Min(ends) < end {
			return fmt.Errorf("the output ends at %v, want %d", ends, end)
		}
		return nil
	})
}

func TestMovedPartitionsDoNotPauseTheOthers(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 4, func(t *testing.T, p *harness.Pipeline) {
		p = p.OneProducer()
		stopLoad := p.Load(p.Traffic(11), 200)
		first := p.Start()
		before := p.WaitShared(first)
		fault, release := pause(t, "after Fence")
		second := p.Elsewhere().WithFaults(fault+";"+fault).Start().WaitLines(2, "fault fired")

		// The move is stuck halfway, and two partitions carry on.
		stuck := p.Committed()
		harness.Eventually(t, func() error {
			moving := 0
			for partition, offset := range p.Committed() {
				if offset > stuck[partition]+10 {
					moving++
				}
			}
			if moving != 2 {
				return fmt.Errorf("%d partitions are committing, want 2", moving)
			}
			return nil
		})
		release()
		after := p.WaitShared(first, second)
		if kept := slices.DeleteFunc(after, func(owner string) bool { return !slices.Contains(before, owner) }); len(kept) != 2 {
			t.Errorf("%d partitions went on without a recovery, want 2", len(kept))
		}
		second.Stop()
		p.WaitShared(first)
		stopLoad()
		p.Check()
		first.ExpectLines(1, givingUp).ExpectLines(0, retrying)
		if aborted := p.Aborted(p.Output); slices.Max(aborted) > 0 {
			t.Errorf("the partitions have %v aborted records", aborted)
		}
	})
}

func TestMembersJoinABusyOne(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 4, func(_ *testing.T, p *harness.Pipeline) {
		p.Produce(p.Traffic(12).Next(32_000)...)
		members := []*harness.Process{p.WithFaults("slow before Follow.Read ms=1000").Start().WaitLines(4, harness.Running)}
		for range 3 {
			members = append(members, p.Elsewhere().Start())
		}
		p.WaitShared(members...)
		// By itself it would take half a minute over its last partition.
		members[0].Stop()
		p.Check()
		for _, member := range members {
			member.ExpectLines(0, lostPartition)
		}
	})
}

func TestRevocationFinishesTheOpenTransaction(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 2, func(t *testing.T, p *harness.Pipeline) {
		const batch = "A/0 B/0 -/0 A/1 B/1 -/1"
		first := p.Start("--commit-interval", "1m").WaitLines(2, harness.Running)
		p.Send(batch)
		waitOutput(t, p, 3)
		second := p.Elsewhere().Start().WaitLog(harness.Running, "position=3")
		first.Stop()
		p.Send("A/0 B/1")
		p.Expect(batch)
		second.Stop()
	})
}

func TestRevocationCancelsARecovery(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Produce(p.Traffic(13).Next(32_000)...)
	p.Elsewhere().RunToEnd()
	// At this pace a rebuild takes a minute.
	slow := p.WithFaults("slow before Scan.Read ms=4000").Start()
	p.WaitShared(slow)
	quick := p.Elsewhere().Start().WaitLog(harness.Running)
	slow.ExpectLines(1, givingUp, "lost=false").Stop().ExpectLines(0, harness.Running)
	p.Produce(p.Traffic(13).Next(1000)...)
	p.Check()
	quick.Stop()
}

func TestMembersJoinDuringRecovery(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 8)
	everyID := func() []*kgo.Record {
		return slices.DeleteFunc(p.Traffic(14).Next(32_000), func(record *kgo.Record) bool { return record.Key == nil })
	}
	p.Produce(everyID()...)
	p.RunToEnd()
	before := len(p.Check())
	p.Produce(everyID()...)
	var members []*harness.Process
	for range 4 {
		// Each is in its first rebuilds when the next one starts.
		members = append(members, p.Elsewhere().WithFaults("slow before Scan.Read ms=700").Start().WaitLines(3, "fault fired"))
	}
	p.WaitShared(members...)
	if after := len(p.Check()); after != before {
		t.Errorf("the output has grown from %d records to %d", before, after)
	}
	for _, member := range members {
		member.WaitLines(2, harness.Running).ExpectLines(0, lostPartition)
	}
}

func TestSlowStoresAreHandedOverOnce(t *testing.T) {
	t.Parallel()
	// Closing 24 stores in turn would outlast this, and get the member evicted.
	const pollLimit = 20 * time.Second
	p := harness.New(t, 48).With("-X", fmt.Sprint("max.poll.interval.ms=", pollLimit.Milliseconds()))
	traffic := p.Traffic(15)
	p.Produce(traffic.Next(1000)...)
	first := p.WithFaults("slow before Store.Close ms=1000").Start().WaitLines(48, harness.Running)
	second := p.Elsewhere().Start()
	p.WaitShared(first, second)
	p.Produce(traffic.Next(1000)...)
	p.Check()
	first.ExpectLines(24, "fault fired").ExpectLines(1, givingUp).ExpectLines(0, lostPartition)
	second.ExpectLines(0, givingUp)
}

func TestScatteredIDsEarnAWarning(t *testing.T) {
	t.Parallel()
	const warning = "same id was seen on more than one partition"
	p := harness.New(t, 2)
	p.Send("A/0 A/0 B/1 -/0 -/1")
	p.RunToEnd().ExpectLines(0, warning)
	p.Send("C/0 C/1")
	p.RunToEnd().ExpectLines(1, "level=WARN", warning, "--repartition", p.Input+"/0/3", p.Input+"/1/2")
	p.Expect("A/0 -/0 C/0 B/1 -/1 C/1")
}
