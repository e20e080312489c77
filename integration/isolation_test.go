package integration

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// Partitions 0 and 1 are under load, at the same producer as three that are in trouble.
func TestOnePartitionsTroubleCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	const limit = "max.message.bytes=2000"
	p := harness.New(t, 5, limit).Together().With("--on-bad-record", "stop")
	p.CreateTopic(p.Output, limit)
	p.Send("A/2 B/3 C/4")
	p.RunToEnd()
	harness.Must(t, os.RemoveAll(p.StoreDir(2)))

	rebuilding, finishRebuild := pause(t, "after Scan.Read records partition=2")
	process := p.WithFaults(rebuilding+"; fail after Follow.Read records partition=2").Start().WaitLines(4, harness.Running)
	process.WaitLog("fault fired: pause")
	producers, owners := p.WaitProducers(), p.Owners()
	steady := p.With()
	steady.Partitions = 2
	traffic := steady.Traffic(23)
	traffic.AllKeyed = true
	stopLoad := p.Load(traffic, 200)
	waitOthers := func() {
		p.Send("Y/0 Z/1")
		p.WaitCaughtUp(0, 1)
	}
	waitOthers()

	finishRebuild()
	p.Send("A/2 D/2")
	process.WaitLog(retrying, "partition=2")
	p.WaitCaughtUp(0, 1, 2)

	bad, refused := harness.Script("-/3")[0], harness.Script("X/4")[0]
	// Only the provenance header takes it past the limit.
	refused.Value = make([]byte, 1920)
	_, _ = rand.Read(refused.Value) // It cannot fail, and the result does not compress.
	p.Produce(bad, refused)
	process.WaitLog("partition stopped", string(offsets.BadRecord)).WaitLog("partition stopped", string(offsets.RecordRefused))
	if shown := p.Command("resolve", "--yes").WaitExit(0).Stdout(); strings.Count(shown, "gives up") != 2 {
		t.Errorf("resolve showed %q", shown)
	}
	waitOthers()
	stopLoad()
	p.WaitCaughtUp(0, 1, 2)

	if now := p.Owners(); !slices.Equal(now[:2], owners[:2]) {
		t.Errorf("the owners have changed from %q to %q", owners, now)
	}
	if now, want := p.Producers(), []string{producers[0], producers[0], producers[0], "", ""}; !slices.Equal(now, want) {
		t.Errorf("the shared producers are %q, want %q", now, want)
	}
	if aborted := p.Aborted(p.Output); aborted[0]+aborted[1] > 0 {
		t.Errorf("the partitions have %v aborted records", aborted)
	}
	process.Kill()
	p.Send("B/3 E/3 C/4 F/4")
	p.RunToEnd()
	kept := slices.DeleteFunc(p.Sent(), func(record *kgo.Record) bool { return record == bad || record == refused })
	harness.Must(t, p.Compare(p.Read(p.Output), p.Model.Filter(kept)))
}
