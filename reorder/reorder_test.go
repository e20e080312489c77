package reorder_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

const delay = 10 * time.Second

// sorter plays a backlog: its records are a day old.
type sorter struct {
	*streamtest.Driver
	t *testing.T
}

func newSorter(t *testing.T, options reorder.Options) sorter {
	options.Delay = cmp.Or(options.Delay, delay)
	s := sorter{streamtest.New(t, reorder.New(options)), t}
	s.AdvanceWall(24 * time.Hour)
	return s
}

// send pipes words such as "A@5": the key A, five seconds after the start.
func (s sorter) send(script string) {
	for word := range strings.FieldsSeq(script) {
		key, seconds, _ := strings.Cut(word, "@")
		record := s.Record(key, "")
		if at, err := strconv.ParseInt(seconds, 10, 64); err == nil {
			record.TimestampMs += 1000 * at
		} else {
			record.TimestampMs = stream.NoTimestamp
		}
		s.Pipe(record)
	}
}

// expect compares keys, each with its status after a colon if it has one.
func (s sorter) expect(topic, want string) {
	s.t.Helper()
	var got []string
	for _, record := range s.ReadTopic(topic) {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s:%s", record.Key, record.Header("dedup-status")), ":"))
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("%s has %q, want %q", topic, got, want)
	}
}

const (
	output = streamtest.Output
	day    = 24 * 60 * 60
)

func TestOrderSurvivesEveryFailure(t *testing.T) {
	for name, fail := range map[string]func(sorter){
		"none": func(sorter) {}, "abort": sorter.Abort, "crash": sorter.Crash, "lost disk": sorter.LoseDisk,
		"restart": func(s sorter) { s.Restart(reorder.New(reorder.Options{Delay: delay})) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSorter(t, reorder.Options{})
			for _, step := range []struct{ send, want string }{
				{"C@5 A@1 D@5 B@3 E@10", ""},
				{"F@11", "A"},
				{"tie@1 G@15", "tie B C D"},
				{"old@4 H@6", "old:late"},
				{fmt.Sprint("X@", 365*day, " I@7 none@"), "X:future none:invalid"},
			} {
				s.send(step.send)
				fail(s)
				s.expect(output, step.want)
				fail(s)
			}
			s.AdvanceWall(delay - time.Millisecond)
			fail(s)
			s.expect(output, "")
			s.AdvanceWall(time.Millisecond)
			fail(s)
			s.expect(output, "H I E F G")
			fail(s)
			s.send("J@14 K@15 L@25")
			s.expect(output, "J:late K")
		})
	}
}

func TestARecordEndsTheSilence(t *testing.T) {
	s := newSorter(t, reorder.Options{Delay: 6 * time.Hour})
	s.send("B@2")
	s.AdvanceWall(5 * time.Hour)
	s.send("A@1")
	s.AdvanceWall(5 * time.Hour)
	if s.expect(output, ""); s.Held() != 2 {
		t.Errorf("%d records are held", s.Held())
	}
	s.AdvanceWall(time.Hour)
	s.expect(output, "A B")
}

func TestARecordFromTheNearFutureWaitsForItsTime(t *testing.T) {
	s := newSorter(t, reorder.Options{})
	s.send(fmt.Sprint("soon@", day+1800, " A@", day))
	s.AdvanceWall(time.Minute)
	s.send(fmt.Sprint("B@", day+60))
	s.AdvanceWall(time.Minute)
	s.expect(output, "A B")
	s.AdvanceWall(time.Hour)
	s.expect(output, "soon")
}

