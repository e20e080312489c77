package debounce_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

const quiet = 5 * time.Second

func byKey(options debounce.Options) stream.Stage {
	if options.Quiet == 0 {
		options.Quiet = quiet
	}
	return debounce.New(dedup.Fields("key"), options)
}

// pipe takes records such as "A1", whose key is their first letter.
func pipe(d *streamtest.Driver, names string) {
	var records []stream.Record
	for name := range strings.FieldsSeq(names) {
		records = append(records, d.Record(name[:1], name))
	}
	d.Pipe(records...)
}

func values(records []stream.Record) (values []string) {
	for _, record := range records {
		values = append(values, strings.TrimRight(string(record.Value), "."))
	}
	return values
}

func expect(t *testing.T, records []stream.Record, want string) {
	t.Helper()
	if got := strings.Join(values(records), " "); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// failures happen after a commit.
var failures = map[string]func(*streamtest.Driver, stream.Stage){
	"none":      func(*streamtest.Driver, stream.Stage) {},
	"crash":     func(d *streamtest.Driver, _ stream.Stage) { d.Commit(); d.Crash() },
	"lost disk": func(d *streamtest.Driver, _ stream.Stage) { d.Commit(); d.LoseDisk() },
	"restart":   func(d *streamtest.Driver, st stream.Stage) { d.Restart(st) },
}

func underFailures(t *testing.T, options debounce.Options, test func(t *testing.T, d *streamtest.Driver, fail func())) {
	for name, failure := range failures {
		t.Run(name, func(t *testing.T) {
			d := streamtest.New(t, byKey(options))
			test(t, d, func() { failure(d, byKey(options)) })
		})
	}
}

func TestTheLastOfEachIDGoesOutInSilence(t *testing.T) {
	underFailures(t, debounce.Options{DuplicatesTopic: "superseded"}, func(t *testing.T, d *streamtest.Driver, fail func()) {
		pipe(d, "A1 B1 A2")
		d.AdvanceWall(quiet - time.Millisecond)
		fail()
		if expect(t, d.Read(), ""); d.Held() != 2 {
			t.Fatalf("%d records are held", d.Held())
		}
		d.AdvanceWall(time.Millisecond)
		expect(t, d.Read(), "B1 A2")
		fail()
		d.AdvanceWall(time.Hour)
		expect(t, d.Read(), "")
		reports := d.ReadTopic("superseded")
		expect(t, reports, "A1")
		if by, source := string(reports[0].Header("dedup-duplicate-of")), string(reports[0].Header("dedup-source")); by != "2" || source != "input/0/0" {
			t.Errorf("the report is of %s, superseded by %s", source, by)
		}
	})
}

func TestEachRecordStartsTheQuietTimeAgain(t *testing.T) {
	underFailures(t, debounce.Options{}, func(t *testing.T, d *streamtest.Driver, fail func()) {
		pipe(d, "A0 B0")
		for i, want := range []string{"", "B0", "", ""} {
			d.AdvanceWall(3 * time.Second)
			pipe(d, fmt.Sprint("A", i+1))
			fail()
			expect(t, d.Read(), want)
		}
		d.AdvanceWall(quiet)
		expect(t, d.Read(), "A4")
	})
}

func TestTheLongestWaitCountsFromTheFirstOfABurst(t *testing.T) {
	underFailures(t, debounce.Options{MaxWait: 8 * time.Second}, func(t *testing.T, d *streamtest.Driver, fail func()) {
		for i, want := range []string{"", "", "", "A3", "", "", "", "A7"} {
			pipe(d, fmt.Sprint("A", i))
			fail()
			d.AdvanceWall(2 * time.Second)
			expect(t, d.Read(), want)
		}
	})
}

func TestALongWaitForOneIDDelaysNoOther(t *testing.T) {
	d := streamtest.New(t, byKey(debounce.Options{MaxWait: time.Hour}))
	for i := range 200 {
		d.Pipe(d.Record("busy", ""), d.Record(fmt.Sprint(i), fmt.Sprint(i)))
		if d.AdvanceWall(time.Second); i >= 4 {
			expect(t, d.Read(), fmt.Sprint(i-4))
		}
	}
}

func TestTheLongestWaitCanBeTurnedOnAndOff(t *testing.T) {
	with, without := byKey(debounce.Options{Quiet: time.Minute, MaxWait: quiet}), byKey(debounce.Options{Quiet: time.Minute})
	d := streamtest.New(t, with)
	pipe(d, "A1")
	d.Restart(without)
	d.AdvanceWall(2 * quiet)
	pipe(d, "B1")
	d.Restart(with)
	pipe(d, "A2 B2")
	expect(t, d.Read(), "")
	d.AdvanceWall(quiet)
	expect(t, d.Read(), "A2 B2")
}

func TestATombstoneIsARecordLikeAnyOther(t *testing.T) {
	underFailures(t, debounce.Options{}, func(t *testing.T, d *streamtest.Driver, fail func()) {
		d.Pipe(d.Record("A", "A1"), d.Tombstone("B"), d.Tombstone("A", "why", "gone"), d.Record("B", ""))
		fail()
		d.AdvanceWall(quiet)
		got := d.Read()
		if len(got) != 2 || string(got[0].Key) != "A" || got[0].Value != nil || string(got[0].Header("why")) != "gone" || got[1].Value == nil {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestObservingMarksWhatWouldBeSuperseded(t *testing.T) {
	underFailures(t, debounce.Options{Observe: true}, func(t *testing.T, d *streamtest.Driver, fail func()) {
		pipe(d, "A1 B1 A2")
		fail()
		d.AdvanceWall(quiet)
		got := d.Read()
		expect(t, got, "A1 B1 A2")
		for i, record := range got {
			var header offsets.Provenance
			err := header.Parse(record.Header(offsets.HeaderName))
			if by, marked := header.DuplicateOf(); err != nil || marked != (i == 0) || marked && by != 2 {
				t.Errorf("%s has the header %s", record.Value, record.Header(offsets.HeaderName))
			}
		}
	})
}

func TestRecordsWithoutAnID(t *testing.T) {
	start := func(policy dedup.BadRecordPolicy) *streamtest.Driver {
		d := streamtest.New(t, byKey(debounce.Options{OnBadRecord: policy, DeadLetterTopic: "dead"}))
		d.Pipe(d.Record("A", "A1"), stream.Record{Value: []byte("bad")}, d.Record("A", "A2"))
		d.Commit()
		d.LoseDisk()
		d.AdvanceWall(quiet)
		return d
	}
	passed := start(dedup.Pass).Read()
	if expect(t, passed, "bad A2"); string(passed[0].Header("dedup-status")) != "invalid" {
		t.Errorf("its headers are %q", passed[0].Headers)
	}
	d := start(dedup.DeadLetter)
	expect(t, d.Read(), "A2")
	expect(t, d.ReadTopic("dead"), "bad")
	if stop := start(dedup.Stop).Stopped(); stop == nil || stop.Cause != offsets.BadRecord {
		t.Errorf("the stop is %v", stop)
	}
}

func TestARefusedRecordDoesNotBringBackTheOneThatItSuperseded(t *testing.T) {
	d := streamtest.New(t, byKey(debounce.Options{MaxWait: time.Hour}))
	d.LimitSize(streamtest.Output, 500)
	pipe(d, "B1 A1 A2"+strings.Repeat(".", 1<<16))
	d.AdvanceWall(time.Second)
	pipe(d, "B2")
	d.AdvanceWall(quiet - time.Second)
	if stop := d.Stopped(); stop == nil || stop.Cause != offsets.RecordRefused {
		t.Fatalf("the stop is %v", stop)
	}
	d.Restart(byKey(debounce.Options{MaxWait: time.Hour, DeadLetterTopic: "dead"}))
	d.Commit()
	d.LoseDisk()
	d.AdvanceWall(quiet)
	expect(t, d.Read(), "B2")
	expect(t, d.ReadTopic("dead"), "A2")
}

func TestAnotherIDOrStageIsAStop(t *testing.T) {
	plain := dedup.New(dedup.Fields("key"), dedup.Options{})
	for name, stages := range map[string][2]stream.Stage{
		"id":       {byKey(debounce.Options{}), debounce.New(dedup.Fields("value"), debounce.Options{Quiet: quiet})},
		"to run":   {byKey(debounce.Options{}), plain},
		"from run": {plain, byKey(debounce.Options{})},
	} {
		d := streamtest.New(t, stages[0])
		pipe(d, "A1")
		d.Restart(stages[1])
		if stop := d.Stopped(); stop == nil || stop.Cause != offsets.RuleChanged || stop.WayOut == "" {
			t.Errorf("%s: the stop is %v", name, stop)
		}
	}
}

func TestWrongSettingsAreRefused(t *testing.T) {
	for want, st := range map[string]stream.Stage{
		"quiet time":         debounce.New(dedup.Fields("key"), debounce.Options{Quiet: -1}),
		"have an end":        byKey(debounce.Options{Quiet: dedup.Forever}),
		"longest wait":       byKey(debounce.Options{MaxWait: -time.Second}),
		"dead-letter topic":  byKey(debounce.Options{OnBadRecord: dedup.DeadLetter}),
		"no id rule":         debounce.New(dedup.Rule{}, debounce.Options{Quiet: quiet}),
		"must only name":     debounce.New(dedup.Fields("key").Changed("value"), debounce.Options{Quiet: quiet}),
		"only name the id":   debounce.New(dedup.Fields("key").Newer("json:v"), debounce.Options{Quiet: quiet}),
		"whatever it holds":  debounce.New(dedup.Fields("key").Renew(), debounce.Options{Quiet: quiet}),
		"its rule must only": debounce.New(dedup.Fields("key").WithTime("json:at", time.Second), debounce.Options{Quiet: quiet}),
		"take the key as th": debounce.New(dedup.Debezium(), debounce.Options{Quiet: quiet}),
	} {
		if err := stage.Unseal(st).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and should say %q", err, want)
		}
	}
}

// model holds each id's burst in a map, and looks at all of them whenever time passes.
type model struct {
	quiet, maxWait, now  time.Duration
	bursts               map[string]*modelBurst
	released, superseded []string
}

type modelBurst struct {
	value       string
	first, last time.Duration
}

func (m *model) take(id, value string) {
	b := m.bursts[id]
	if b == nil {
		b = &modelBurst{first: m.now}
		m.bursts[id] = b
	} else {
		m.superseded = append(m.superseded, b.value)
	}
	b.value, b.last = value, m.now
}

func (m *model) pass(by time.Duration) {
	m.now += by
	for id, b := range m.bursts {
		if m.now >= b.last+m.quiet || m.maxWait > 0 && m.now >= b.first+m.maxWait {
			m.released = append(m.released, b.value)
			delete(m.bursts, id)
		}
	}
}

// The driver's store has room for 2 MiB, so the larger cases keep most bursts on its disk.
func TestItAgreesWithAModel(t *testing.T) {
	for seed, size := range []struct{ ids, batch, padding, rounds int }{
		{5, 4, 0, 60}, {5, 4, 0, 60}, {40, 20, 0, 60}, {40, 20, 0, 60}, {300, 60, 20_000, 14}, {300, 60, 20_000, 14}, {30_000, 5000, 0, 8}, {30_000, 5000, 0, 8},
	} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			m := &model{quiet: quiet, maxWait: time.Duration(seed%2) * 8 * time.Second, bursts: map[string]*modelBurst{}}
			st := byKey(debounce.Options{MaxWait: m.maxWait, DuplicatesTopic: "superseded"})
			d := streamtest.New(t, st)
			for round := range size.rounds {
				records := make([]stream.Record, size.batch/2+random.IntN(size.batch/2+1))
				for i := range records {
					id, value := fmt.Sprint(random.IntN(size.ids)), fmt.Sprint(round, "/", i)
					records[i] = d.Record(id, value+strings.Repeat(".", size.padding))
					m.take(id, value)
				}
				if d.Pipe(records...); random.IntN(6) == 0 {
					d.Abort()
				}
				failures[[]string{"none", "none", "none", "crash", "lost disk", "restart", "restart"}[random.IntN(7)]](d, st)
				by := time.Duration(1+random.IntN(2)) * time.Second
				if round == size.rounds-1 {
					by = quiet
				}
				d.AdvanceWall(by)
				m.pass(by)
				got := values(d.Read())
				slices.Sort(got)
				if slices.Sort(m.released); !slices.Equal(got, m.released) || d.Held() != len(m.bursts) {
					t.Fatalf("round %d: released %d and holds %d, not %d and %d", round, len(got), d.Held(), len(m.released), len(m.bursts))
				}
				if got := values(d.ReadTopic("superseded")); !slices.Equal(got, m.superseded) {
					t.Fatalf("round %d: reported %d, not %d", round, len(got), len(m.superseded))
				}
				m.released, m.superseded = nil, nil
			}
		})
	}
}
