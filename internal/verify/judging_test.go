package verify

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

var (
	byKey     = dedup.Fields("key")
	byChange  = byKey.Changed("json:v")
	byVersion = byKey.Newer("json:v")
	byOwnTime = byKey.WithTime("json:at", time.Millisecond)
)

func newJudgingScene(t *testing.T, rule dedup.Rule) *scene {
	s := newScene(t)
	s.rule = rule
	s.CreateTopic("p-state", 1, kafka.Config{})
	return s
}

// reading makes a record of a word. "A=x@5" has the key A, the value x, and 5 s as its own time
// and its timestamp. Its id in the value is A too, or B in "A/B=x". "A" is a tombstone, and "A=?" is no JSON.
func reading(word string) stream.Record {
	word, at, _ := strings.Cut(word, "@")
	name, value, hasValue := strings.Cut(word, "=")
	key, id, hasID := strings.Cut(name, "/")
	if !hasID {
		id = key
	}
	seconds, _ := strconv.ParseInt(at, 10, 64)
	record := stream.Record{Key: []byte(key), TimestampMs: epochMs + 1000*seconds}
	if value == "?" {
		record.Value = []byte(value)
	} else if hasValue {
		record.Value = fmt.Appendf(nil, `{"id":%q,"v":%q,"at":%d}`, id, value, record.TimestampMs)
	}
	return record
}

func (s *scene) sendReadings(partition int32, script string) {
	for word := range strings.FieldsSeq(script) {
		must(s.Append("in", partition, reading(word)))(s.t)
	}
}

func (s *scene) runReadings(script string) *scene {
	s.t.Helper()
	s.sendReadings(0, script)
	s.run("")
	return s
}

func (s *scene) expectCause(want cause) {
	s.t.Helper()
	if got := s.findings[0].Detail; got != causes[want].Detail {
		s.t.Errorf("the finding is %q, want %q", got, causes[want].Detail)
	}
}

func TestALostRecordIsFoundUnderEachWay(t *testing.T) {
	long := strings.Repeat("7", 200)
	for _, c := range []struct {
		rule   dedup.Rule
		script string
		// index is that of the output record to remove.
		index int
		want  string
		cause cause
	}{
		{byChange, "A=x A=y A=y", 1, "lost 1", lostChange},
		{byChange, "A=x A=y A=x A=x", 2, "lost 2", lostChange},
		{byChange, "A=x A=y A=x", 1, "lost 1", lostChange},
		{byChange, "A=x A=x@9 A=x@10", 1, "lost 2", lostAfterWindow},
		{byChange, "A=x A A A=x", 2, "lost 2", lostChange},
		{byChange, "A=x A=? A=x", 2, "lost 2", lostChange},
		{byChange, "A=x A=? A=y", 1, "lost 1", lostWithoutID},
		{dedup.Fields("json:id").Changed("json:v"), "k/A=x j/B=x k j/B=x k/A=x k/A=x", 3, "lost 4", lostChange},
		{byVersion, "A=1 A=3 A=2 A=3 A=4", 1, "lost 1", lostVersion},
		{byVersion, "A=9 A=2030-01-01T00:00:00Z", 1, "lost 1", lostVersion},
		{byVersion, fmt.Sprintf("A=%[1]s2 A=%[1]s1 A=%[1]s3 A=%[1]s3", long), 1, "lost 2", lostVersion},
		{byKey.Renew(), "A=x A=x@9 A=x@18 A=x@28", 1, "lost 3", lostAfterWindow},
		{byOwnTime, "B=x@20 A=x@10 A=x@19 A=x@20", 2, "lost 3", lostOwnTime},
		{byOwnTime.Renew(), "B=x@30 A=x@20 A=x@29 A=x@38 A=x@28", 2, "lost 4", lostOwnTime},
	} {
		t.Run(c.script[:min(len(c.script), 40)], func(t *testing.T) {
			s := newJudgingScene(t, c.rule).runReadings(c.script)
			s.expectGaps("")
			s.rewrite("out", without(c.index))
			s.expectGaps(c.want)
			s.expectCause(c.cause)
		})
	}
}

