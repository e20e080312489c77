package integration

import (
	"syscall"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

func TestPinnedProcessWorksOnItsPartitionsAlone(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 4)
	p.Send("A/0 B/1 C/2 D/3 A/0 B/1 -/1")
	p.RunToEnd("--partitions", "0,2-3")
	expectKeys(t, p, "A/0 C/2 D/3")
	p.Elsewhere().RunToEnd("--partitions", "1")
	p.Expect("A/0 B/1 -/1 C/2 D/3")
}

func TestPinnedProcessYieldsToALaterOne(t *testing.T) {
	t.Parallel()
	p := withHistory(t).Pinned()
	earlier := p.Start().WaitLog(harness.Running)
	later := p.Elsewhere().Start().WaitLog(harness.Running)
	p.Send("A C -")
	waitStop(earlier, offsets.OtherOwner)
	p.Expect("A - B C -")
	later.Stop()
}

func TestTwoMembersShareAndTakeOver(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		signal syscall.Signal
		// transactions is the second member's flag. The first has the default.
		transactions string
	}{
		"stopped":       {syscall.SIGTERM, "shared"},
		"frozen":        {syscall.SIGSTOP, "shared"},
		"killed, mixed": {syscall.SIGKILL, "per-partition"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 4)
			stopLoad := p.Load(p.Traffic(7), 500)
			first := p.Start().WaitLines(4, harness.Running)
			second := p.Elsewhere().Start("--transactions", test.transactions).WaitLines(2, harness.Running)
			waitProgress(t, p)

			first.Signal(test.signal)
			second.WaitLines(4, harness.Running)
			waitProgress(t, p)
			if test.signal == syscall.SIGSTOP {
				// It wakes up believing that it still owns its partitions.
				first.Signal(syscall.SIGCONT).WaitLines(6, harness.Running)
				waitProgress(t, p)
			}
			stopLoad()
			p.Check()
			second.Stop()
		})
	}
}
