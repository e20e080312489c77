package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/integration/internal/proxy"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// The timeouts under which the instances run. The first is dedup's default.
const sessionTimeout, transactionTimeout = 6 * time.Second, 8 * time.Second

// instance is one machine: a process, its disk and its network.
type instance struct {
	start    func(flags ...string) *harness.Process
	stateDir string
	network  *proxy.Proxy
	process  *harness.Process
}

// kind is a sort of fault. Its weight is its share of a long run.
type kind struct {
	name   string
	weight int
	// victims are the lanes that it may hit.
	victims []int
	inflict func(*soak, fault)
}

// A lane is an instance or the brokers. The faults of a lane come one at a
// time, and overlap with those of the others. The veteran is never killed, so
// that a leak has time to show.
const veteran, brokerLane, lanes = 0, 3, 4

var anyInstance, mortals, brokers = []int{0, 1, 2}, []int{1, 2}, []int{brokerLane}

var fleetKinds = []kind{
	{"kill -9", 6, mortals, func(s *soak, f fault) { s.restart(f, func(*instance) { f.sleep(0, time.Second) }) }},
	{"kill -9, down past the session", 1, mortals, func(s *soak, f fault) { s.restart(f, func(*instance) { f.outlast(sessionTimeout) }) }},
	{"lost disk", 2, mortals, func(s *soak, f fault) {
		s.restart(f, func(i *instance) { harness.Must(s.t, os.RemoveAll(i.stateDir)) })
	}},
	{"damaged disk", 2, mortals, func(s *soak, f fault) { s.restart(f, func(i *instance) { s.damage(i, f.random) }) }},
	{"SIGSTOP past both timeouts", 3, anyInstance, (*soak).freeze},
	{"cut connections", 4, anyInstance, func(s *soak, f fault) { s.cut(f, func() { f.sleep(100*time.Millisecond, 2*time.Second) }) }},
	{"cut off past the session", 2, anyInstance, func(s *soak, f fault) { s.cut(f, func() { f.outlast(sessionTimeout) }) }},
	{"delayed connections", 3, anyInstance, (*soak).delay},
	{"broker killed", 1, brokers, func(s *soak, f fault) { s.killBroker(f, int32(f.random.IntN(len(s.broker.Nodes)))) }},
	{"coordinator killed", 1, brokers, func(s *soak, f fault) { s.killBroker(f, s.coordinator(f.random)) }},
	{"cluster restarted", 1, brokers, func(s *soak, f fault) { s.restartBrokers(f, s.broker.Nodes...) }},
}

// fault is one entry of a plan.
type fault struct {
	*kind
	number, lane int
	random       *rand.Rand
}

// plan deals each kind once, and then from shuffled decks by weight.
func plan(kinds []kind, seed uint64, count int) []fault {
	random := rand.New(rand.NewPCG(seed, 0))
	var faults []fault
	for len(faults) < count {
		var deck []*kind
		for i := range kinds {
			copies := kinds[i].weight
			if len(faults) == 0 {
				copies = 1
			}
			deck = append(deck, slices.Repeat([]*kind{&kinds[i]}, copies)...)
		}
		for _, i := range random.Perm(len(deck)) {
			lane := deck[i].victims[random.IntN(len(deck[i].victims))]
			faults = append(faults, fault{deck[i], len(faults), lane, rand.New(rand.NewPCG(seed, random.Uint64()))})
		}
	}
	return faults[:count]
}

func (f fault) between(least, most time.Duration) time.Duration {
	return least + time.Duration(f.random.Int64N(int64(most-least)))
}

func (f fault) sleep(least, most time.Duration) { time.Sleep(f.between(least, most)) }

func (f fault) outlast(timeout time.Duration) { f.sleep(timeout+time.Second, timeout+3*time.Second) }

// running returns an instance's process. With a new disk, a process gives up on brokers
// that do not answer, since its address may be wrong. A supervisor would start it again.
func (s *soak) running(lane int) *harness.Process {
	i := s.instances[lane]
	if i.process.Exited() {
		s.retire(i.process.WaitExit(1).ExpectLines(1, "dedup: no answer from"))
		i.process = i.start()
	}
	return i.process
}

