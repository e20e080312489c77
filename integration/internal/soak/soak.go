// Package soak runs three instances on three brokers under steady load and a
// seeded mix of faults, while a reader of its own judges the output. It needs
// Linux. The seed fixes the input and the faults, but not the moment within a
// transaction at which each strikes.
package soak

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/integration/internal/proxy"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

const (
	partitions  = 6
	memoryBytes = 512 << 20
	// recoveryTime is how long a victim is given to get back to work, so that
	// the next fault finds something to break. Some still strike a recovery.
	recoveryTime = 3 * time.Second
)

// Options say how long and hard a soak is.
type Options struct {
	Seed   uint64
	Faults int
	// Records is a minimum: the load goes on for as long as the faults do.
	Records int64
	// Gap is the planned time from the start of one fault to the next.
	Gap time.Duration
	// StateTopic names one. After a third of the faults the output's retention also becomes
	// shorter than the window, so that both ways to commit an entry are struck.
	StateTopic bool
	// Estate spreads the partitions over several inputs, which a pattern finds, and gives the
	// instances standbys. More topics come and go.
	Estate bool
}

type soak struct {
	Options
	t      *testing.T
	broker *harness.Broker
	name   string
	// feeds are the inputs that last for the whole run.
	feeds []*feed
	// estate is nil unless Estate is set.
	estate    *estate
	instances []*instance
	began     time.Time

	mutex  sync.Mutex
	report report
	// doomed are the inputs that have lost a topic, and so may stop.
	doomed []string
}

// Run fails the test unless the output is exact and nothing has leaked.
func Run(t *testing.T, options Options) {
	if options.Faults < 1 || options.Records < 1 || options.Gap <= 0 {
		t.Fatalf("the faults, the records and the gap must be above 0, and are %+v", options)
	}
	t.Logf("seed %d", options.Seed)
	s := start(t, options)

	// The first third of the faults warms the veteran up.
	faults := plan(s.report.kinds, s.Seed, s.Faults)
	s.storm(faults[:len(faults)/3])
	s.report.warm = s.calm()
	if s.StateTopic {
		s.shortenRetention()
	}
	s.storm(faults[len(faults)/3:])
	s.report.last = s.calm()

	for _, f := range s.feeds {
		f.finishLoad()
	}
	s.retire(s.instances[veteran].process.Stop())
	for _, f := range s.feeds {
		s.conclude(f)
	}
	s.report.took = time.Since(s.began)
	t.Logf("seed %d, Kafka %s\n%s", s.Seed, testbroker.Version(), &s.report)
	harness.Must(t, s.report.faults()...)
}

