package verify

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func (s *scene) grow(partitions int32) {
	for _, topic := range []string{"in", "out", "dead", "repeats"} {
		expect.NoError(s.t, s.Grow(topic, partitions))
	}
	s.partitions = partitions
}

// runOn is run for another partition than 0, with an empty store.
func (s *scene) runOn(partition int32, script string) {
	s.t.Helper()
	s.sendTo("in", partition, script)
	state := s.state()
	state.Number, state.Disk = partition, new(memdb.Dir)
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
}

// runOther runs another pipeline on partition 0 of an input, and appends what
// it passes to "out".
func (s *scene) runOther(name, input string) {
	s.t.Helper()
	state := s.state()
	spec := *state.Spec
	spec.Name, spec.Input, spec.Output = name, input, name+"-out"
	s.CreateTopic(spec.Output, s.partitions, kafka.Config{})
	state.Cluster, state.Spec, state.Disk = s.Client(name, input), &spec, new(memdb.Dir)
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
	s.append("out", s.read(spec.Output)...)
}

// beginAt starts the pipeline at an input offset, whatever the output holds.
func (s *scene) beginAt(input int64) {
	origin := offsets.Position{Input: input, Output: s.bounds("out").End}
	begun := mark.New(must(s.state().Identity(s.t.Context()))(s.t), origin, 10_000)
	begun.Generation = s.wallMs.Load()
	s.commit(&begun)
}

// expectGivenUp wants these findings, and accepted losses with exactly these causes.
func (s *scene) expectGivenUp(findings, causes string) []AcceptedLoss {
	s.t.Helper()
	s.expect(findings)
	var got []string
	for _, c := range s.summary.GivenUp {
		got = append(got, c.Cause)
	}
	if strings.Join(got, " ") != causes {
		s.t.Fatalf("gave up %+v, want %q", s.summary.GivenUp, causes)
	}
	return s.summary.GivenUp
}

func TestAnIDOnTwoPartitionsIsARepeatWithinTheWindow(t *testing.T) {
	s := newScene(t)
	s.grow(2)
	s.run("A@0 B@1 C@30 -@30")
	s.runOn(1, "B@11 C@25 -@30")
	s.expect("repeated 2")
	if got := fmt.Sprint(s.findings); !strings.Contains(got, "in/0/2 out/0/2 out/1/1") || !strings.Contains(got, "needs repartitioning") {
		t.Error(got)
	}
}

func TestRepeatsAcrossPartitionsAreThoseOfAModel(t *testing.T) {
	for seed := range uint64(10) {
		s, random := newScene(t), rand.New(rand.NewPCG(seed, 4))
		s.grow(3)
		var scripts [3]string
		// here has when an id last passed on a partition, and anywhere on any.
		here, anywhere, want := map[[2]int]int{}, map[int]int{}, 0
		for now := 100; now < 700; now++ {
			id, partition := random.IntN(20), random.IntN(3)
			scripts[partition] += fmt.Sprintf("%d@%d ", id, now)
			if now-here[[2]int{id, partition}] >= 10 {
				if now-anywhere[id] < 10 {
					want++
				}
				here[[2]int{id, partition}], anywhere[id] = now, now
			}
		}
		for partition, script := range scripts {
			s.runOn(int32(partition), script)
		}
		// With no memory, every sorter spills.
		findings, summary, err := s.verify()
		expect.NoError(t, err)
		if want == 0 || len(findings) != want || summary.Faults[Repeated] != int64(want) {
			t.Errorf("seed %d: got %v, want %d repeats", seed, summary.Faults, want)
		}
	}
}

func TestAKeyThatMovedIsARepeat(t *testing.T) {
	s := newScene(t)
	s.run("A B")
	s.grow(2)
	s.resolve()
	s.runOn(1, "C")
	s.expectGivenUp("", "partitions-changed")
	s.runOn(1, "B")
	s.expectGivenUp("repeated 1", "partitions-changed")
	if !strings.Contains(s.findings[0].Detail, "gained partitions") {
		t.Error(s.findings)
	}
}

func TestARenameIsARepeatUnderEitherName(t *testing.T) {
	t.Run("the earlier name", func(t *testing.T) {
		s := newScene(t)
		s.run("A - A B")
		s.runOther("new", "in")
		s.expectGaps("repeated 0, repeated 1, repeated 3", fmt.Sprintf(whyOtherPipeline, "new"))
	})
	t.Run("the later name, with another rule", func(t *testing.T) {
		s := newScene(t)
		s.send("A B")
		s.runOther("old", "in")
		s.rule = dedup.Fields("value")
		s.beginAt(0)
		s.run("C")
		s.expect("repeated 0, repeated 1")
	})
	t.Run("the later name, from where the earlier had got to", func(t *testing.T) {
		s := newScene(t)
		s.send("A@0 B@5")
		s.runOther("old", "in")
		s.beginAt(2)
		s.run("A@11 B@12")
		s.expect("repeated 3")
	})
}

func TestAPipelineThatWasTakenOverCountsAsThisOne(t *testing.T) {
	s := newScene(t)
	s.options.OnBadRecord, s.options.DeadLetterTopic = dedup.DeadLetter, "dead"
	s.run("A - B A")
	s.spec.Name, s.disk = "new", new(memdb.Dir)
	s.resolve()
	s.run("B C")
	s.expectGivenUp("", "")
	if tally := s.summary.Partitions[0]; tally.Passed != 3 || tally.DeadLetters != 1 {
		t.Errorf("got %+v", tally)
	}
	s.rewrite("out", without(1))
	s.expect("lost 2")
}

