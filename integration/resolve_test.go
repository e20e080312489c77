package integration

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// resolved is the output once each of the stops has been accepted, and "A - Z"
// has followed.
var resolved = map[offsets.Cause]string{
	offsets.InputRecreated:    "A - B C D E F - Z",
	offsets.SourceChanged:     "A - B C D E F - Z",
	offsets.OutputRecreated:   "- Z",
	offsets.RuleChanged:       "A - B A - Z",
	offsets.PartitionsChanged: "A - B - Z",
	offsets.InputTruncated:    "A - B - Z",
	offsets.OutputTruncated:   "A - B - Z",
	offsets.InputDeleted:      "A - B - Z",
	offsets.OutputDeleted:     "B A - Z",
}

func TestResolveEndsAStop(t *testing.T) {
	t.Parallel()
	for _, stop := range stops {
		if resolved[stop.cause] == "" {
			continue
		}
		t.Run(string(stop.cause), func(t *testing.T) {
			t.Parallel()
			p := withHistory(t)
			stop.happen(t, p)
			// Without a yes it only shows, and so the second call finds the same.
			for _, process := range []*harness.Process{p.Command("resolve").WaitExit(1), p.Command("resolve", "--yes").WaitExit(0)} {
				if shown := process.Stdout(); !strings.Contains(shown, string(stop.cause)) || !strings.Contains(shown, "gives up") {
					t.Fatalf("resolve showed %q", shown)
				}
			}
			p.Send("A - Z")
			p.RunToEnd()
			expectKeys(t, p, resolved[stop.cause])
		})
	}
}

func TestResolveCoversOneFaultOnly(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.Send("C D E")
	p.SetOffset(0, 4)
	if shown := p.Command("resolve", "--yes", "--json").WaitExit(0).Stdout(); !strings.Contains(shown, `"skipped":{"start":3,"end":4}`) {
		t.Errorf("resolve showed %q", shown)
	}
	p.RunToEnd()
	p.Send("F G")
	p.SetOffset(0, 7)
	waitStop(p.Start(), offsets.OffsetMoved)
	expectKeys(t, p, "A - B D E")
}

func TestResolveSkipsTheRecordThatBlocks(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--on-bad-record", "stop")
	p.Send("A - B - C")
	for _, output := range []string{"A", "A B"} {
		waitStop(p.Start(), offsets.BadRecord, "dedup resolve")
		expectKeys(t, p, output)
		expectPrinted(t, p.Command("status").WaitExit(0), "stopped: bad-record")
		p.Command("resolve", "--yes").WaitExit(0)
		if shown := p.Command("status").WaitExit(0).Stdout(); strings.Contains(shown, "stopped") {
			t.Errorf("after resolve, status showed %q", shown)
		}
	}
	p.RunToEnd()
	expectKeys(t, p, "A B C")
}

func TestResolveLeavesARunningPipelineAlone(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	process := p.Start().WaitLog(harness.Running)
	if shown := p.Command("resolve", "--yes").WaitExit(0).Stdout(); !strings.Contains(shown, "nothing to resolve") {
		t.Errorf("resolve showed %q", shown)
	}
	p.Command("reset", "--yes").WaitExit(1).WaitLog("stop it first")
	p.Elsewhere().Command("reset", "--yes").WaitExit(1).WaitLog("stop it first")
	p.Send("A C")
	p.Expect("A - B C")
	if lines := process.Stop().Lines("recovering after"); len(lines) > 0 {
		t.Errorf("the worker was disturbed: %v", lines)
	}
}

func TestResetStartsAfresh(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.Send("A")
	p.Command("reset").WaitExit(1).WaitLog("nothing was changed")
	// From elsewhere, so that the old store is still there at the next start.
	p.Elsewhere().Command("reset", "--yes").WaitExit(0)
	p.RunToEnd()
	expectKeys(t, p, "A - B A - B")

	p.DeleteTopic(p.Output)
	p.Command("reset", "--yes").WaitExit(0)
	p.Flags = []string{"--id", "value"}
	p.RunToEnd()
	expectKeys(t, p, "A - B A")
}

func TestResolveCreatesANewOutput(t *testing.T) {
	t.Parallel()
	p, _ := withState(harness.New(t, 1))
	p.Command("resolve").WaitExit(1).WaitLog("does not exist", "nothing to resolve")
	p.Send("A B")
	p.RunToEnd()
	p.DeleteRecords(p.Input, 0, 2)
	p.Output += "-new"
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), "stay remembered")

	// Only the state topic has the ids now, so it stays on although it is no longer named.
	p.Flags = p.Flags[:len(p.Flags)-2]
	p.RunToEnd()
	p.LoseDisk()
	p.Send("A C")
	p.RunToEnd()
	expectKeys(t, p, "C")
}

func TestResolveAndTheStopsOfAStateTopic(t *testing.T) {
	t.Parallel()
	p, topic := withState(harness.New(t, 1))
	p.CreateTopic(topic)
	p.WriteTo(topic, "foreign")
	p.CreateTopic(p.Output)
	p.Command("resolve", "--yes").WaitExit(3).WaitLog("state-topic-unusable", "another producer")
	p.Empty(topic)
	p.Send("A B")
	p.RunToEnd()

	recreate(p, p.Output)
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), "stay remembered")
	p.Send("A C")
	p.RunToEnd()
	expectKeys(t, p, "C")

	p.DeleteTopic(topic)
	p.LoseDisk()
	waitStop(p.Start(), offsets.StateLost, "dedup resolve")
	expectPrinted(t, p.Command("resolve", "--yes").WaitExit(0), "kept from an earlier output")
	p.Send("A C D")
	p.RunToEnd()
	expectKeys(t, p, "C A D")
}
