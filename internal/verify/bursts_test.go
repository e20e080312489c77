package verify

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// burstScene is a scene of the debounce stage, with a quiet time of 5 s.
type burstScene struct {
	*scene
	// stages are the router, if there is one, and the stage itself.
	stages []*stage.Spec
}

func newBurstScene(t *testing.T, options debounce.Options, routed bool) *burstScene {
	s, spec := &burstScene{scene: newScene(t)}, stage.Spec{Name: "p", Input: "in", Output: "out"}
	options.Quiet = 5 * time.Second
	spec.Definition = stage.Unseal(debounce.New(dedup.Fields("key"), options))
	if s.stages = []*stage.Spec{&spec}; routed {
		s.stages = []*stage.Spec{new(repartition.Router(spec, 1)), new(repartition.Receiver(spec))}
		expect.NoError(t, s.Grow("in", 2))
		s.CreateTopic(s.stages[0].Output, 1, repartition.TopicConfig())
	}
	s.adjust = func(o *Options) {
		o.Spec = s.stages[len(s.stages)-1]
		if o.Cluster = s.Client("p", o.Spec.Input); routed {
			o.Routers = []Router{{s.Client(s.stages[0].Name, "in"), s.stages[0]}}
		}
	}
	return s
}

// read lets the pipeline take a script from an input partition, after so many seconds.
func (s *burstScene) read(seconds int64, partition int32, script string) {
	s.t.Helper()
	s.wallMs.Add(1000 * seconds)
	s.sendTo("in", partition, script)
	for _, spec := range s.stages {
		state := &recovery.Partition{
			Cluster: s.Client(spec.Name, spec.Input), Spec: spec, Disk: new(memdb.Dir), Share: store.NewMemory(1<<20, 1<<20).Share(),
			WallMs: s.wallMs.Load, Log: slog.New(slog.DiscardHandler),
		}
		if spec.Routes {
			state.Cluster, state.Number = kafka.Routed(state.Cluster, spec.Output), partition
			if stop := s.work(state); stop != nil {
				s.t.Fatal(stop)
			}
			continue
		}
		worker := &task.Manual{Task: task.New(state, task.Options{Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)})}
		expect.NoError(s.t, worker.Commit(s.t.Context()))
		expect.NoError(s.t, worker.Abort())
	}
}

func rewriteHeader(record stream.Record, from, to string) {
	header := &record.Headers[len(record.Headers)-1]
	header.Value = bytes.Replace(header.Value, []byte(from), []byte(to), 1)
}

// twoBursts gives the output "-" 3, B 1, A 2, A 5, and leaves C 6 held.
func twoBursts(t *testing.T, options debounce.Options) *burstScene {
	s := newBurstScene(t, options, false)
	s.read(0, 0, "A B A -")
	s.read(5, 0, "")
	s.read(0, 0, "A A")
	s.read(5, 0, "")
	s.read(0, 0, "C")
	return s
}

func TestFaultsOfDebounce(t *testing.T) {
	for want, plant := range map[string]func(records) records{
		"":           func(r records) records { return r },
		"lost 1":     without(1),
		"lost 3":     without(0),
		"lost 5":     without(3),
		"repeated 1": func(r records) records { return append(r, r[1]) },
		"repeated 2": func(r records) records { rewriteHeader(r[2], ";0;3;", ";0;4;"); return r },
		"altered 2":  func(r records) records { r[2].Value = nil; return r },
		"altered": func(r records) records {
			extra := r[2]
			extra.Headers = slices.Clone(extra.Headers)
			rewriteHeader(extra, "released=2", "released=x")
			return append(r, extra)
		},
		"reordered 5": func(r records) records { r[2], r[3] = r[3], r[2]; return r },
	} {
		s := twoBursts(t, debounce.Options{DuplicatesTopic: "repeats"})
		s.rewrite("out", plant)
		s.expectGaps(want, whyStillHeld)
		if got := s.summary.Partitions[0]; want == "" && (got.Records != 6 || got.Passed != 4 || got.Duplicates != 2 || got.WithoutID != 1) {
			t.Errorf("the tally is %+v", got)
		}
	}
}

func TestASupersededRecordNeedsItsSuccessor(t *testing.T) {
	s := twoBursts(t, debounce.Options{Observe: true})
	if s.expectGaps("", whyStillHeld); s.summary.Partitions[0].Observed != 2 {
		t.Errorf("the tally is %+v", s.summary.Partitions[0])
	}
	s.rewrite("out", func(r records) records { rewriteHeader(r[2], "held=", "duplicate-of=3;held="); return r })
	s.expectGaps("lost 1", whyStillHeld)

	s = twoBursts(t, debounce.Options{DuplicatesTopic: "repeats"})
	s.rewrite("repeats", func(r records) records { return append(r, r[0]) })
	s.expectGaps("repeated 0", whyStillHeld)
}

func TestDeletedReleasesAreNoLoss(t *testing.T) {
	s := twoBursts(t, debounce.Options{})
	s.rewrite("out", without(3))
	expect.NoError(t, s.DeleteBefore("out", 0, 2))
	s.expectGaps("lost 5", whyDeleted, whyCopiesGone, whyStillHeld)
}

func TestDebounceWithoutItsOffsets(t *testing.T) {
	s := twoBursts(t, debounce.Options{})
	s.rewrite("out", without(0))
	s.loseOffsets()
	s.expectGaps("lost 3", whyAhead)
}

func TestFaultsOfDebounceBehindARouter(t *testing.T) {
	// The output has B of partition 0, and then A and C of partition 1.
	for want, plant := range map[string]func(records) records{
		"":               func(r records) records { return r },
		"lost 1":         without(0),
		"lost 0, lost 0": without(1),
		"repeated 1":     func(r records) records { return append(r, r[2]) },
		"altered 0":      func(r records) records { r[1].TimestampMs++; return r },
	} {
		s := newBurstScene(t, debounce.Options{DuplicatesTopic: "repeats"}, true)
		s.read(0, 0, "A B D")
		s.read(0, 1, "A C")
		s.read(4, 1, "D")
		s.read(1, 1, "")
		s.rewrite("out", plant)
		s.expectGaps(want, whyMayBeHeld)
	}
}
