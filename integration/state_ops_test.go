package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
)

const hasAllIDs = ": has all ids\n"

// withStateHistory returns a pipeline of one partition that is not running, and whose state topic has A and B.
func withStateHistory(t *testing.T, flags ...string) (_ *harness.Pipeline, topic string) {
	t.Helper()
	p, topic := withState(harness.New(t, 1).With(flags...))
	p.Send("A B A")
	p.RunToEnd()
	return p, topic
}

// leaveOnlyState takes every source of ids but the state topic.
func leaveOnlyState(p *harness.Pipeline) {
	p.Empty(p.Input, p.Output)
	p.LoseDisk()
}

func expectNoStateTopic(t *testing.T, p *harness.Pipeline) {
	t.Helper()
	if printed := p.Command("status").WaitExit(0).Stdout(); strings.Contains(printed, "State topic") {
		t.Errorf("the status is:\n%s", printed)
	}
}

func expectEmpty(t *testing.T, p *harness.Pipeline, topic string) {
	t.Helper()
	if starts, ends := p.Starts(topic), p.Ends(topic); fmt.Sprint(starts) != fmt.Sprint(ends) {
		t.Errorf("topic %s has offsets %v to %v", topic, starts, ends)
	}
}

func TestAStateTopicIsTurnedOnMovedAndTurnedOff(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	expectPrinted(t, p.Command("check").WaitExit(0), "there is none, so the output is the only record")
	named, first := withState(p)
	process := named.Start("--listen", anyPort)
	awaitStatus(t, p, 0, "State topic "+first, hasAllIDs)
	siteOf(t, process).await("metrics", http.StatusOK, fmt.Sprintf(`dedup_state_whole{partition="0",pipeline=%q,stage="dedup",topic=%q} 1`, p.Name, p.Input))
	siteOf(t, process).await("page/data.json", http.StatusOK, fmt.Sprintf(`"stateTopic":{"name":%q,"whole":true`, first))
	process.Stop()

	second := p.Name + "-moved"
	p.RunToEnd("--state-topic", second)
	awaitStatus(t, p, 0, "State topic "+second, hasAllIDs)
	p.DeleteTopic(first)
	p.LoseDisk()
	p.Send("A C")
	p.RunToEnd("--state-topic", second).WaitLog("from=state")

	p.RunToEnd().WaitLog("the state topic is no longer used")
	expectNoStateTopic(t, p)
	p.DeleteTopic(second)
	p.LoseDisk()
	p.Send("B C D")
	p.RunToEnd()
	p.Expect("A - B C D")
}

func TestAnOutputThatBecomesCompactedHasAStateTopicWhileItNeedsOne(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.SetConfig(p.Output, "cleanup.policy", "compact")
	expectPrinted(t, p.Command("check").WaitExit(0), p.Name+"-state keeps the ids, since the output is compacted")
	p.RunToEnd()
	p.SetConfig(p.Output, "cleanup.policy", "delete")
	leaveOnlyState(p)
	expectPrinted(t, p.Command("check").WaitExit(0), "since the pipeline has used it so far")
	p.Send("A C B")
	p.RunToEnd().WaitLog("the state topic stays on")
	expectKeys(t, p, "C")
}

func TestShortRetentionTurnsTheStateTopicOnOnlyForANewPipeline(t *testing.T) {
	t.Parallel()
	p, old := harness.New(t, 1), withHistory(t)
	p.CreateTopic(p.Output, "retention.ms=-1", "retention.bytes=1000000000", "max.message.bytes=2000000")
	p.Send("A B A")
	expectFindings(t, p, 0, "")
	p.RunToEnd().WaitLog("using a state topic, since the output may delete records").ExpectLines(0, "check=retention")
	p.WaitWhole()

	old.SetConfig(old.Output, "retention.bytes", "1000000000")
	expectFindings(t, old, 0, "warning:ids warning:retention")
	old.RunToEnd()
	expectNoStateTopic(t, old)
}

func TestCheckAndStatusFindWhatIsWrongWithAStateTopic(t *testing.T) {
	t.Parallel()
	p, topic := withStateHistory(t)
	p.DeleteRecords(topic, 0, p.Ends(topic)[0])
	expectPrinted(t, p.Command("status").WaitExit(0), "has lost ids of partition 0")
	p.SetConfig(topic, "retention.ms", "86400000")
	expectFindings(t, p, 0, "warning:state-topic warning:stops")
	p.RunToEnd()
	expectPrinted(t, p.Command("status").WaitExit(0), hasAllIDs)

	intruder := harness.New(t, 1).With("--state-topic", topic)
	intruder.Send("A")
	expectPrinted(t, intruder.Command("check").WaitExit(1), "has records of pipeline "+p.Name)
	intruder.Start().WaitExit(3).WaitLog("state-topic-unusable", "give a --state-topic that")
	expectPrinted(t, intruder.Command("status").WaitExit(0), "state-topic-unusable")
	intruder.Command("reset", "--yes").WaitExit(0)
	expectPrinted(t, p.Command("status").WaitExit(0), hasAllIDs)
}

