package integration

import (
	"syscall"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	forEachProducer(t, 3, func(t *testing.T, p *harness.Pipeline) {
		p = p.With("--commit-interval", "20ms")
		stopLoad := p.Load(p.Traffic(1), 4000)
		for round := range 8 {
			process := p.Start().WaitLog(harness.Running)
			// In the other rounds, some partitions may still be recovering.
			if round%4 != 3 {
				waitProgress(t, p)
			}
			process.Kill()
			if round >= 4 {
				p.LoseDisk()
			}
		}
		stopLoad()
		p.RunToEnd()
		if output, sent := len(p.Check()), len(p.Sent()); output == 0 || output == sent {
			t.Fatalf("%d of %d records passed, so the load proves nothing", output, sent)
		}
	})
}

func TestSIGTERMFinishesTheBatchAndSavesTheStore(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A - B")
	fault, release := pause(t, "after Send records")
	process := p.WithFaults(fault).Start().WaitLog("fault fired").Signal(syscall.SIGTERM)
	release()
	process.WaitExit(0)
	if committed := p.Committed()[0]; committed != 3 {
		t.Fatalf("the committed offset is %d, want 3", committed)
	}

	// A store that was not saved would have to be caught up from the output.
	p.Send("A C")
	p.WithFaults("kill after Scan.Read records").RunToEnd()
	p.Expect("A - B C")
}

func TestSignalUnderLoadExitsCleanly(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	stopLoad := p.Load(p.Traffic(2), 2000)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		process := p.Start()
		waitProgress(t, p)
		process.Signal(signal).WaitExit(0)
	}
	stopLoad()
	p.RunToEnd()
	p.Check()
}

func TestBrokerIsWaitedFor(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{})
	running, starting := broker.New(t, 2), broker.New(t, 1)
	starting.Send("A -")
	starting.RunToEnd()
	starting.Send("A B")
	traffic := running.Traffic(3)
	running.Produce(traffic.Next(500)...)
	survivor := running.Start()
	running.WaitCaughtUp()
	running.Produce(traffic.Next(500)...)

	broker.Nodes[0].Kill()
	survivor.WaitLog("waiting for a broker")
	latecomer := starting.Start().WaitLog("waiting for a broker")
	// This one has never reached the broker. It outlasts the time for which the
	// latecomer would wait if it took the address for a wrong one.
	starting.Elsewhere().Start().WaitExit(1)
	harness.Must(t, broker.Nodes[0].Start(harness.Context(t)))

	running.Produce(traffic.Next(500)...)
	running.Check()
	starting.Expect("A - B")
	survivor.Stop()
	latecomer.Stop()
}
