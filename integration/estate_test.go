package integration

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

func TestEachInputHasItsOwnOutputAndIDs(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 3)
	listed := e.Listing(e.Topics...).With("--duplicates-topic", "{topic}.dropped", "--state-topic", "{topic}.ids")
	e.Send("A B A -")
	e.Topics[1].Send("C/2 C/2")
	listed.RunToEnd()
	e.Send("B D")
	// The pattern matches the side and state topics, which only the marks still name.
	e.Elsewhere().RunToEnd()
	e.Topics[0].Expect("A B - D")
	e.Topics[1].Expect("A B - D C/2")
	p := e.Topics[1]
	harness.Must(t, harness.SameKeys(p.Read(p.Input+".dropped"), "A C/2"))
	expectNoTopicLike(t, e, ".unique.unique", ".ids.unique")
}

func expectNoTopicLike(t *testing.T, e *harness.Estate, endings ...string) {
	t.Helper()
	topics, err := e.Broker.Admin.ListTopics(harness.Context(t))
	harness.Must(t, err)
	for _, name := range topics.Names() {
		if strings.HasPrefix(name, e.Name+".") && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }) {
			t.Errorf("there is a topic %s, so the pipeline has read what it wrote", name)
		}
	}
}

func TestTopicsComeStopAndGoWithoutDisturbingTheRest(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t).With("--on-bad-record", "stop")
	e.Env = []string{"TEST_PATIENCE=6s"} // It then looks for new topics every second.
	process := e.Start().WaitLog("no topic on", "matches the pattern")
	steady, deleted, stopping, grown := e.Add(2), e.Add(1), e.Add(1), e.Add(1)
	e.Send("A B A")
	e.Check()
	owners := steady.Owners()

	late := e.Add(2)
	late.Send("A/1 A/1")
	late.Expect("A/1")
	deleted.DeleteTopic(deleted.Input)
	stopping.Send("- C")
	grown.Grow(2, grown.Input)
	process.WaitLog("partition stopped", "input="+stopping.Input, "bad-record")
	process.WaitLog("partition stopped", "input="+grown.Input, "partitions-changed")
	process.WaitLog("the input has been deleted", deleted.Input)
	expectPrinted(t, e.Command("status").WaitExit(0), "`dedup resolve --topic "+stopping.Input+"`")
	// The deleted input's store is still there.
	expectPrinted(t, e.Command("backup", "--backup-to", t.TempDir(), "--topic", steady.Input, "--topic", deleted.Input).WaitExit(0), "does not read this input")

	steady.Send("C/1 B")
	steady.Expect("A B C/1")
	if now := steady.Owners(); !slices.Equal(now, owners) {
		t.Errorf("the steady topic has been recovered: its owners were %q, and are %q", owners, now)
	}
	expectNoTopicLike(t, e, ".unique.unique")
	process.Stop()
}

func TestLatestSkipsNothingOfATopicThatCameLater(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1).With("--start-from", "latest")
	e.Env = []string{"TEST_PATIENCE=6s"}
	e.Send("Old")
	process := e.Start().WaitLog(harness.Running)
	whileUp := e.Add(1)
	whileUp.Send("A")
	whileUp.Expect("A")
	process.Stop()
	whileDown := e.Add(1)
	sendNow(whileDown, "B")
	e.Elsewhere().RunToEnd()
	whileDown.Expect("B")
	expectKeys(t, e.Topics[0], "")
}

func TestAnOutputThatIsDeletedUnderLoadHoldsUpNoOtherTopic(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 2, 1)
	steady, broken := e.Topics[0], e.Topics[1]
	stopSteady, stopBroken := steady.Load(steady.Traffic(1), 300), broken.Load(broken.Traffic(2), 300)
	process := e.Start()
	waitProgress(t, broken)
	broken.DeleteTopic(broken.Output)
	process.WaitLog("recovering after an error", "input="+broken.Input)
	waitProgress(t, steady)
	waitProgress(t, steady)
	stopSteady()
	stopBroken()
	steady.Check()
	process.ExpectLines(0, "was not done within").Stop()
}

func TestAnEstateSurvivesItsMembers(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 2, 1, 3)
	var stops []func()
	for i, p := range e.Topics {
		stops = append(stops, p.Load(p.Traffic(uint64(i)), 300))
	}
	progress := func() {
		for _, p := range e.Topics {
			waitProgress(t, p)
		}
	}
	first := e.Start().WaitLines(6, harness.Running)
	other := e.Elsewhere()
	second := other.Start().WaitLines(3, harness.Running)
	progress()
	second.Kill()
	second = other.Start()
	progress()
	first.Signal(syscall.SIGSTOP)
	second.WaitLines(6, harness.Running)
	first.Signal(syscall.SIGCONT)
	progress()
	for _, stop := range stops {
		stop()
	}
	e.Check()
}

func TestAPipelineGoesFromOneInputToManyAndBack(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 1)
	p := e.Topics[0]
	p.Send("A B")
	// This process has a transaction open under the partition's first id.
	fault, release := pause(t, "before Commit records n=2")
	p.Pinned().RunToEnd()
	zombie := p.Pinned().Elsewhere().WithFaults(fault).Start().WaitLog(harness.Running)
	p.Send("C")
	p.WaitCaughtUp()
	e.Send("A D")
	zombie.WaitLog("fault fired")

	e.RunToEnd()
	release()
	waitStop(zombie, "other-owner")
	if _, err := os.Stat(p.StoreDir(0)); err == nil {
		t.Error("the store has not moved to its input's directory")
	}
	p.Send("D E")
	p.RunToEnd()
	p.Expect("A B C D E")
	e.Topics[1].Expect("A D")
}

func TestEachInputCanBeRepartitioned(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 2, 3).With("--repartition")
	e.Send("A/0 A/1 B/1 B/0")
	e.RunToEnd()
	e.Send("A/1 C/0")
	e.Elsewhere().RunToEnd()
	for _, p := range e.Topics {
		var keys []string
		for _, record := range p.Read(p.Output) {
			keys = append(keys, string(record.Key))
		}
		if slices.Sort(keys); strings.Join(keys, "") != "ABC" {
			t.Errorf("%s has %q", p.Output, keys)
		}
	}
}

func TestInputsThatCannotBeReadAreNamed(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 2, 1)
	narrow, sound := e.Topics[0], e.Topics[1]
	sound.CreateTopic(narrow.Output)
	e.Send("A A")
	e.With("--exit-at-end").Start().WaitExit(1).WaitLog("input "+narrow.Input, "add partitions")
	sound.Expect("A")

	e.Inputs[1] = e.Name
	e.With("--exit-at-end").Start().WaitExit(1).WaitLog("no topic on", "matches only a part of "+e.Name)
}
