package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

const (
	// idsAtOnce bounds a request to a worker, and so how long a partition waits for it.
	idsAtOnce = 20_000
	// draftsAtOnce bounds the temporary stores.
	draftsAtOnce = 4
	// commitsWait is how long a worker waits to learn whether its stores are up to date.
	commitsWait = 3 * time.Second
)

// LookupRequest is the question that a running process gets.
type LookupRequest struct {
	// Rule is the hash of the rule that gave the digests.
	Rule       string
	Digests    []store.Digest
	Partitions []int32

	// judging is that of the process which searches.
	judging stage.Judging
}

// LookupRoute takes a LookupRequest to a running process.
const LookupRoute control.Route[LookupRequest, LookupResult] = "lookup"

var errNotStarted = errors.New("the pipeline has not started there")

// Search answers LookupRoute from the stores of a feed's tasks.
func (r LookupRequest) Search(ctx context.Context, f *pipeline.Feed) LookupResult {
	// A task learns that an edit has fenced it only at its next commit.
	brief, cancel := context.WithTimeout(ctx, commitsWait)
	defer cancel()
	commits, offline := f.Session.Client.LastCommits(brief)
	all := answers{}
	r.judging = f.Session.Config.Judging
	for _, number := range pipeline.ChosenOr(r.Partitions, f.Session.All()) {
		a, stored := r.search(ctx, number, &f.Session.Config, f.RunningStore(number))
		if a.Searched && offline != nil {
			a.Note = fmt.Sprintf("the worker cannot tell whether its store is up to date: %v", offline)
		} else if a.Searched && isBehind(stored, commits[number].Mark()) {
			a.Note = "the worker's store is behind the last commit"
		}
		all[number] = a
	}
	return all.result(len(r.Digests))
}

// isBehind takes a commit's mark that was read before the store's, or nil.
func isBehind(stored, committed *mark.Mark) bool {
	return committed != nil && (!committed.SameGeneration(stored) || committed.Edits.Count > stored.Edits.Count || committed.Input > stored.Input)
}

// lookup is one call of Lookup.
type lookup struct {
	LookupRequest
	config  *pipeline.Config
	answers answers
}

func (l *lookup) run(ctx context.Context) error {
	if len(l.config.LocalStores()) > 0 {
		_, err := pipeline.AskOrLock(ctx, l.config,
			func() (struct{}, error) { return struct{}{}, l.askWorker(ctx) },
			func() (struct{}, error) { l.searchStopped(ctx); return struct{}{}, nil })
		if err != nil && ctx.Err() == nil {
			clear(l.answers)
			l.config.Log.Warn("the local stores cannot be searched, so the ids are read from the cluster", "error", err)
		} else if len(l.answers.open(slices.Collect(maps.Keys(l.answers)))) == 0 {
			return nil
		}
	}
	err := l.searchCluster(ctx)
	if err == nil || len(l.answers) == 0 {
		return err
	}
	for _, number := range l.answers.open(slices.Collect(maps.Keys(l.answers))) {
		l.answers.improve(notBuilt(number, err))
	}
	return nil
}

func (l *lookup) askWorker(ctx context.Context) error {
	clear(l.answers)
	for first := 0; first < len(l.Digests); first += idsAtOnce {
		request := l.LookupRequest
		request.Digests = l.Digests[first:min(first+idsAtOnce, len(l.Digests))]
		part, err := LookupRoute.Call(ctx, l.config.Control(), request)
		if err != nil {
			return err
		}
		l.answers.add(part, first)
	}
	return nil
}

// searchStopped catches each local store up in a draft, since a killed worker or an edit leaves it
// behind. Where Kafka does not allow that, the store answers as it is.
func (l *lookup) searchStopped(ctx context.Context) {
	clear(l.answers)
	local := l.config.LocalStores()
	session, offline := pipeline.Connect(ctx, *l.config)
	if offline == nil {
		defer session.Close()
		for _, number := range session.Chosen() {
			l.answers[number] = notSearched(number, pipeline.ErrEmptyStore)
		}
		l.searchDrafts(ctx, session, local, true)
	} else {
		for _, number := range pipeline.ChosenOr(l.Partitions, local) {
			l.answers[number] = notBuilt(number, offline)
		}
	}
	for _, number := range local {
		failure := l.answers[number].failure
		if failure == nil || errors.Is(failure, errNotStarted) {
			continue
		}
		if a, stored := l.search(ctx, number, l.config, l.config.ClosedStore(number)); a.Searched {
			a.Note, a.failure = fmt.Sprintf("the store may be behind, and cannot catch up: %v", failure), failure
			if stored.State.Partial {
				a.Note = "it was only partly loaded, so it may lack any id; " + a.Note
			}
			l.answers[number] = a
		} else if a.Note == ErrOtherRule.Error() {
			l.answers[number] = a
		}
	}
}

// searchCluster builds stores from nothing. It takes no lock, so a worker may start meanwhile.
func (l *lookup) searchCluster(ctx context.Context) error {
	session, err := pipeline.Connect(ctx, *l.config)
	if err != nil {
		return err
	}
	defer session.Close()
	if _, err := session.Cluster.Topic(ctx, l.config.Output); errors.Is(err, kafka.ErrNoTopic) {
		return setting.Output.Errorf("the output topic %s does not exist; if the pipeline has run, use the topics that it ran with", l.config.Output)
	}
	l.searchDrafts(ctx, session, l.answers.open(session.Chosen()), false)
	for _, a := range l.answers {
		if !errors.Is(a.failure, errNotStarted) {
			return nil
		}
	}
	clear(l.answers)
	return setting.Pipeline.Errorf("pipeline %s has not started on any partition that was searched; if it has run, use the name and topics that it ran with", l.config.Name)
}

// searchDrafts begins with copies of the local stores if copied, which needs the lock.
func (l *lookup) searchDrafts(ctx context.Context, s *pipeline.Session, numbers []int32, copied bool) {
	found := make([]answer, len(numbers))
	var drafts errgroup.Group
	drafts.SetLimit(draftsAtOnce)
	for i, number := range numbers {
		drafts.Go(func() error {
			found[i] = l.searchDraft(ctx, s, number, copied)
			return nil
		})
	}
	_ = drafts.Wait() // Each failure is in its answer.
	for _, a := range found {
		l.answers.improve(a)
	}
}

func (l *lookup) searchDraft(ctx context.Context, s *pipeline.Session, number int32, copied bool) (a answer) {
	committed, err := s.Client.LastCommit(ctx, number)
	if err != nil {
		return notBuilt(number, err)
	}
	spec := s.Config.Spec
	if m := committed.Mark(); m != nil && !m.Reset {
		if m.Rule != l.Rule {
			return notSearched(number, ErrOtherRule)
		}
		spec.WindowMs = m.Window(m.Input).LengthMs // With the command's window, other ids would expire.
	}
	err = s.WithDraft(number, copied, func(d *pipeline.Draft) error {
		started := false
		d.Partition.Spec, d.Journal = &spec, recovery.Unlogged
		if err := d.CatchUp(ctx, func(plan *recovery.Plan) bool { started = d.HasStarted(plan); return started }); err != nil {
			return err
		} else if !started {
			return errNotStarted
		}
		a, _ = l.search(ctx, number, l.config, func(_ context.Context, do func(*store.Store) error) error { return d.Partition.Use(do) })
		return nil
	})
	if err != nil && !a.Searched {
		return notBuilt(number, err)
	}
	return a
}