func TestDeadLetters(t *testing.T) {
	s := newSorter(t, reorder.Options{OnLate: dedup.DeadLetter, OnBadRecord: dedup.DeadLetter, DeadLetterTopic: "dead"})
	s.send(fmt.Sprint("A@5 B@20 old@4 X@", 2*day, " none@"))
	letters := s.ReadTopic("dead")
	for i, want := range []string{"late: its time, 2030-01-01T12:00:04Z, is before", "future: ", "the record has no time"} {
		if len(letters) != 3 || !strings.HasPrefix(string(letters[i].Header("dedup-error")), want) {
			t.Fatalf("dead letter %d of %d does not say %q", i, len(letters), want)
		}
	}
	// X is no longer in the future when the store is rebuilt.
	s.Restart(reorder.New(reorder.Options{Delay: 72 * time.Hour}))
	s.AdvanceWall(48 * time.Hour)
	s.LoseDisk()
	s.AdvanceWall(48 * time.Hour)
	s.expect(output, "A B")
	s.expect("dead", "")
}

func TestARefusedRecordStopsUntilItCanBeDeadLettered(t *testing.T) {
	s := newSorter(t, reorder.Options{})
	s.LimitSize(output, 1000)
	s.Pipe(s.Record("big", strings.Repeat("x", 2000)))
	s.send("A@-1 B@1 C@30")
	if stop := s.Stopped(); stop == nil || stop.Cause != offsets.RecordRefused {
		t.Fatalf("the stop is %v", stop)
	}
	s.expect(output, "A")
	s.Restart(reorder.New(reorder.Options{DeadLetterTopic: "dead"}))
	s.expect(output, "B")
	s.Crash()
	s.expect("dead", "big")
	if s.Held() != 1 {
		t.Errorf("%d records are held", s.Held())
	}
}

func TestRecordsComeOutUnchangedFromTheDisk(t *testing.T) {
	stage := reorder.New(reorder.Options{By: "header:at"})
	d := streamtest.New(t, stage)
	want := []stream.Record{
		{Value: []byte{}, TimestampMs: 7, Headers: []stream.Header{{Name: []byte("at"), Value: []byte("1970-01-01T00:00:01Z")}, {Name: []byte("null")}}},
		{Key: []byte{}, TimestampMs: stream.NoTimestamp, Headers: []stream.Header{{Name: []byte("at"), Value: []byte("2")}}},
	}
	d.Pipe(want[1], want[0])
	d.Restart(stage)
	d.AdvanceWall(time.Minute)
	got := d.Read()
	for i := range got {
		got[i].Offset, got[i].Headers = 0, got[i].Headers[:len(got[i].Headers)-1]
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The driver's stage has 2 MiB, so this merges a dozen runs.
func TestManyTimesTheMemoryIsSorted(t *testing.T) {
	s, random := newSorter(t, reorder.Options{Delay: time.Minute}), rand.New(rand.NewPCG(1, 2))
	var want []stream.Record
	for batch := range 60 {
		records := make([]stream.Record, 500)
		for i := range records {
			records[i] = s.Record(strconv.Itoa(len(want)+i), strings.Repeat("v", random.IntN(1600)))
			records[i].TimestampMs += 100 * (int64(batch)*15 + random.Int64N(500))
		}
		s.Pipe(records...)
		want = append(want, records...)
		[]func(){s.Commit, s.Abort, s.Crash, s.LoseDisk, s.Commit}[max(0, batch%17-12)]()
	}
	s.AdvanceWall(time.Minute)
	slices.SortStableFunc(want, func(a, b stream.Record) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) })
	got := s.Read()
	if !slices.EqualFunc(got, want, func(a, b stream.Record) bool { return string(a.Key) == string(b.Key) && len(a.Value) == len(b.Value) }) || s.Held() != 0 {
		t.Errorf("the %d records that came out are not the %d that went in, in order", len(got), len(want))
	}
}

func TestFaultyOptions(t *testing.T) {
	for want, options := range map[string]reorder.Options{
		"at least 1ms":            {Delay: -time.Second},
		"timestamp or a field":    {By: "jsn:at"},
		"unit of a time":          {By: "json:at", Unit: time.Minute},
		"pass or dead-letter":     {OnLate: dedup.Stop},
		"set a dead-letter topic": {OnLate: dedup.DeadLetter},
	} {
		if err := stage.Unseal(reorder.New(options)).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, not %q", options, err, want)
		}
	}
}
