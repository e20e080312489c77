package worker

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/wait"
)

const (
	// warningTimeout is how long a short run delays its exit for the first warnings.
	warningTimeout = 2 * time.Second
	// risksEvery is how often the settings of the brokers and topics are read again.
	risksEvery = time.Minute
)

// warnOfRisks logs what `dedup check` would say of the cluster and the storage,
// while the tasks start. From then on it logs what is new about the cluster.
// Call finish before the session is closed.
func warnOfRisks(ctx context.Context, s *pipeline.Session) (finish func()) {
	warned := make(chan struct{})
	stop := wait.Go(ctx, func(ctx context.Context) {
		var ofCluster, ofStorage check.Report
		inspector := check.NewInspector(s)
		ofCluster.CheckConnection(inspector, nil)
		if ofCluster.CheckCluster(ctx, inspector); ctx.Err() == nil {
			ofCluster.Log(s.Config.Log)
		}
		if ofStorage.CheckStorage(ctx, inspector); ctx.Err() == nil {
			ofStorage.Log(s.Config.Log)
		}
		close(warned)
		watchRisks(ctx, s.Config.Log, ofCluster, func(report *check.Report) bool { return report.CheckCluster(ctx, inspector) })
	})
	return func() {
		select {
		case <-warned:
		case <-time.After(warningTimeout):
		}
		stop()
	}
}

// watchRisks calls look at intervals until ctx ends, and logs the findings that
// are new. look reports whether the brokers have answered.
func watchRisks(ctx context.Context, log *slog.Logger, last check.Report, look func(*check.Report) bool) {
	for wait.Sleep(ctx, risksEvery) {
		var now check.Report
		if look(&now) && ctx.Err() == nil {
			news := check.Report{Findings: slices.DeleteFunc(slices.Clone(now.Findings), func(f check.Finding) bool {
				return slices.ContainsFunc(last.Findings, func(old check.Finding) bool { return reflect.DeepEqual(old, f) })
			})}
			news.Log(log)
			last = now
		}
	}
}
