package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Model says which records must come out. It shares no code with dedup.
type Model struct {
	// ID returns a record's id, or "" if it has none.
	ID     func(*kgo.Record) string
	Window time.Duration
}

// KeyID is the Model.ID of --id key.
func KeyID(record *kgo.Record) string { return string(record.Key) }

// Filter returns the records that pass. It does not cap timestamps at the wall
// clock, so they must lie in the past or more than an hour ahead.
func (m Model) Filter(input []*kgo.Record) (output []*kgo.Record) {
	type seenID struct {
		partition int32
		id        string
	}
	// An id that passed before its partition had a clock counts from the first.
	clocks, firstClocks, emitted := map[int32]int64{}, map[int32]int64{}, map[seenID]int64{}
	for _, record := range input {
		partition, now := record.Partition, clocks[record.Partition]
		if time.Until(record.Timestamp) < time.Hour {
			now = max(now, record.Timestamp.UnixMilli())
		}
		if firstClocks[partition] == 0 {
			firstClocks[partition] = now
		}
		id := seenID{partition, m.ID(record)}
		if at, seen := emitted[id]; seen && id.id != "" && now-max(at, firstClocks[partition]) < m.Window.Milliseconds() {
			continue
		}
		clocks[partition], emitted[id] = now, now
		output = append(output, record)
	}
	return output
}

// Check waits until the pipeline has caught up, compares the whole output with
// the model, and returns it.
func (p *Pipeline) Check() []*kgo.Record {
	p.t.Helper()
	p.WaitCaughtUp()
	output := p.Read(p.Output)
	Must(p.t, p.Compare(output, p.Model.Filter(p.Sent())))
	return output
}

// CheckFromHere is for a test that will remove records from the output. The pipeline must have
// caught up. It returns a Check for only what is sent from now on.
func (p *Pipeline) CheckFromHere() (check func() []*kgo.Record) {
	p.t.Helper()
	inputEnds, outputEnds := p.Ends(p.Input), p.Ends(p.Output)
	from := func(starts []int64, records []*kgo.Record) []*kgo.Record {
		return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset < starts[r.Partition] })
	}
	return func() []*kgo.Record {
		p.t.Helper()
		p.WaitCaughtUp()
		output := from(outputEnds, p.Read(p.Output))
		Must(p.t, p.Compare(output, from(inputEnds, p.Model.Filter(p.Sent()))))
		return output
	}
}

// Expect is Check, after which the output must also have the keys and
// partitions of a Script, partition by partition.
func (p *Pipeline) Expect(script string) {
	p.t.Helper()
	Must(p.t, SameKeys(p.Check(), script))
}

// SameKeys says whether records have the keys and partitions of a Script.
func SameKeys(records []*kgo.Record, script string) error {
	if got, want := keys(records), keys(Script(script)); got != want {
		return fmt.Errorf("got the records %q, want %q", got, want)
	}
	return nil
}

func keys(records []*kgo.Record) string {
	var words []string
	for _, record := range records {
		word := string(record.Key)
		if word == "" {
			word = "-"
		}
		words = append(words, fmt.Sprintf("%s/%d", word, record.Partition))
	}
	return strings.Join(words, " ")
}

// Compare says whether output is exactly the wanted input records, in order and
// unchanged but for a last header that names each one's source.
func (p *Pipeline) Compare(output, want []*kgo.Record) error {
	for i := range max(len(output), len(want)) {
		got, wanted := "nothing", "nothing"
		if i < len(output) {
			got = p.describeOutput(output[i])
		}
		if i < len(want) {
			wanted = describe(want[i], want[i].Headers, fmt.Sprintf("%d;%d", want[i].Partition, want[i].Offset))
		}
		if got != wanted {
			return fmt.Errorf("the output has %d records, want %d; the first difference is number %d:\n got %.400s\nwant %.400s",
				len(output), len(want), i, got, wanted)
		}
	}
	return nil
}

// describeOutput reads the header "version;pipeline;hash;origin;partition;offset;...".
func (p *Pipeline) describeOutput(record *kgo.Record) string {
	if last := len(record.Headers) - 1; last >= 0 && record.Headers[last].Key == "dedup" {
		if fields := strings.Split(string(record.Headers[last].Value), ";"); len(fields) > 6 && fields[1] == p.Name {
			return describe(record, record.Headers[:last], fields[4]+";"+fields[5])
		}
	}
	return describe(record, record.Headers, "unknown")
}

func describe(record *kgo.Record, headers []kgo.RecordHeader, source string) string {
	parts := []string{fmt.Sprintf("source=%s partition=%d timestamp=%d key=%s",
		source, record.Partition, record.Timestamp.UnixMilli(), quote(record.Key))}
	for _, header := range headers {
		parts = append(parts, fmt.Sprintf("%q:%s", header.Key, quote(header.Value)))
	}
	return strings.Join(parts, " ") + " value=" + quote(record.Value)
}

func quote(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%q", data)
}
