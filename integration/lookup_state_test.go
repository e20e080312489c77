package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/admin"
)

// expectHow looks ids up, and wants each sighting as in "A:passed/0". Every partition must answer without doubt.
func expectHow(t *testing.T, p *harness.Pipeline, want string, args ...string) {
	t.Helper()
	found := resultOf[admin.LookupResult](t, p, "lookup", args...)
	var got []string
	for _, id := range found.IDs {
		for _, s := range id.Sightings {
			got = append(got, fmt.Sprintf("%s:%s/%d", id.ID[0], s.How, s.Partition))
		}
		if id.Remembered != slices.ContainsFunc(id.Sightings, func(s admin.Sighting) bool { return s.How != admin.Forgotten }) {
			t.Errorf("got %+v", id)
		}
	}
	if strings.Join(got, " ") != want || slices.ContainsFunc(found.Partitions, func(c admin.Coverage) bool { return !c.Searched || c.Note != "" }) {
		t.Errorf("lookup found %q, want %q; the partitions are %+v", got, want, found.Partitions)
	}
}

func TestLookupSaysHowAnIDCameToBeKnown(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Send("old")
	worker := p.Start("--start-from", "latest", "--learn").WaitLog(harness.Running)
	sendAndWait(p, "new gone again")
	file := fileOfIDs(t, "\ufeffold\r\nnew\r\ngone\r\nagain\r\nloaded\r\nunknown\r\n")
	expectHow(t, p.Elsewhere(), "old:learned/0 new:passed/0 gone:passed/0 again:passed/0", "--ids-from", file)

	edit(t, p, "forget", "gone", "again")
	edit(t, p, "remember", "--ids-from", fileOfIDs(t, "loaded\nnew\n"))
	// The worker has had no reason to read the edits yet.
	expectHow(t, p, "old:learned/0 new:passed/0 gone:forgotten/0 again:forgotten/0 loaded:preloaded/0", "--ids-from", file)
	sendAndWait(p, "again")
	worker.Stop()
	edit(t, p, "forget", "new")

	written := func() string { return fmt.Sprint(p.Ends(p.Output), p.Ends(p.Name+"-state"), p.Owners()) }
	before := written()
	for _, from := range []*harness.Pipeline{p, p.Elsewhere()} {
		expectHow(t, from, "old:learned/0 new:forgotten/0 gone:forgotten/0 again:passed/0 loaded:preloaded/0", "--ids-from", file)
	}
	printed := p.Elsewhere().Command("lookup", "--ids-from", file).WaitExit(0)
	for _, want := range []string{"learned from offset 0 of", "`dedup forget` has forgotten it", "let through from offset 4 of", "preloaded by", "3 of 6 ids"} {
		expectPrinted(t, printed, want)
	}
	if after := written(); after != before {
		t.Errorf("lookups have changed %s to %s", before, after)
	}
	p.Command("lookup", "--ids-from", file, "A").WaitExit(2).WaitLog("either as arguments")
}

func TestLookupFromAfarFencesNobody(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact"} { // The second turns the state topic on.
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 2).Together()
			p.CreateTopic(p.Output, "cleanup.policy="+policy, "retention.ms=-1")
			p = p.With("--on-bad-record", "dead-letter", "--dead-letter-topic", p.Name+"-dead")
			p.Send("A B/1")
			worker := p.Start()
			p.WaitCaughtUp()
			owners, stop := p.WaitShared(worker), p.Load(p.Traffic(1), 500)
			for range 2 {
				expectHow(t, p.Elsewhere(), "A:passed/0 B:passed/1", "A", "B", "C")
			}
			stop()
			p.WaitCaughtUp()
			if now := p.Owners(); !slices.Equal(now, owners) {
				t.Errorf("the owners were %q, and are %q", owners, now)
			}
			worker.Stop()
		})
	}
}

func TestLookupDoesNotAnswerFromPartOfTheIDs(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Send("A B/1")
	p.RunToEnd()
	for _, topic := range []string{p.Input, p.Output} {
		p.DeleteRecords(topic, 1, p.Ends(topic)[1])
	}
	expectHow(t, p, "A:passed/0 B:passed/1", "A", "B")
	printed := p.Elsewhere().Command("lookup", "B").WaitExit(0)
	for _, want := range []string{"not remembered in partition 0\n", "covers partition 1: no store can be built from the cluster", "output-deleted"} {
		expectPrinted(t, printed, want)
	}
	if strings.Contains(printed.Stdout(), "dedup reset") {
		t.Errorf("it advises resetting a sound pipeline: %s", printed.Stdout())
	}
	p.Elsewhere().Command("lookup", "B", "--output", "misspelt").WaitExit(1).WaitLog("the output topic misspelt does not exist")
}
