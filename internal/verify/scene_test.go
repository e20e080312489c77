package verify

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// epochMs is second 0 of a script. A scene's wall clock starts a day later.
const epochMs = 1_700_000_000_000

// scene is the real worker on an in-memory cluster: pipeline "p" from "in" to
// "out", with a window of 10 s.
type scene struct {
	*memlog.Log
	t       testing.TB
	spec    stage.Spec
	rule    dedup.Rule
	options dedup.Options
	wallMs  atomic.Int64
	disk    *memdb.Dir
	// adjust may change the options of a verification.
	adjust     func(*Options)
	sent       int
	partitions int32
	// findings and summary are those of the latest expect.
	findings []Finding
	summary  *Summary
}

func newScene(t testing.TB) *scene {
	s := &scene{
		t: t, spec: stage.Spec{Name: "p", Input: "in", Output: "out"}, rule: dedup.Fields("key"),
		options: dedup.Options{Window: 10 * time.Second}, disk: new(memdb.Dir), adjust: func(*Options) {}, partitions: 1,
	}
	s.wallMs.Store(epochMs + 24*futureMs)
	s.Log = memlog.New(s.wallMs.Load)
	for _, topic := range []string{"in", "out", "dead", "repeats"} {
		s.CreateTopic(topic, 1, kafka.Config{})
	}
	return s
}

func must[Value any](value Value, err error) func(testing.TB) Value {
	return func(t testing.TB) Value {
		t.Helper()
		expect.NoError(t, err)
		return value
	}
}

// send appends a record for each word: "A@5" has the key A and the timestamp
// 5 s, and "-" has no key.
func (s *scene) send(script string) { s.sendTo("in", 0, script) }

func (s *scene) sendTo(topic string, partition int32, script string) {
	for word := range strings.FieldsSeq(script) {
		key, at, _ := strings.Cut(word, "@")
		seconds, _ := strconv.ParseInt(at, 10, 64)
		s.sent++
		record := stream.Record{
			Value: fmt.Append(nil, s.sent), TimestampMs: epochMs + 1000*seconds, Headers: []stream.Header{{Name: []byte("h"), Value: []byte{}}},
		}
		if key != "-" {
			record.Key = []byte(key)
		}
		must(s.Append(topic, partition, record))(s.t)
	}
}

func (s *scene) append(topic string, records ...stream.Record) {
	s.t.Helper()
	must(s.Append(topic, 0, records...))(s.t)
}

func (s *scene) bounds(topic string) offsets.Range { return must(s.Bounds(topic, 0))(s.t) }

func (s *scene) state() *recovery.Partition {
	s.spec.Definition = stage.Unseal(dedup.New(s.rule, s.options))
	return &recovery.Partition{
		Cluster: s.Client(s.spec.Name, "in"), Spec: &s.spec, Disk: s.disk, Share: store.NewMemory(1<<20, 1<<20).Share(),
		WallMs: s.wallMs.Load, Log: slog.New(slog.DiscardHandler),
	}
}

// try runs the worker to the input's end, or to a stop.
func (s *scene) try() *offsets.Stop { return s.work(s.state()) }

func (s *scene) work(state *recovery.Partition) *offsets.Stop {
	end := must(s.Bounds(state.Spec.Input, state.Number))(s.t).End
	options := task.Options{Pinned: true, CommitInterval: time.Millisecond, Until: end, Rebuilds: semaphore.NewWeighted(1)}
	return task.New(state, options).Run(s.t.Context())
}

func (s *scene) run(script string) {
	s.t.Helper()
	s.send(script)
	if stop := s.try(); stop != nil {
		s.t.Fatal(stop)
	}
}

