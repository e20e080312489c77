package soak

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// feed is one input with its load, and the judge of its output.
type feed struct {
	*harness.Pipeline
	workload workload
	judge    *judge
	// finishLoad makes up the least number of records, and waits until they have been processed.
	// abandonLoad does neither.
	finishLoad, abandonLoad, stopJudge func()
	// sent is the number of records in each partition, after finishLoad.
	sent int64
}

func newFeed(p *harness.Pipeline, seed uint64) *feed {
	return &feed{Pipeline: p, workload: workload{seed, p.Partitions}}
}

// startJudge may come before the output exists.
func (s *soak) startJudge(f *feed) {
	client := s.broker.Client(s.t, kgo.ConsumeTopics(f.Output), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMinBytes(1<<20), kgo.FetchMaxWait(500*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond), kgo.MetadataMaxAge(10*time.Second))
	ctx, cancel := context.WithCancel(s.t.Context())
	f.judge, f.stopJudge = newJudge(f.workload), cancel
	go func() {
		defer client.Close()
		f.judge.follow(ctx, client)
	}()
}

// startLoad spreads so many records for each partition over the planned time of the run.
func (s *soak) startLoad(f *feed, atLeast int64) {
	l := load{
		workload: f.workload, topic: f.Input, client: s.broker.Client(s.t, kgo.MetadataMinAge(250*time.Millisecond)),
		perSecond: float64(atLeast) / (time.Duration(s.Faults) * s.Gap).Seconds(), atLeast: atLeast,
	}
	enough, failure := make(chan struct{}), make(chan error, 1)
	ctx, cancel := context.WithCancel(s.t.Context())
	go func() {
		defer l.client.Close()
		var err error
		f.sent, err = l.run(ctx, enough)
		failure <- err
	}()
	f.abandonLoad = cancel
	f.finishLoad = func() {
		close(enough)
		defer time.AfterFunc(harness.Patience, cancel).Stop()
		harness.Must(s.t, <-failure)
		f.WaitCaughtUp()
	}
}

// conclude adds the verdict on a feed whose load has finished to the report.
func (s *soak) conclude(f *feed) {
	defer f.stopJudge()
	ends := f.Ends(f.Output)
	harness.Eventually(s.t, func() error { return f.judge.hasRead(ends) })
	verdict, firstFault := f.judge.conclude(f.sent)
	s.report.sent += f.sent * int64(f.Partitions)
	if s.report.verdict = s.report.verdict.plus(verdict); s.report.firstFault == "" && firstFault != "" {
		s.report.firstFault = firstFault + " of " + f.Output
	}
}
