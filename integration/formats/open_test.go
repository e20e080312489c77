package formats

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// If this fails, what users have stored no longer reads. Mend the code, not the fixture.
func TestEachStageGoesOnFromWhatEarlierBuildsStored(t *testing.T) {
	if *newSet != "" {
		for name, f := range fixtures {
			t.Run("record/"+name, func(t *testing.T) { f.record(t, filepath.Join("testdata", *newSet, name)) })
		}
	}
	for name, f := range fixtures {
		for _, dir := range recorded(t, name) {
			t.Run(dir+"/state", func(t *testing.T) { f.resume(t, load(t, dir)) })
			t.Run(dir+"/backups", func(t *testing.T) { f.resume(t, load(t, dir).restored(t)) })
		}
	}
}

// recorded returns a fixture's folder in each set that has it.
func recorded(t *testing.T, name string) []string {
	dirs, err := filepath.Glob(filepath.Join("testdata", "*", name))
	if err != nil || len(dirs) == 0 {
		t.Fatalf("there is no fixture %s (%v)", name, err)
	}
	return dirs
}

// stored is a copy of a fixture's folder, since opening a store writes to it.
type stored struct {
	dir string
	topics
}

func load(t *testing.T, dir string) *stored {
	s := &stored{dir: t.TempDir()}
	text, err := os.ReadFile(filepath.Join(dir, "topics.json"))
	harness.Must(t, err, json.Unmarshal(text, &s.topics), os.CopyFS(s.dir, os.DirFS(dir)))
	return s
}

func (s *stored) storeDir() rocks.Dir {
	config := pipeline.Config{Spec: stage.Spec{Name: pipelineName}, StateDir: filepath.Join(s.dir, "state")}
	return config.StoreDir(0)
}

// restored puts the backup in the place of the store.
func (s *stored) restored(t *testing.T) *stored {
	target, err := bucket.Open(filepath.Join(s.dir, "backups"))
	harness.Must(t, err)
	backups, err := target.List(t.Context(), pipelineName, 0)
	if err != nil || len(backups) != 1 {
		t.Fatalf("the backups are %+v (%v)", backups, err)
	}
	fetched := t.TempDir()
	harness.Must(t, backups[0].Err, target.Restore(t.Context(), backups[0], fetched, func(int64) {}))
	harness.Must(t, s.storeDir().ReplaceWith(rocks.Dir(fetched)))
	return s
}

func (f fixture) resume(t *testing.T, s *stored) {
	spec := stage.Spec{Name: pipelineName, Input: "input", Output: "output", Definition: stage.Unseal(f.stage)}
	input := records(f.after, time.UnixMilli(s.read(spec.Input)[0].TimestampMs))
	if strings.Contains(f.command, "--repartition") {
		// The router has no state. Here it first repeats all that it had sent.
		router := repartition.Router(spec, 1)
		input = slices.Concat(s.read(router.Output), step(t, &router, newStage(t, &router, nil), s.commit(t, &router), input))
		spec = repartition.Receiver(spec)
	}
	ids := openStore(t, s.storeDir())
	mark, committed := ids.Mark(), s.commit(t, &spec)
	if mark == nil || mark.Identity != committed.Identity || mark.Input != committed.Input {
		t.Fatalf("the store's mark is %v and the commit's %v", mark, committed)
	}
	st := newStage(t, &spec, ids)
	if got := values(step(t, &spec, st, mark, input)); got != f.resumed {
		t.Errorf("it goes on with %q, want %q", got, f.resumed)
	}
	s.readHeaders(t, &spec, st, mark)
}

// commit returns the last commit's mark, whose rule must still be that of spec.
func (s *stored) commit(t *testing.T, spec *stage.Spec) *mark.Mark {
	mark, err := mark.Parse(s.Commits[spec.Name])
	harness.Must(t, err, spec.Err)
	if mark.Rule != spec.RuleHash() {
		t.Fatalf("the rule %q no longer has the hash %s, so such pipelines would stop", spec.Rule, mark.Rule)
	}
	return mark
}

func openStore(t *testing.T, dir rocks.Dir) *store.Store {
	db, err := dir.Open()
	harness.Must(t, err)
	ids, err := store.Open(db, store.NewMemory(1<<20, 1<<20).Share())
	harness.Must(t, err)
	t.Cleanup(ids.Close)
	return ids
}

func newStage(t *testing.T, spec *stage.Spec, ids *store.Store) stage.Stage {
	made, err := spec.New(ids)
	harness.Must(t, err)
	return made
}

// step gives a stage the records that follow its mark, and returns its output.
func step(t *testing.T, spec *stage.Spec, st stage.Stage, mark *mark.Mark, input []stream.Record) []stream.Record {
	for i := range input {
		input[i].Offset = mark.Input + int64(i)
	}
	effects, wallMs := stage.NewEffects(spec, 0, mark), input[len(input)-1].TimestampMs
	harness.Must(t, stage.Step(st, &stage.Input{Mark: *mark, Records: input, WallMs: wallMs}, effects))
	return effects.Records[stage.Output]
}

// readHeaders reads the destinations as a rebuild does.
func (s *stored) readHeaders(t *testing.T, spec *stage.Spec, st stage.Stage, m *mark.Mark) {
	for _, topic := range []string{spec.Output, deadLetters, duplicates} {
		for _, record := range s.read(topic) {
			header := offsets.Provenance{Pipeline: spec.Name}
			harness.Must(t, mark.ParseHeader(&header, record.Header(offsets.HeaderName)))
			if header.Hash != m.Hash() || header.Origin != m.Origin.Output || header.Offset >= m.Input {
				t.Errorf("%s has the header %+v, which does not go with %v", topic, header, m)
			}
			if record.Headers = record.Headers[:len(record.Headers)-1]; topic == spec.Output {
				harness.Must(t, st.Remember(&record, &header))
			} else if record.Header(stage.SourceHeader) == nil || record.Header(stage.TimestampHeader) == nil {
				t.Errorf("a record of %s lacks today's headers: %s", topic, record.Headers)
			}
		}
	}
}
