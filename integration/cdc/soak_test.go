//go:build soak

package cdc

import (
	"flag"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

var (
	soakSeed   = flag.Uint64("soak.seed", 1, "the seed of the workload and the faults")
	soakRounds = flag.Int("soak.rounds", 5, "the number of rounds on each database; each kills Connect three times")
)

const soakSize = 100

func TestSoakConnectors(t *testing.T) {
	t.Logf("seed %d", *soakSeed)
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			r := startTrial(newSource(t, sharedBroker(t), setup.start(t), setup.forms, *soakSeed, soakSize), *soakSeed)
			r.snapshotTwice()
			for range *soakRounds {
				r.fullReplay()
				r.roughReplay()
				if r.random.IntN(2) == 0 {
					r.flush()
				}
			}
			r.judge()
		})
	}
}

// TestSoakBrokerRestarts restarts the only broker under traffic. Each dedup must
// carry on by itself, and then drop a replay of what came during the restart.
func TestSoakBrokerRestarts(t *testing.T) {
	t.Logf("seed %d", *soakSeed)
	broker := harness.StartBroker(t, testbroker.Options{})
	node, busy := broker.Nodes[0], accounts
	busy.partitions = 24 // The more transactions are open, the likelier a restart is to split one.
	forms := []form{plain(busy, drafts, sessions, readings)}
	r := startTrial(newSource(t, broker, startPostgres(t), forms, *soakSeed, soakSize/5), *soakSeed)
	r.start()
	r.flush()
	for range *soakRounds {
		for _, stop := range []func(){node.Terminate, node.Kill} {
			r.waitForDedup()
			r.underTraffic(stop)
			harness.Must(t, node.Start(harness.Context(t)))
			r.change()
			r.catchUp()
			r.waitForDedup()
		}
		r.fullReplay()
		r.flush()
	}
	r.judge()
}

// underTraffic changes the table accounts for two seconds, and then for as long as fault takes.
func (r *trial) underTraffic(fault func()) {
	done := make(chan struct{})
	time.AfterFunc(2*time.Second, func() {
		defer close(done)
		fault()
	})
	for ticks := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-done:
			return
		case <-ticks:
			r.workloads[accounts.name].randomChanges()
		}
	}
}
