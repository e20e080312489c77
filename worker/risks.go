package worker

import (
	"context"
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
	// inputPause spaces the requests of a pipeline with many inputs, whose rounds take longer.
	inputPause = 250 * time.Millisecond
)

// warnOfRisks logs what `dedup check` would say of the cluster and the storage,
// while the tasks start. From then on it logs what is new about the cluster.
// Call finish before the group is closed.
func warnOfRisks(ctx context.Context, g *pipeline.Group) (finish func()) {
	warned := make(chan struct{})
	stop := wait.Go(ctx, func(ctx context.Context) {
		known := risks{}
		if feeds := g.Feeds(); len(feeds) > 0 {
			var ofConnection, ofStorage check.Report
			inspector := check.NewInspector(feeds[0].Session)
			ofConnection.CheckConnection(inspector, nil)
			ofConnection.Log(g.Session.Config.Log)
			known.look(ctx, feeds[0].Session)
			if ofStorage.CheckStorage(ctx, inspector); ctx.Err() == nil {
				ofStorage.Log(g.Session.Config.Log)
			}
		}
		close(warned)
		for pause := inputPause; ctx.Err() == nil; pause = risksEvery {
			feeds := g.Feeds()
			if len(feeds) <= 1 {
				pause = risksEvery
			}
			wait.Sleep(ctx, pause)
			for i := 0; i < len(feeds) && wait.Sleep(ctx, inputPause); i++ {
				known.look(ctx, feeds[i].Session)
			}
		}
	})
	return func() {
		select {
		case <-warned:
		case <-time.After(warningTimeout):
		}
		stop()
	}
}

// risks has the findings of the last look at each input.
type risks map[string][]check.Finding

// look keeps what it knew if the brokers do not answer, unless it knew nothing.
func (r risks) look(ctx context.Context, s *pipeline.Session) {
	var now check.Report
	_, looked := r[s.Config.Input]
	if answered := now.CheckCluster(ctx, check.NewInspector(s)); ctx.Err() == nil && (answered || !looked) {
		news := check.Report{Findings: r.note(s.Config.Input, now.Findings)}
		news.Log(s.Config.Log)
	}
}

// note returns the findings that are new. One about the brokers is new only for the first input.
func (r risks) note(input string, findings []check.Finding) []check.Finding {
	findings = slices.DeleteFunc(findings, func(f check.Finding) bool { return !f.IsLogged() })
	news := slices.DeleteFunc(slices.Clone(findings), func(f check.Finding) bool {
		for _, known := range r {
			if slices.ContainsFunc(known, func(old check.Finding) bool { return old.Subject == f.Subject && old.Found == f.Found }) {
				return true
			}
		}
		return false
	})
	r[input] = findings
	return news
}
