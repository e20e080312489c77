package integration

import (
	"fmt"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// gathered is the output once the second transaction of loseShared can be read.
const gathered = "A/0 B/1 -/1 C/2 -/2"

// loseShared is lose for a transaction that has records and reports of two partitions.
func (s skipping) loseShared(t *testing.T, faults string, skipped ...string) marked {
	p := s.New(t, 3).Together()
	p = p.With("--duplicates-topic", p.Name+"-side")
	fault, resume := pause(t, "before Commit records n=2")
	process := startGathering(t, p, fault+";"+faults)
	process.send("B/1 B/1 -/1 C/2 C/2 -/2")
	process.WaitLog("fault fired: pause before Commit")
	open, wait := s.skip(t, p.TransactionalID(1), topicsOf(p, skipped)...)
	resume()
	wait()
	return marked{p, process.Process, open.ProducerID}
}

// probeShared shows that readers get all, and that the stores have each id that passed.
func (m marked) probeShared(t *testing.T) {
	t.Helper()
	m.await(t, gathered, 2)
	m.Send("A/0 B/1 C/2 D/2")
	m.await(t, gathered+" D/2", 5)
}

func (s skipping) testSharedProducer(t *testing.T) {
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	for _, skipped := range [][]string{{"output"}, {"side", "offsets"}} {
		run(fmt.Sprint("an idle worker mends ", skipped), func(t *testing.T) {
			m := s.loseShared(t, "", skipped...)
			m.process.WaitLog(mending)
			m.probeShared(t)
		})
	}
	for _, skipped := range [][]string{{"output"}, {"output", "side", "offsets"}} {
		run(fmt.Sprint("killed after a skip in ", skipped), func(t *testing.T) {
			m := s.loseShared(t, "kill after Commit records n=2", skipped...)
			m.process.WaitKilled()
			m.LoseDisk()
			m.Start().WaitLog(mending)
			m.probeShared(t)
			m.Command("verify").WaitExit(0)
		})
	}
	run("the next transaction is aborted", func(t *testing.T) {
		m := s.loseShared(t, "kill before Commit records n=3", "output")
		m.Send("E/1")
		m.process.WaitKilled()
		m.Start()
		m.await(t, "A/0 B/1 -/1 E/1 C/2 -/2", 2)
	})
	for name, ending := range map[string]string{"a router sends again": "", "a router is killed": "kill after Commit records"} {
		run(name, func(t *testing.T) {
			p := s.New(t, 3).Together().With("--repartition")
			fault, resume := pause(t, "before Commit records")
			process := p.WithFaults(fault+";"+ending).Start().WaitLines(6, harness.Running)
			routerOf(p).WaitProducers()
			p.Send("A/0 -/0 B/0 A/1 -/1 C/1 B/2 -/2 D/2")
			process.WaitLog("fault fired: pause")
			_, wait := s.skip(t, routerOf(p).TransactionalID(0), intermediate(p))
			resume()
			if wait(); ending != "" {
				process.WaitKilled()
				process = p.Start()
			}
			harness.Eventually(t, func() error {
				if passed := len(p.Read(p.Output)); passed < 7 {
					return fmt.Errorf("%d records have passed, want 7", passed)
				}
				return nil
			})
			process.Stop()
			p.RunToEnd()
			checkRepartitioned(t, p, p.Sent())
		})
	}
}
