package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// stateDamage is something that happens to a state topic. lacks is how a stop describes it,
// or "" if the topic still has every id.
type stateDamage struct {
	name, lacks string
	happen      func(p *harness.Pipeline, topic string)
}

var stateDamages = []stateDamage{
	{"deleted", "state topic", (*harness.Pipeline).DeleteTopic},
	{"recreated", "created again", recreate},
	{"cut short", "lacks records below", func(p *harness.Pipeline, topic string) { p.DeleteRecords(topic, 0, p.Ends(topic)[0]-2) }},
	{"emptied", "lacks records below", func(p *harness.Pipeline, topic string) { p.Empty(topic) }},
	{"written by another producer", "", func(p *harness.Pipeline, topic string) { p.WriteTo(topic, "X - Y") }},
	{"compacted", "", func(p *harness.Pipeline, topic string) {
		p.SetConfig(topic, "cleanup.policy", "compact")
		p.WriteTo(topic, "X X")
		p.Compact(topic)
	}},
	{"compacted, and its entries overwritten", "lacks records below", func(p *harness.Pipeline, topic string) {
		p.SetConfig(topic, "cleanup.policy", "compact,delete")
		p.Erase(topic)
		p.Compact(topic)
	}},
}

// damageWhileDown returns a pipeline that has passed A and B, and is about to be sent them again.
func damageWhileDown(t *testing.T, damage stateDamage) *harness.Pipeline {
	t.Helper()
	p, topic := withState(harness.New(t, 1))
	p.Send("A B")
	p.RunToEnd()
	damage.happen(p, topic)
	return p
}

func forEachStateDamage(t *testing.T, test func(*testing.T, stateDamage)) {
	t.Parallel()
	for _, damage := range stateDamages {
		t.Run(damage.name, func(t *testing.T) {
			t.Parallel()
			test(t, damage)
		})
	}
}

// expectMended shows that the state topic alone has A, B and C.
func expectMended(t *testing.T, p *harness.Pipeline) {
	t.Helper()
	p.Empty(p.Input, p.Output)
	p.LoseDisk()
	p.Send("A B C D")
	p.RunToEnd()
	expectKeys(t, p, "D")
}

func TestADamagedStateTopicWithNoOtherSource(t *testing.T) {
	forEachStateDamage(t, func(t *testing.T, damage stateDamage) {
		p := damageWhileDown(t, damage)
		p.Empty(p.Input, p.Output)
		p.Send("A B C")
		elsewhere := p.Elsewhere()
		if damage.lacks == "" {
			elsewhere.RunToEnd()
			expectKeys(t, p, "C")
			return
		}
		// A supervisor's restart must not get past the stop.
		for range 2 {
			waitStop(elsewhere.Start(), offsets.OutputDeleted, damage.lacks, "dedup resolve")
		}
		expectKeys(t, p, "")
		// The machine that has the store fills the topic again.
		p.RunToEnd()
		expectKeys(t, p, "C")
		expectMended(t, p)
	})
}

func TestAnotherPipelinesStateTopicIsRefused(t *testing.T) {
	t.Parallel()
	first, topic := withState(harness.New(t, 1))
	first.Send("A B")
	first.RunToEnd()
	second := harness.New(t, 1).With("--state-topic", topic)
	second.Send("A C")
	ends := first.Ends(topic)
	waitStop(second.Start(), offsets.StateUnusable, "pipeline "+first.Name)
	if now := first.Ends(topic); now[0] != ends[0] || first.Starts(topic)[0] != 0 {
		t.Error("the second pipeline has changed the topic")
	}
	expectKeys(t, second, "")
}
