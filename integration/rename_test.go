package integration

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// renamedFrom returns the same pipeline under a new name, on another machine.
func renamedFrom(old *harness.Pipeline) *harness.Pipeline {
	renamed := old.Elsewhere()
	renamed.Name += "-new"
	return renamed
}

// takeOver is renamedFrom once `dedup resolve` has let the new name take over.
func takeOver(old *harness.Pipeline) *harness.Pipeline {
	renamed := renamedFrom(old)
	renamed.Command("resolve", "--yes").WaitExit(0)
	return renamed
}

func TestANewNameForTheSameTopics(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1)
	old = old.With("--duplicates-topic", old.Name+"-side")
	old.Send("A - B A")
	running := old.Start()
	old.Expect("A - B")
	renamed := renamedFrom(old)

	renamed.Start().WaitExit(3).WaitLog("other-pipeline", "--name "+old.Name, "dedup resolve")
	renamed.Command("resolve", "--yes").WaitExit(1).WaitLog("is running")
	running.Stop()
	renamed.Command("resolve", "--yes").WaitExit(0)
	if status := renamed.Command("status").WaitExit(0).Stdout(); !strings.Contains(status, "takes over from "+old.Name) || strings.Contains(status, "stopped") {
		t.Errorf("the status is:\n%s", status)
	}
	renamed.Send("B C")
	renamed.RunToEnd()
	renamed.Command("verify").WaitExit(0)

	// The ids of both names outlive the mark and the disk.
	renamed.DeleteGroup()
	renamed.LoseDisk()
	renamed.Send("A D")
	renamed.RunToEnd()
	expectKeys(t, renamed, "A - B C D")
	harness.Must(t, harness.SameKeys(old.Read(old.Name+"-side"), "A B A"))
	old.Start().WaitExit(3).WaitLog("other-pipeline", renamed.Name)
}

func TestARepartitionedPipelineKeepsItsName(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).With("--repartition")
	old.Send("A - A")
	old.RunToEnd()
	renamed := renamedFrom(old)
	renamed.Start().WaitExit(3).WaitLog("other-pipeline", "--name "+old.Name)
	expectKeys(t, old, "A -")
}

func TestAnotherInputMayShareTheOutput(t *testing.T) {
	t.Parallel()
	first, second := withHistory(t), harness.New(t, 1)
	second.Output = first.Output
	second.Send("A C")
	second.RunToEnd().WaitLog("another has written to its output", first.Name)
	expectKeys(t, second, "A - B A C")
}

func TestANewNameTakesOverAPartitionThatHasPassedNothing(t *testing.T) {
	t.Parallel()
	for _, quiet := range []string{"0", "1"} {
		t.Run("partition "+quiet, func(t *testing.T) {
			t.Parallel()
			busy := map[string]string{"0": "1", "1": "0"}[quiet]
			old := harness.New(t, 2).With("--start-from", "latest")
			old.Send("early/" + quiet)
			old.RunToEnd()
			old.Send("A/" + busy)
			old.RunToEnd()
			old.Send("B/" + quiet)

			renamed := renamedFrom(old)
			renamed.Start("--partitions", quiet).WaitExit(3).WaitLog("other-pipeline", "--name "+old.Name)
			renamed.Command("resolve", "--yes").WaitExit(0)
			renamed.RunToEnd()
			expectKeys(t, renamed, map[string]string{"0": "B/0 A/1", "1": "A/0 B/1"}[quiet])
			renamed.Command("verify").WaitExit(0)
		})
	}
}

func TestANewNameKeepsWhatTheFormerHadResolved(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).Pinned()
	old.Send("A")
	old.RunToEnd()
	old.Send("skipped")
	old.SetOffset(0, 2)
	old.Start().WaitExit(3).WaitLog("offset-moved")
	old.Command("resolve", "--yes").WaitExit(0)

	renamed := takeOver(old)
	renamed.Send("A B")
	renamed.RunToEnd()
	expectKeys(t, renamed, "A B")
}

func TestANewNameTakesOverWithoutTheFormerGroup(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 2)
	old.Send("A/0 A/0")
	old.RunToEnd()
	old.DeleteGroup()

	renamed := renamedFrom(old)
	expectPrinted(t, renamed.Command("resolve", "--yes").WaitExit(0), "where --start-from says")
	renamed.Send("A/0 B/0 C/1")
	renamed.RunToEnd()
	expectKeys(t, renamed, "A B C/1")
	renamed.Command("verify").WaitExit(0)
}

func TestATakeoverStopsAPinnedProcessOfTheFormerName(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).Pinned()
	old.Send("A")
	running := old.Start()
	old.Expect("A")

	renamed := takeOver(old)
	renamed.Send("B A")
	running.WaitExit(3).WaitLog("other-owner", renamed.Name)
	old.Start().WaitExit(3).WaitLog("other-pipeline", "--name "+renamed.Name)
	renamed.RunToEnd()
	expectKeys(t, renamed, "A B")

	// The old name can take the work back, here with a side topic that is new.
	back := old.With("--duplicates-topic", old.Name+"-side")
	back.Command("resolve", "--yes").WaitExit(0)
	back.Send("B C")
	back.RunToEnd()
	expectKeys(t, back, "A B C")
}

func TestANewNameReadsAllOfAPartitionThatTheFormerHadOnlyGained(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).With("--start-from", "latest")
	old.RunToEnd()
	old.Send("A")
	old.RunToEnd()
	old.Grow(2, old.Input, old.Output)
	old.Command("resolve", "--yes").WaitExit(0)
	gained := keyOn(1, "B")
	gained.Topic = old.Input
	harness.Must(t, old.Broker.Client(t).ProduceSync(harness.Context(t), gained).FirstErr())

	renamed := takeOver(old)
	renamed.RunToEnd()
	if ends := renamed.Ends(old.Output); ends[1] == 0 {
		t.Errorf("the output ends at %v", ends)
	}
}

func TestOnlyThePartitionsThatTheFormerHadAreTakenOver(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1)
	old.Send("A")
	old.RunToEnd()
	old.Grow(2, old.Input, old.Output)
	old.Command("resolve", "--yes").WaitExit(0)
	old.RunToEnd()

	renamed := renamedFrom(old)
	renamed.Command("resolve", "--yes", "--partitions", "0").WaitExit(0)
	renamed.Start("--partitions", "1").WaitExit(3).WaitLog("other-pipeline", "--name "+old.Name)
	renamed.Command("resolve", "--yes", "--partitions", "1").WaitExit(0)
	renamed.Grow(3, old.Input, old.Output)
	renamed.Command("resolve", "--yes").WaitExit(0)
	renamed.RunToEnd()
}

func TestATakeoverThatLeftNoTraceIsUndone(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).Pinned()
	old.Send("A A")
	old.RunToEnd()
	renamed := takeOver(old)
	renamed.DeleteGroup()
	expectPrinted(t, old.Command("resolve", "--yes").WaitExit(0), "its own input offset 2")
	old.Send("A B")
	old.RunToEnd()
	expectKeys(t, old, "A B")
}

func TestANameThatWasTakenOverMayServeAnotherOutput(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1).Pinned()
	old.Send("A")
	old.RunToEnd()
	renamed := takeOver(old)

	reused := old.With()
	reused.Output += "-other"
	reused.Start().WaitExit(3).WaitLog("output-recreated")
	reused.Command("resolve", "--yes").WaitExit(0)
	renamed.Send("B")
	renamed.RunToEnd()
	expectKeys(t, renamed, "A B")
}
