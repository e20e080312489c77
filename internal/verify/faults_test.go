package verify

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestEachPlantedFaultIsFound(t *testing.T) {
	// The output holds input offsets 0, 1, 2, 5 and 7.
	const script = "A@0 B@1 -@2 A@3 B@4 A@20 A@21 C@22"
	edit := func(i int, change func(*stream.Record)) func(*scene, records) records {
		return func(_ *scene, r records) records { change(&r[i]); return r }
	}
	lose := func(i int) func(*scene, records) records {
		return func(_ *scene, r records) records { return without(i)(r) }
	}
	for name, test := range map[string]struct {
		plant func(*scene, records) records
		want  string
	}{
		"nothing":                {func(_ *scene, r records) records { return r }, ""},
		"the first is lost":      {lose(0), "lost 0"},
		"one without id is lost": {lose(2), "lost 2"},
		"lost after the window":  {lose(3), "lost 5"},
		"the last is lost":       {lose(4), "lost 7"},
		"all is lost":            {func(*scene, records) records { return nil }, "lost 0, lost 1, lost 2, lost 5, lost 7"},
		"one without id twice":   {func(_ *scene, r records) records { return slices.Insert(r, 2, r[2]) }, "repeated 2"},
		"a duplicate passes":     {func(s *scene, r records) records { return slices.Insert(r, 3, s.forge(3, 3, "")) }, "repeated 3"},
		"the wrong one passes": {func(s *scene, r records) records {
			return records{r[0], r[2], s.forge(4, 4, ""), r[3], r[4]}
		}, "lost 1"},
		"a clock excuses a repeat": {func(s *scene, r records) records { return slices.Insert(r, 3, s.forge(3, 10, "")) }, "altered 3"},
		"a first one is marked":    {func(s *scene, r records) records { r[4] = s.forge(7, 20, "duplicate-of=0"); return r }, "lost 7"},
		"a swap":                   {func(_ *scene, r records) records { r[1], r[2] = r[2], r[1]; return r }, "reordered 1"},
		"a key":                    {edit(1, func(r *stream.Record) { r.Key = []byte("X") }), "altered 1"},
		"a null key made empty":    {edit(2, func(r *stream.Record) { r.Key = []byte{} }), "altered 2"},
		"a value":                  {edit(0, func(r *stream.Record) { r.Value = []byte("x") }), "altered 0"},
		"an empty header nulled":   {edit(0, func(r *stream.Record) { r.Headers[0].Value = nil }), "altered 0"},
		"a timestamp":              {edit(4, func(r *stream.Record) { r.TimestampMs++ }), "altered 7"},
		"a broken provenance":      {edit(4, func(r *stream.Record) { r.Headers[1].Value = []byte("1;p;x") }), "altered, lost 7"},
		"no such source": {edit(4, func(r *stream.Record) {
			r.Headers[1].Value = []byte(strings.Replace(string(r.Headers[1].Value), ";0;7;", ";0;70;", 1))
		}), "lost 7, invented 70"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.run(script)
			s.rewrite("out", func(r records) records { return test.plant(s, r) })
			s.expect(test.want)
		})
	}
}

func TestACopyBehindTheCommitIsARepeat(t *testing.T) {
	s := newScene(t)
	s.run("A - B")
	s.append("out", s.read("out")[0])
	findings, _, err := s.verify()
	expect.NoError(t, err)
	if got := fmt.Sprint(findings); got != "[{repeated in/0/0 out/0/4 out/0/0 the same input record was written before}]" {
		t.Error(got)
	}
}

func TestAnotherProducerIsAFaultOnlyIfItRepeatsAnID(t *testing.T) {
	s := newScene(t)
	s.run("A@0")
	s.append("out", stream.Record{Key: []byte("B"), TimestampMs: epochMs})
	s.run("B@1 C@20")
	s.append("out", stream.Record{Key: []byte("A"), TimestampMs: epochMs})
	s.expectGaps("", whyForeign)
	s.append("out", stream.Record{Key: []byte("C"), TimestampMs: epochMs})
	s.expectGaps("repeated", whyForeign)
}

func TestSideTopicsAreJudged(t *testing.T) {
	newSides := func() *scene {
		s := newScene(t)
		s.options.OnBadRecord, s.options.DeadLetterTopic, s.options.DuplicatesTopic = dedup.DeadLetter, "dead", "repeats"
		s.run("A - A - B")
		s.expectGaps("")
		return s
	}
	s := newSides()
	s.options = dedup.Options{} // The mark names the topics, and the window.
	s.expectGaps("")
	s.rewrite("dead", without(1))
	s.expectGaps("lost 3")

	s = newSides()
	s.rewrite("dead", func(r records) records { r[0].Value = nil; return append(r, r[1]) })
	s.rewrite("repeats", func(r records) records { r[0].Headers[0].Name = nil; return r })
	s.expectGaps("altered 1, altered 2, repeated 3")

	s = newSides()
	expect.NoError(t, s.DeleteBefore("dead", 0, 1))
	s.expectGaps("", whySideDeleted)
}

func TestAReportMayBeOverruledButNotRepeated(t *testing.T) {
	s := newScene(t)
	s.options.DuplicatesTopic = "repeats"
	s.wallMs.Store(epochMs)
	s.run("A@0 A@30")
	s.loseOffsets()
	expect.NoError(t, s.disk.Erase())
	s.wallMs.Add(30_000)
	s.run("B@30 B@30")
	s.expectGaps("", whyOverruled, whyNoMark)
	s.append("repeats", s.read("repeats")[1])
	s.expect("repeated 3")
}

func TestARefusedRecordLeavesItsIDFree(t *testing.T) {
	s := newScene(t)
	s.options.DeadLetterTopic = "dead"
	expect.NoError(t, s.Configure("out", map[string]string{"max.message.bytes": "1000"}))
	expect.NoError(t, s.Configure("dead", map[string]string{"max.message.bytes": "3000"}))
	for _, size := range []int{1500, 5000} {
		s.append("in", stream.Record{Key: []byte("A"), Value: make([]byte, size), TimestampMs: epochMs})
	}
	s.run("A A")
	s.expectGaps("")
	s.rewrite("out", without(0))
	s.expectGaps("lost 2")
}

func TestATombstoneIsARepeatOnlyWithItsDelete(t *testing.T) {
	for want, plant := range map[string]func(s *scene, r records, note string) records{
		"":           func(_ *scene, r records, _ string) records { return r },
		"lost 1":     func(_ *scene, r records, _ string) records { return without(1)(r) },
		"lost 9":     func(_ *scene, r records, _ string) records { return without(6)(r) },
		"repeated 6": func(s *scene, r records, note string) records { return slices.Insert(r, 5, s.forge(6, 0, note)) },
	} {
		for _, note := range []string{"", stage.ChangeNote} {
			s := newChangelogScene(t)
			s.sendChanges("T T d1 T u2 +d1 +T +u2 d3 T") // With no delete before them, the first two pass.
			s.runRelease(note)
			s.rewrite("out", func(r records) records { return plant(s, r, note) })
			if note != "" && want == "repeated 6" {
				want += ", lost 7" // It has erased the row.
			}
			s.expect(want)
		}
	}
}
