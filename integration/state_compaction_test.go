package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// compactable is a policy under which a test may also delete records.
const compactable = "cleanup.policy=compact,delete"

// byHeader makes the header "id" a pipeline's id, so that compaction by key takes ids away.
func byHeader(p *harness.Pipeline) *harness.Pipeline {
	p.Flags[1] = "header:id"
	p.Model.ID = func(record *kgo.Record) string { return lastHeader(record, "id") }
	return p
}

// sendRows sends a record for each word KEY=ID. With KEY~ID it is a tombstone.
func sendRows(p *harness.Pipeline, script string) {
	var records []*kgo.Record
	for word := range strings.FieldsSeq(script) {
		at := strings.IndexAny(word, "=~")
		record := harness.Script(word[:at])[0]
		record.Headers = []kgo.RecordHeader{{Key: "id", Value: []byte(word[at+1:])}}
		if word[at] == '~' {
			record.Value = nil
		}
		records = append(records, record)
	}
	p.Produce(records...)
}

// expectRows compares the ids in the output with a script.
func expectRows(t *testing.T, p *harness.Pipeline, want string) {
	t.Helper()
	var ids []string
	for _, record := range p.Read(p.Output) {
		ids = append(ids, lastHeader(record, "id"))
	}
	if got := strings.Join(ids, " "); got != want {
		t.Fatalf("the output has the ids %q, want %q", got, want)
	}
}

func TestIDsOutliveCompactionTheInputAndTheDisk(t *testing.T) {
	t.Parallel()
	p := byHeader(harness.New(t, 1, compactable))
	sendRows(p, "a=1 b=2 a=3 a=1 c=4 b~5")
	p.RunToEnd()
	p.Check()
	p.Compact(p.Output)
	expectRows(t, p, "3 4")
	p.Empty(p.Input)
	p.LoseDisk()
	sendRows(p, "a=1 b=2 a=3 c=4 b~5 d=6")
	p.RunToEnd().WaitLog("from=state")
	expectRows(t, p, "3 4 6")
}

func TestDeletedRowsGoAndTheirReplaysAreStillDropped(t *testing.T) {
	t.Parallel()
	// Row 0 is deleted, row 1 is deleted and comes back, and row 2 is updated. The
	// second part replays the first. Row 3's replay starts at its tombstone.
	rows := []changeCase{
		{fromPostgres, "c1 u2 d3 T | +c1 +u2 +d3 +T", ""},
		{fromPostgres, "c1 d2 T c3 | +d2 +T +c3 u4", "3 7"},
		{fromMySQL, "c1 u2 u3 | +u2 +u3 d4 T", "2 5 6"},
		{fromPostgres, "c1 d2 T c3 | T +c3", "3 4:lone-tombstone 5:after-doubt"},
	}
	p := harness.New(t, int32(len(rows)), compactable)
	p.Flags = []string{"--preset", "debezium"}
	p = p.Pinned()
	send := func(part int) {
		for i, row := range rows {
			p.Produce(row.records(part, int32(i))...)
		}
	}
	send(0)
	p.RunToEnd()
	p.Compact(p.Output)
	if left := p.Read(p.Output); len(left) != 3 || left[0].Partition == 0 {
		t.Fatalf("the output has %d records, want one for each row but the deleted one", len(left))
	}
	p.Empty(p.Input)
	p.LoseDisk()
	send(1)
	p.RunToEnd().WaitLog("from=state")
	output := p.Read(p.Output)
	for i, row := range rows {
		if got := strings.Join(passedOf(t, output, int32(i)), " "); got != row.passed {
			t.Errorf("%s leaves %q, want %q", row.script, got, row.passed)
		}
	}
}

// The cleaner takes away the aborted records and the markers that would show what a crash has left.
func TestACrashWithACompactedOutputIsNoStop(t *testing.T) {
	t.Parallel()
	forEachProducer(t, 1, func(t *testing.T, p *harness.Pipeline) {
		p = byHeader(p)
		p.CreateTopic(p.Output, compactable)
		sendRows(p, "a=1 a=2")
		p.RunToEnd()

		sendRows(p, "a=3 a~4 a=1")
		// A start seals first, so the second commit with records is the batch's.
		p.WithFaults("kill before Commit records n=2").Start().WaitKilled()
		p.WithFaults("kill before Commit").Start().WaitKilled()
		if aborted := p.Aborted(p.Output)[0]; aborted != 2 {
			t.Fatalf("the output has %d aborted records, want 2", aborted)
		}
		p.Compact(p.Output)
		expectRows(t, p, "2")
		p.DeleteRecords(p.Input, 0, 2)
		p.LoseDisk()
		p.RunToEnd()
		expectRows(t, p, "2 3 4")
	})
}

func TestAnOutputBecomesCompactedUnderARunningPipeline(t *testing.T) {
	t.Parallel()
	p := byHeader(harness.New(t, 1)).Together()
	sendRows(p, "a=1 a=2 b=3")
	process := p.Start()
	p.Check()
	p.SetConfig(p.Output, "cleanup.policy", "compact")
	p.Compact(p.Output)
	p.WaitMarks("guarded and whole", func(m *mark.Mark) bool { return m.State.Whole && m.State.Guard != "" })
	sendRows(p, "a=1 b~4")
	p.WaitCaughtUp()
	process.Kill().ExpectLines(1, harness.Running)
	p.Empty(p.Input)
	p.LoseDisk()
	sendRows(p, "a=1 a=2 b=3 b~4 c=5")
	p.RunToEnd()
	expectRows(t, p, "2 3 4 5")
}

func TestAnOutputWithShortRetentionGetsAStateTopic(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.CreateTopic(p.Output, fmt.Sprint("retention.ms=", 24*60*60*1000))
	p.Send("A - B")
	process := p.Start()
	p.Expect("A - B")
	process.Kill()
	p.Empty(p.Input)
	// The aborted records of this crash are deleted too.
	p.Send("B C")
	p.WithFaults("kill before Commit records n=2").Start().WaitKilled()
	p.WithFaults("kill before Commit").Start().WaitKilled()
	if aborted := p.Aborted(p.Output)[0]; aborted != 1 {
		t.Fatalf("the output has %d aborted records, want 1", aborted)
	}
	p.Empty(p.Output)
	p.LoseDisk()
	p.Send("A D")
	p.RunToEnd()
	expectKeys(t, p, "C D")
}

func TestARecordWithNoKeyIsRefusedByACompactedOutput(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Together()
	p.CreateTopic(p.Output, compactable)
	p.Send("A - B")
	waitStop(p.Start(), offsets.RecordRefused, "offset 1", "compact", "needs a key")
	expectKeys(t, p, "A")
	p.RunToEnd("--dead-letter-topic", p.Name+"-dead")
	expectKeys(t, p, "A B")
	harness.Must(t, harness.SameKeys(p.Read(p.Name+"-dead"), "-"))
}
