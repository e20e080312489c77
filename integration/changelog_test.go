package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/changetest"
	"example.com/kafka-dedup/offsets"
)

// The sources of change events, each with a verb for the position.
const (
	fromPostgres  = `"connector":"postgresql","lsn":%s`
	fromMySQL     = `"connector":"mysql","file":"bin.000001","pos":%s,"row":0`
	fromSQLServer = `"connector":"sqlserver","commit_lsn":"00000025:0000000%[1]s:0003","change_lsn":"00000025:0000000%[1]s:0002","event_serial_no":1`
)

// changeCase is one row's changes, in three parts with a kill after each. A word is
// an operation, a position and perhaps a state; T is a tombstone, + marks a replay,
// and a word that ends in ! is a month old. passed has the notes of the output.
type changeCase struct{ source, script, passed string }

func (c changeCase) records(part int, partition int32) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(strings.Split(c.script, "|")[part]) {
		change, replayed := strings.CutPrefix(word, "+")
		record := &kgo.Record{Key: fmt.Append(nil, "row ", partition), Partition: partition, Timestamp: harness.Epoch}
		change, old := strings.CutSuffix(change, "!")
		if old {
			record.Timestamp = harness.Epoch.Add(-30 * 24 * time.Hour)
		}
		if change != "T" {
			record.Value = fmt.Appendf(nil, `{"op":%q,"after":{"state":%q},"source":{%s},"ts_ms":%d}`,
				change[:1], change[2:], fmt.Sprintf(c.source, change[1:2]), map[bool]int{true: 1}[replayed])
		}
		if change[0] == 't' {
			record.Key = nil
		}
		records = append(records, record)
	}
	return records
}

// passedOf lists the source offsets in a partition of the output, each with its doubt.
func passedOf(t *testing.T, output []*kgo.Record, partition int32) (words []string) {
	for _, record := range output {
		var header offsets.Provenance
		if harness.Must(t, header.Parse([]byte(lastHeader(record, offsets.HeaderName)))); record.Partition == partition {
			note := strings.NewReplacer("change", "", "doubt=", ":").Replace(string(header.Note))
			words = append(words, fmt.Sprint(header.Offset, note))
		}
	}
	return words
}

func TestChangesThroughKills(t *testing.T) {
	t.Parallel()
	for flags, cases := range map[string][]changeCase{
		"--preset debezium": {
			{fromPostgres, "c1 d2 T c3 | +d2 | +T +c3", "0 1 2 3"},
			{fromSQLServer, "c1 d2 T c3 | +d2 | +T +c3", "0 1 2 3"},
			{fromMySQL, "c5 | d5 T | c5", "0 1:shared-position 2:after-doubt 3:after-doubt"},
			{fromPostgres, "c5 | c5 | u6", "0 1:shared-position 2"},
			{fromPostgres, "c5 | +t4 | +c5", "0 1 2:after-doubt"},
			{fromPostgres, "c1 d2 T c3 | T | c5", "0 1 2 3 4:lone-tombstone 5"},
			{fromPostgres, "c1 u2 | +c1default | +u2", "0 1 2:shared-position 3:after-doubt"},
			{fromPostgres, "u1free! u2paid | +u1free! | +u2paid", "0 1 2:out-of-order 3:after-doubt"},
		},
		"--changelog --id json:source.commit_lsn --id json:source.change_lsn --id json:source.event_serial_no": {
			{fromSQLServer, "c1 d2 T c3 | +d2 | +T +c3", "0 1 2 3"},
		},
	} {
		t.Run(strings.Fields(flags)[0], func(t *testing.T) {
			t.Parallel()
			forEachDisk(t, func(t *testing.T, afterKill func(*harness.Pipeline)) {
				p := harness.New(t, int32(len(cases)), "retention.ms=-1")
				p.Flags = strings.Fields(flags)
				p.CreateTopic(p.Output, "retention.ms=-1")
				for part := range 3 {
					for i, c := range cases {
						p.Produce(c.records(part, int32(i))...)
					}
					process := p.Pinned().Start()
					p.WaitCaughtUp()
					process.Kill()
					afterKill(p)
				}
				output := p.Read(p.Output)
				for i, c := range cases {
					if got := strings.Join(passedOf(t, output, int32(i)), " "); got != c.passed {
						t.Errorf("%s passes %q, want %q", c.script, got, c.passed)
					}
				}
				p.Command("verify").WaitExit(0)
			})
		})
	}
}

// Partition 0 has an ordinary history, and the others awkward ones.
func TestReplaysThroughKillsLostDisksAndLostOffsets(t *testing.T) {
	t.Parallel()
	const parts, partRecords = 4, 100
	var histories [][]changetest.Sent
	for i, dialect := range []changetest.Dialect{changetest.Postgres, changetest.Postgres, changetest.MySQL} {
		plan := changetest.Plan{Dialect: dialect, Records: parts * partRecords, Keys: 3, StartMs: harness.Epoch.UnixMilli(), Awkward: i > 0}
		histories = append(histories, changetest.History(rand.New(rand.NewPCG(1, uint64(i))), plan)[:plan.Records])
	}
	p := harness.New(t, int32(len(histories)))
	p.Flags = []string{"--preset", "debezium"}
	for part, fault := range [parts]string{"after Commit records", "after SendOffset records", "after Commit records n=2", "after Send records"} {
		for partition, history := range histories {
			var records []*kgo.Record
			for _, sent := range history[part*partRecords:][:partRecords] {
				record := &kgo.Record{Key: sent.Key, Value: sent.Value, Timestamp: time.UnixMilli(sent.TimestampMs), Partition: int32(partition)}
				if sent.Key != nil {
					record.Key = fmt.Appendf(nil, "%s of %d", sent.Key, partition)
				}
				for _, header := range sent.Headers {
					record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(header.Name), Value: header.Value})
				}
				records = append(records, record)
			}
			p.Produce(records...)
		}
		p.Pinned().WithFaults("kill " + fault).Start().WaitKilled()
		p.Pinned().RunToEnd()
		if p.LoseDisk(); part%2 == 1 {
			p.DeleteGroup()
		}
	}
	p.Pinned().RunToEnd()
	output := p.Read(p.Output)
	for partition, history := range histories {
		words := passedOf(t, output, int32(partition))
		passed := func(i int) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word+":", fmt.Sprint(i, ":")) })
		}
		if harness.Must(t, changetest.Check(history, passed)); partition == 0 {
			harness.Must(t, changetest.CheckNoRepeat(history, passed))
		}
	}
	p.Command("verify").WaitExit(0)
}

func TestAChangelogByKeyLosesNoUpdateAndCanBeLookedUp(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--changelog")
	for _, value := range [][]byte{[]byte("x"), []byte("x"), []byte("y"), []byte("x"), nil} {
		p.Produce(&kgo.Record{Key: []byte("A"), Value: value, Timestamp: harness.Epoch})
	}
	p.RunToEnd()
	expectOffsets(t, p, 0, 2, 3, 4)
	expectPrinted(t, p.Command("lookup", "A").WaitExit(0), "let through from offset 4 of")
	p.Command("verify").WaitExit(0)
	p.Start("--repartition").WaitExit(2).WaitLog("turn repartitioning off", "--repartition")
}
