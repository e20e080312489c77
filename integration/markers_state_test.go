package integration

import (
	"fmt"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// loseWithState is lose for a pipeline with a compacted output. It has sent A, and the
// transaction that loses markers has B, C and their entry.
func (s skipping) loseWithState(t *testing.T, p *harness.Pipeline, faults string, skipped ...string) marked {
	p.Send("A")
	p.RunToEnd()
	p.Send("B A C")
	// The first commit with records is the seal at the start.
	fault, resume := pause(t, "before Commit records n=2")
	process := p.WithFaults(fault + ";" + faults).Start().WaitLog("fault fired: pause")
	open, wait := s.skip(t, p.TransactionalID(0), topicsOf(p, skipped)...)
	resume()
	wait()
	return marked{p, process, open.ProducerID}
}

func (s skipping) testStateTopic(t *testing.T) {
	const kill = "kill after Commit records n=2"
	run := func(name string, test func(*testing.T, *harness.Pipeline)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s.New(t, 1, compactable))
		})
	}
	run("an idle worker mends it", func(t *testing.T, p *harness.Pipeline) {
		m := s.loseWithState(t, p.Pinned(), "", "state")
		p.Expect("A B C")
		m.process.Stop()
		p.Read(p.Name + "-state") // It returns only if nothing hangs.
		expectMended(t, p)
	})
	for _, skipped := range [][]string{{"state", "output"}, {"state", "offsets"}} {
		run(fmt.Sprint("killed after a skip in ", skipped), func(t *testing.T, p *harness.Pipeline) {
			s.loseWithState(t, p.Together(), kill, skipped...).process.WaitKilled()
			p.LoseDisk()
			p.Together().RunToEnd().WaitLog(mending)
			p.Expect("A B C")
			expectMended(t, p)
		})
	}
	run("the cleaner takes an aborted entry", func(t *testing.T, p *harness.Pipeline) {
		s.loseWithState(t, p.Pinned(), kill, "state").process.WaitKilled()
		p.RunToEnd().WaitLog(mending)
		p.SetConfig(p.Name+"-state", "cleanup.policy", "compact")
		p.Compact(p.Name + "-state")
		p.Empty(p.Input)
		p.LoseDisk()
		p.Send("B")
		waitStop(p.Start(), offsets.OutputDeleted, "lacks records")
		expectKeys(t, p, "A B C")
	})
	run("output that was aborted by hand is written again", func(t *testing.T, p *harness.Pipeline) {
		m := s.loseWithState(t, p.Pinned(), kill, "output")
		m.process.WaitKilled()
		s.abortByHand(t, m.producerID)
		expectKeys(t, p, "A")
		p.LoseDisk()
		p.RunToEnd()
		p.Expect("A B C")
		expectMended(t, p)
	})
}
