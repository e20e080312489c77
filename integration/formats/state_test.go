package formats

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// recordState leaves an entry of each kind, and one that does not count.
func recordState(t *testing.T, dir string) {
	p := newRecording(t, dir, "--id", "key", "--window", "forever").Pinned()
	named := p.With("--state-topic", stateTopic)
	run := func(p *harness.Pipeline, script string) {
		produce(p, records(script, harness.Epoch))
		p.RunToEnd()
	}
	run(p, "Copied=a Forgotten=b")
	run(named, "Batch=c")
	preloaded := filepath.Join(t.TempDir(), "ids.txt")
	harness.Must(t, os.WriteFile(preloaded, []byte("Preloaded\n"), 0o600))
	named.Command("remember", "--yes", "--ids-from", preloaded).WaitExit(0)
	named.Command("forget", "--yes", "Forgotten").WaitExit(0)
	p.SetConfig(p.Output, "cleanup.policy", "compact")
	run(named, "Announced=d")

	// The first commit with records is the seal at the start. The second seal takes the
	// chain past the aborted entry, and the last start leaves no transaction open.
	produce(p, records("Aborted=e", harness.Epoch))
	named.WithFaults("kill before Commit records n=2").Start().WaitKilled()
	named.WithFaults("kill before Commit records n=2").Start().WaitKilled()
	named.WithFaults("kill before Commit").Start().WaitKilled()
	finishRecording(t, named)
}

// chainLoader is a statelog.Sink that fills a store.
type chainLoader struct {
	*store.Store
	kind      statelog.Kind
	withIDs   map[statelog.Kind]bool
	discarded int
}

func (l *chainLoader) Begin(kind statelog.Kind, _ *mark.Mark, _ int64) { l.kind = kind }
func (l *chainLoader) Confirm(after *mark.Mark) error                  { return l.Apply(*after) }

func (l *chainLoader) Add(ids []store.Entry) {
	for _, id := range ids {
		l.Store.Add(id)
		l.withIDs[l.kind] = true
	}
}

func (l *chainLoader) Discard() {
	l.Rollback()
	l.discarded++
}

// loadChain loads a new store.
func (s *stored) loadChain(t *testing.T, committed *mark.Mark) *chainLoader {
	loader := &chainLoader{Store: openStore(t, rocks.Dir(t.TempDir())), withIDs: map[statelog.Kind]bool{}}
	follower := statelog.FollowFromBase(committed, loader)
	for _, record := range s.read(stateTopic) {
		if committed.State.Base.End <= record.Offset && record.Offset < committed.State.End {
			harness.Must(t, follower.Take(&record))
		}
	}
	harness.Must(t, follower.Finish())
	return loader
}

func (s *stored) fromStateTopic(t *testing.T, committed *mark.Mark) *store.Store {
	loader := s.loadChain(t, committed)
	if len(loader.withIDs) != 4 || loader.discarded == 0 {
		t.Fatalf("the kinds %v have ids and %d entries do not count; want all four, and some", loader.withIDs, loader.discarded)
	}
	return loader.Store
}

func TestAStateTopicAndEditsThatEarlierBuildsStoredStillHold(t *testing.T) {
	if *newSet != "" {
		recordState(t, filepath.Join("testdata", *newSet, "state-topic"))
	}
	spec := stage.Spec{Name: pipelineName, Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{Window: dedup.Forever}))}
	for source, open := range map[string]func(*testing.T, *stored) *store.Store{
		"state":       func(t *testing.T, s *stored) *store.Store { return openStore(t, s.storeDir()) },
		"backups":     func(t *testing.T, s *stored) *store.Store { return openStore(t, s.restored(t).storeDir()) },
		"state topic": func(t *testing.T, s *stored) *store.Store { return s.fromStateTopic(t, s.commit(t, &spec)) },
	} {
		for _, dir := range recorded(t, "state-topic") {
			t.Run(dir+"/"+source, func(t *testing.T) {
				s := load(t, dir)
				committed, ids := s.commit(t, &spec), open(t, s)
				for _, m := range []*mark.Mark{committed, ids.Mark()} {
					state := m.State
					if !state.Whole || state.Topic != stateTopic || state.Chain != committed.State.Chain || state.Guard != mark.AgainstCompaction || !m.EditsMatter() {
						t.Errorf("a mark reads as %v", m)
					}
					// An earlier release must refuse it.
					if !strings.HasPrefix(m.String(), "dedup/3 ") {
						t.Errorf("a mark would be stored as %v", m)
					}
				}
				input := records("Copied=1 Batch=2 Preloaded=3 Announced=4 Forgotten=5 Forgotten=6 Aborted=7", time.UnixMilli(committed.Clock))
				if got := values(step(t, &spec, newStage(t, &spec, ids), committed, input)); got != "5 7" {
					t.Errorf("it goes on with %q, want those of the forgotten and the aborted id", got)
				}
				found := make([]store.Entry, 1)
				harness.Must(t, ids.Lookup([]store.Digest{store.Sum([]byte("\x09Preloaded"))}, found))
				if found[0].Offset != store.Preloaded {
					t.Errorf("the preloaded id has the offset %d", found[0].Offset)
				}
			})
		}
	}
}

func TestValuesThatEarlierBuildsWroteToAStateTopicStillHold(t *testing.T) {
	f := fixtures["changed"]
	spec := stage.Spec{Name: pipelineName, Definition: stage.Unseal(f.stage)}
	for _, dir := range recorded(t, "changed") {
		s := load(t, dir)
		committed := s.commit(t, &spec)
		st := newStage(t, &spec, s.loadChain(t, committed).Store)
		if got := values(step(t, &spec, st, committed, records(f.after, time.UnixMilli(s.read("input")[0].TimestampMs)))); got != f.resumed {
			t.Errorf("%s goes on with %q, want %q", dir, got, f.resumed)
		}
	}
}
