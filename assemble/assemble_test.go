package assemble_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

const (
	timeout = time.Minute
	output  = streamtest.Output
)

type joiner struct {
	*streamtest.Driver
	t     *testing.T
	stage stream.Stage
}

func byHeaders(options assemble.Options) stream.Stage {
	options.ID, options.Part, options.Total, options.Timeout = []string{"key"}, "header:part", "header:total", timeout
	return assemble.New(options)
}

func newJoiner(t *testing.T, options assemble.Options) joiner {
	return joiner{streamtest.New(t, byHeaders(options)), t, byHeaders(options)}
}

func (j joiner) part(id string, number, total int, value string) stream.Record {
	return j.Record(id, value, "part", fmt.Sprint(number), "total", fmt.Sprint(total))
}

// send pipes words such as "A2/3": part 2 of 3 of message A, with the value "a2".
func (j joiner) send(script string) {
	for word := range strings.FieldsSeq(script) {
		number, total, _ := strings.Cut(word[1:], "/")
		j.Pipe(j.Record(word[:1], strings.ToLower(word[:1])+number, "part", number, "total", total))
	}
}

// expect compares values, each with its status and missing parts unless it is complete.
func (j joiner) expect(topic, want string) []stream.Record {
	j.t.Helper()
	var got []string
	records := j.ReadTopic(topic)
	for _, record := range records {
		word := fmt.Sprintf("%s:%s:%s", record.Value, record.Header("dedup-status"), record.Header("dedup-missing"))
		got = append(got, strings.TrimSuffix(strings.TrimRight(word, ":"), ":complete"))
	}
	if strings.Join(got, " ") != want {
		j.t.Fatalf("%s has %q, want %q", topic, got, want)
	}
	return records
}

func (j joiner) expectError(record stream.Record, want string) {
	j.t.Helper()
	if got := string(record.Header("dedup-error")); !strings.Contains(got, want) {
		j.t.Errorf("the reason is %q, without %q", got, want)
	}
}

func (j joiner) restart() { j.Restart(j.stage) }

// underFailures runs a script once for each kind of failure, which it meets
// before and after each commit. A step sends parts after time has passed.
func underFailures(t *testing.T, options assemble.Options, steps ...step) {
	for name, fail := range map[string]func(joiner){
		"none": func(joiner) {}, "abort": joiner.Abort, "crash": joiner.Crash, "lost disk": joiner.LoseDisk, "restart": joiner.restart,
	} {
		t.Run(name, func(t *testing.T) {
			j := newJoiner(t, options)
			for _, step := range steps {
				j.Advance(step.after)
				j.send(step.send)
				fail(j)
				j.expect(output, step.want)
				if fail(j); options.IncompleteTopic != "" {
					j.expect(options.IncompleteTopic, step.aside)
				}
			}
			if j.Held() != 0 {
				t.Errorf("%d parts are still held", j.Held())
			}
		})
	}
}

type step struct {
	after             time.Duration
	send, want, aside string
}

func TestPartsInAnyOrderAndMoreThanOnce(t *testing.T) {
	underFailures(t, assemble.Options{},
		step{send: "L1/2 M3/3 M1/3 M3/3"},
		step{send: "S1/1 M2/3 M1/3", want: "s1 m1m2m3"},
		step{after: timeout / 2, send: "M2/3 S1/1 L2/2", want: "l1l2"},
		step{after: timeout / 2, send: "L1/2 S1/1", want: "s1"},
		step{after: 2 * timeout},
	)
}

func TestTimeoutAndLateParts(t *testing.T) {
	underFailures(t, assemble.Options{},
		step{send: "A3/4"},
		step{after: timeout - time.Millisecond, send: "A1/4 B1/2"},
		step{after: time.Millisecond, want: "a1a3:incomplete:2,4"},
		step{after: time.Second, send: "A1/4 A2/4", want: "a2:late"},
		step{send: "A2/4 A4/4 B2/2", want: "a4:late b1b2"},
		step{after: timeout, send: "A2/2 A1/2", want: "a1a2"},
	)
}

func TestIncompleteTopic(t *testing.T) {
	underFailures(t, assemble.Options{IncompleteTopic: "rest", FromZero: true},
		step{send: "A1/3"},
		step{after: time.Second, send: "B0/2 C1/2 C0/2", want: "c0c1"},
		step{after: timeout - time.Second, aside: "a1:incomplete:0,2"},
		step{send: "A1/3 A0/3 B1/2", want: "a0:late b0b1"},
	)
}

func TestNoWindowLetsIDsBeReused(t *testing.T) {
	underFailures(t, assemble.Options{Window: assemble.NoWindow},
		step{send: "L1/2 A1/2 A2/2 A2/3", want: "a1a2"},
		step{send: "A1/3 A3/3 A1/1 L2/2", want: "a1a2a3 a1 l1l2"},
	)
}

func TestBadPartsPassMarked(t *testing.T) {
	underFailures(t, assemble.Options{},
		step{send: "A1/2 A2/3 A3/2 A0/2", want: "a2:invalid a3:invalid a0:invalid"},
		step{send: "Bx/2 B1/ B1/10001 A2/2 A1/5", want: "bx:invalid b1:invalid b1:invalid a1a2 a1:invalid"},
	)
}