func (s *soak) restart(f fault, whileDown func(*instance)) {
	victim := s.instances[f.lane]
	s.retire(s.running(f.lane).Kill())
	whileDown(victim)
	victim.process = victim.start()
}

// damage overwrites a few bytes of a table, the manifest or CURRENT in each store.
func (s *soak) damage(victim *instance, random *rand.Rand) {
	for _, dir := range s.storeDirs(victim) {
		var files []string
		for _, pattern := range []string{"*.sst", "MANIFEST-*", "CURRENT"} {
			matches, err := filepath.Glob(filepath.Join(dir, pattern))
			harness.Must(s.t, err)
			files = append(files, matches...)
		}
		if len(files) == 0 {
			continue
		}
		path := files[random.IntN(len(files))]
		data, err := os.ReadFile(path)
		harness.Must(s.t, err)
		copy(data[random.IntN(max(len(data), 1)):], "garbage")
		harness.Must(s.t, os.WriteFile(path, data, 0o600))
	}
}

// storeDirs returns those of the lasting inputs, owned or not.
func (s *soak) storeDirs(i *instance) (dirs []string) {
	for _, f := range s.feeds {
		dir := filepath.Join(i.stateDir, s.name)
		if s.Estate {
			dir = filepath.Join(dir, "topics", f.Input)
		}
		for partition := range f.Partitions {
			dirs = append(dirs, filepath.Join(dir, fmt.Sprint(partition)))
		}
	}
	return dirs
}

func (s *soak) freeze(f fault) {
	process := s.running(f.lane).Signal(syscall.SIGSTOP)
	f.outlast(max(sessionTimeout, transactionTimeout))
	process.Signal(syscall.SIGCONT)
}

func (s *soak) cut(f fault, whileCut func()) {
	network := s.instances[f.lane].network
	network.Cut()
	whileCut()
	network.Heal()
}

func (s *soak) delay(f fault) {
	network := s.instances[f.lane].network
	network.Delay(f.between(50*time.Millisecond, 1500*time.Millisecond))
	f.sleep(2*time.Second, 4*time.Second)
	network.Heal()
}

// coordinator returns the broker of the group, or of one partition's transactions.
func (s *soak) coordinator(random *rand.Rand) (node int32) {
	find, key := s.broker.Admin.FindGroupCoordinators, s.name
	if p := s.feeds[0]; random.IntN(2) == 0 {
		find, key = s.broker.Admin.FindTxnCoordinators, p.TransactionalID(random.Int32N(p.Partitions))
	}
	harness.Eventually(s.t, func() error {
		found := find(s.t.Context(), key)[key]
		node = found.NodeID
		return found.Err
	})
	return node
}

func (s *soak) killBroker(f fault, id int32) { s.restartBrokers(f, s.broker.Nodes[id]) }

// restartBrokers returns once they are in sync again, so that the next fault
// does not take what only one of them has. The system keeps what they had written.
func (s *soak) restartBrokers(f fault, nodes ...*testbroker.Node) {
	for _, node := range nodes {
		node.Kill()
	}
	f.sleep(0, 3*time.Second)
	// Java is slow to start on a busy machine.
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*harness.Patience)
	defer cancel()
	var starting errgroup.Group
	for _, node := range nodes {
		starting.Go(func() error { return node.Start(ctx) })
	}
	harness.Must(s.t, starting.Wait())
	harness.Eventually(s.t, func() error {
		topics, err := s.broker.Admin.ListTopicsWithInternal(s.t.Context())
		for _, topic := range topics {
			for _, partition := range topic.Partitions {
				if len(partition.ISR) < len(s.broker.Nodes) {
					return fmt.Errorf("only brokers %v have all of %s/%d", partition.ISR, topic.Topic, partition.Partition)
				}
			}
		}
		return err
	})
}