func TestPipelinesMayShareAnOutputOrFollowEachOther(t *testing.T) {
	s := newScene(t)
	s.CreateTopic("elsewhere", 1, kafka.Config{})
	s.run("A B")
	s.sendTo("elsewhere", 0, "A C -")
	s.runOther("other", "elsewhere")
	s.run("C")
	s.expectGaps("", fmt.Sprintf(whyOtherPipeline, "other"), whySharedID)

	s = newScene(t)
	s.CreateTopic("source", 1, kafka.Config{})
	s.sendTo("source", 0, "A B A -")
	s.runOther("first", "source")
	s.append("in", s.read("out")...)
	s.rewrite("out", func(records) records { return nil })
	s.run("B")
	s.expectGaps("")
}

func TestAResetIsListedWithItsRepeats(t *testing.T) {
	s := newScene(t)
	s.run("A B")
	reset := mark.ForReset(s.wallMs.Add(1))
	s.commit(&reset)
	s.expectGivenUp("", "reset")
	s.run("C")
	given := s.expectGivenUp("", "reset reset")
	if got := fmt.Sprint(given[1]); !strings.HasPrefix(got, "out/0, offsets 3 to 4, 2 of them: reset: each repeats") {
		t.Error(got)
	}
	// The output shows a reset that the mark does not record, and the other way round.
	mark := must(mark.Parse(s.Offset("p", "in", 0).Metadata))(t)
	unrecorded := *mark
	unrecorded.ResetMs = 0
	s.commit(&unrecorded)
	s.expectGivenUp("", "reset reset")
	s.commit(mark)
	expect.NoError(t, s.DeleteBefore("out", 0, mark.Origin.Output))
	s.expectGivenUp("", "reset")
}

func TestEachDecisionOfResolveIsListed(t *testing.T) {
	s := newScene(t)
	s.run("A")
	s.grow(2)
	s.resolve()
	s.options.OnBadRecord = dedup.Stop
	s.send("-")
	s.resolve()
	s.rule = dedup.Fields("key", "header:none")
	s.resolve()
	given := s.expectGivenUp("", "partitions-changed bad-record rule-changed")
	if given[1].Offsets != (offsets.Range{Start: 1, End: 2}) || given[1].At.UnixMilli() != s.wallMs.Load() {
		t.Errorf("got %+v", given[1])
	}
	for range mark.MaxResolutions {
		s.send("-")
		s.resolve()
	}
	s.expectGivenUp("", "earlier-decisions"+strings.Repeat(" bad-record", mark.MaxResolutions)+" partitions-changed")
}

func TestAShortenedWindowIsListed(t *testing.T) {
	s := newScene(t)
	runWith := func(window time.Duration, script string) {
		s.options.Window = window
		s.run(script)
	}
	runWith(10*time.Second, "A@0 B@30")
	runWith(time.Minute, "C@40")
	s.expectGivenUp("", "")
	// This window judges no record, but forgets B.
	mark := must(mark.Parse(s.Offset("p", "in", 0).Metadata))(t)
	mark.SetWindow(1000)
	s.commit(mark)
	runWith(time.Minute, "B@41")
	s.expectGivenUp("", "window-shortened")
	runWith(5*time.Second, "D@42")
	if given := s.expectGivenUp("", "window-shortened window-shortened"); !strings.Contains(given[1].What, "from 1m to 5s at offset 4") {
		t.Error(given[1])
	}
}

func TestTheConclusionClaimsOnlyWhatWasJudged(t *testing.T) {
	for want, arrange := range map[string]func(*scene){
		"Judged 2 records: none lost, repeated, altered or reordered.": func(s *scene) { s.run("A A") },
		"Judged 1 record: none lost, repeated, altered or reordered. 1 record passed with no id or no field to judge by, so duplicates among them cannot be detected.": func(s *scene) { s.run("-") },
		"Judged 2 records: no fault found. The output holds 1 duplicate, marked in observe mode.": func(s *scene) {
			s.options.Observe = true
			s.run("A A")
		},
		"Judged 1 record: no fault found. 1 range could not be judged in full.": func(s *scene) { s.run("A"); s.send("B") },
		"Judged 0 records. 1 range could not be judged in full.":                func(s *scene) { s.run(""); s.send("B") },
		"Judged 1 record: no fault found. The guarantee was given up in 1 place, listed above.": func(s *scene) {
			s.run("A")
			s.grow(2)
			s.resolve()
		},
		"Judged 1 record in 1 of 2 partitions: no fault found. A repeat on a partition that was left out cannot be detected.": func(s *scene) {
			s.grow(2)
			s.run("A")
			s.runOn(1, "A")
			s.adjust = func(o *Options) { o.Partitions = []int32{1} }
		},
	} {
		s := newScene(t)
		arrange(s)
		s.expect("")
		var text, encoded bytes.Buffer
		var decoded struct{ OK, Complete bool }
		expect.NoError(t, NewTextPrinter(&text).End(s.summary, nil))
		expect.NoError(t, NewJSONPrinter(&encoded).End(s.summary, nil))
		expect.NoError(t, json.Unmarshal(encoded.Bytes(), &decoded))
		limited := slices.ContainsFunc([]string{"range", "given up", "left out"}, func(word string) bool { return strings.Contains(want, word) })
		if !strings.HasSuffix(text.String(), "\n"+want+"\n") || !decoded.OK || decoded.Complete == limited {
			t.Errorf("want %q, got\n%s%s", want, &text, &encoded)
		}
	}
}

func TestRecordsWithNoTimestampRepeatAcrossPartitions(t *testing.T) {
	s := newScene(t)
	s.grow(2)
	for partition := range int32(2) {
		must(s.Append("in", partition, stream.Record{Key: []byte("A"), TimestampMs: stream.NoTimestamp}))(t)
		s.runOn(partition, "")
	}
	s.expect("repeated 0")
}
