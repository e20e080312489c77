//go:build soak

package integration

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

func TestSoakStateGrowingTwiceWithUnreadInput(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Flags = []string{"--id", "value"}
	sendHashed(t, p, harness.Epoch, idRange(0, 40)...)
	p.RunToEnd()
	// Each partition count places some ids that the pipeline has never seen, and some that it has.
	sendHashed(t, p, harness.Epoch, idRange(30, 30)...)
	p.Grow(3, p.Input)
	sendHashed(t, p, harness.Epoch, idRange(20, 60)...)
	p.Start().WaitExit(3).WaitLog("partitions-changed", "adds them to the output")
	p.Grow(4, p.Input)
	sendHashed(t, p, harness.Epoch, idRange(0, 90)...)
	expectPrinted(t, p.Command("resolve", "--dry-run").WaitExit(0), "processes 180 unread")
	if partitions := len(p.Ends(p.Output)); partitions != 2 {
		t.Fatalf("a dry run has left the output with %d partitions", partitions)
	}
	// The process that stopped may have had only some partitions. This window is not the pipeline's.
	p.Command("resolve", "--yes", "--partitions", "1", "--window", "1ms").WaitExit(0)
	expectIDs(t, p, idRange(0, 90)...)

	p.Grow(5, p.Input)
	p.LoseDisk()
	type plan struct {
		Partitions []struct{ Partition int32 }
		Growth     struct {
			From, To int32
			MovesIDs bool
			Widens   []string
		}
	}
	shown := resultOf[plan](t, p, "resolve", "--yes")
	if g := shown.Growth; len(shown.Partitions) != 4 || g.From != 4 || g.To != 5 || !g.MovesIDs || !slices.Contains(g.Widens, p.Name+"-state") {
		t.Errorf("resolve showed %+v", shown)
	}
	sendHashed(t, p, harness.Epoch.Add(time.Second), idRange(0, 100)...)
	p.RunToEnd()
	expectIDs(t, p, idRange(0, 100)...)
	expectPrinted(t, p.Command("verify").WaitExit(0), "none lost, repeated")
}

func TestSoakStateGrowthLeavesARecordThatStopsToThePipeline(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	strict := p.With("--on-bad-record", "stop")
	sendHashed(t, p, harness.Epoch, append(idRange(0, 10), "", "last")...)
	waitStop(strict.Start(), offsets.BadRecord)
	p.Grow(2, p.Input)
	strict.Command("resolve", "--yes").WaitExit(0).WaitLog("the rest stays unread", "bad-record")
	sendHashed(t, p, harness.Epoch, idRange(0, 10)...)
	p.RunToEnd()
	expectIDs(t, p, append(idRange(0, 10), "", "last")...)
}

// The ids take several pieces, and neither the output nor the input has them in the end.
func TestSoakStateGrowthOfManyIDs(t *testing.T) {
	t.Parallel()
	const known, unread = 200_000, 20_000
	p := harness.New(t, 2).With("--memory", "256MiB")
	named := p.With("--state-topic", p.Name+"-ids")
	sendHashed(t, p, harness.Epoch, idRange(0, known)...)
	named.RunToEnd()
	p.Empty(p.Input, p.Output)
	p.SetConfig(p.Output, "cleanup.policy", "compact")
	sendHashed(t, p, harness.Epoch, idRange(known, unread)...)
	p.Grow(3, p.Input)
	sendHashed(t, p, harness.Epoch, idRange(0, known+unread)...)
	p.LoseDisk()
	for _, fault := range []string{"kill after Commit records partition=0 n=4", "kill after Commit records partition=2 n=4"} {
		p.WithFaults(fault).Command("resolve", "--yes").WaitKilled()
	}
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), p.Name+"-ids keeps")
	for _, m := range p.WaitWhole() {
		if m.State.Topic != p.Name+"-ids" {
			t.Errorf("a partition has state topic %s", m.State.Topic)
		}
	}
	sendHashed(t, p, harness.Epoch, idRange(0, known+unread+10)...)
	named.RunToEnd()
	expectIDs(t, p, idRange(known, unread+10)...)
}

func TestSoakStateGrowthOfASortIsOnlyAccepted(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Flags = []string{"--delay", "10ms"}
	sendHashed(t, p, harness.Epoch, "A")
	p.Command("sort", "--exit-at-end").WaitExit(0)
	p.Grow(2, p.Input)
	expectPrinted(t, p.Command("resolve", "--yes", "--stage", "sort").WaitExit(0), "the sort stage has no state topic")
	sendHashed(t, p, harness.Epoch.Add(time.Second), idRange(0, 10)...)
	p.Command("sort", "--exit-at-end").WaitExit(0)
	expectIDs(t, p, append(idRange(0, 10), "A")...)
}

// sendTo places a script's records by hand. The client is new, so it knows all partitions.
func sendTo(t *testing.T, p *harness.Pipeline, script string) {
	t.Helper()
	client := p.Broker.Client(t, kgo.DefaultProduceTopic(p.Input), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	harness.Must(t, client.ProduceSync(harness.Context(t), harness.Script(script)...).FirstErr())
}

func TestSoakStateGrowingAgainWhileAPartitionIsAWindowBehind(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--window", "1m")
	p.Send("A@0")
	p.RunToEnd()
	p.Send("B@70 Z@200")
	p.Grow(2, p.Input)
	sendTo(t, p, "Z@900/1")
	p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd("--partitions", "1")
	p.Grow(3, p.Input)
	// Partition 2 is not behind, so it gets the later Z.
	sendTo(t, p, "Z@910/2")
	resolve := p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	expectKeys(t, p, "A B Z Z/1")
	expectPrinted(t, resolve, "over a window behind")
}

func TestSoakStateGrowingBeforeAPartitionHasPassedARecord(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).With("--window", "1m")
	p.Send("A@900/1")
	p.RunToEnd()
	p.Send("Z@0 Z@200")
	p.Grow(3, p.Input)
	p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	expectKeys(t, p, "Z Z A/1")
}

// An added partition judges its records at the others' clock, however old they are.
func TestSoakStateALateRecordOnAnAddedPartitionLeavesNoInputUnread(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--window", "1m")
	p.Send("A@900")
	p.RunToEnd()
	p.Send("B@905")
	p.Grow(2, p.Input)
	sendTo(t, p, "L@0/1 A@900/1 B@905/1")
	resolve := p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	expectKeys(t, p, "A B L/1")
	expectPrinted(t, resolve, "gives up: nothing")
}

// A static member that is back within its session gets its old partitions, with no rebalance.
func TestSoakStateAStaticMemberTakesAddedPartitions(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Together().With("-X", "session.timeout.ms=280000")
	p.Send("A")
	p.RunToEnd()
	p.Grow(2, p.Input)
	p.Command("resolve", "--yes").WaitExit(0)
	sendTo(t, p, "A/1 B/1")
	p.RunToEnd()
	expectKeys(t, p, "A B/1")
}
