package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// lettered returns a record for each name such as "A1", whose key is its first letter.
func lettered(names ...string) (records []*kgo.Record) {
	for _, name := range names {
		records = append(records, &kgo.Record{Key: []byte(name[:1]), Value: []byte(name), Timestamp: harness.Epoch})
	}
	return records
}

func TestDebounceIsKilledAndLosesItsDisk(t *testing.T) {
	t.Parallel()
	h := newHolder(t, harness.New(t, 1), "debounce")
	superseded := h.Name + "-superseded"
	h.Pipeline = h.With("--id", "key", "--quiet", "1h", "--duplicates-topic", superseded)
	h.Produce(lettered("A1", "B1", "A2")...)
	h.start("kill before Commit records").WaitKilled()
	process := h.start("")
	h.waitHeld(2)
	found := h.Command("lookup", "A", "C").WaitExit(0)
	expectPrinted(t, found, `"A": held in partition 0; its last record is at offset 2`)
	expectPrinted(t, found, `"C": no record is held`)
	process.Kill()

	// Nothing more comes, and it is killed again as it releases.
	h.LoseDisk()
	h.start("kill after Commit records", "--quiet", "200ms").WaitKilled()
	h.LoseDisk()
	h.Produce(lettered("B2", "B3")...)
	h.finish("--quiet", "200ms")
	h.expectValues(h.Output, "B1", "A2", "B3")
	h.expectValues(superseded, "A1", "B2")
	expectPrinted(t, h.Command("verify").WaitExit(0), "Judged 5 records: none lost")
}

// The router takes as long as it needs, so the quiet time is short only once all is held.
func TestDebounceBringsEqualIDsTogether(t *testing.T) {
	t.Parallel()
	h := holder{harness.New(t, 2), t, "debounce"}
	h.Flags = []string{"--id", "key", "--repartition", "--quiet", "1h", "--observe"}
	records := lettered("A1", "B1", "A2", "B2")
	records[2].Partition, records[3].Partition = 1, 1
	h.Produce(records...)
	process := h.start("")
	harness.Eventually(t, func() error {
		if got := len(h.Read(h.Output)); got != 2 {
			return fmt.Errorf("%d records were superseded", got)
		}
		return nil
	})
	process.Stop()
	h.LoseDisk()
	h.Produce(lettered("C1")...) // The run must wait for this one, though it is routed long before it is due.
	h.finish("--quiet", "500ms")
	var got []string
	for _, record := range h.Read(h.Output) {
		if got = append(got, string(record.Value)); !record.Timestamp.Equal(harness.Epoch) {
			t.Errorf("%s has the timestamp %v", record.Value, record.Timestamp)
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"A1", "A2", "B1", "B2", "C1"}) {
		t.Errorf("the output has %v", got)
	}
	expectPrinted(t, h.Command("verify").WaitExit(0), "The output holds 2 duplicates")
}
