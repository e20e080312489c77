package runner

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// warningPatience is how long a job that is done waits for its start's warnings.
	warningPatience = 2 * time.Second
	// risksEvery is how often the settings of the brokers and topics are read again.
	risksEvery = time.Minute
	// startSpan is long enough for a group to hand out its partitions.
	startSpan = 2 * time.Minute
)

// warnOfRisks logs what `dedup check` would say of the cluster and the storage,
// while the workers start. From then on it logs what is new about the cluster.
// Call finish before the session is closed.
func (p *Process) warnOfRisks(ctx context.Context) (finish func()) {
	if p.Routes {
		return func() {} // The second stage speaks for both.
	}
	ctx, cancel := context.WithCancel(ctx)
	warned, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		var ofCluster, ofStorage check.Report
		inspector := p.Inspector()
		ofCluster.CheckConnection(inspector, nil)
		if ofCluster.CheckCluster(ctx, inspector); ctx.Err() == nil {
			ofCluster.Log(p.Log)
		}
		if ofStorage.CheckStorage(ctx, inspector); ctx.Err() == nil {
			ofStorage.Log(p.Log)
		}
		close(warned)
		watchRisks(ctx, p.Log, ofCluster, func(report *check.Report) bool { return report.CheckCluster(ctx, inspector) })
	}()
	return func() {
		select {
		case <-warned:
		case <-time.After(warningPatience):
		}
		cancel()
		<-done
	}
}

// watchRisks looks again and again until ctx ends, and logs the findings that
// the last look did not have. look reports whether the brokers have answered.
func watchRisks(ctx context.Context, log *slog.Logger, last check.Report, look func(*check.Report) bool) {
	for wait.Sleep(ctx, risksEvery) {
		var now check.Report
		if look(&now) && ctx.Err() == nil {
			news := check.Report{Findings: slices.DeleteFunc(slices.Clone(now.Findings), func(f check.Finding) bool { return slices.Contains(last.Findings, f) })}
			news.Log(log)
			last = now
		}
	}
}

// deniedAtStart returns the error of a worker that has never committed for
// lack of a permission, if the process is new. Later, workers wait for it.
func (p *Process) deniedAtStart(began time.Time) error {
	if time.Since(began) > startSpan {
		return nil
	}
	statuses, _ := p.fleet.statuses()
	for _, status := range statuses {
		if status.Commits == 0 && kafka.IsDenied(status.Err) {
			return status.Err
		}
	}
	return nil
}
