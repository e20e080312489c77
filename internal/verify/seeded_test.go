package verify

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// traffic sends records around a time that moves on. Wild ones may have no
// timestamp, or one far ahead.
func (s *scene) traffic(random *rand.Rand, nowMs *int64, count int, wild bool) {
	for range count {
		*nowMs += random.Int64N(800)
		record := stream.Record{Key: fmt.Append(nil, random.IntN(25)), Value: fmt.Append(nil, random.IntN(40)), TimestampMs: *nowMs - random.Int64N(3000)}
		switch roll := random.IntN(40); {
		case roll < 4:
			record.Key = nil
		case roll < 8 && wild:
			record.TimestampMs = []int64{stream.NoTimestamp, *nowMs + 30_000, *nowMs + 2*futureMs, *nowMs + futureMs - 5000}[roll-4]
		}
		s.append("in", record)
	}
}

func (s *scene) changeSettings(random *rand.Rand) {
	s.options.Observe = random.IntN(3) == 0
	s.options.OnBadRecord = []dedup.BadRecordPolicy{dedup.Pass, dedup.DeadLetter}[random.IntN(2)]
	s.options.DeadLetterTopic, s.options.DuplicatesTopic = "dead", []string{"", "repeats"}[random.IntN(2)]
	if random.IntN(3) == 0 {
		s.options.Window = []time.Duration{3 * time.Second, 10 * time.Second, time.Minute, dedup.Forever}[random.IntN(4)]
	}
}

func (s *scene) meetTrouble(random *rand.Rand) {
	switch roll := random.IntN(12); roll {
	case 0, 1, 2, 3:
		topic := []string{"in", "out", "out", "dead"}[roll]
		bounds := s.bounds(topic)
		expect.NoError(s.t, s.DeleteBefore(topic, 0, bounds.Start+random.Int64N(bounds.Len()+1)))
	case 4, 5:
		expect.NoError(s.t, s.disk.Erase())
	case 6:
		s.rule = dedup.Fields([]string{"key", "value"}[random.IntN(2)])
	case 7:
		reset := mark.ForReset(s.wallMs.Load())
		s.commit(&reset)
	}
}

func TestAnyHonestHistoryRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random, nowMs := newScene(t), rand.New(rand.NewPCG(seed, 1)), int64(epochMs)
			s.spec.Start = []stage.Start{{}, {Latest: true}, {Latest: true, Learn: true}}[random.IntN(3)]
			s.wallMs.Store(epochMs + random.Int64N(2)*24*futureMs)
			// Lost offsets take the history of windows, side topics and resolutions with them.
			forgetful := seed%4 == 0
			for range 8 {
				s.changeSettings(random)
				if forgetful {
					s.options.Window, s.options.DuplicatesTopic = 10*time.Second, "repeats"
				}
				s.traffic(random, &nowMs, 40, true)
				s.wallMs.Store(max(s.wallMs.Load()+1, nowMs))
				if !forgetful {
					s.meetTrouble(random)
				} else if random.IntN(2) == 0 {
					expect.NoError(t, s.disk.Erase())
				}
				for s.try() != nil {
					s.resolve()
				}
				if forgetful && len(s.read("out")) > 0 && random.IntN(3) == 0 {
					s.loseOffsets()
				}
				s.expect("")
			}
		})
	}
}

func TestAnyOneLossIsFound(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random, nowMs := newScene(t), rand.New(rand.NewPCG(seed, 2)), int64(epochMs)
			for range 3 {
				s.changeSettings(random)
				s.options.Observe = false
				s.traffic(random, &nowMs, 150, false)
				s.run("")
			}
			s.expectGaps("")
			header, all := offsets.Provenance{Pipeline: "p"}, s.read("out")
			victim := random.IntN(len(all))
			expect.NoError(t, takeOwnHeader(&all[victim], &header))
			s.rewrite("out", without(victim))
			s.expect(fmt.Sprint("lost ", header.Offset))
		})
	}
}

func TestTheSorterSortsMoreRunsThanItMerges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 3))
	for _, count := range []int{0, 1, fanIn + 1, fanIn + 2, 3 * fanIn * fanIn} {
		s := newSorter(0, func(a, b *int64) bool { return *a < *b })
		var want, got []int64
		for range count {
			want = append(want, random.Int64N(1000))
			s.add(want[len(want)-1])
		}
		for sorted := s.sorted(t.Context()); sorted.peek() != nil; sorted.pop() {
			got = append(got, *sorted.peek())
		}
		if slices.Sort(want); !slices.Equal(got, want) || s.failure() != nil || cap(s.items) > s.limit {
			t.Errorf("%d items gave %d, in room for %d: %v", count, len(got), cap(s.items), s.failure())
		}
		s.close()
	}
}

func TestAFailedSpillIsAnErrorAndNoVerdict(t *testing.T) {
	s := newScene(t)
	s.run(strings.Repeat("- ", 3*fanIn))
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if findings, _, err := s.verify(); err == nil || !strings.Contains(err.Error(), "TMPDIR") || len(findings) > 0 {
		t.Errorf("got %v and %d findings", err, len(findings))
	}
}

func BenchmarkVerify(b *testing.B) {
	const count = 500_000
	s := newScene(b)
	s.options.Window = time.Hour
	for i := range int64(count) {
		s.append("in", stream.Record{Key: fmt.Append(nil, "id-", i-i%10/9), Value: make([]byte, 200), TimestampMs: epochMs + i})
	}
	s.run("")
	for _, megabytes := range []int64{256, 8} {
		b.Run(fmt.Sprint(megabytes, "MiB"), func(b *testing.B) {
			s.adjust = func(o *Options) { o.MemoryBytes = megabytes << 20 }
			for b.Loop() {
				s.expect("")
			}
			b.ReportMetric(count*float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// takeOwnHeader moves a record's provenance header, which must be of header.Pipeline, into header.
func takeOwnHeader(record *stream.Record, header *offsets.Provenance) error {
	if by := new(generation).takeHeader(record, header, header.Pipeline); by != thisPipeline {
		return fmt.Errorf("the record at offset %d has author %d", record.Offset, by)
	}
	return nil
}