func TestBadPartsAreDeadLetteredWithTheReason(t *testing.T) {
	j := newJoiner(t, assemble.Options{OnBadRecord: dedup.DeadLetter, DeadLetterTopic: "dead"})
	j.send("A1/2 A2/3 A3/2 B1/10001 Bx/1")
	for i, letter := range j.expect("dead", "a2 a3 b1 bx") {
		j.expectError(letter, []string{"totals disagree", "count from 1 to 2", "1 to 10000 parts", `"x", is not a whole number`}[i])
	}
	j.Restart(byHeaders(assemble.Options{OnBadRecord: dedup.Stop}))
	j.send("A2/2 A9/2 C1/1")
	if j.expect(output, "a1a2"); j.Stopped() == nil || j.Stopped().Cause != offsets.BadRecord {
		t.Errorf("the stop is %v", j.Stopped())
	}
}

func TestHugeMessagesGiveOneErrorRecordEach(t *testing.T) {
	for reason, limit := range map[string]func(joiner){
		"limit of a message": func(j joiner) { j.Restart(byHeaders(assemble.Options{MaxBytes: 1_000_000})) },
		"max.message.bytes":  func(j joiner) { j.LimitSize(output, 1_000_000) },
	} {
		j := newJoiner(t, assemble.Options{})
		limit(j)
		for n := range 12 {
			j.Pipe(j.part(fmt.Sprint(n%3), 1+n/3, 4, strings.Repeat("x", 500_000)))
		}
		j.send("S1/1")
		j.expectError(j.expect(output, ":failed :failed :failed s1")[2], reason)
		if j.LoseDisk(); j.Held() != 0 {
			t.Errorf("%d parts are still held", j.Held())
		}
	}
}

func TestTheLowestPartGivesKeyHeadersAndTimestamp(t *testing.T) {
	d := streamtest.New(t, assemble.New(assemble.Options{ID: []string{"json:id"}, Part: "json:n", Total: "json:of"}))
	second := d.Record("second", `{"id":7,"n":"2","of":2}`+"\r\n", "from", "two")
	d.AdvanceEvent(-time.Second)
	d.Pipe(second, d.Record("first", "\uFEFF"+`{"id":7,"n":1,"of":2}`, "from", "one"))
	got := d.Read()
	if len(got) != 1 || string(got[0].Key) != "first" || string(got[0].Header("from")) != "one" || got[0].TimestampMs != d.Now().UnixMilli() ||
		string(got[0].Value) != `[{"id":7,"n":1,"of":2},{"id":7,"n":"2","of":2}]` {
		t.Errorf("got %s", fmt.Sprint(got))
	}
}

func TestPartsThatCannotBeMergedAreKept(t *testing.T) {
	j := newJoiner(t, assemble.Options{Merge: assemble.JSONArray})
	j.send("A2/2 A1/2")
	j.expectError(j.expect(output, "a1a2:failed")[0], "part 1 is not JSON")
}

// The driver's stage has 2 MiB, so most parts meet their message on the disk.
func TestManyTimesTheMemoryIsJoined(t *testing.T) {
	const messages, total = 8000, 3
	j, random := newJoiner(t, assemble.Options{}), rand.New(rand.NewPCG(1, 2))
	value := func(id, number int) string { return fmt.Sprintf("%04d.%d%800s", id, number, "") }
	var records []stream.Record
	for i, n := range random.Perm(messages * total) {
		// One message in ten lacks its last part, and has its first twice.
		id, number := n/total, 1+n%total
		if id%10 == 0 && number == total {
			number = 1
		}
		if records = append(records, j.part(fmt.Sprint(id), number, total, value(id, number))); len(records) == 400 {
			j.Pipe(records...)
			records = nil
			[]func(){j.Commit, j.Abort, j.Crash, j.LoseDisk, j.restart}[max(0, i/400%17-12)]()
		}
	}
	if j.Held() != messages/10*2 {
		t.Errorf("%d parts are held", j.Held())
	}
	j.AdvanceWall(timeout)
	want := map[string]string{}
	for id := range messages {
		if want[fmt.Sprint(id)] = value(id, 1) + value(id, 2); id%10 != 0 {
			want[fmt.Sprint(id)] += value(id, total)
		}
	}
	for _, record := range j.Read() {
		if want[string(record.Key)] != string(record.Value) {
			t.Fatalf("message %s is wrong or repeated", record.Key)
		}
		delete(want, string(record.Key))
	}
	if len(want) > 0 || j.Held() != 0 {
		t.Errorf("%d messages were lost and %d parts are held", len(want), j.Held())
	}
}

func TestFaultyOptions(t *testing.T) {
	for want, st := range map[string]stream.Stage{
		"header:part and header:total": assemble.New(assemble.Options{ID: []string{"key"}}),
		"is not a field":               assemble.New(assemble.Options{ID: []string{"key"}, Part: "n", Total: "header:of"}),
		"between 1 and 64":             byHeaders(assemble.Options{MaxBytes: 1 << 30}),
		"the window is":                byHeaders(assemble.Options{Window: -time.Second}),
		"set a dead-letter topic":      byHeaders(assemble.Options{OnBadRecord: dedup.DeadLetter}),
	} {
		if err := stage.Unseal(st).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, without %q", err, want)
		}
	}
}