// resolve runs into a stop, and accepts it.
func (s *scene) resolve() {
	s.t.Helper()
	if s.try() == nil {
		s.t.Fatal("the partition did not stop")
	}
	state := s.state()
	facts := must(state.Facts(s.t.Context()))(s.t)
	answer := func(ctx context.Context, facts *decide.Facts, q decide.Question) (decide.Answer, error) {
		if q.Kind == decide.FormerCommit {
			return decide.Answer{Commit: s.Offset(q.Name, "in", 0)}, nil
		}
		return state.Answer(ctx, facts, q)
	}
	remedy, err := recovery.Settle(s.t.Context(), facts, answer, decide.Resolve)
	expect.NoError(s.t, err)
	expect.NoError(s.t, state.Close())
	s.SetOffset(s.spec.Name, "in", 0, remedy.Commit)
}

func (s *scene) commit(m *mark.Mark) {
	s.SetOffset(s.spec.Name, "in", 0, mark.Commit{Offset: m.Input, Metadata: m.String()})
}

func (s *scene) loseOffsets() { s.SetOffset("p", "in", 0, mark.Commit{Offset: -1}) }

type records = []stream.Record

func (s *scene) read(topic string) records {
	all := slices.Clone(must(s.Records(topic, 0))(s.t))
	for i := range all {
		all[i].Headers = slices.Clone(all[i].Headers)
	}
	return all
}

// rewrite replaces what a topic holds, leaving out the markers.
func (s *scene) rewrite(topic string, change func(records) records) {
	changed := change(s.read(topic))
	expect.NoError(s.t, s.Truncate(topic, 0, s.bounds(topic).Start))
	if len(changed) > 0 {
		s.append(topic, changed...)
	}
}

func without(i int) func(records) records {
	return func(r records) records { return slices.Delete(r, i, i+1) }
}

// forge returns an input record as the pipeline would emit it.
func (s *scene) forge(offset int, clockSeconds int64, note string) stream.Record {
	m := must(mark.Parse(s.Offset("p", "in", 0).Metadata))(s.t)
	record := s.read("in")[offset]
	header := offsets.Provenance{
		Pipeline: "p", Hash: m.Hash(), Origin: m.Origin.Output, Offset: record.Offset, Clock: epochMs + 1000*clockSeconds, Note: []byte(note),
	}
	record.Headers = append(record.Headers, stream.Header{Name: []byte(offsets.HeaderName), Value: mark.AppendHeader(nil, &header)})
	return record
}

func (s *scene) verify() (findings []Finding, summary *Summary, err error) {
	s.spec.Definition = stage.Unseal(dedup.New(s.rule, s.options))
	options := Options{
		Cluster: s.Client(s.spec.Name, "in"), Spec: &s.spec, WallMs: s.wallMs.Load, Log: slog.New(slog.DiscardHandler),
		OnFinding: func(f Finding) error { findings = append(findings, f); return nil },
	}
	for partition := range s.partitions {
		options.Partitions = append(options.Partitions, partition)
	}
	s.adjust(&options)
	summary, err = Run(s.t.Context(), options)
	return findings, summary, err
}

// expect verifies, and wants exactly the findings, each as its kind and input
// offset, as in "lost 3, altered 4". It returns the reasons of the gaps.
func (s *scene) expect(want string) (reasons []string) {
	s.t.Helper()
	findings, summary, err := s.verify()
	expect.NoError(s.t, err)
	s.findings, s.summary = findings, summary
	var got []string
	for _, f := range findings {
		if f.Input == nil {
			got = append(got, string(f.Kind))
		} else {
			got = append(got, fmt.Sprint(f.Kind, " ", f.Input.Offset))
		}
	}
	if strings.Join(got, ", ") != want || summary.Total() != int64(len(got)) {
		s.t.Fatalf("found %q, want %q\n%+v\n%+v\n%s", got, want, findings, summary, s.Offset("p", "in", 0).Metadata)
	}
	for _, gap := range summary.Gaps {
		reasons = append(reasons, gap.Why)
	}
	return reasons
}

// expectGaps is expect, with exactly these reasons for gaps.
func (s *scene) expectGaps(want string, reasons ...string) {
	s.t.Helper()
	if got := s.expect(want); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(reasons))) {
		s.t.Fatalf("the gaps are %q, want %q", got, reasons)
	}
}
