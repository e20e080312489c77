// Package soak runs three instances on three brokers under steady load and a
// seeded mix of faults, while a reader of its own judges the output. It needs
// Linux. The seed fixes the input and the faults, but not the moment within a
// transaction at which each strikes.
package soak

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
}

type soak struct {
	Options
	t         *testing.T
	broker    *harness.Broker
	pipeline  *harness.Pipeline
	instances []*instance
	began     time.Time

	mutex  sync.Mutex
	report report
}

// Run fails the test unless the output is exact and nothing has leaked.
func Run(t *testing.T, options Options) {
	if options.Faults < 1 || options.Records < 1 || options.Gap <= 0 {
		t.Fatalf("the faults, the records and the gap must be above 0, and are %+v", options)
	}
	t.Logf("seed %d", options.Seed)
	s := start(t, options)
	judge, stopLoad := s.startJudge(), s.startLoad()

	// The first third of the faults warms the veteran up.
	faults := plan(s.Seed, s.Faults)
	s.storm(faults[:len(faults)/3])
	s.report.warm = s.calm()
	if s.StateTopic {
		s.shortenRetention()
	}
	s.storm(faults[len(faults)/3:])
	s.report.last = s.calm()

	sent := stopLoad()
	s.pipeline.WaitCaughtUp()
	s.retire(s.instances[veteran].process.Stop())
	ends := s.pipeline.Ends(s.pipeline.Output)
	harness.Eventually(t, func() error { return judge.hasRead(ends) })
	s.report.verdict, s.report.firstFault = judge.conclude(sent)
	s.report.sent, s.report.took = sent*partitions, time.Since(s.began)
	t.Logf("seed %d, Kafka %s\n%s", s.Seed, testbroker.Version(), &s.report)
	harness.Must(t, s.report.faults()...)
}

func start(t *testing.T, options Options) *soak {
	broker := harness.StartBroker(t, testbroker.Options{Nodes: 3, Settings: map[string]string{
		"leader.imbalance.check.interval.seconds":                     "10",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
	p := broker.New(t, partitions).With(
		"--memory", fmt.Sprint(memoryBytes>>20, "MiB"), "--backup-to", "file://"+t.TempDir(), "--backup-every", (10 * options.Gap).String(),
		"-X", fmt.Sprint("transaction.timeout.ms=", transactionTimeout.Milliseconds()))
	if options.StateTopic {
		p = p.With("--state-topic", p.Name+"-state")
	}
	s := &soak{Options: options, t: t, broker: broker, pipeline: p, began: time.Now(), report: newReport()}
	for range anyInstance {
		i := &instance{pipeline: p.Elsewhere(), network: proxy.New(t, p.Brokers)}
		i.pipeline.Brokers = i.network.Brokers()
		s.instances = append(s.instances, i)
	}
	s.instances[veteran].process = s.instances[veteran].pipeline.Start()
	p.WaitShared(s.instances[veteran].process)
	return s
}

// shortenRetention leaves the judge a day to read each record.
func (s *soak) shortenRetention() {
	s.pipeline.WaitWhole()
	s.pipeline.SetConfig(s.pipeline.Output, "retention.ms", fmt.Sprint((24 * time.Hour).Milliseconds()))
	s.pipeline.WaitMarks("guarded", func(m *mark.Mark) bool { return m.State.Guard == mark.AgainstRetention })
}

func (s *soak) startJudge() *judge {
	judge := newJudge(workload{s.Seed})
	client := s.broker.Client(s.t, kgo.ConsumeTopics(s.pipeline.Output), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMinBytes(1<<20), kgo.FetchMaxWait(500*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond))
	go judge.follow(s.t.Context(), client)
	return judge
}

// startLoad's stop returns the number of records in each partition.
func (s *soak) startLoad() (stop func() int64) {
	atLeast := (s.Records + partitions - 1) / partitions
	l := load{
		workload: workload{s.Seed}, topic: s.pipeline.Input, client: s.broker.Client(s.t, kgo.MetadataMinAge(250*time.Millisecond)),
		perSecond: float64(atLeast) / (time.Duration(s.Faults) * s.Gap).Seconds(), atLeast: atLeast,
	}
	enough, failure := make(chan struct{}), make(chan error, 1)
	ctx, cancel := context.WithCancel(s.t.Context())
	var sent int64
	go func() {
		defer cancel()
		var err error
		sent, err = l.run(ctx, enough)
		failure <- err
	}()
	return func() int64 {
		close(enough)
		defer time.AfterFunc(harness.Patience, cancel).Stop()
		harness.Must(s.t, <-failure)
		return sent
	}
}

// storm brings the fleet to three instances and inflicts the faults.
func (s *soak) storm(faults []fault) {
	processes := []*harness.Process{s.instances[veteran].process}
	for _, lane := range mortals {
		s.instances[lane].process = s.instances[lane].pipeline.Start()
		processes = append(processes, s.instances[lane].process)
	}
	s.pipeline.WaitShared(processes...)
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
	process.ExpectLines(0, "partition stopped")
	s.mutex.Lock()
	defer s.mutex.Unlock()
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
	s.pipeline.WaitShared(process)
	// A partition that still has a producer of its own has more threads and sockets.
	s.pipeline.WaitProducers()
	s.pipeline.WaitCaughtUp()
	least := usage{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}
	for range samples {
		time.Sleep(sampleEvery)
		now, peakBytes, err := measure(process.PID())
		harness.Must(s.t, err)
		least, s.report.peakBytes = least.least(now), peakBytes
	}
	return least
}
