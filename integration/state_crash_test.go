package integration

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// withState names the state topic that a feature would turn on, and returns that name.
func withState(p *harness.Pipeline) (_ *harness.Pipeline, topic string) {
	topic = p.Name + "-state"
	return p.With("--state-topic", topic), topic
}

// killInTurn starts and kills a pipeline under load, and loses its disk every second time.
func killInTurn(t *testing.T, p *harness.Pipeline, rounds int) {
	t.Helper()
	for round := range rounds {
		process := p.Start().WaitLog(harness.Running)
		waitProgress(t, p)
		process.Kill().ExpectLines(0, "partition stopped")
		if round%2 == 1 {
			p.LoseDisk()
		}
	}
}

// expectAllKnown takes away all but the state topic from a pipeline that has caught up. It then
// sends every record again, and some new ones.
func expectAllKnown(t *testing.T, p *harness.Pipeline, traffic *harness.Traffic) {
	t.Helper()
	if output, sent := len(p.Check()), len(p.Sent()); output == 0 || output == sent {
		t.Fatalf("%d of %d records passed, so the load proves nothing", output, sent)
	}
	check := p.CheckFromHere()
	p.Empty(p.Input, p.Output)
	p.LoseDisk()
	again := traffic.Next(100)
	for _, sent := range p.Sent() {
		again = append(again, &kgo.Record{Key: sent.Key, Value: sent.Value, Timestamp: sent.Timestamp, Partition: sent.Partition})
	}
	p.Produce(again...)
	p.RunToEnd().WaitLog("from=state")
	check()
}

func TestStateTopicKillUnderLoad(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*harness.Pipeline, *harness.Traffic) *harness.Pipeline{
		"named": func(p *harness.Pipeline, _ *harness.Traffic) *harness.Pipeline {
			p, _ = withState(p)
			return p
		},
		"compacted output": func(p *harness.Pipeline, traffic *harness.Traffic) *harness.Pipeline {
			// No segment is ended, so the cleaner leaves the output for the model.
			p.CreateTopic(p.Output, compactable)
			traffic.AllKeyed = true
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachProducer(t, 3, func(t *testing.T, p *harness.Pipeline) {
				traffic := p.Traffic(1)
				p = setUp(p.With("--commit-interval", "20ms"), traffic)
				stopLoad := p.Load(traffic, 2000)
				killInTurn(t, p, 4)
				stopLoad()
				p.RunToEnd()
				expectAllKnown(t, p, traffic)
			})
		})
	}
}

func TestTheStateTopicStandsInForLostOffsets(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*harness.Pipeline){
		"after a stop": func(p *harness.Pipeline) { p.RunToEnd() },
		// The last entry has no head after it, so its ids come from the output.
		"after a kill": func(p *harness.Pipeline) { p.WithFaults("kill after Commit records n=2").Start().WaitKilled() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := byHeader(harness.New(t, 1, compactable)).Pinned()
			sendRows(p, "a=1 a=2 b=3 b~4")
			p.RunToEnd()
			p.Compact(p.Output)
			sendRows(p, "c=5 c=6 a=1")
			test(p)
			expectRows(t, p, "2 5 6")
			p.DeleteRecords(p.Input, 0, 6)
			p.DeleteGroup()
			p.LoseDisk()
			sendRows(p, "a=1 b=3 b~4 c=5 c=6 d=7")
			p.RunToEnd()
			expectRows(t, p, "2 5 6 7")
		})
	}
}
