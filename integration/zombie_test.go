package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/integration/internal/proxy"
	"example.com/kafka-dedup/offsets"
)

const evicted = "the group has evicted this process"

// proxied returns a variant whose processes reach Kafka through a proxy.
func proxied(t *testing.T, p *harness.Pipeline) (*harness.Pipeline, *proxy.Proxy) {
	variant, network := p.With(), proxy.New(t, p.Brokers)
	variant.Brokers = network.Brokers()
	return variant, network
}

func stallHeartbeats(network *proxy.Proxy) {
	network.Stall(kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat)
}

// zombie is a member that is about to be evicted.
type zombie struct {
	*harness.Process
	network *proxy.Proxy
	classic bool
}

// hearLate lets a member whose heartbeats are stalled find out for itself. Only
// under the classic protocol does it give up by its own clock.
func (z zombie) hearLate() {
	if !z.classic {
		z.WaitLog(evicted)
	}
	z.network.Heal()
}

var absences = map[string]struct{ begin, end func(zombie) }{
	"frozen":  {func(z zombie) { z.Signal(syscall.SIGSTOP) }, func(z zombie) { z.Signal(syscall.SIGCONT) }},
	"cut off": {func(z zombie) { z.network.Cut() }, func(z zombie) { z.network.Heal() }},
	"unheard": {func(z zombie) { stallHeartbeats(z.network) }, zombie.hearLate},
}

// The zombie returns at the worst time: the new owner has fenced it, and the
// last commit does not show that yet.
func TestZombieLeavesTheNewOwnerAlone(t *testing.T) {
	t.Parallel()
	for name, absence := range absences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachProtocol(t, 1, func(t *testing.T, p *harness.Pipeline) {
				remote, network := proxied(t, p)
				p.Send("A -")
				old := zombie{remote.Start(), network, isClassic(p)}
				p.WaitCaughtUp()
				absence.begin(old)
				fault, release := pause(t, "after Fence")
				owner := p.Elsewhere().WithFaults(fault).Start().WaitLog("fault fired")
				p.Send("A B -")
				absence.end(old)
				old.WaitLog(lostPartition)
				release()
				p.Expect("A - B -")
				owner.ExpectLines(1, harness.Running, "position=2").ExpectLines(0, retrying)
				old.Stop().ExpectLines(1, harness.Running)
			})
		})
	}
}

// Each step comes after a check of the membership, so only the fence can stop what follows.
func TestPausedMemberCommitsNothingOnWaking(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"before Send partition=1", "before Commit records n=2"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 3).OneProducer()
			fault, release := pause(t, step)
			old := startGathering(t, p, fault)
			old.send("-/1 B/1 -/2")
			old.WaitLog("fault fired: pause " + step).Signal(syscall.SIGSTOP)
			id := p.TransactionalID(1)
			before, err := p.Broker.Admin.DescribeTransactions(t.Context(), id)
			harness.Must(t, err, before[id].Err)

			owner := p.Elsewhere().Start().WaitLines(3, harness.Running)
			p.Expect("A/0 -/1 B/1 -/2")
			after, err := p.Broker.Admin.DescribeTransactions(t.Context(), id)
			if harness.Must(t, err); after[id].ProducerEpoch <= before[id].ProducerEpoch {
				t.Errorf("the paused producer has not been fenced: it was %+v and is %+v", before[id], after[id])
			}
			ends := p.Ends(p.Output)
			release()
			old.Signal(syscall.SIGCONT).WaitLog(lostPartition).WaitLines(4, harness.Running).Stop()
			if now := p.Ends(p.Output); !slices.Equal(now, ends) {
				t.Errorf("the output's ends have moved from %v to %v", ends, now)
			}
			p.Send("-/0 B/1 C/2")
			p.Expect("A/0 -/0 -/1 B/1 -/2 C/2")
			owner.Stop().ExpectLines(0, retrying).ExpectLines(0, mending)
		})
	}
}

func TestZombieThatFencesLateClaimsNothing(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 1, func(t *testing.T, p *harness.Pipeline) {
		remote, network := proxied(t, p)
		fault, release := pause(t, "before Fence")
		old := zombie{remote.WithFaults(fault).Start().WaitLog("fault fired"), network, isClassic(p)}
		stallHeartbeats(network)
		owner := p.Elsewhere().Start().WaitLog(harness.Running)
		release()
		old.hearLate()
		old.WaitLog(lostPartition)
		p.Send("A - A")
		p.Expect("A -")
		p.WaitShared(owner)
		old.Stop().ExpectLines(0, harness.Running)
	})
}

func TestMemberWaitsForItsCoordinator(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	remote, network := proxied(t, withLongSession(t, p))
	member := remote.WithFaults("slow before Send ms=1000; fail before Commit records").Start().WaitLog(harness.Running)
	network.Stall(kmsg.FindCoordinator)
	p.Send("A - A")
	member.WaitLog(retrying, "describing group").ExpectLines(1, harness.Running)
	network.Heal()
	p.Expect("A -")
	member.Stop()
}

func TestPinnedRivalsSettleOnOne(t *testing.T) {
	t.Parallel()
	// The later one is held at a step of its recovery until the earlier one,
	// which sees no rival's claim, has taken the partition back.
	for _, step := range []string{"after Fence", "before SendOffset"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1).Pinned()
			stopLoad := p.Load(p.Traffic(16), 100)
			earlier := p.Start().WaitLog(harness.Running)
			fault, release := pause(t, step)
			later := p.Elsewhere().WithFaults(fault).Start().WaitLog("fault fired")
			earlier.WaitLines(2, harness.Running)
			release()
			loser, winner := earlier, later
			harness.Eventually(t, func() error {
				if later.Exited() {
					loser, winner = later, earlier
				} else if !earlier.Exited() {
					return fmt.Errorf("both are running, and the owner is %q", p.Owners())
				}
				return nil
			})
			waitStop(loser, offsets.OtherOwner, fmt.Sprintf(":%d/", winner.PID()))
			waitProgress(t, p)
			stopLoad()
			p.Check()
			winner.Stop()
		})
	}
}
