package verify

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestEachRecordIsJudgedByItsOwnWindow(t *testing.T) {
	s := newScene(t)
	s.run("A@0 B@5 A@6 C@20")
	s.options.Window = time.Minute
	s.run("A@21 C@50")
	s.expectGaps("")
	s.rewrite("out", without(3))
	s.expectGaps("lost 4")
}

func TestWindowsThatTheMarkHasDroppedAreAGap(t *testing.T) {
	s := newScene(t)
	s.run("A@0 A@11 A@12")
	for range 20 {
		s.options.Window += time.Minute
		s.run("-@13")
	}
	s.expectGaps("", whyWindowUnknown, whyWindowEdge)
}

func TestATimestampAheadOfTheWallIsNoFault(t *testing.T) {
	s := newScene(t)
	s.wallMs.Store(epochMs)
	s.run("A@0 A@30 A@99999 B@1")
	s.wallMs.Add(100 * futureMs)
	s.run("C@200000")
	s.expectGaps("", whyWindowEdge)
}

func TestTimestampsThatCannotBeCopiedAreNoFault(t *testing.T) {
	s := newScene(t)
	s.append("in", stream.Record{TimestampMs: stream.NoTimestamp}, stream.Record{TimestampMs: 0})
	s.run("A")
	s.rewrite("out", func(r records) records { r[1].TimestampMs = 1; return r })
	s.expectGaps("")

	s = newScene(t)
	expect.NoError(t, s.Configure("out", kafka.Config{"message.timestamp.type": "LogAppendTime"}))
	s.run("A B")
	s.expectGaps("", whyAppendTime)
}

func TestLearnedIDsCount(t *testing.T) {
	s := newScene(t)
	s.send("A@0 B@1")
	s.spec.Start = stage.Start{TimeMs: epochMs + 2000, Learn: true}
	s.run("C@2 A@3 B@12")
	s.expectGaps("", whyBeforeOrigin)
	s.rewrite("out", func(r records) records { return records{r[0], s.forge(3, 3, "")} })
	s.expectGaps("repeated 3, lost 4", whyBeforeOrigin)
}

func TestDeletedInputStillHasItsRepeatsFound(t *testing.T) {
	s := newScene(t)
	s.run("A B A B C")
	s.rewrite("out", func(r records) records { return records{r[0], r[1], s.forge(2, 0, "")} })
	expect.NoError(t, s.DeleteBefore("in", 0, 3))
	s.expectGaps("repeated 2, lost 4", whyInputDeleted)
}

func TestDeletedOutput(t *testing.T) {
	s := newScene(t)
	s.run("A@0 B@1 C@2 A@3 D@4 E@30 F@31")
	s.rewrite("out", func(r records) records { return records{r[0], r[1], r[2], r[4]} })
	expect.NoError(t, s.DeleteBefore("out", 0, 2))
	s.expectGaps("lost 4, lost 6", whyOutputDeleted)
	// Now any id could be among those deleted, for the length of a window.
	expect.NoError(t, s.DeleteBefore("in", 0, 1))
	s.expectGaps("lost 6", whyOutputDeleted, whyWinnerGone)
}

func TestACompactedInputMayLackSources(t *testing.T) {
	s := newScene(t)
	s.run("A B A C")
	s.adjust = func(o *Options) { o.Cluster = holed{o.Cluster, 0} }
	s.expectGaps("invented 0")
	expect.NoError(t, s.Configure("in", kafka.Config{"cleanup.policy": "compact"}))
	s.expectGaps("", whyCompacted)
}

func TestRetentionDuringTheAuditStartsItAgain(t *testing.T) {
	s := newScene(t)
	s.run("A B C")
	s.adjust = func(o *Options) {
		o.Cluster = beforeScan{o.Cluster, func() { expect.NoError(t, s.DeleteBefore("out", 0, 1)) }}
	}
	s.expectGaps("", whyOutputDeleted)
}

func TestOutputBehindAnOpenTransactionIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.run("A B")
		stranger := must(s.Client("stranger", "in").Fence(t.Context(), 0))(t)
		expect.NoError(t, errors.Join(stranger.Send(t.Context(), "out", s.read("in")), stranger.Flush(t.Context())))
		s.expectGaps("", whyHeldBack)
	})
}

func TestAGroupWithoutOffsets(t *testing.T) {
	s := newScene(t)
	s.send("A")
	s.spec.Start.Latest = true
	s.run("")
	s.run("A B B C D D")
	s.loseOffsets()
	s.expectGaps("", whyOriginUnknown, whyNoMark, whyNoMarkAhead)
	s.rewrite("out", without(2))
	s.expect("lost 4")
}

func TestAPipelineThatHasNotStarted(t *testing.T) {
	s := newScene(t)
	s.send("A")
	if _, _, err := s.verify(); !slices.Contains(setting.Of(err), setting.Pipeline) {
		t.Errorf("with no trace of the pipeline, got %v", err)
	}
	s.run("B")
	reset := mark.ForReset(s.wallMs.Add(1))
	s.commit(&reset)
	s.expectGaps("", whyNotStarted)
	s.run("A")
	s.send("C")
	s.expectGaps("", whyEarlierGeneration, whyAhead)
}

func TestAChangedRule(t *testing.T) {
	s := newScene(t)
	s.run("A A B")
	s.rule = dedup.Fields("value")
	if _, _, err := s.verify(); err == nil || !strings.Contains(err.Error(), "another id rule") {
		t.Errorf("with the wrong rule, got %v", err)
	}
	s.resolve()
	s.sent = 0
	s.run("X Y") // X has the value of the first A, and Y that of the second.
	s.expectGaps("", whyEarlierRule, whyEarlierRule)
	expect.NoError(t, s.Truncate("out", 0, s.read("out")[2].Offset))
	s.expect("lost 4")
}

func TestWhatResolveSkippedIsNotLost(t *testing.T) {
	s := newScene(t)
	s.options.OnBadRecord = dedup.Stop
	for round := range 2 * mark.MaxResolutions {
		s.send("- A")
		s.resolve()
		s.run("")
		if reasons := s.expect(""); round == 0 && strings.Join(reasons, "") != whySkipped {
			t.Errorf("the gaps are %q", reasons)
		}
	}
	s.run("B@20 C@21")
	s.rewrite("out", without(2))
	s.expect("lost 25")
}

func TestForgivenIDsMayPassAgain(t *testing.T) {
	s := newScene(t)
	s.run("A B")
	expect.NoError(t, s.Configure("in", kafka.Config{"cleanup.policy": "compact"}))
	expect.NoError(t, s.DeleteBefore("out", 0, 1))
	expect.NoError(t, s.disk.Erase())
	s.resolve()
	s.run("A B")
	s.expectGaps("", whyIDsForgotten, whyOutputDeleted, whyCompacted)
}

func TestRecreatedTopics(t *testing.T) {
	recreate := func(topic string) *scene {
		s := newScene(t)
		s.run("A B")
		s.DeleteTopic(topic)
		s.CreateTopic(topic, 1, kafka.Config{})
		return s
	}
	s := recreate("out")
	s.expect("lost 0, lost 1")
	s.resolve()
	s.run("A C")
	s.expectGaps("", whyBeforeOrigin)

	s = recreate("in")
	s.resolve()
	s.run("A C")
	s.expectGaps("", whyEarlierRule)
}

type beforeScan struct {
	kafka.Cluster
	do func()
}

func (c beforeScan) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	c.do()
	return c.Cluster.Scan(topic, partition, from)
}

// holed hides the input up to an offset without moving its start.
type holed struct {
	kafka.Cluster
	last int64
}

func (c holed) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	if topic == "in" {
		from = max(from, c.last+1)
	}
	return c.Cluster.Scan(topic, partition, from)
}