func TestCheckFindsADeletedSideTopic(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p = p.With("--duplicates-topic", p.Name+"-side")
	p.Send("A")
	p.RunToEnd()
	p.DeleteTopic(p.Name + "-side")
	expectFindings(t, p, 1, "fault:topics")
}

func TestResetLeavesNoIDsInTheStateTopic(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	topic := p.Name + "-ids"
	p.Send("A B/1 A")
	p.RunToEnd("--state-topic", topic)
	p.WriteTo(topic, "stray")
	// Only the marks name the topic.
	expectPrinted(t, p.Elsewhere().Command("reset", "--yes").WaitExit(0), "in state topic "+topic+" are deleted")
	expectEmpty(t, p, topic)
	p.RunToEnd("--state-topic", topic)
	p.LoseDisk()
	p.Send("A C")
	p.RunToEnd("--state-topic", topic).WaitLog("from=state")
	expectKeys(t, p, "A A C B/1 B/1")
}

func TestRebuildAndBackupsUseTheStateTopic(t *testing.T) {
	t.Parallel()
	bare, topic := withStateHistory(t)
	p := bare.With("--backup-to", t.TempDir())
	backUpNow(t, p)
	bare.Send("C")
	bare.RunToEnd()
	leaveOnlyState(p)
	expectRebuild(t, bare.Elsewhere(), "rebuilt state")
	expectPrinted(t, p.Command("rebuild", "--dry-run").WaitExit(0), "from the state topic")
	expectRebuild(t, p, "rebuilt backup state")
	p.Send("A C D")
	p.RunToEnd().ExpectLines(0, "rebuilding the store")

	// That run has left a backup, which is now all that has the ids.
	p.Empty(p.Input, topic)
	p.LoseDisk()
	p.Send("A C D E")
	p.RunToEnd().WaitLog(restoring)
	expectKeys(t, p, "D E")
	p.WaitWhole()
}

func TestAStateTopicBehindARouter(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).With("--repartition")
	p.Send("A A/1 B")
	p.RunToEnd()
	p, topic := withState(p)
	expectFindings(t, p, 0, "")
	p.RunToEnd()
	expectPrinted(t, p.Command("status").WaitExit(0), hasAllIDs)
	p.Empty(p.Name+"-repartition", p.Output)
	p.LoseDisk()
	p.Send("B/1 A C")
	p.RunToEnd()
	if output := p.Read(p.Output); len(output) != 1 || string(output[0].Key) != "C" {
		t.Errorf("the output has %v, want only C", output)
	}
	p.Command("reset", "--yes").WaitExit(0)
	expectEmpty(t, p, topic)
}

func TestObservingWithAStateTopic(t *testing.T) {
	t.Parallel()
	p, _ := withStateHistory(t, "--observe")
	leaveOnlyState(p)
	p.Send("B C")
	p.RunToEnd()
	output := p.Read(p.Output)
	if len(output) != 2 || !strings.HasSuffix(lastHeader(output[0], "dedup"), "duplicate-of=1") || strings.Contains(lastHeader(output[1], "dedup"), "duplicate-of") {
		t.Errorf("the output has %v, want B as a duplicate of offset 1, and C", output)
	}
}

func TestANewNameTakesTheStateTopicOver(t *testing.T) {
	t.Parallel()
	old := harness.New(t, 1, "cleanup.policy=compact,delete")
	old.Send("A B A")
	old.RunToEnd()
	renamed := renamedFrom(old)
	renamed.Start().WaitExit(3).WaitLog("other-pipeline")
	renamed.Command("resolve", "--yes").WaitExit(0)
	old.Command("reset", "--yes").WaitExit(0)
	renamed.Empty(renamed.Input, renamed.Output)
	renamed.Send("B C")
	renamed.RunToEnd()
	renamed.WaitMarks("the former's state topic", func(m *mark.Mark) bool { return m.State.Whole && m.State.Topic == old.Name+"-state" })
	expectPrinted(t, renamed.Command("check").WaitExit(0), "name it as the state topic")

	renamed = renamed.With("--state-topic", old.Name+"-state")
	renamed.DeleteGroup()
	renamed.LoseDisk()
	renamed.Send("A C D")
	renamed.RunToEnd()
	expectKeys(t, renamed, "C D")
}

func TestNoRebuildBringsBackAForgottenID(t *testing.T) {
	t.Parallel()
	bare, topic := withStateHistory(t)
	p, stale := bare.With("--backup-to", t.TempDir()), bare.Elsewhere()
	backUpNow(t, p)
	expectRebuild(t, stale, "rebuilt state")
	edit(t, bare.Elsewhere(), "forget", "A")
	expectPrinted(t, p.Command("status").WaitExit(0), "\nforget ")
	expectRebuild(t, stale, "rebuilt store state")

	// The first store and its backup still have A, and so do the input and the output.
	p.Empty(topic)
	p.Command("rebuild").WaitExit(3).WaitLog("state-lost")
	p.Elsewhere().Command("rebuild").WaitExit(3).WaitLog("state-lost")
	stale.Send("A B")
	stale.RunToEnd()
	expectKeys(t, p, "A B A")
}
