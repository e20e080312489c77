package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// withState names the state topic that a feature would turn on, and returns that name.
func withState(p *harness.Pipeline) (_ *harness.Pipeline, topic string) {
	topic = p.Name + "-state"
	return p.With("--state-topic", topic), topic
}

func TestStateTopicKillUnderLoad(t *testing.T) {
	t.Parallel()
	forEachProducer(t, 3, func(t *testing.T, p *harness.Pipeline) {
		p, _ = withState(p.With("--commit-interval", "20ms"))
		stopLoad := p.Load(p.Traffic(1), 4000)
		for round := range 4 {
			process := p.Start().WaitLog(harness.Running)
			waitProgress(t, p)
			process.Kill()
			if round%2 == 1 {
				p.LoseDisk()
			}
		}
		stopLoad()
		p.RunToEnd().WaitLog("from=state")
		if output, sent := len(p.Check()), len(p.Sent()); output == 0 || output == sent {
			t.Fatalf("%d of %d records passed, so the load proves nothing", output, sent)
		}
	})
}

func TestIDsOutliveBothTopicsAndTheDisk(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1, "cleanup.policy=compact,delete")
	p.Send("A B A")
	p.RunToEnd()
	p.Expect("A B")
	if policy := p.Config(p.Output)["cleanup.policy"]; policy != "compact,delete" {
		t.Fatalf("the output has cleanup.policy=%s, want the input's", policy)
	}
	p.DeleteRecords(p.Input, 0, p.Ends(p.Input)[0])
	p.DeleteRecords(p.Output, 0, p.Ends(p.Output)[0])
	p.LoseDisk()
	p.Send("A C B")
	p.RunToEnd()
	expectKeys(t, p, "C")
}
