package integration

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// waitStop expects exit status 3, and one line with the cause, the details and
// a way out.
func waitStop(process *harness.Process, cause offsets.Cause, details ...string) {
	process.WaitExit(3).WaitLog(append(details, "level=ERROR", "cause="+string(cause), "way_out=")...)
}

func recreate(p *harness.Pipeline, topic string) {
	p.DeleteTopic(topic)
	p.CreateTopic(topic)
}

// deleteFirstRecords leaves no trace of the first id in either topic.
func deleteFirstRecords(p *harness.Pipeline) {
	p.DeleteRecords(p.Input, 0, 2)
	p.DeleteRecords(p.Output, 0, 2)
}

// editCommit rewrites the group's metadata for partition 0.
func editCommit(t *testing.T, p *harness.Pipeline, edit func(*mark.Mark) string) {
	fetched, err := p.Broker.Admin.FetchOffsets(harness.Context(t), p.Name)
	harness.Must(t, err)
	entry := fetched[p.Input][0]
	mark, err := mark.Parse(entry.Metadata)
	harness.Must(t, err)
	entry.Metadata = edit(mark)
	fetched[p.Input][0] = entry
	harness.Eventually(t, func() error { return p.Broker.Admin.CommitAllOffsets(harness.Context(t), p.Name, fetched.Offsets()) })
}

// stops are what can happen to the pipeline of withHistory while it is down.
var stops = []struct {
	cause   offsets.Cause
	details []string
	happen  func(*testing.T, *harness.Pipeline)
}{
	{offsets.InputRecreated, []string{"input offset 3", "dedup resolve"}, func(_ *testing.T, p *harness.Pipeline) {
		recreate(p, p.Input)
		p.Send("C D E F")
	}},
	{offsets.SourceChanged, []string{"input offset 2", "dedup resolve"}, func(_ *testing.T, p *harness.Pipeline) {
		recreate(p, p.Input)
		p.LoseDisk()
		p.Send("C D E F")
	}},
	{offsets.OutputRecreated, []string{"output offset", "dedup resolve"}, func(_ *testing.T, p *harness.Pipeline) {
		recreate(p, p.Output)
	}},
	{offsets.RuleChanged, []string{"input offset 3", "earlier id rule"}, func(_ *testing.T, p *harness.Pipeline) {
		p.Flags = []string{"--id", "value"}
	}},
	{offsets.PartitionsChanged, []string{"had 1 partitions and now has 2", "dedup resolve"}, func(t *testing.T, p *harness.Pipeline) {
		p.Grow(2, p.Input, p.Output)
		moved := harness.Script("A/1")[0]
		moved.Topic = p.Input
		harness.Must(t, p.Broker.Client(t).ProduceSync(harness.Context(t), moved).FirstErr())
	}},
	// A log that has lost its tail looks the same as a mark that lies further on.
	{offsets.InputTruncated, []string{"ends at offset 5", "offset 50", "dedup resolve"}, func(t *testing.T, p *harness.Pipeline) {
		editCommit(t, p, func(mark *mark.Mark) string { mark.Input = 50; return mark.String() })
	}},
	{offsets.OutputTruncated, []string{"offset 50", "dedup resolve"}, func(t *testing.T, p *harness.Pipeline) {
		editCommit(t, p, func(mark *mark.Mark) string { mark.Output = 50; return mark.String() })
	}},
	{offsets.InputDeleted, []string{"offsets 3 to 4", "dedup resolve"}, func(_ *testing.T, p *harness.Pipeline) {
		p.Send("C D")
		p.DeleteRecords(p.Input, 0, 5)
	}},
	{offsets.OutputDeleted, []string{"input offsets 0 to 1", "dedup resolve"}, func(_ *testing.T, p *harness.Pipeline) {
		deleteFirstRecords(p)
		p.LoseDisk()
	}},
	{offsets.OffsetMoved, []string{"offsets 3 to 4", "back to 3"}, func(_ *testing.T, p *harness.Pipeline) {
		p.SetOffset(0, 5)
	}},
	{offsets.UnknownFormat, []string{"input offset 3", "release"}, func(t *testing.T, p *harness.Pipeline) {
		editCommit(t, p, func(*mark.Mark) string { return "dedup/99 {}" })
	}},
}

func TestStopAtStart(t *testing.T) {
	t.Parallel()
	for _, stop := range stops {
		t.Run(string(stop.cause), func(t *testing.T) {
			t.Parallel()
			p := withHistory(t)
			stop.happen(t, p)
			p.Send("A -")
			before := p.Ends(p.Output)
			// A supervisor's restart must not get past the stop.
			for range 2 {
				waitStop(p.Start(), stop.cause, stop.details...)
			}
			if after := p.Ends(p.Output); !slices.Equal(before, after) {
				t.Errorf("the output's end moved from %v to %v", before, after)
			}
		})
	}
}