func start(t *testing.T, options Options) *soak {
	broker := harness.StartBroker(t, testbroker.Options{Nodes: 3, Settings: map[string]string{
		"leader.imbalance.check.interval.seconds":                     "10",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
	s := &soak{Options: options, t: t, broker: broker, began: time.Now()}
	flags := []string{
		"--memory", fmt.Sprint(memoryBytes>>20, "MiB"), "--backup-to", "file://" + t.TempDir(), "--backup-every", (10 * options.Gap).String(),
		"-X", fmt.Sprint("transaction.timeout.ms=", transactionTimeout.Milliseconds()),
	}
	if options.Estate {
		s.setUpEstate(flags)
	} else {
		s.setUpFleet(flags)
	}
	s.instances[veteran].process = s.instances[veteran].start()
	s.waitShared(s.instances[veteran].process)
	for _, f := range s.feeds {
		s.startJudge(f)
		s.startLoad(f, (s.Records+partitions-1)/partitions)
	}
	return s
}

func (s *soak) setUpFleet(flags []string) {
	p := s.broker.New(s.t, partitions).With(flags...)
	if s.StateTopic {
		p = p.With("--state-topic", p.Name+"-state")
	}
	s.name, s.feeds, s.report = p.Name, []*feed{newFeed(p, s.Seed)}, newReport(fleetKinds, false)
	for range anyInstance {
		own, network := p.Elsewhere(), proxy.New(s.t, p.Brokers)
		own.Brokers = network.Brokers()
		s.instances = append(s.instances, &instance{start: own.Start, stateDir: own.StateDir, network: network})
	}
}

// waitShared waits until the processes have claimed all partitions, and each has its share.
func (s *soak) waitShared(processes ...*harness.Process) {
	feeds := s.feeds
	if s.Estate && s.estate.spare != nil {
		feeds = append(slices.Clip(feeds), s.estate.spare)
	}
	harness.Eventually(s.t, func() error {
		var owners []string
		for _, f := range feeds {
			owners = append(owners, f.Owners()...)
		}
		left := slices.Clone(owners)
		for _, process := range processes {
			before := len(left)
			left = slices.DeleteFunc(left, func(owner string) bool { return strings.Contains(owner, fmt.Sprintf(":%d/", process.PID())) })
			if before-len(left) < len(owners)/len(processes) {
				return fmt.Errorf("process %d lacks its share; the owners are %q", process.PID(), owners)
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("some partitions are still owned by %q", left)
		}
		return nil
	})
}

// shortenRetention leaves the judge a day to read each record.
func (s *soak) shortenRetention() {
	for _, f := range s.feeds {
		f.WaitWhole()
		f.SetConfig(f.Output, "retention.ms", fmt.Sprint((24 * time.Hour).Milliseconds()))
	}
	for _, f := range s.feeds {
		f.WaitMarks("guarded", func(m *mark.Mark) bool { return m.State.Guard == mark.AgainstRetention })
	}
}

// storm brings the fleet to three instances and inflicts the faults.
func (s *soak) storm(faults []fault) {
	if s.Estate {
		s.addSpare()
	}
	processes := []*harness.Process{s.instances[veteran].process}
	for _, lane := range mortals {
		s.instances[lane].process = s.instances[lane].start()
		processes = append(processes, s.instances[lane].process)
	}
	s.waitShared(processes...)
	began := time.Now()
	var running sync.WaitGroup
	for lane := range lanes {
		// A helper that fails marks the test and ends only its own lane.
		running.Go(func() {
			for i, f := range faults {
				if f.lane == lane && !s.t.Failed() {
					time.Sleep(time.Until(began.Add(time.Duration(i) * s.Gap)))
					s.inflict(f)
				}
			}
		})
	}
	if running.Wait(); s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *soak) inflict(f fault) {
	victim := "Kafka"
	if f.lane != brokerLane {
		victim = fmt.Sprint("instance ", f.lane)
	}
	s.t.Logf("%4.0f s  fault %d of %d, %s: %s", time.Since(s.began).Seconds(), f.number+1, s.Faults, victim, f.name)
	f.inflict(s, f)
	s.mutex.Lock()
	s.report.inflicted[f.name]++
	s.mutex.Unlock()
	if f.lane != brokerLane {
		f.sleep(recoveryTime/6, recoveryTime)
	}
}

// retire takes note of the log of a process that has ended.
func (s *soak) retire(process *harness.Process) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, line := range process.Lines("partition stopped") {
		if !slices.Contains(s.doomed, attribute(line, "input")) {
			s.t.Fatal(line)
		}
	}
	s.report.noteLog(process.Log())
}

// calm measures the veteran under load while it has every partition. Its usage
// goes with their number, so only such moments can be compared.
func (s *soak) calm() usage {
	const samples, sampleEvery = 10, 300 * time.Millisecond
	for _, lane := range mortals {
		// Before it has logged anything, a process may not handle signals yet.
		s.retire(s.running(lane).WaitLog("level=").Stop())
	}
	process := s.instances[veteran].process
	if s.Estate {
		s.removeVisitors(process)
	}
	s.waitShared(process)
	for _, f := range s.feeds {
		// A partition that still has a producer of its own has more threads and sockets.
		f.WaitProducers()
		f.WaitCaughtUp()
	}
	least := usage{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}
	for range samples {
		time.Sleep(sampleEvery)
		now, peakBytes, err := measure(process.PID())
		harness.Must(s.t, err)
		least, s.report.peakBytes = least.least(now), peakBytes
	}
	return least
}
