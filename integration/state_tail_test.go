package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// withTail returns a pipeline that is not running, with a compacted output. It has committed the
// id 1. A delayed EndTxn has then published the rows of a script, without their entry or offset.
func withTail(t *testing.T, script string) *harness.Pipeline {
	t.Helper()
	p := byHeader(harness.New(t, 1, compactable, "delete.retention.ms=3600000")).Pinned()
	sendRows(p, "a=1")
	p.RunToEnd()
	remote, network := proxied(t, p)
	// The first commit with records is the seal at the start. The batch sends its head and then its output.
	sealing, seal := pause(t, "before Commit records")
	sending, _ := pause(t, "after Send n=3")
	process := remote.WithFaults(sealing + ";" + sending).Start().WaitLog("fault fired: pause before Commit")
	held, before := network.HoldEndTxn(), p.Ends(p.Output)[0]
	sendRows(p, script)
	seal()
	process.WaitLog("fault fired: pause after Send")
	waitOutput(t, p, before+int64(len(p.Sent()))-1)
	harness.Must(t, (<-held).Release())
	if published, committed := len(p.Read(p.Output)), p.Committed()[0]; published != len(p.Sent()) || committed != 1 {
		t.Fatalf("readers see %d of %d records, and the committed offset is %d; want all, and 1", published, len(p.Sent()), committed)
	}
	process.Kill()
	return p
}

func TestATailInACompactedOutput(t *testing.T) {
	t.Parallel()
	// probe shows that the tail's ids have reached the state topic.
	probe := func(t *testing.T, p *harness.Pipeline) {
		t.Helper()
		p.Empty(p.Input, p.Output)
		p.LoseDisk()
		sendRows(p, "a=1 b=2 b=3 c=4 z=9")
		p.RunToEnd()
		expectRows(t, p, "9")
	}
	for name, test := range map[string]func(*testing.T){
		"an unbroken one needs no input": func(t *testing.T) {
			p := withTail(t, "b=2 b=3 c=4")
			p.Empty(p.Input)
			p.LoseDisk()
			p.RunToEnd()
			expectRows(t, p, "1 2 3 4")
			probe(t, p)
		},
		"one with a hole is learned from the input": func(t *testing.T) {
			p := withTail(t, "b=2 b=3 c=4")
			p.SetConfig(p.Input, "cleanup.policy", "delete")
			p.Compact(p.Output)
			p.LoseDisk()
			p.RunToEnd().WaitLog("from=input")
			expectRows(t, p, "1 3 4")
			probe(t, p)
		},
		"one with a hole and no input is a stop": func(t *testing.T) {
			p := withTail(t, "b=2 b=3 c=4")
			p.Compact(p.Output)
			p.Empty(p.Input)
			sendRows(p, "b=2")
			waitStop(p.Start(), offsets.OutputDeleted, "dedup resolve")
			expectRows(t, p, "1 3 4")
		},
		"one whose last record was overwritten is a stop": func(t *testing.T) {
			p := withTail(t, "b=2 c=3")
			p.WriteTo(p.Output, "c")
			p.Compact(p.Output)
			waitStop(p.Start(), offsets.OutputDeleted, "compaction", "dedup resolve")
			expectRows(t, p, "1 2 ")
		},
		"one whose last tombstone is gone is a stop": func(t *testing.T) {
			p := withTail(t, "c=2 b=3 b~4")
			p.Compact(p.Output)
			p.SetConfig(p.Output, "delete.retention.ms", "1")
			waitStop(p.Start(), offsets.OutputDeleted, "compaction", "dedup resolve")
			expectRows(t, p, "1 2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
