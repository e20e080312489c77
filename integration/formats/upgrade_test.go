package formats

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// A word of these scripts is KEY:OP, then a position; T is a tombstone. The capital
// keys are MySQL's, and the others PostgreSQL's.
const (
	storedChanges = "a:c1 a:d2 a:T a:c3 B:c4 B:u5 B:d6 B:T c:u7"
	// The fixture's input also has a replay, and a tombstone that has lost its delete.
	changesBefore = storedChanges + " a:d2 a:T a:c3 d:d8 d:T d:c9 d:T"
	newChanges    = "a:d10 a:T B:c11"
)

func changeRecords(script string, timeMs int64) (made []stream.Record) {
	for word := range strings.FieldsSeq(script) {
		key, change, _ := strings.Cut(word, ":")
		record, source := stream.Record{Key: []byte(key), TimestampMs: timeMs}, `"connector":"postgresql","lsn":`
		if key == strings.ToUpper(key) {
			source = `"connector":"mysql","server_id":1,"file":"bin.000001","row":0,"pos":`
		}
		if change != "T" {
			record.Value = fmt.Appendf(nil, `{"op":"%c","after":{"at":%s},"source":{%s%[2]s},"ts_ms":%[4]d}`, change[0], change[1:], source, timeMs)
		}
		made = append(made, record)
	}
	return made
}

func recordChanges(t *testing.T, dir string) {
	p := newRecording(t, dir, "--preset", "debezium", "--window", "forever")
	produce(p, changeRecords(changesBefore, harness.Epoch.UnixMilli()))
	p.RunToEnd()
	finishRecording(t, p)
}

// restoredMark returns the last commit's mark once the stage has looked at the input
// before it, as in every recovery.
func (s *stored) restoredMark(t *testing.T, spec *stage.Spec) *mark.Mark {
	scan := func(topic string, within offsets.Range, visit func(*stream.Record)) error {
		for _, record := range s.read(topic) {
			if within.Start <= record.Offset && record.Offset < within.End {
				visit(&record)
			}
		}
		return nil
	}
	mark := s.commit(t, spec)
	state, err := spec.Restore(*mark, stage.Topics{Input: "input", Scan: scan})
	harness.Must(t, err)
	mark.StageState = state
	return mark
}

func TestChangesThatEarlierBuildsStoredAreStillDropped(t *testing.T) {
	if *newSet != "" {
		recordChanges(t, filepath.Join("testdata", *newSet, "debezium"))
	}
	spec := stage.Spec{Name: pipelineName, Definition: stage.Unseal(dedup.New(dedup.Debezium(), dedup.Options{Window: dedup.Forever}))}
	for source, open := range map[string]func(*testing.T, *stored) *store.Store{
		"state":   func(t *testing.T, s *stored) *store.Store { return openStore(t, s.storeDir()) },
		"backups": func(t *testing.T, s *stored) *store.Store { return openStore(t, s.restored(t).storeDir()) },
		"output": func(t *testing.T, s *stored) *store.Store {
			ids := openStore(t, rocks.Dir(t.TempDir()))
			for _, record := range s.read("output") {
				header := offsets.Provenance{Pipeline: spec.Name}
				harness.Must(t, mark.ParseHeader(&header, record.Header(offsets.HeaderName)), newStage(t, &spec, ids).Remember(&record, &header))
			}
			return ids
		},
	} {
		for _, dir := range recorded(t, "debezium") {
			t.Run(dir+"/"+source, func(t *testing.T) {
				s := load(t, dir)
				laterMs := s.read("input")[0].TimestampMs + 1000
				input := changeRecords(storedChanges+" "+newChanges+" "+storedChanges+" "+newChanges, laterMs)
				got := values(step(t, &spec, newStage(t, &spec, open(t, s)), s.restoredMark(t, &spec), input))
				if want := values(changeRecords(newChanges, laterMs)); got != want {
					t.Errorf("it goes on with %s, want %s", got, want)
				}
			})
		}
	}
}
