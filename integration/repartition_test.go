package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

func repartitioned(t *testing.T, partitions int32) *harness.Pipeline {
	return harness.New(t, partitions).With("--repartition")
}

func intermediate(p *harness.Pipeline) string { return p.Name + "-repartition" }

// routerOf returns a variant through which to look at the first stage's group.
func routerOf(p *harness.Pipeline) *harness.Pipeline {
	router := p.With()
	router.Name = intermediate(p)
	return router
}

// scatter sends traffic to partitions that have nothing to do with its ids.
func scatter(p *harness.Pipeline, traffic *harness.Traffic, count int) {
	records, random := traffic.Next(count), rand.New(rand.NewPCG(uint64(len(p.Sent())), 0))
	for _, record := range records {
		record.Partition = random.Int32N(p.Partitions)
	}
	p.Produce(records...)
}

// checkRepartitioned wants each id once and each record without one once,
// unchanged, and in the order of its source partition.
func checkRepartitioned(t *testing.T, p *harness.Pipeline, sent []*kgo.Record) {
	t.Helper()
	identity := func(r *kgo.Record) string {
		if id := p.Model.ID(r); id != "" {
			return "id " + id
		}
		return fmt.Sprintf("record %d/%d", r.Partition, r.Offset)
	}
	sources, missing := map[[2]int64]*kgo.Record{}, map[string]bool{}
	for _, r := range sent {
		sources[[2]int64{int64(r.Partition), r.Offset}], missing[identity(r)] = r, true
	}
	next := map[[2]int32]int64{}
	for _, got := range p.Read(p.Output) {
		var at [2]int64
		own := got.Headers[:len(got.Headers)-1]
		_, from, _ := strings.Cut(string(got.Headers[len(own)].Value), ";from=")
		_, err := fmt.Sscanf(from, "%d/%d", &at[0], &at[1])
		harness.Must(t, err)
		source := sources[at]
		route := [2]int32{source.Partition, got.Partition}
		switch {
		case !missing[identity(source)]:
			t.Fatalf("%s came out again, from %v", identity(source), at)
		case source.Offset < next[route]:
			t.Fatalf("%v came out of order", at)
		case !bytes.Equal(got.Key, source.Key) || !bytes.Equal(got.Value, source.Value) || len(own) != len(source.Headers) ||
			got.Timestamp.UnixMilli() != source.Timestamp.UnixMilli():
			t.Fatalf("%v was changed from %+v to %+v", at, source, got)
		}
		delete(missing, identity(source))
		next[route] = source.Offset
	}
	if len(missing) > 0 {
		t.Fatalf("%d ids or records were lost", len(missing))
	}
}

func TestScatteredIDsPassOnceAlsoAfterTheInputGrows(t *testing.T) {
	t.Parallel()
	p := repartitioned(t, 4)
	p.Send("A/0 A/1 -/1 B/2 B/3 -/3")
	p.RunToEnd()
	p.Grow(6, p.Input)
	moved := harness.Script("A/4 B/5 C/5 -/5 C/0")
	harness.Must(t, p.Broker.Client(t, kgo.DefaultProduceTopic(p.Input)).ProduceSync(harness.Context(t), moved...).FirstErr())
	p.RunToEnd()
	checkRepartitioned(t, p, append(p.Sent(), moved...))
}

func TestRepartitionSurvivesKillsAndLosses(t *testing.T) {
	t.Parallel()
	p := repartitioned(t, 3).Together()
	traffic := p.Traffic(5)
	// Each kind of producer also takes over from the other.
	for round, kill := range []struct{ transactions, step string }{
		{"shared", "before Commit records"},
		{"shared", "after Commit records"},
		{"per-partition", "after End n=2"},
		{"per-partition", "after Commit records n=2"},
		{"shared", "after Flush records"},
		{"per-partition", "before Commit records n=3"},
	} {
		scatter(p, traffic, 3000)
		p.WithFaults("kill "+kill.step).Start("--transactions", kill.transactions).WaitKilled()
		if round == 2 {
			p.LoseDisk()
		}
	}
	p.RunToEnd()
	checkRepartitioned(t, p, p.Sent())
}

// A router that has lost its position sends everything again, as one does with
// part of a batch after a late commit.
func TestRecordsRoutedTwicePassOnce(t *testing.T) {
	t.Parallel()
	p := repartitioned(t, 3)
	traffic := p.Traffic(6)
	router := routerOf(p)
	for _, lose := range [][]*harness.Pipeline{nil, {router}, {router, p}} {
		for _, stage := range lose {
			stage.DeleteGroup()
		}
		p.LoseDisk()
		scatter(p, traffic, 500)
		p.RunToEnd()
		checkRepartitioned(t, p, p.Sent())
	}
	starts, err := p.Broker.Admin.ListStartOffsets(harness.Context(t), intermediate(p))
	harness.Must(t, err)
	if start := starts[intermediate(p)][0].Offset; start == 0 {
		t.Error("the intermediate topic was never trimmed")
	}

	router.DeleteGroup()
	p.LoseDisk()
	p.DeleteRecords(p.Input, 0, 5)
	waitStop(p.Start("--exit-at-end"), offsets.InputDeleted, "stage=repartition")
	p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	checkRepartitioned(t, p, p.Sent())
}

func TestRepartitionedSideRecordsNameTheRealInput(t *testing.T) {
	t.Parallel()
	p := repartitioned(t, 2)
	duplicates := p.Output + "-duplicates"
	p = p.With("--duplicates-topic", duplicates)
	p.Send("A/0")
	p.RunToEnd()
	p.Send("-/1 A/1")
	p.RunToEnd()
	reports := p.Read(duplicates)
	if len(reports) != 1 || !slices.ContainsFunc(reports[0].Headers, func(h kgo.RecordHeader) bool { return string(h.Value) == p.Input+"/1/1" }) {
		t.Errorf("the reports are %+v", reports)
	}
	backups := p.With("--backup-to", "file://"+t.TempDir())
	backups.Command("backup").WaitExit(0)
	p.LoseDisk()
	if used := backups.Command("rebuild").WaitExit(0).Stdout(); !strings.Contains(used, "backup") {
		t.Errorf("rebuild said %q", used)
	}
	if found := p.Command("lookup", "--json", "A").WaitExit(0).Stdout(); !strings.Contains(found, `"remembered"`) {
		t.Errorf("lookup said %q", found)
	}

	p.Command("reset", "--yes").WaitExit(0)
	p.RunToEnd()
	if output := p.Read(p.Output); len(output) != 4 {
		t.Errorf("after a reset the output has %d records, not twice 2", len(output))
	}
}
