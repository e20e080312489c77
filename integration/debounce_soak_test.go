//go:build soak

package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// The bursts would take five times the whole budget in memory.
func TestSoakJudgingDebounceHoldsMoreIDsThanFit(t *testing.T) {
	const ids = 1_500_000
	h := newHolder(t, harness.New(t, 1), "debounce")
	h.Pipeline = h.With("--id", "key", "--quiet", "1h", "--max-wait", "2h", "--memory", "128MiB")
	for first := 0; first < 2*ids; first += 5000 {
		records := make([]*kgo.Record, 5000)
		for i := range records {
			records[i] = &kgo.Record{Key: fmt.Append(nil, (first+i)%ids), Value: fmt.Appendf(nil, "%-100d", first+i), Timestamp: harness.Epoch}
		}
		h.Produce(records...)
	}
	h.start("kill after Commit n=5").WaitKilled()
	process := h.start("")
	h.waitHeld(ids)
	process.Kill()
	h.start("kill after Commit n=3 records", "--quiet", "1s").WaitKilled()
	h.LoseDisk()
	h.finish("--quiet", "1s")
	expectPrinted(t, h.Command("verify").WaitExit(0), fmt.Sprintf("Judged %d records: none lost", 2*ids))
}

// One id comes a little less often than the quiet time, among others that never rest.
func TestSoakJudgingDebounceReleasesOnABusyPartition(t *testing.T) {
	const quiet, every, rounds = time.Second, 1600 * time.Millisecond, 8
	h := holder{harness.New(t, 1), t, "debounce"}
	h.Flags = []string{"--id", "key", "--quiet", quiet.String()}
	h.CreateTopic(h.Output, "message.timestamp.type=LogAppendTime")
	process := h.start("").WaitLog(harness.Running)
	var sent []time.Time
	for len(sent) < rounds || time.Since(sent[rounds-1]) < every {
		if len(sent) == 0 || len(sent) < rounds && time.Since(sent[len(sent)-1]) >= every {
			sent = append(sent, time.Now())
			h.Produce(lettered(fmt.Sprint("Q", len(sent)))...)
		}
		h.Produce(lettered(slices.Repeat([]string{"A", "B"}, 20)...)...)
	}
	process.Stop()
	output := h.Read(h.Output)
	if len(output) != rounds {
		t.Fatalf("%d records were released, not %d", len(output), rounds)
	}
	for i, record := range output {
		after := record.Timestamp.Sub(sent[i].Truncate(time.Millisecond))
		if t.Logf("%s was released after %v", record.Value, after); after < quiet || string(record.Key) != "Q" {
			t.Errorf("%s was released early", record.Value)
		}
	}
}

func TestSoakJudgingDebounceTakesOverFromRunAndBack(t *testing.T) {
	for _, state := range []bool{false, true} {
		t.Run(fmt.Sprint("state topic ", state), func(t *testing.T) {
			t.Parallel()
			run := newHolder(t, harness.New(t, 1), "run")
			if run.Pipeline = run.With("--id", "key"); state {
				run.Pipeline = run.With("--state-topic", run.Name+"-state")
			}
			h := newHolder(t, run.With(), "debounce")
			h.Pipeline = h.With("--id", "key", "--quiet", "1h", "--backup-to", "file://"+t.TempDir())
			h.Produce(lettered("A1", "A2")...)
			run.finish()
			h.start("").WaitExit(3).WaitLog("rule-changed")
			h.Command("resolve", "--yes").WaitExit(0)
			h.Produce(lettered("A3", "B1", "A4")...)
			process := h.start("")
			h.waitHeld(2)
			h.Command("backup").WaitExit(0)
			process.Kill().ExpectLines(0, "state topic no longer has").ExpectLines(0, "writing the partition's ids")
			if state {
				process.ExpectLines(1, "the state topic is no longer used")
			}
			expectPrinted(t, h.Command("status").WaitExit(0), "holding 2 records")
			expectPrinted(t, h.Command("check").WaitExit(0), "3 of 5 records (60%) are superseded")
			expectPrinted(t, h.Command("lookup", "B").WaitExit(0), "held in partition 0")
			expectPrinted(t, h.Command("verify").WaitExit(0), "they are still held")
			h.Command("forget", "--yes", "A").WaitExit(2).WaitLog("only the dedup stage remembers ids")
			run.start("").WaitExit(3).WaitLog("rule-changed")
			run.Command("resolve", "--yes").WaitExit(3)

			// From here on the backup has the only copy of B1.
			h.DeleteRecords(h.Input, 0, 4)
			h.LoseDisk()
			expectPrinted(t, h.Command("rebuild").WaitExit(0), "from the backup")
			h.finish("--quiet", "100ms")
			run.Command("resolve", "--yes").WaitExit(0)
			h.Produce(lettered("C1", "C2")...)
			run.finish()
			h.expectValues(h.Output, "A1", "B1", "A4", "C1")
		})
	}
}

func TestSoakJudgingDebounceMergesInputs(t *testing.T) {
	e := harness.NewEstate(t, 2, 1)
	e = merged(e, e.Topics...)
	e.Flags = []string{"--id", "key", "--quiet", "1h", "--duplicates-topic", e.Name + "-superseded"}
	east, west := e.Topics[0], e.Topics[1]
	holdUntil := func(superseded int) {
		process := e.Command("debounce")
		harness.Eventually(t, func() error {
			if got := len(east.Read(e.Name + "-superseded")); got != superseded {
				return fmt.Errorf("%d records were superseded", got)
			}
			return nil
		})
		process.Stop()
	}
	east.Produce(lettered("A1", "B1", "B2")...)
	e.Command("debounce", "--quiet", "2s", "--exit-at-end").WaitExit(0)
	east.Produce(lettered("A2", "C1", "C2")...)
	holdUntil(2)
	west.Produce(lettered("A3", "D1")...)
	holdUntil(3)
	expectPrinted(t, e.Command("lookup", "A").WaitExit(0), "held in partition")
	e.Command("verify").WaitExit(0)

	// Every router sends everything again, to a second stage that has lost its disk.
	harness.Eventually(t, func() error { return forgetRouters(t, e) })
	e.Elsewhere().Command("debounce", "--quiet", "100ms", "--exit-at-end").WaitExit(0)
	for topic, want := range map[string][]string{mergedOutput(e): {"A1", "A3", "B2", "C2", "D1"}, e.Name + "-superseded": {"A2", "B1", "C1"}} {
		var got []string
		for _, record := range east.Read(topic) {
			got = append(got, string(record.Value))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s has %v, not %v", topic, got, want)
		}
	}
	expectPrinted(t, e.Command("verify").WaitExit(0), "Judged 8 records: none lost")
	e.Command("check").WaitExit(0)
	e.Command("status").WaitExit(0)
}
