package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/kafka-dedup/integration/internal/harness"
)

// withLongSession returns a variant whose dead members stay in the group for
// longer than any wait of a test.
func withLongSession(t *testing.T, p *harness.Pipeline) *harness.Pipeline {
	sessionMs := fmt.Sprint(2 * harness.Patience.Milliseconds())
	if isClassic(p) {
		return p.With("-X", "session.timeout.ms="+sessionMs)
	}
	request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: p.Name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.session.timeout.ms", Value: &sessionMs}},
	}}}
	response, err := request.RequestWith(harness.Context(t), p.Broker.Client(t))
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.Resources[0].ErrorCode))
	return p
}

func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 4, func(t *testing.T, p *harness.Pipeline) {
		p = withLongSession(t, p)
		stopLoad := p.Load(p.Traffic(17), 200)
		steady := p.Start("-X", "group.instance.id=pod-0").WaitLines(4, harness.Running)
		pod := p.Elsewhere().With("-X", "group.instance.id=pod-1")
		restarted := pod.Start()
		p.WaitShared(steady, restarted)
		for _, end := range []func(*harness.Process) *harness.Process{(*harness.Process).Stop, (*harness.Process).Kill} {
			end(restarted)
			restarted = pod.Start()
			p.WaitShared(steady, restarted)
			waitProgress(t, p)
		}
		if !isClassic(p) {
			restarted.WaitLog("waiting for the session of another process")
		}
		stopLoad()
		p.Check()
		restarted.Stop()
		steady.ExpectLines(1, givingUp).ExpectLines(4, harness.Running)
	})
}

func TestStaticMemberYieldsToItsTwin(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("-X", "group.instance.id=pod-0")
	p.Send("A -")
	earlier := p.Start().WaitLog(harness.Running)
	twin := p.Elsewhere().Start()
	earlier.WaitExit(1).WaitLog("same group.instance.id; give each its own")
	p.Send("A B")
	p.Expect("A - B")
	twin.Stop()
}

func TestKilledMemberResumesBeforeTheGroupAnswers(t *testing.T) {
	t.Parallel()
	// With more partitions, KIP-848 would move one to the heir as a third member.
	forEachProtocol(t, 2, func(t *testing.T, p *harness.Pipeline) {
		p = withLongSession(t, p)
		stopLoad := p.Load(p.Traffic(18), 200)
		other, victim := p.Elsewhere().Start(), p.Start()
		before := p.WaitShared(other, victim)
		waitProgress(t, p)
		victim.Kill()
		heir := p.Start()
		after := p.WaitShared(other, heir)
		waitProgress(t, p)
		stopLoad()
		p.Check()
		heir.Stop().ExpectLines(1, harness.Running)
		if kept := slices.DeleteFunc(after, func(owner string) bool { return !slices.Contains(before, owner) }); len(kept) != 1 {
			t.Errorf("the other member kept %d partitions without a recovery, want 1", len(kept))
		}
	})
}

func TestLateHeirLeavesThePartitionToItsNewOwner(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 1, func(t *testing.T, p *harness.Pipeline) {
		p.Send("A -")
		victim := p.Start()
		p.WaitCaughtUp()
		victim.Kill()
		// The group's choice has not claimed the partition when the heir looks.
		fault, release := pause(t, "after Fence")
		owner := p.Elsewhere().WithFaults(fault).Start().WaitLog("fault fired")
		heir := p.Start().WaitLog("taking partitions")
		if !isClassic(p) {
			heir.WaitLog(harness.Running)
		}
		release()
		owner.WaitLog(harness.Running)
		p.Send("A B -")
		heir.WaitLog(givingUp)
		p.Expect("A - B -")
		p.WaitShared(owner)

		// Now that it has, the next heir does not even begin.
		heir.Kill()
		last := p.Start().WaitLog("msg=connected")
		p.Send("B C")
		p.Expect("A - B - C")
		last.Stop().ExpectLines(0, "taking partitions")
	})
}
