package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
)

func stateIsOff(m *mark.Mark) bool { return !m.State.On() }

func TestStateTopicIsTurnedOnUnderLoad(t *testing.T) {
	t.Parallel()
	forEachProducer(t, 2, func(t *testing.T, p *harness.Pipeline) {
		traffic := p.Traffic(2)
		p.Produce(traffic.Next(20_000)...)
		stopLoad := p.Load(traffic, 1000)
		killInTurn(t, p, 1)
		p.WaitMarks("without a state topic", stateIsOff)
		p, _ = withState(p)
		// These strike at the chain's beginning, and while the ids are copied.
		for _, fault := range []string{"kill after Commit records", "kill before Commit records n=2", "kill after Commit records n=2"} {
			p.WithFaults(fault).Start().WaitKilled()
		}
		p.LoseDisk()
		process := p.Start()
		p.WaitWhole()
		waitProgress(t, p)
		process.Kill()
		stopLoad()
		p.RunToEnd()
		expectAllKnown(t, p, traffic)
	})
}

// The two machines disagree, as in a rolling restart. Each finds its store from before the other's turn.
func TestStateTopicIsTurnedOffAndOnUnderLoad(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).Together()
	named, _ := withState(p.Elsewhere())
	traffic := p.Traffic(7)
	stopLoad := p.Load(traffic, 1000)
	for range 2 {
		killInTurn(t, named, 1)
		p.WaitWhole()
		process := p.Start()
		p.WaitMarks("without a state topic", stateIsOff)
		waitProgress(t, p)
		process.Kill().ExpectLines(0, "partition stopped")
	}
	stopLoad()
	named.RunToEnd()
	expectAllKnown(t, named, traffic)
}

func TestStateTopicIsTurnedOffWhereTheOutputServes(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	named, topic := withState(p)
	p.Send("A - B")
	named.RunToEnd()
	p.Send("A C")
	p.RunToEnd().WaitLog("no longer used")
	p.WaitMarks("without a state topic", stateIsOff)
	if left := p.ReadAll(topic); len(left) != 0 {
		t.Errorf("the unused state topic still has %d records", len(left))
	}

	// The topic must not be taken to have the ids that passed while it was off.
	p.LoseDisk()
	p.Send("B C D")
	named.RunToEnd()
	p.Expect("A - B C D")
	p.Empty(p.Input, p.Output)
	p.LoseDisk()
	p.Send("A B C D E")
	named.RunToEnd()
	expectKeys(t, p, "E")
}

func TestStateTopicStaysOnWhereTheOutputDoesNotServe(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*harness.Pipeline){
		"it was cut": func(p *harness.Pipeline) { p.DeleteRecords(p.Output, 0, 1) },
		"it was compacted for a while": func(p *harness.Pipeline) {
			p.SetConfig(p.Output, "cleanup.policy", "compact")
			p.Compact(p.Output)
			p.RunToEnd()
			p.SetConfig(p.Output, "cleanup.policy", "delete")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := byHeader(harness.New(t, 1))
			named, _ := withState(p)
			sendRows(p, "a=1 a=2")
			named.RunToEnd()
			lose(named)
			p.RunToEnd().WaitLog("stays on")
			p.Empty(p.Input)
			p.LoseDisk()
			sendRows(p, "a=1 a=2 b=3")
			p.RunToEnd()
			expectRows(t, p, "2 3")
		})
	}
}
