//go:build soak

package integration

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// firstRelease knows only marks of version 1.
const firstRelease = "9443e2e"

// buildRelease needs the repository's history.
func buildRelease(t *testing.T) string {
	dir := t.TempDir()
	run := func(in string, words ...string) {
		command := exec.CommandContext(t.Context(), words[0], words[1:]...)
		command.Dir = in
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", words, err, output)
		}
	}
	run("..", "git", "archive", "--output", filepath.Join(dir, "source.tar"), firstRelease)
	run(dir, "tar", "-xf", "source.tar")
	run(dir, "go", "build", "-o", "release", "./cmd/dedup")
	return filepath.Join(dir, "release")
}

func TestBesideTheFirstRelease(t *testing.T) {
	binary := buildRelease(t)
	released := func(p *harness.Pipeline) *harness.Pipeline {
		variant := p.With()
		variant.Binary = binary
		return variant
	}
	for name, test := range map[string]func(*testing.T, *harness.Pipeline, func(*harness.Pipeline) *harness.Pipeline){
		"a rolling upgrade and downgrade": testRollingUpgradeAndDowngrade,
		"a mark of version 2":             testReleaseStopsAtASharedMark,
		"a mixed fleet":                   testMixedFleet,
		"a state topic":                   testReleaseAndAStateTopic,
		"a state topic and lost offsets":  testReleaseWithAStateTopicAndNoOffsets,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, harness.New(t, 6).OneProducer(), released)
		})
	}
}

func testRollingUpgradeAndDowngrade(t *testing.T, p *harness.Pipeline, released func(*harness.Pipeline) *harness.Pipeline) {
	stopLoad := p.Load(p.Traffic(31), 1000)
	machines := []*harness.Pipeline{p, p.Elsewhere()}
	fleet := []*harness.Process{released(machines[0]).Start(), released(machines[1]).Start()}
	replace := func(i int, next *harness.Pipeline) {
		p.WaitShared(fleet...)
		waitProgress(t, p)
		fleet[i].Stop().ExpectLines(0, "partition stopped")
		fleet[i] = next.Start()
	}
	for i, machine := range machines {
		replace(i, machine)
	}
	p.WaitProducers()
	for i, machine := range machines {
		replace(i, released(machine))
	}
	p.WaitShared(fleet...)
	waitProgress(t, p)
	stopLoad()
	p.Check()
	for _, process := range fleet {
		process.Stop().ExpectLines(0, "partition stopped")
	}
}

func testReleaseStopsAtASharedMark(t *testing.T, p *harness.Pipeline, released func(*harness.Pipeline) *harness.Pipeline) {
	stopLoad := p.Load(p.Traffic(32), 1000)
	process := p.Start()
	p.WaitProducers()
	waitProgress(t, p)
	stopLoad()
	p.WaitCaughtUp()
	process.Kill()
	p.Send("A/0 -/1 B/2 -/3 C/4 -/5")
	p.Read(p.Output) // The last markers have been written once it returns.
	ends, owners := p.Ends(p.Output), p.Owners()
	for _, disk := range []*harness.Pipeline{p, p.Elsewhere()} {
		waitStop(released(disk).Start(), offsets.UnknownFormat)
	}
	if !slices.Equal(p.Ends(p.Output), ends) || !slices.Equal(p.Owners(), owners) || slices.Contains(p.Producers(), "") {
		t.Fatalf("the release has written: the output's ends were %v and are %v, and the owners were %q and are %q",
			ends, p.Ends(p.Output), owners, p.Owners())
	}

	// A clean stop of this build is the way back.
	p.RunToEnd()
	p.Send("A/0 -/1 D/2")
	released(p).RunToEnd()
	p.Check()
}

func testMixedFleet(t *testing.T, p *harness.Pipeline, released func(*harness.Pipeline) *harness.Pipeline) {
	stopLoad := p.Load(p.Traffic(33), 1000)
	kinds := []*harness.Pipeline{p, p.Elsewhere().With("--transactions", "per-partition"), released(p.Elsewhere())}
	fleet := []*harness.Process{kinds[0].Start(), kinds[1].Start(), kinds[2].Start()}
	for i, kind := range kinds {
		p.WaitShared(fleet...)
		waitProgress(t, p)
		// The release would stop at the marks that a killed sharer leaves.
		if i == 0 {
			fleet[i].Stop()
		} else {
			fleet[i].Kill()
		}
		p.WaitShared(slices.Delete(slices.Clone(fleet), i, i+1)...)
		waitProgress(t, p)
		fleet[i].ExpectLines(0, "partition stopped")
		fleet[i] = kind.Start()
	}
	p.WaitShared(fleet...)
	stopLoad()
	p.Check()
	for _, process := range fleet {
		process.Stop().ExpectLines(0, "partition stopped")
	}
}

func testReleaseAndAStateTopic(t *testing.T, p *harness.Pipeline, released func(*harness.Pipeline) *harness.Pipeline) {
	named, topic := withState(p)
	traffic := p.Traffic(34)
	run := func(next *harness.Pipeline) *harness.Process {
		p.Produce(traffic.Next(1000)...)
		return next.RunToEnd()
	}
	run(released(p))
	run(named)
	p.WaitWhole()

	// Unlike with a shared producer, a clean stop is no way back.
	p.Produce(traffic.Next(1000)...)
	written := func() []int64 { return slices.Concat(p.Ends(p.Output), p.Ends(topic), p.Committed()) }
	p.Read(p.Output) // The last markers have been written once these return.
	p.Read(topic)
	before, owners := written(), p.Owners()
	for _, disk := range []*harness.Pipeline{p, p.Elsewhere()} {
		waitStop(released(disk).Start(), offsets.UnknownFormat)
	}
	if !slices.Equal(written(), before) || !slices.Equal(p.Owners(), owners) {
		t.Fatalf("the release has written: the offsets were %v and are %v, and the owners were %q and are %q", before, written(), owners, p.Owners())
	}

	// Turning the topic off is, and the release then uses the store as it is.
	run(p)
	p.WaitMarks("without a state topic", stateIsOff)
	run(released(p)).ExpectLines(0, "from=output")

	// What passed under the release reaches the topic when that is turned on again.
	run(named)
	p.WaitWhole()
	expectAllKnown(t, named, traffic)
}

// The release cannot see the state topic, so only the store or the output can stop it.
func testReleaseWithAStateTopicAndNoOffsets(t *testing.T, p *harness.Pipeline, released func(*harness.Pipeline) *harness.Pipeline) {
	named, _ := withState(p)
	traffic := p.Traffic(35)
	p.Produce(traffic.Next(1000)...)
	named.RunToEnd()
	p.DeleteGroup()
	p.Produce(traffic.Next(1000)...)
	waitStop(released(p).Start(), offsets.UnknownFormat)
	released(p.Elsewhere()).RunToEnd()
	p.Check()

	// This store and the topic lack what the release has let through.
	p.Produce(traffic.Next(1000)...)
	named.RunToEnd()
	p.WaitWhole()
	expectAllKnown(t, named, traffic)
}
