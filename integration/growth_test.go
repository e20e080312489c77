package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// idRange returns "id-FROM" and those after it.
func idRange(from, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint("id-", from+i))
	}
	return ids
}

// sendHashed sends each id as key and value, placed as Java's producer would. The client is
// new, so it knows all partitions.
func sendHashed(t *testing.T, p *harness.Pipeline, at time.Time, ids ...string) {
	t.Helper()
	var records []*kgo.Record
	for _, id := range ids {
		records = append(records, &kgo.Record{Topic: p.Input, Key: []byte(id), Value: []byte(id), Timestamp: at})
	}
	client := p.Broker.Client(t, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
	harness.Must(t, client.ProduceSync(harness.Context(t), records...).FirstErr())
}

// expectIDs compares the output's values, in any order, with the ids.
func expectIDs(t *testing.T, p *harness.Pipeline, want ...string) {
	t.Helper()
	counts := map[string]int{}
	for _, record := range p.Read(p.Output) {
		counts[string(record.Value)]++
	}
	for _, id := range want {
		counts[id]--
	}
	for id, count := range counts {
		if count == 0 {
			delete(counts, id)
		}
	}
	if len(counts) > 0 {
		t.Fatalf("%d ids have passed too often (+) or too seldom (-): %v", len(counts), counts)
	}
}

func TestNoKnownIDPassesAfterGrowth(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 4).Together()
	dead := p.Name + "-dead"
	p = p.With("--dead-letter-topic", dead)
	known := idRange(0, 200)
	sendHashed(t, p, harness.Epoch, known...)
	process := p.Start()
	p.WaitCaughtUp()

	// The tasks have not noticed yet when the known ids come, on old partitions and on new ones.
	p.Grow(6, p.Input)
	sendHashed(t, p, harness.Epoch, known...)
	resolve := p.Elsewhere().Command("resolve", "--yes").WaitExit(0)
	for _, want := range []string{"gives up: nothing", "from 4 to 6 partitions", "murmur2", dead} {
		expectPrinted(t, resolve, want)
	}
	if !process.Exited() {
		process.Kill()
	}
	sendHashed(t, p, harness.Epoch, idRange(0, 220)...)
	expectPrinted(t, p.Command("check").WaitExit(0), "equal ids share a partition")
	p.RunToEnd("--start-from", "latest")
	expectIDs(t, p, idRange(0, 220)...)

	p.LoseDisk()
	sendHashed(t, p, harness.Epoch, idRange(0, 240)...)
	p.RunToEnd()
	expectIDs(t, p, idRange(0, 240)...)
	expectPrinted(t, p.Command("resolve").WaitExit(0), "nothing to resolve")
	expectPrinted(t, p.Command("verify").WaitExit(0), "none lost, repeated")
}

func TestGrowthLeavesInputThatCameOverAWindowLater(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).With("--window", "1m")
	ids := idRange(0, 30)
	sendHashed(t, p, harness.Epoch, "first")
	p.RunToEnd()
	sendHashed(t, p, harness.Epoch, ids...)
	p.Grow(3, p.Input)
	sendHashed(t, p, harness.Epoch.Add(time.Hour), ids...)
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), "over a window after")
	p.RunToEnd()
	expectIDs(t, p, slices.Concat(ids, ids, []string{"first"})...)
}

func TestMovedIDsExpireOnTime(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--window", "1m")
	old, recent := idRange(0, 20), idRange(20, 20)
	sendHashed(t, p, harness.Epoch, old...)
	sendHashed(t, p, harness.Epoch.Add(30*time.Second), recent...)
	p.RunToEnd()
	p.Grow(2, p.Input)
	p.Command("resolve", "--yes", "--window", "1ms").WaitExit(0)
	sendHashed(t, p, harness.Epoch.Add(time.Minute), slices.Concat(old, recent)...)
	p.RunToEnd()
	expectIDs(t, p, slices.Concat(old, recent, old)...)
}

func TestAKilledResolveOfGrowthIsRunAgain(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).Together()
	known := idRange(0, 80)
	sendHashed(t, p, harness.Epoch, known[:40]...)
	p.RunToEnd()
	// This worker leaves output without its offset, if a round without one comes first.
	sendHashed(t, p, harness.Epoch, known[40:]...)
	p.WithFaults("kill after Commit records").Start().WaitKilled()
	sendHashed(t, p, harness.Epoch, idRange(80, 20)...)
	p.Grow(3, p.Input)
	sendHashed(t, p, harness.Epoch, idRange(0, 100)...)
	// They come while unread input is judged, while a new partition takes ids in, and before the last partition is freed.
	for _, fault := range []string{"kill after Follow.Read records partition=1", "kill after Commit partition=2 n=2", "kill after Fence partition=0 n=3"} {
		p.Elsewhere().WithFaults(fault).Command("resolve", "--yes").WaitKilled()
		p.Start("--exit-at-end", "--partitions", "0,1,2").WaitExit(3).WaitLog("partitions-changed")
	}
	// The edit's last commit seems to fail.
	p.WithFaults("fail after Commit partition=0 n=3").Command("resolve", "--yes").WaitExit(0).WaitLog("fault fired")
	sendHashed(t, p, harness.Epoch, idRange(0, 110)...)
	p.RunToEnd()
	expectIDs(t, p, idRange(0, 110)...)
}

func TestAResolveThatIsRunAgainKeepsTheWindow(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--window", "1m")
	p.Send("A@0")
	p.RunToEnd()
	p.Send("B@70 Z@200")
	p.Grow(3, p.Input)
	knowsAll := p.Broker.Client(t, kgo.DefaultProduceTopic(p.Input), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	harness.Must(t, knowsAll.ProduceSync(harness.Context(t), harness.Script("C@40/1 Z@900/1 A@40/2")...).FirstErr())
	// B passes, with which A expires on partition 0. Partition 2 has yet to meet its duplicate.
	p.WithFaults("kill before Follow partition=1").Command("resolve", "--yes").WaitKilled()
	// Partition 1 is freed, and passes its Z. That on partition 0 came over a window earlier.
	p.WithFaults("kill before Fence partition=0 n=3").Command("resolve", "--yes").WaitKilled().WaitLog("Partition 1: may run again")
	p.RunToEnd("--partitions", "1")
	p.Command("resolve", "--yes").WaitExit(0)
	expectKeys(t, p, "A B Z C/1 Z/1")
}

func TestGrowthOfAChangelogIsOnlyAccepted(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Flags = []string{"--id", "value", "--changelog"}
	sendHashed(t, p, harness.Epoch, "A")
	p.RunToEnd()
	p.Grow(2, p.Input)
	// Only the marks show it, as they do among CloudEvents.
	unflagged := *p
	unflagged.Flags = []string{"--id", "value"}
	expectPrinted(t, unflagged.Command("resolve", "--dry-run").WaitExit(0), "are not moved, since a changelog")
	shown := p.Command("resolve", "--yes").WaitExit(0).Stdout()
	if !strings.Contains(shown, "passes once more") || !strings.Contains(shown, "are not moved, since a changelog") {
		t.Errorf("resolve showed %q", shown)
	}
	sendHashed(t, p, harness.Epoch, idRange(0, 10)...)
	p.RunToEnd()
	expectIDs(t, p, append(idRange(0, 10), "A")...)
}
