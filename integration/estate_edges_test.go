package integration

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

func sendNow(p *harness.Pipeline, script string) {
	records := harness.Script(script)
	for _, record := range records {
		record.Timestamp = time.Now()
	}
	p.Produce(records...)
}

func TestLatestCountsFromARunThatFoundNoTopic(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t).With("--start-from", "latest")
	e.Start().WaitLog("nothing to read yet").Stop()
	first := e.Add(1)
	sendNow(first, "A B")
	e.RunToEnd()
	expectKeys(t, first, "A B")
}

func TestWhatWasRoutedComesOutAfterItsInputIsDeleted(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 1).With("--repartition")
	e.Env = []string{"TEST_PATIENCE=6s"}
	p := e.Topics[0]
	intermediate := e.Name + "-repartition-" + p.Input
	p.Send("A")
	process := e.Start().WaitLines(4, harness.Running)
	harness.Eventually(t, func() error { return harness.SameKeys(p.Read(p.Output), "A") })

	// An open transaction stands for anything that keeps the second stage behind.
	blocker := e.Broker.Client(t, kgo.TransactionalID(e.Name+"-blocker"), kgo.TransactionTimeout(2*time.Minute))
	harness.Must(t, blocker.BeginTransaction(), blocker.ProduceSync(t.Context(), &kgo.Record{Topic: intermediate}).FirstErr())
	p.Send("B C")
	router := p.With()
	router.Name += "-repartition"
	router.WaitCaughtUp()
	p.DeleteTopic(p.Input)
	process.WaitLog("the input has been deleted")
	harness.Must(t, blocker.EndTransaction(t.Context(), kgo.TryAbort))
	harness.Eventually(t, func() error { return harness.SameKeys(p.Read(p.Output), "A B C") })
}

func TestAnOutageDuringTheStartOfAnEstateIsWaitedOut(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1)
	e.Send("A A")
	// No request is answered in the time that an input gets.
	e.Env = []string{"TEST_PATIENCE=1us"}
	e.Start().WaitLog("an input cannot be read", "deadline exceeded").Stop()
}

func TestARepartitionedPipelineKeepsItsIntermediateTopic(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1).With("--repartition")
	p := e.Topics[0]
	p.RunToEnd("--repartition")
	e.Start().WaitExit(2).WaitLog("has been repartitioned through topic " + e.Name + "-repartition,")
}
