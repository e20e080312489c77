package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/verify"
	"example.com/kafka-dedup/offsets"
)

// misjudge does what a faulty pipeline might do with a partition's next two records: it drops
// the first, and passes the second. Then verify must find exactly that. No task may be running.
func misjudge(t *testing.T, p *harness.Pipeline, dropped, passed *kgo.Record) {
	t.Helper()
	p.Produce(dropped, passed)
	partition := passed.Partition
	m := p.WaitMarks("there", func(*mark.Mark) bool { return true })[partition]
	header := mark.AppendHeader(nil, &offsets.Provenance{
		Pipeline: p.Name, Hash: m.Hash(), Origin: m.Origin.Output, Partition: partition, Offset: passed.Offset, Clock: m.Clock,
	})
	copied := *passed
	copied.Headers = []kgo.RecordHeader{{Key: offsets.HeaderName, Value: header}}
	plant(t, p, &copied)
	m.Input, m.Output, m.Marker, m.Sent = passed.Offset+1, p.Ends(p.Output)[partition], false, nil
	var commit kadm.Offsets
	commit.Add(kadm.Offset{Topic: p.Input, Partition: partition, At: m.Input, LeaderEpoch: -1, Metadata: m.String()})
	harness.Must(t, kadm.NewClient(p.Broker.Client(t)).CommitAllOffsets(harness.Context(t), p.Name, commit))

	var got []string
	for _, f := range verified(t, p, 1).Findings {
		got = append(got, fmt.Sprint(f.Kind, " ", f.Input.Offset))
	}
	if want := []string{fmt.Sprint("lost ", dropped.Offset), fmt.Sprint("repeated ", passed.Offset)}; !slices.Equal(got, want) {
		t.Errorf("verify found %q, want %q", got, want)
	}
}

// row has its id in its value.
func row(key, id string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(id), Timestamp: harness.Epoch}
}

// withRows returns a pipeline of one partition that takes rows.
func withRows(t *testing.T) *harness.Pipeline {
	p := harness.New(t, 1)
	p.Flags = []string{"--id", "value"}
	return p.Pinned()
}

func (v *verdict) expectGap(t *testing.T, why string) {
	t.Helper()
	if !slices.ContainsFunc(v.Gaps, func(g verify.Gap) bool { return strings.Contains(g.Why, why) }) {
		t.Errorf("no gap says %q: %+v", why, v.Gaps)
	}
}

func (v *verdict) expectEdits(t *testing.T, want string) {
	t.Helper()
	var got []string
	for _, e := range v.Edits {
		got = append(got, fmt.Sprint(e.Kind, " ", e.IDs, " checked=", e.Checked))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("the edits are %q, want %q", got, want)
	}
}

func TestVerifyObeysAndListsEdits(t *testing.T) {
	t.Parallel()
	p := withRows(t)
	p.Produce(row("k", "A"), row("k", "B"))
	p.RunToEnd()
	edit(t, p, "forget", "A", "B")
	edit(t, p, "remember", "--ids-from", fileOfIDs(t, "X\n"))
	p.Produce(row("k", "A"), row("k", "A"), row("k", "X"))
	p.RunToEnd()
	v := verified(t, p, 0)
	if v.expectEdits(t, "forget 2 checked=true, remember 1 checked=true"); !v.Complete() {
		t.Errorf("got %+v", v)
	}
	printed := p.Command("verify").WaitExit(0)
	for _, want := range []string{"forget: 2 ids forgotten", "remember: 1 id preloaded", "Judged 5 records: none lost"} {
		expectPrinted(t, printed, want)
	}
	misjudge(t, p, row("k", "B"), row("k", "X"))
}

func TestVerifyOfAnOutputThatHasLostRecords(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setting, why string
		lose         func(*harness.Pipeline)
	}{
		{"cleanup.policy=compact", "the topic is compacted", func(p *harness.Pipeline) { p.Compact(p.Output) }},
		{"retention.bytes=1000000", "retention has deleted", func(p *harness.Pipeline) {
			p.DeleteRecords(p.Output, 0, 2)
			p.DeleteRecords(p.Input, 0, 2)
		}},
	} {
		t.Run(c.setting, func(t *testing.T) {
			t.Parallel()
			p := withRows(t)
			p.CreateTopic(p.Output, c.setting, "retention.ms=-1")
			p.Produce(row("k", "A"), row("k", "B"), row("k", "C"), row("j", "B"))
			p.RunToEnd()
			c.lose(p)
			v := verified(t, p, 0)
			v.expectGap(t, c.why)
			misjudge(t, p, row("i", "D"), row("h", "A"))
		})
	}
}

func TestVerifyAfterTheStateTopicWasRewrittenAndTrimmed(t *testing.T) {
	t.Parallel()
	p := withRows(t)
	p.Produce(row("k", "A"), row("k", "B"))
	p.RunToEnd()
	// So many forgotten ids make the task write the few live ones again.
	var many strings.Builder
	for i := range 10_000 {
		fmt.Fprintln(&many, i)
	}
	edit(t, p, "remember", "--ids-from", fileOfIDs(t, many.String()+"X\n"))
	edit(t, p, "forget", "--ids-from", fileOfIDs(t, many.String()+"A\n"))
	edited := p.Ends(p.Name + "-state")[0]
	p.Produce(row("k", "A"), row("k", "X"), row("k", "B"))
	worker := p.Start()
	p.WaitCaughtUp()
	harness.Eventually(t, func() error {
		if start := p.Starts(p.Name + "-state")[0]; start < edited {
			return fmt.Errorf("the state topic starts at %d, and the edits end at %d", start, edited)
		}
		return nil
	})
	p.Produce(row("k", "C"))
	p.WaitCaughtUp()
	worker.Stop()
	v := verified(t, p, 0)
	v.expectEdits(t, "remember 10001 checked=false, forget 10001 checked=false")
	v.expectGap(t, "no longer has the ids of some edits")
	expectHow(t, p.Elsewhere(), "A:passed/0 X:preloaded/0", "A", "X", "7")
	misjudge(t, p, row("k", "D"), row("k", "C"))
}

func TestVerifyAndLookupAfterGrowth(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Flags = []string{"--id", "value"}
	on := func(partition int32, id string) *kgo.Record {
		record := row("k", id)
		record.Partition = partition
		return record
	}
	p.Produce(on(0, "A"), on(1, "B"))
	p.RunToEnd()
	p.Grow(3, p.Input)
	p.Produce(on(0, "B"), on(0, "C"), on(1, "C"))
	p.Command("resolve", "--yes").WaitExit(0)
	v := verified(t, p, 0)
	if records, passed := v.judged(); records != 5 || passed != 3 || !v.Complete() || len(v.Edits) == 0 || v.Edits[0].Kind != mark.TakeIn {
		t.Errorf("got %+v", v)
	}
	expectHow(t, p.Elsewhere(), "B:taken-in/0 B:passed/1 B:taken-in/2", "B")

	// One producer has not noticed the growth yet.
	p.Produce(on(0, "D"), on(1, "D"))
	p.RunToEnd()
	if v := verified(t, p, 0); len(v.GivenUp) != 1 || v.GivenUp[0].Cause != "partitions-changed" || v.GivenUp[0].Records != 1 {
		t.Errorf("got %+v", v)
	}
	misjudge(t, p, on(1, "E"), on(1, "A"))
}
