package integration

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/integration/internal/proxy"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

const (
	offsetsTopic = "__consumer_offsets"
	mending      = "repairing a transaction"
)

// skipping is a broker whose coordinator reaches it through a proxy.
type skipping struct {
	*harness.Broker
	markers *proxy.Proxy
}

func startSkipping(t *testing.T) (s skipping) {
	s.Broker = harness.StartBroker(t, testbroker.Options{Configure: func(_ *testbroker.Node, settings map[string]string) {
		settings["log.cleaner.backoff.ms"] = "300"
		address := testbroker.FreeAddress()
		s.markers = proxy.New(t, address)
		settings["inter.broker.listener.name"] = "INTERNAL"
		settings["listeners"] += ",INTERNAL://" + address
		settings["advertised.listeners"] += ",INTERNAL://" + s.markers.Brokers()
		settings["listener.security.protocol.map"] += ",INTERNAL:PLAINTEXT"
	}})
	return s
}

// skip waits until a transaction is open, and has its markers in some topics
// skipped. wait returns once they have been.
func (s skipping) skip(t *testing.T, id string, topics ...string) (open kadm.DescribedTransaction, wait func()) {
	t.Helper()
	harness.Eventually(t, func() error {
		described, err := s.Admin.DescribeTransactions(t.Context(), id)
		if open = described[id]; err == nil && open.State != "Ongoing" {
			err = fmt.Errorf("transaction %s is %s", id, open.State)
		}
		return err
	})
	s.markers.SkipMarkers(open.ProducerID, topics...)
	return open, func() {
		harness.Eventually(t, func() error {
			if !s.markers.Skipped(open.ProducerID) {
				return errors.New("the markers are not yet due")
			}
			return nil
		})
	}
}

// abortByHand does what `kafka-transactions.sh abort` does, wherever a producer hangs.
func (s skipping) abortByHand(t *testing.T, producerID int64) {
	t.Helper()
	topics, err := s.Admin.ListTopicsWithInternal(t.Context())
	harness.Must(t, err)
	producers, err := s.Admin.DescribeProducers(t.Context(), topics.TopicsSet())
	harness.Must(t, err)
	aborted := 0
	producers.EachProducer(func(p kadm.DescribedProducer) {
		if p.ProducerID == producerID && p.CurrentTxnStartOffset >= 0 {
			_, err := s.Admin.WriteTxnMarkers(t.Context(), kadm.TxnMarkers{
				ProducerID: producerID, ProducerEpoch: p.ProducerEpoch, CoordinatorEpoch: p.CoordinatorEpoch,
				Topics: kadm.TopicsSet{p.Topic: {p.Partition: {}}},
			})
			harness.Must(t, err)
			aborted++
		}
	})
	if aborted == 0 {
		t.Fatal("nothing hangs")
	}
}

// marked is a pipeline whose second transaction loses some of its markers. It
// has sent A, and that transaction has B, C and a report of a second A.
type marked struct {
	*harness.Pipeline
	process    *harness.Process
	producerID int64
}

func (s skipping) lose(t *testing.T, faults string, skipped ...string) marked {
	p := s.New(t, 1).Pinned()
	p = p.With("--duplicates-topic", p.Name+"-side")
	fault, resume := pause(t, "before Commit records n=2")
	process := p.WithFaults(fault + ";" + faults).Start()
	p.Send("A")
	p.Expect("A")
	p.Send("B A C")
	process.WaitLog("fault fired: pause")
	open, wait := s.skip(t, p.Name+"-0", topicsOf(p, skipped)...)
	resume()
	wait()
	return marked{p, process, open.ProducerID}
}

func topicsOf(p *harness.Pipeline, roles []string) (topics []string) {
	for _, role := range roles {
		topics = append(topics, map[string]string{"output": p.Output, "side": p.Name + "-side", "state": p.Name + "-state", "offsets": offsetsTopic}[role])
	}
	return topics
}

// await waits until readers see a script in the output, and as many reports.
func (m marked) await(t *testing.T, script string, reports int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := len(m.Read(m.Name + "-side")); got != reports {
			return fmt.Errorf("%d duplicates are reported, want %d", got, reports)
		}
		return harness.SameKeys(m.Read(m.Output), script)
	})
	m.Expect(script)
}

// probe shows that the store has each id that passed, and no other.
func (m marked) probe(t *testing.T) {
	t.Helper()
	m.Send("B C D E")
	m.await(t, "A B C D E", len(m.Sent())-5)
}

func TestSkippedMarkers(t *testing.T) {
	t.Parallel()
	broker := startSkipping(t)
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	run("shared", broker.testSharedProducer)
	run("state topic", broker.testStateTopic)
	for _, skipped := range [][]string{{"output"}, {"side"}, {"offsets"}, {"output", "side", "offsets"}} {
		run(fmt.Sprint("an idle worker mends ", skipped), func(t *testing.T) {
			m := broker.lose(t, "", skipped...)
			m.process.WaitLog(mending)
			m.await(t, "A B C", 1)
			m.probe(t)
		})
	}
	t.Run("the next batch is aborted", func(t *testing.T) {
		t.Parallel()
		forEachDisk(t, func(t *testing.T, afterKill func(*harness.Pipeline)) {
			m := broker.lose(t, "kill before SendOffset records n=3", "output")
			m.Send("D")
			m.process.WaitKilled()
			afterKill(m.Pipeline)
			m.Start()
			m.await(t, "A B C D", 1)
			m.probe(t)
		})
	})
	for _, skipped := range [][]string{{"output"}, {"output", "side", "offsets"}} {
		run(fmt.Sprint("aborted by hand in ", skipped), func(t *testing.T) {
			m := broker.lose(t, "kill after Commit records n=2", skipped...)
			m.process.WaitKilled()
			broker.abortByHand(t, m.producerID)
			m.Start()
			m.await(t, "A B C", 1)
			m.probe(t)
			m.Command("verify").WaitExit(0)
		})
	}
	run("a new name takes over after an abort by hand", func(t *testing.T) {
		m := broker.lose(t, "kill after Commit records n=2", "output")
		m.process.WaitKilled()
		broker.abortByHand(t, m.producerID)
		renamed := takeOver(m.Pipeline)
		renamed.Send("B D")
		renamed.RunToEnd()
		expectKeys(t, renamed, "A B C D")
	})
	run("a job ends only when readers have it all", func(t *testing.T) {
		p := broker.New(t, 1)
		p.Send("A - A B")
		fault, resume := pause(t, "before Commit records")
		process := p.WithFaults(fault).Start("--exit-at-end").WaitLog("fault fired: pause")
		broker.skip(t, p.TransactionalID(0), p.Output)
		resume()
		process.WaitExit(0).WaitLog(mending)
		p.Expect("A - B")
	})
	run("a router sends again", func(t *testing.T) {
		p := broker.New(t, 1).With("--repartition", "--transactions", "per-partition")
		p.Send("A - A B")
		fault, resume := pause(t, "before Commit records")
		process := p.WithFaults(fault).Start().WaitLog("fault fired: pause")
		broker.skip(t, p.Name+"-repartition-0", p.Name+"-repartition")
		resume()
		process.WaitLog("left out the marker")
		harness.Eventually(t, func() error { return harness.SameKeys(p.Read(p.Output), "A - B") })
	})
}
