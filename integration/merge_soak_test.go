//go:build soak

package integration

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

func TestSoakMergedInputsComeGrowAndGo(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 1).With("-X", "topic.metadata.refresh.interval.ms=1000")
	e.Inputs = []string{"--repartition", "--output", mergedOutput(e), "--input-pattern", e.Name + `\..*`}
	e.Env = []string{"TEST_PATIENCE=6s"} // It then looks for new topics every second.
	grown, recreated := e.Topics[0], e.Topics[1]
	expect := func(keys string) {
		t.Helper()
		harness.Eventually(t, func() error { return harness.SameKeys(grown.Read(mergedOutput(e)), keys) })
	}
	recreated.Send("A -")
	process := e.Start().WaitLog(harness.Running)
	expect("A -")
	e.Add(2).Send("A/1 -/1")
	expect("A - -")
	grown.Grow(2, grown.Input)
	grown.WriteTo(grown.Input, "A/1 B/1")
	expect("A - - B")

	// The new topic's offsets are ones that the second stage has seen of the old.
	recreated.DeleteTopic(recreated.Input)
	process.WaitLog("the input has been deleted", recreated.Input)
	recreated.CreateTopic(recreated.Input)
	recreated.WriteTo(recreated.Input, "- A C")
	process.WaitLog("partition stopped", "input="+recreated.Input, string(offsets.InputRecreated)).Stop()
	e.Command("resolve", "--yes").WaitExit(0)
	e.RunToEnd()
	expect("A - - B - C")
}

func TestSoakMergeAndApartUnderEachCommand(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"merged", "apart"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewEstate(t, 1, 2)
			first, second := e.Topics[0], e.Topics[1]
			output, stateTopic, want := mergedOutput(e), e.Name+"-state", "- - A A B"
			if e.Inputs = []string{"--output", output, "--input", first.Input, "--input", second.Input, "--repartition"}; name == "apart" {
				output, stateTopic, want = second.Output, stateTopic+"-"+second.Input, "- A A B"
				e.Inputs[1] = "{topic}.unique"
			}
			says := func(process *harness.Process, parts ...string) {
				t.Helper()
				printed := process.WaitExit(0).Stdout()
				for _, part := range parts {
					if !strings.Contains(printed, part) {
						t.Fatalf("%q is not in\n%s", part, printed)
					}
				}
			}
			first.Send("A - X")
			second.Send("A/1 -/0 B/1 X/0")
			says(e.Command("check"), "records of topic "+first.Input, "records of topic "+second.Input)
			says(e.Command("remember", "--yes", "--ids-from", fileOfIDs(t, "X\n")))
			e.RunToEnd()
			says(e.Elsewhere().Command("lookup", "--json", "B"), `"remembered":true`)
			says(e.Command("forget", "--yes", "A"))
			second.Send("A/0")
			e.RunToEnd()
			var keys []string
			for _, record := range second.Read(output) {
				keys = append(keys, cmp.Or(string(record.Key), "-"))
			}
			if slices.Sort(keys); strings.Join(keys, " ") != want || len(second.Ends(stateTopic)) != 2 {
				t.Errorf("the output has %q, not %s", keys, want)
			}
			says(e.Command("check"), "would meet no stop")
			says(e.Command("verify"), "Judged")

			e.Command("reset", "--yes").WaitExit(0)
			e.RunToEnd()
			// X is no longer remembered, and the second A is a duplicate.
			if count := len(second.Read(output)); count != 2*len(keys) {
				t.Errorf("after a reset the output has %d records, not twice %d", count, len(keys))
			}
		})
	}
}
