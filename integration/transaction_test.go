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

func TestIdleWorkerOutlivesItsTransactionalID(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{Settings: map[string]string{
		"transactional.id.expiration.ms": "5000", "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
	}})
	p := broker.New(t, 1)
	p.Send("A")
	process := p.Start()
	p.Expect("A")
	harness.Eventually(t, func() error {
		id := p.Name + "-0"
		described, err := broker.Admin.DescribeTransactions(t.Context(), id)
		if err == nil && !errors.Is(described[id].Err, kerr.TransactionalIDNotFound) {
			return fmt.Errorf("the transactional id has not expired: %+v", described[id])
		}
		return err
	})
	p.Send("A B")
	p.Expect("A B")
	process.Stop()
}