func TestARepeatIsFoundUnderEachWay(t *testing.T) {
	for _, c := range []struct {
		rule dedup.Rule
		// The script's last record is a duplicate, which passes at clock.
		script string
		clock  int64
		cause  cause
	}{
		{byChange, "A=x A=y A=y", 0, passedUnchanged},
		{dedup.Fields("json:id").Changed("json:v"), "k k/A=x j k/A=x", 0, passedUnchanged},
		{byVersion, "A=1 A=3 A=2", 0, passedStale},
		{byVersion, "A=3 A=? A=3.0", 0, passedStale},
		{byKey.Renew(), "A=x A=x@9 A=x@18 A=x@27", 27, passedRenewed},
		{byOwnTime, "A=x@30 A=x@5 A=x@29", 30, passedTwice},
	} {
		t.Run(c.script, func(t *testing.T) {
			s := newJudgingScene(t, c.rule).runReadings(c.script)
			s.expectGaps("")
			last := len(s.read("in")) - 1
			s.append("out", s.forge(last, c.clock, ""))
			s.expectGaps(fmt.Sprint("repeated ", last))
			s.expectCause(c.cause)
		})
	}
}

func TestRenewalsInLiveTraffic(t *testing.T) {
	s := newJudgingScene(t, byKey.Renew())
	for second := int64(0); second < 30; second += 9 {
		s.wallMs.Store(epochMs + 1000*second)
		s.runReadings(fmt.Sprint("A=x@", second))
	}
	s.expectGaps("")
	s.append("out", s.forge(3, 27, ""))
	s.expectGaps("repeated 3")
	// Now the repeats may all have come at once, with timestamps ahead of the wall clock.
	s.DeleteTopic("p-state")
	s.expectGaps("", whyMaybeRepeat)
	s.rewrite("out", without(1))
	s.expectGaps("")
}

func TestLateRecordsAreCounted(t *testing.T) {
	for _, c := range []struct {
		options                         dedup.Options
		passed, deadLetters, notPassing int64
	}{
		{dedup.Options{}, 3, 0, 0},
		{dedup.Options{OnLate: dedup.Drop}, 2, 0, 1},
		{dedup.Options{OnLate: dedup.Drop, DuplicatesTopic: "repeats"}, 2, 0, 1},
		{dedup.Options{OnLate: dedup.Drop, Observe: true}, 2, 0, 1},
		{dedup.Options{OnLate: dedup.DeadLetter, DeadLetterTopic: "dead"}, 2, 1, 0},
	} {
		s := newJudgingScene(t, byKey)
		s.options, s.options.Window = c.options, 10*time.Second
		s.runReadings("A=x@30 B=x@19 A=x@1 C=x@20").expectGaps("")
		got := s.summary.Partitions[0]
		if got.Late != 1 || got.Duplicates != 1 || got.Passed != c.passed || got.DeadLetters != c.deadLetters || got.LateDropped != c.notPassing {
			t.Errorf("with %+v, the tally is %+v", c.options, got)
		}
		if want := fmt.Sprintf("1 record came late, with %d dropped.", c.notPassing); !strings.Contains(s.summary.conclusion(), want) {
			t.Errorf("%q is not in %q", want, s.summary.conclusion())
		}
	}
}

func TestAnotherPolicyForLateRecordsIsAGap(t *testing.T) {
	s := newJudgingScene(t, byOwnTime).runReadings("A=x@30 B=x@1")
	s.options.OnLate = dedup.Drop
	s.runReadings("C=x@1 D=x@20").expectGaps("", whyLatePassed)
	s.options.OnLate = dedup.Pass
	s.expectGaps("", whyLateMissing)
	s.rewrite("out", without(2))
	s.expectGaps("lost 3", whyLateMissing)
	s.append("out", s.forge(3, 30, "late"))
	s.expectGaps("lost 3", whyLateMissing)
	s.expectCause(lostAsLate)
}

func TestALateRecordIsLostWhereThePolicyWasAlwaysToPassIt(t *testing.T) {
	s := newJudgingScene(t, byOwnTime).runReadings("A=x@30 B=x@1 C=x@30")
	s.rewrite("out", without(1))
	s.expectGaps("lost 1")
}

