package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/verify"
	"example.com/kafka-dedup/offsets"
)

// merged returns a variant in which these inputs go to one output.
func merged(e *harness.Estate, inputs ...*harness.Pipeline) *harness.Estate {
	variant := e.With()
	variant.Inputs = []string{"--repartition", "--output", mergedOutput(e), "-X", "group.instance.id=only"}
	for _, p := range inputs {
		variant.Inputs = append(variant.Inputs, "--input", p.Input)
	}
	return variant
}

func mergedOutput(e *harness.Estate) string { return e.Name + "-merged" }

// checkMerged wants each id once and each record without one once, unchanged. A record whose
// header names no input is of the first.
func checkMerged(t *testing.T, e *harness.Estate, inputs ...*harness.Pipeline) {
	t.Helper()
	sources, want, got := map[string]*kgo.Record{}, map[string]int{}, map[string]int{}
	identity := func(at string) string {
		if id := inputs[0].Model.ID(sources[at]); id != "" {
			return "id " + id
		}
		return at
	}
	for _, p := range inputs {
		for _, r := range p.Sent() {
			at := fmt.Sprintf("%s/%d/%d", p.Input, r.Partition, r.Offset)
			sources[at] = r
			want[identity(at)] = 1
		}
	}
	for _, r := range inputs[0].Read(mergedOutput(e)) {
		header, input := lastHeader(r, offsets.HeaderName), inputs[0].Input
		if _, rest, named := strings.Cut(header, ";input="); named {
			input, _, _ = strings.Cut(rest, ";via=")
		}
		_, from, _ := strings.Cut(header, ";from=")
		if source := sources[input+"/"+from]; source == nil || string(source.Key) != string(r.Key) || string(source.Value) != string(r.Value) {
			t.Fatalf("the record with the header %s is no copy of %+v", header, source)
		}
		got[identity(input+"/"+from)]++
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] != 1 {
			t.Fatalf("%s came out %d times", name, got[name])
		}
	}
}

func TestMergedInputsSurviveKillsAndLosses(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 2, 3)
	e = merged(e, e.Topics...)
	// Both feeds have the same ids, on other partitions.
	feeds := []*harness.Traffic{e.Topics[0].Traffic(5), e.Topics[1].Traffic(5)}
	for _, kill := range []struct{ transactions, step string }{
		{"shared", "after Commit records"},
		{"per-partition", "after Commit records n=2"},
		{"shared", "before Commit records"},
	} {
		for i, p := range e.Topics {
			scatter(p, feeds[i], 1000)
			p.Send("-/0 -/1")
		}
		doomed := e.With()
		doomed.Env = append(doomed.Env, "TEST_FAULTS=kill "+kill.step)
		doomed.Start("--transactions", kill.transactions).WaitKilled()
	}
	e.RunToEnd()
	checkMerged(t, e, e.Topics...)

	// Every router sends everything again.
	harness.Eventually(t, func() error { return forgetRouters(t, e) })
	e.Elsewhere().RunToEnd()
	checkMerged(t, e, e.Topics...)
	expectSoundMerge(t, e)
}

// expectSoundMerge wants check and verify to look at every input, and to find no fault.
func expectSoundMerge(t *testing.T, e *harness.Estate) {
	t.Helper()
	options := pipeline.Options{Brokers: e.Brokers, Name: e.Name, InputPattern: e.Name + `\..*`, Output: mergedOutput(e), Repartition: true, StateDir: t.TempDir()}
	targets, _, err := pipeline.Targets(t.Context(), options.With(dedup.New(dedup.Fields("key"), dedup.Options{})))
	harness.Must(t, err)
	report, err := check.Run(t.Context(), targets[0], 100, check.Options{})
	if harness.Must(t, err); report.Faults() > 0 || len(report.Samples) != len(e.Topics) {
		t.Errorf("check gives %+v", report)
	}
	summary, err := admin.Verify(t.Context(), targets[0], verify.NewTextPrinter(t.Output()))
	harness.Must(t, err)
	sent := 0
	for _, p := range e.Topics {
		sent += len(p.Sent())
	}
	if summary.Judged() != int64(sent) {
		t.Errorf("verify has judged %d records of %d", summary.Judged(), sent)
	}
}

// forgetRouters deletes the first stage's group, whose static member does not leave it.
func forgetRouters(t *testing.T, e *harness.Estate) error {
	group := intermediate(e.Topics[0])
	_, _ = e.Broker.Admin.LeaveGroup(harness.Context(t), kadm.LeaveGroup(group).InstanceIDs("only")) // It may have left.
	_, err := e.Broker.Admin.DeleteGroup(harness.Context(t), group)
	return err
}

func TestARepartitionedPipelineGainsInputs(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 2)
	duplicates := e.Name + "-duplicates"
	e = e.With("--duplicates-topic", duplicates)
	first, second := e.Topics[0], e.Topics[1]
	first.Send("A - B")
	merged(e, first).RunToEnd()

	// What retention took of an input before it was added is no loss.
	second.WriteTo(second.Input, "gone")
	second.DeleteRecords(second.Input, 0, 1)
	second.Send("-/0 A/1 C/0")
	first.Send("- D")
	both := merged(e, first, second)
	both.RunToEnd()
	checkMerged(t, e, first, second)
	if reports := first.Read(duplicates); len(reports) != 1 || lastHeader(reports[0], "dedup-source") != second.Input+"/1/0" {
		t.Errorf("the reports are %+v", reports)
	}

	// But once it has been read, a lost position is a stop. The first input is sent again, now under its name.
	harness.Eventually(t, func() error { return forgetRouters(t, e) })
	waitStop(both.Elsewhere().Start("--exit-at-end"), offsets.InputDeleted, "input="+second.Input)
	checkMerged(t, e, first, second)

	first.Send("C - E")
	merged(e, first).RunToEnd()
	checkMerged(t, e, first, second)
}

func TestAMergedOutputSuitsEveryInput(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t).With("--window", "1h")
	e.Add(2, "max.message.bytes=1000000", "retention.ms=86400000")
	e.Add(1, "max.message.bytes=5000000", "retention.ms=1000000")
	p := e.Add(1, "max.message.bytes=1000000", "retention.ms=864000000")
	merged(e, e.Topics...).RunToEnd()
	config := p.Config(mergedOutput(e))
	if config["max.message.bytes"] != "5016384" || config["retention.ms"] != "871200000" || len(p.Ends(mergedOutput(e))) != 2 {
		t.Errorf("the output has %d partitions, and %v", len(p.Ends(mergedOutput(e))), config)
	}
}