func TestStopWhenTheInputIsRecreatedUnderARunningWorker(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	process := p.Start().WaitLog(harness.Running)
	recreate(p, p.Input)
	p.Send("C D E F G")
	waitStop(process, offsets.InputRecreated)
	expectKeys(t, p, "A - B")
}

func TestStopWhenRetentionOvertakesARunningWorker(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.Send("C D E")
	fault, release := pause(t, "before Follow")
	process := p.WithFaults(fault).Start().WaitLog("fault fired")
	p.DeleteRecords(p.Input, 0, 5)
	release()
	waitStop(process, offsets.InputDeleted, "offsets 3 to 4")
	expectKeys(t, p, "A - B")
}

func TestCompactedOutputIsRefusedForAStageWithNoStateTopic(t *testing.T) {
	t.Parallel()
	h := newHolder(t, harness.New(t, 1), "sort")
	h.CreateTopic(h.Output, "cleanup.policy=compact")
	h.Send("A")
	waitStop(h.start("", "--delay", "1ms"), offsets.OutputCompacted, "cleanup.policy")
	expectKeys(t, h.Pipeline, "")
}

func TestStoppedPartitionLeavesTheOthersRunning(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Send("A/0 B/1")
	p.RunToEnd()
	p.Send("C/0 -/0")
	p.SetOffset(0, 3)
	process := p.Start().WaitLog(string(offsets.OffsetMoved))
	p.Send("B/1 D/1")
	p.WaitCaughtUp(1)
	process.Kill()

	p.Send("E/1")
	waitStop(p.Pinned().Start("--exit-at-end"), offsets.OffsetMoved)
	expectKeys(t, p, "A/0 B/1 D/1 E/1")
}

func TestOffsetPutBackEndsTheStop(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.Send("A C -")
	p.SetOffset(0, 6)
	waitStop(p.Start(), offsets.OffsetMoved, "back to 3")
	p.SetOffset(0, 3)
	p.RunToEnd()
	p.Expect("A - B C -")
}

func TestRefusedRecordStopsUntilTheSettingIsRaised(t *testing.T) {
	t.Parallel()
	for setting, test := range map[string]struct {
		input, output, raised string
		spoil                 func(*kgo.Record)
	}{
		// Both topics have one limit, which only the provenance header exceeds.
		"max.message.bytes": {"2000", "2000", "4000", func(record *kgo.Record) {
			record.Value = make([]byte, 1920)
			_, _ = rand.Read(record.Value) // It cannot fail, and the result does not compress.
		}},
		"message.timestamp.after.max.ms": {"86400000", "3600000", "86400000", func(record *kgo.Record) {
			record.Timestamp = time.Now().Add(5 * time.Hour)
		}},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1, setting+"="+test.input)
			p.CreateTopic(p.Output, setting+"="+test.output)
			refused := harness.Script("X")[0]
			test.spoil(refused)
			p.Send("A -")
			p.Produce(refused)
			p.Send("A B")
			waitStop(p.Start(), offsets.RecordRefused, setting, "offset 2")

			p.SetConfig(p.Output, setting, test.raised)
			p.RunToEnd()
			p.Expect("A - X B")
		})
	}
}

func TestAMarkThatTheBrokersRefuseIsAStop(t *testing.T) {
	t.Parallel()
	const limit, room = 4096, 30
	p, ctx := withHistory(t), harness.Context(t)
	fetched, err := p.Broker.Admin.FetchOffsets(ctx, p.Name)
	commit := fetched[p.Input][0].Offset
	m, noMark := mark.Parse(commit.Metadata)
	harness.Must(t, err, noMark)
	// This stands for a long history, which leaves no room for a side topic.
	m.Resolved = []mark.Resolution{{}}
	m.Resolved[0].Cause = offsets.Cause(strings.Repeat("x", limit-room-len(m.String())))
	commit.Metadata = m.String()
	harness.Eventually(t, func() error { return p.Broker.Admin.CommitAllOffsets(ctx, p.Name, kadm.Offsets{p.Input: {0: commit}}) })

	p.Send("A C")
	waitStop(p.Start("--duplicates-topic", p.Name+"-duplicates"), offsets.MarkTooLarge, "offset.metadata.max.bytes")
	p.RunToEnd()
	p.Expect("A - B C")
}