func TestAForgottenValueMustPassAgain(t *testing.T) {
	s := newJudgingScene(t, byVersion).withState().runReadings("A=5")
	s.edit(mark.Forget, "A")
	s.runReadings("A=2 A=1 A=3").expectGaps("")
	s.rewrite("out", without(1))
	s.expectGaps("lost 1")
	s.expectCause(lostAfterForget)
}

func TestALostChangeIsFoundAfterCompaction(t *testing.T) {
	for _, topics := range [][]string{{"out"}, {"out", "in"}} {
		s := newJudgingScene(t, byChange).withState()
		for _, topic := range topics {
			expect.NoError(t, s.Configure(topic, kafka.Config{"cleanup.policy": "compact"}))
		}
		s.runReadings("A=x A=y A=x B=x")
		must(s.Compact("out", 0))(t)
		s.runReadings("A=y").expect("")
		must(s.Compact(topics[len(topics)-1], 0))(t)
		s.expect("")

		// The pipeline moves past a change, and neither the output nor the state topic gets it.
		s.sendReadings(0, "B=y")
		m := s.mark()
		m.Input++
		s.commit(m)
		s.expect("lost 5")
		s.DeleteTopic("p-state")
		s.expect("lost 5")
	}
}

func TestAChangedWayOfJudging(t *testing.T) {
	s := newJudgingScene(t, byKey.Renew()).runReadings("A=x A=y@8 B=x@8 A=y@16")
	s.rule = byChange
	s.resolve()
	s.runReadings("C=x B=x@16 B=y@16").expect("")
	s.rewrite("out", func(r records) records { return r[:len(r)-1] })
	s.expect("lost 6")
}

func TestOneIDOnTwoPartitions(t *testing.T) {
	for _, c := range []struct {
		rule         dedup.Rule
		second, want string
		gaps         []string
	}{
		{byChange, "A=1@20", "", []string{whyOnTwoPartitions}},
		{byVersion, "A=2@20", "", []string{whyOnTwoPartitions}},
		{byVersion, "A=1@20", "repeated 0", nil},
		{byOwnTime, "A=1@21", "repeated 0", nil},
		{byOwnTime, "B=1@20 A=1@10", "", nil},
	} {
		s := newScene(t)
		s.rule = c.rule
		s.grow(2)
		s.runReadings("A=1@20")
		s.sendReadings(1, c.second)
		s.runOn(1, "")
		s.expectGaps(c.want, c.gaps...)
	}
}

func (s *shuffleScene) routeReadings(partition int32, script string) {
	s.sendReadings(partition, script)
	s.route(partition, "")
}

func TestWaysBehindARepartition(t *testing.T) {
	for _, c := range []struct {
		rule          dedup.Rule
		first, second string
		gaps          []string
		// index is that of the output record to remove.
		index int
		want  string
	}{
		{byChange, "A=x A=x A=y A=x", "B=x", nil, 2, "lost 3"},
		{byChange, "A=z A=x", "A=x A=y", []string{whyOrderUnknown}, 2, "lost 1"},
		{byChange, "A=x A=y", "A=x", nil, 2, ""},
		{byVersion, "A=2", "A=1 A=3", []string{whyOrderUnknown}, 1, "lost 1"},
		{byVersion, "A=1 A=2", "A=3 A=2", nil, 0, "lost 0"},
		{byOwnTime, "B=x@20 A=x@10 A=x@19 A=x@20", "", nil, 2, "lost 3"},
	} {
		t.Run(c.first+" and "+c.second, func(t *testing.T) {
			s := newShuffleScene(t)
			s.rule, s.options.DuplicatesTopic = c.rule, ""
			s.define(1)
			s.routeReadings(0, c.first)
			s.routeReadings(1, c.second)
			s.receive()
			s.expectGaps("", c.gaps...)
			s.rewrite("out", without(c.index))
			if reasons := s.expect(c.want); c.want == "" && !slices.Equal(reasons, []string{whyOrderUnknown}) {
				t.Errorf("the gaps are %q", reasons)
			}
		})
	}
}
