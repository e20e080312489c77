package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

func keyOn(partition int32, key string) *kgo.Record {
	return &kgo.Record{Partition: partition, Key: []byte(key), Value: []byte("v")}
}

// expectVerifyPrints runs dedup verify, and wants each text in what it prints.
func expectVerifyPrints(t *testing.T, p *harness.Pipeline, status int, texts ...string) {
	t.Helper()
	out := p.Elsewhere().Command("verify").WaitExit(status).Stdout()
	for _, want := range texts {
		if !strings.Contains(out, strings.NewReplacer("IN/", p.Input+"/", "OUT/", p.Output+"/").Replace(want)) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	if strings.Contains(out, "none lost") {
		t.Errorf("it claims too much:\n%s", out)
	}
}

func TestVerifyLooksAcrossPartitions(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Produce(keyOn(0, "A"), keyOn(0, "B"))
	p.Produce(keyOn(1, "A"))
	p.RunToEnd()
	expectVerifyPrints(t, p, 1, "repeated   input IN/1/0, output OUT/1/0:", "needs repartitioning (see OUT/0/0)", "Judged 3 records: 1 repeated.")
	expectVerifyPrints(t, p.With("--partitions", "1"), 0, "Judged 1 record in 1 of 2 partitions: no fault found.")

	p.Grow(3, p.Input, p.Output)
	p.Command("resolve", "--yes").WaitExit(0)
	moved := keyOn(2, "B")
	moved.Topic = p.Input
	harness.Must(t, p.Broker.Client(t).ProduceSync(harness.Context(t), moved).FirstErr()) // A new client knows the new partition.
	p.RunToEnd()
	expectVerifyPrints(t, p, 1, "taken in from other partitions", "Judged 4 records: 1 repeated.")
}

func TestVerifyFindsTheSameJobUnderAnotherName(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A B A -")
	p.RunToEnd()
	renamed := p.Elsewhere()
	renamed.Name, renamed.Output = p.Name+"-2", p.Output+"-2"
	renamed.RunToEnd()
	plant(t, p, p.Read(renamed.Output)...)
	expectVerifyPrints(t, p, 1, "under another pipeline name", fmt.Sprintf("pipeline %q wrote them", renamed.Name), "Judged 4 records: 3 repeated.")
}

func TestVerifyFollowsAChangelogThroughKills(t *testing.T) {
	t.Parallel()
	change := func(op string, lsn int) *kgo.Record {
		return &kgo.Record{Key: []byte("row"), Value: fmt.Appendf(nil, `{"op":%q,"source":{"table":"t","lsn":%d}}`, op, lsn)}
	}
	tombstone := func() *kgo.Record { return &kgo.Record{Key: []byte("row")} }
	p := harness.New(t, 1)
	p.Flags = []string{"--preset", "debezium"}
	p = p.Pinned()
	// An ordinary replay, with a kill and a lost disk between its delete and its tombstone.
	p.Produce(change("c", 1), change("d", 2), tombstone(), change("u", 3), change("d", 2))
	process := p.Start()
	p.WaitCaughtUp()
	process.Kill()
	p.LoseDisk()
	p.Produce(tombstone(), change("u", 3))
	p.RunToEnd()
	if v := verified(t, p, 0); !v.Complete() || v.Partitions[0].Passed != 4 {
		t.Errorf("got %+v", v)
	}

	p.Produce(tombstone(), change("u", 3))
	p.RunToEnd()
	expectVerifyPrints(t, p, 0, "doubt=lone-tombstone", "doubt=after-doubt", "2 records passed in doubt.")
	output := p.Read(p.Output)
	replant(t, p, slices.Delete(output, len(output)-1, len(output))...)
	expectVerifyPrints(t, p, 1, "lost       input IN/0/8: its replay was dropped only in part")
}
