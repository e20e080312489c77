package integration

import (
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// gathering makes two partitions of three meet in a shared producer's second
// transaction, by holding the producer after its first until both have queued records.
type gathering struct {
	*harness.Process
	p       *harness.Pipeline
	release func()
}

func startGathering(t *testing.T, p *harness.Pipeline, faults string) gathering {
	t.Helper()
	hold, release := pause(t, "after Commit records")
	// A task's next read shows that it has queued its records. With side records it reads no more.
	queued := "slow before Follow.Read records"
	if slices.Contains(p.Flags, "--duplicates-topic") {
		queued = "slow after Follow.Read records"
	}
	faults = strings.Join([]string{hold, queued + " partition=1", queued + " partition=2", faults}, ";")
	process := p.WithFaults(faults).Start().WaitLines(3, harness.Running)
	if names := p.WaitProducers(); len(names) != 1 {
		t.Fatalf("the shared producers are %q, want one", names)
	}
	return gathering{process, p, release}
}

// send puts A/0 in the first transaction, and a script for partitions 1 and 2 in the second.
func (g gathering) send(script string) {
	g.p.Send("A/0")
	g.WaitLog("fault fired: pause after Commit")
	g.p.Send(script)
	g.WaitLog("fault fired: slow", "partition=1").WaitLog("fault fired: slow", "partition=2")
	g.release()
}

// Each process recovers from the kill of the one before, so the steps of a recovery, in
// the second row, begin with marks that name a producer whose transaction is open.
func TestKillAtEachStepOfASharedProducer(t *testing.T) {
	t.Parallel()
	steps := []string{
		"Send records n=5", "Flush records n=2", "Commit records n=2", "AllCommitted n=2", "SendOffset records",
		"LastCommit", "FenceShared", "FenceShared n=2", "SendOffset n=2", "Commit n=2",
	}
	p := harness.New(t, 3).Together()
	stopLoad := p.Load(p.Traffic(21), 500)
	for i, step := range steps {
		p.WithFaults("kill after " + step).Start().WaitKilled()
		if i%3 == 2 {
			p.LoseDisk()
		}
	}
	stopLoad()
	p.RunToEnd()
	p.Check()
}

func TestFailureAtEachStepOfASharedRound(t *testing.T) {
	t.Parallel()
	const faults = "fail after Send records n=4; fail after Flush records n=4; fail before Commit records n=5; fail after Commit records n=7;" +
		"fail after SendOffset records n=3; fail before AllCommitted n=4"
	p := harness.New(t, 3).Together()
	stopLoad := p.Load(p.Traffic(22), 500)
	process := p.WithFaults(faults).Start().WaitLines(6, "fault fired")
	waitProgress(t, p)
	stopLoad()
	p.Check()
	process.Stop().WaitLog(retrying, "the shared producer has ended")
}
