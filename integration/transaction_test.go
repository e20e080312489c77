package integration

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// A delayed EndTxn ends the producer's next transaction (KAFKA-17754).
func TestLateEndTxn(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]string{
		"the transaction fails":  "fail before Commit records n=2",
		"the process is killed":  "kill before SendOffset records n=2",
		"the transaction passes": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1).Pinned().With("--commit-interval", "1s")
			remote, network := proxied(t, p)
			fault, resume := pause(t, "after Send n=2")
			process := remote.WithFaults(fault + ";" + ending).Start().WaitLog(harness.Running)
			held := network.HoldEndTxn()
			p.Send("A")
			p.Expect("A")
			if len(held) == 0 {
				t.Fatal("no EndTxn was held back")
			}
			process.ExpectLines(0, retrying) // The client's own retry has hidden it.

			p.Send("-")
			waitOutput(t, p, 3)
			harness.Must(t, (<-held).Release())
			// The worker stands before its commit, and the record is out without its offset.
			expectKeys(t, p, "A -")
			if committed := p.Committed()[0]; committed != 1 {
				t.Fatalf("the committed offset is %d, want 1", committed)
			}

			p.Send("B - A")
			resume()
			if name == "the process is killed" {
				process.WaitKilled()
				p.Elsewhere().RunToEnd()
			}
			p.Expect("A - B -")
			if name == "the transaction fails" {
				process.WaitLog(retrying)
			}
		})
	}
}

func TestLateEndTxnOfASharedProducer(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]string{
		"the transaction fails":  "fail before Commit records n=2",
		"the process is killed":  "kill after Flush records n=2",
		"the transaction passes": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 3).Together()
			remote, network := proxied(t, p)
			fault, resume := pause(t, "after Flush records n=2")
			process := startGathering(t, remote, fault+";"+ending)
			held := network.HoldEndTxn()
			process.send("-/1 B/1 -/2")
			process.WaitLog("fault fired: pause after Flush").ExpectLines(0, retrying)
			if len(held) == 0 {
				t.Fatal("no EndTxn was held back")
			}
			harness.Must(t, (<-held).Release())
			expectKeys(t, p, "A/0 -/1 B/1 -/2")
			if committed := p.Committed(); committed[1] != 0 || committed[2] != 0 {
				t.Fatalf("the committed offsets are %v, want 0 for partitions 1 and 2", committed)
			}

			p.Send("A/0 -/0 B/1 C/2")
			resume()
			if name == "the process is killed" {
				process.WaitKilled()
				p.Elsewhere().RunToEnd()
			}
			p.Expect("A/0 -/0 -/1 B/1 -/2 C/2")
			if name == "the transaction fails" {
				process.WaitLog(retrying)
			}
		})
	}
}

func TestLateEndTxnOfARouter(t *testing.T) {
	t.Parallel()
	p := repartitioned(t, 2).Together()
	remote, network := proxied(t, p)
	fault, _ := pause(t, "after Flush records n=2")
	process := remote.WithFaults(fault).Start().WaitLines(4, harness.Running)
	routerOf(p).WaitProducers()
	held := network.HoldEndTxn()
	p.Send("A/0")
	harness.Eventually(t, func() error {
		if len(p.Read(p.Output)) == 0 {
			return errors.New("the first record has not passed")
		}
		return nil
	})
	p.Send("-/0 B/0 -/1 B/1 A/1")
	process.WaitLog("fault fired")
	harness.Must(t, (<-held).Release())
	if routed := len(p.Read(intermediate(p))); routed < 2 {
		t.Fatalf("readers see %d routed records, so the late request has committed nothing", routed)
	}
	process.Kill()
	p.RunToEnd()
	checkRepartitioned(t, p, p.Sent())
}

func TestIdleWorkerOutlivesItsTransactionalID(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{Settings: map[string]string{
		"transactional.id.expiration.ms": "5000", "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
	}})
	pipelines := []*harness.Pipeline{broker.New(t, 1), broker.New(t, 1).Pinned()}
	var processes []*harness.Process
	for _, p := range pipelines {
		p.Send("A")
		processes = append(processes, p.Start())
	}
	for i, p := range pipelines {
		p.Expect("A")
		id := p.TransactionalID(0)
		harness.Eventually(t, func() error {
			described, err := broker.Admin.DescribeTransactions(t.Context(), id)
			if err == nil && !errors.Is(described[id].Err, kerr.TransactionalIDNotFound) {
				return fmt.Errorf("the transactional id has not expired: %+v", described[id])
			}
			return err
		})
		p.Send("A B")
		p.Expect("A B")
		processes[i].Stop()
	}
}
