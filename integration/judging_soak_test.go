//go:build soak

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

func TestSoakJudgingThroughManyKills(t *testing.T) {
	for way := range ways {
		t.Run(way, func(t *testing.T) {
			forEachProducer(t, 3, func(t *testing.T, p *harness.Pipeline) { judgeThroughKills(t, p, way, 12) })
		})
	}
}

func TestSoakJudgingWithEachCommand(t *testing.T) {
	t.Parallel()
	plain := harness.New(t, 1).Pinned().With("--backup-to", t.TempDir())
	sendUpdates(plain, "A=2 A=9 B=1")
	plain.RunToEnd()

	p := plain.With("--newer", "json:version")
	p.Start().WaitExit(3).WaitLog(string(offsets.RuleChanged), "newer json:version")
	p.Command("resolve", "--yes").WaitExit(0)
	sendUpdates(p, "A=1 A=3 B=1")
	p.RunToEnd()
	expectOffsets(t, p, 0, 2, 4)
	expectPrinted(t, p.Command("lookup", "A").WaitExit(0), "its version is 3")
	p.Command("verify").WaitExit(0)

	p.Command("backup").WaitExit(0)
	p.Empty(p.Input, p.Output)
	p.LoseDisk()
	p.Command("forget", "--yes", "B").WaitExit(0)
	sendUpdates(p, "A=3 B=0 A=4")
	p.RunToEnd()
	expectOffsets(t, p, 7, 8)

	ids := filepath.Join(t.TempDir(), "ids")
	harness.Must(t, os.WriteFile(ids, []byte("C\n"), 0o600))
	p.Command("remember", "--yes", "--ids-from", ids).WaitExit(2).WaitLog("no values or versions", "--learn")
}

func TestSoakJudgingAfterTheRenewalsAreLost(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned().With("--renew", "--window", "2m")
	lose := func() {
		p.DeleteTopic(p.Name + "-state")
		p.LoseDisk()
	}
	p.Send("A@0 A@60 A@120")
	p.RunToEnd()
	lose()
	p.Send("A@180 B@200")
	p.RunToEnd().WaitLog("from=input")
	expectKeys(t, p, "A B")

	lose()
	p.Empty(p.Input)
	p.Send("B@210 A@220")
	p.Start().WaitExit(3).WaitLog(string(offsets.StateLost), "renewals")
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), "may pass once more")
	p.RunToEnd()
	expectKeys(t, p, "A B A")
}

func TestSoakJudgingBehindARouter(t *testing.T) {
	t.Parallel()
	for way, want := range map[string]string{"changed": "A A A", "newer": "A A", "renew": "A"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1).With(append(strings.Fields(ways[way].flags), "--repartition")...)
			sendUpdates(p, "A=1 A=1 A=2")
			p.WithFaults("kill after Commit records").Start().WaitKilled()
			p.RunToEnd()
			p.LoseDisk()
			sendUpdates(p, "A=2 A=1")
			p.RunToEnd()
			expectKeys(t, p, want)
			p.Command("verify").WaitExit(0)
		})
	}
}

func TestSoakJudgingAfterGrowth(t *testing.T) {
	t.Parallel()
	const ids = 60
	for way, repeated := range map[string]bool{"changed": true, "newer": false} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 2).With(strings.Fields(ways[way].flags)...)
			// round gives every id a value, and returns how many of them pass.
			round := func(value int) int {
				client, before := p.Broker.Client(t, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))), len(p.Read(p.Output))
				for _, id := range idRange(0, ids) {
					record := &kgo.Record{Topic: p.Input, Key: []byte(id), Value: fmt.Appendf(nil, `{"state":%[1]d,"version":%[1]d}`, value)}
					harness.Must(t, client.ProduceSync(harness.Context(t), record).FirstErr())
				}
				p.RunToEnd()
				return len(p.Read(p.Output)) - before
			}
			p.RunToEnd()
			round(1)
			for value, partitions := range []int{3, 4} {
				p.Grow(partitions, p.Input)
				p.Command("resolve", "--yes").WaitExit(0)
				if again := round(value + 1); (again > 0) != repeated {
					t.Errorf("on %d partitions, %d known values pass again", partitions, again)
				}
				if passed := round(value + 2); passed != ids {
					t.Errorf("on %d partitions, %d of %d new values pass", partitions, passed, ids)
				}
			}
		})
	}
}

func versionSender(t *testing.T, p *harness.Pipeline) func(partition int32, key string, version, second int) {
	return func(partition int32, key string, version, second int) {
		client := p.Broker.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		record := &kgo.Record{Topic: p.Input, Partition: partition, Key: []byte(key), Value: fmt.Appendf(nil, `{"version":%d}`, version),
			Timestamp: harness.Epoch.Add(time.Duration(second) * time.Second)}
		harness.Must(t, client.ProduceSync(harness.Context(t), record).FirstErr())
	}
}

func expectPasses(t *testing.T, p *harness.Pipeline, want int) {
	var all []string
	for _, r := range p.Read(p.Output) {
		all = append(all, fmt.Sprintf("%d:%s%s", r.Partition, r.Key, r.Value))
	}
	if len(all) != want {
		t.Errorf("the output is %v, want %d records", all, want)
	}
}

func TestSoakJudgingGrowthMovesTheRenewalsOfUnreadInput(t *testing.T) {
	p := harness.New(t, 1).With("--renew", "--window", "2m")
	send := versionSender(t, p)
	send(0, "A", 1, 0)
	p.RunToEnd()
	send(0, "A", 2, 100)
	p.Grow(2, p.Input)
	p.Command("resolve", "--yes").WaitExit(0)
	send(1, "A", 3, 150)
	p.RunToEnd()
	expectPasses(t, p, 1)
}

func TestSoakJudgingGrowthKeepsTheHigherVersion(t *testing.T) {
	p := harness.New(t, 1).With("--newer", "json:version")
	send := versionSender(t, p)
	send(0, "A", 5, 0)
	p.RunToEnd()
	send(0, "B", 1, 30)
	send(0, "A", 6, 10)
	p.Grow(2, p.Input)
	send(1, "A", 7, 20)
	p.Command("resolve", "--yes").WaitExit(0)
	send(1, "A", 7, 40)
	p.RunToEnd()
	expectPasses(t, p, 4)
}
