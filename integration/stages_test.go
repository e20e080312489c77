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
)

// The backlog is several times what the process keeps in memory.
func TestHoldersAreKilledInABacklog(t *testing.T) {
	forEachHolder(t, func(t *testing.T, command string) {
		forEachDisk(t, func(t *testing.T, afterKill func(*harness.Pipeline)) {
			h := newHolder(t, harness.New(t, 1), command)
			h.Pipeline = h.With("--memory", "128MiB", "--commit-interval", "1ms", h.holdFor(map[string]string{"assemble": "1h", "sort": "8s"}[command]))
			records, want := backlog(7000, 1000)
			for some := range slices.Chunk(records, 900) {
				h.Produce(some...)
			}
			for _, fault := range []string{
				"kill after Commit n=4 records", "kill before Commit n=3 records", "kill after Scan.Read n=2 records",
				"kill after SendOffset n=2 records", "fail after Commit n=2 records; kill after Send n=5",
			} {
				if strings.Contains(fault, "Scan") {
					h.LoseDisk()
				}
				h.start(fault).WaitKilled()
				afterKill(h.Pipeline)
			}
			h.finish(h.holdFor(map[string]string{"assemble": "1h", "sort": "1s"}[command]))
			h.expectValues(h.Output, want[command]...)
		})
	})
}

func TestASilentTopicTimesOutAcrossRestarts(t *testing.T) {
	t.Parallel()
	h := newHolder(t, harness.New(t, 1), "assemble")
	h.Pipeline = h.With("--incomplete-topic", h.Name+"-rest", "--window", "2h")
	h.Produce(part("A", 2, 3, "a2"), part("B", 1, 2, "b1"), part("C", 1, 1, "c1"))
	process := h.start("", "--timeout", "1h")
	h.waitHeld(2)
	process.Kill()
	if committed := h.Committed()[0]; committed != 0 {
		t.Errorf("the group's offset is %d, beyond a record that is held", committed)
	}

	// Both are overdue at the next start, but B's last part is waiting.
	h.LoseDisk()
	h.Produce(part("B", 2, 2, "b2"))
	h.start("kill after Commit records", "--timeout", "1ms").WaitKilled()
	h.finish("--timeout", "1ms")
	h.LoseDisk()
	h.Produce(part("A", 2, 3, "a2"), part("A", 1, 3, "a1"), part("C", 1, 1, "c1"))
	h.finish()
	h.expectValues(h.Output, "c1", "b1b2", "a1:late")
	h.expectValues(h.Name+"-rest", "a2:incomplete:1,3")
}

func TestHugePartsGiveErrorRecords(t *testing.T) {
	t.Parallel()
	h, random := newHolder(t, harness.New(t, 1), "assemble"), rand.NewChaCha8([32]byte{})
	h.CreateTopic(h.Output, "max.message.bytes=1000000")
	for n := range 12 {
		record := part(fmt.Sprint(n%3), 1+n/3, 4, strings.Repeat("x", 500_000))
		_, _ = random.Read(record.Value) // It cannot fail.
		h.Produce(record)
	}
	h.Produce(part("small", 1, 1, "s"))
	h.finish()
	h.expectValues(h.Output, ":failed", ":failed", ":failed", "s")

	// An output that assemble creates takes them.
	h.Name, h.Output = h.Name+"-again", h.Output+"-again"
	h.finish()
	if output := h.Read(h.Output); len(output) != 4 || len(output[0].Value) != 2_000_000 {
		t.Errorf("%d records came out, or the first is not whole", len(output))
	}
}

func TestSortReleasesOnSilenceAndMarksWhatIsLate(t *testing.T) {
	t.Parallel()
	h := newHolder(t, harness.New(t, 1, "message.timestamp.after.max.ms=9223372036854775807"), "sort")
	h.Produce(stamped("B", 2*time.Millisecond), stamped("X", 365*24*time.Hour), stamped("A", time.Millisecond))
	process := h.start("", "--delay", "200ms")
	h.WaitCaughtUp()
	process.Kill()
	h.LoseDisk()
	h.DeleteGroup()
	h.Produce(stamped("old", time.Millisecond), stamped("C", time.Second))
	h.finish("--delay", "200ms")
	h.expectValues(h.Output, "X:future", "A", "B", "old:late", "C")
}

func TestTheStagesChain(t *testing.T) {
	t.Parallel()
	first := newHolder(t, harness.New(t, 1), "assemble")
	second, third := first.Elsewhere(), newHolder(t, first.Elsewhere(), "sort")
	second.Name, second.Input, second.Output, second.Flags = first.Name+"-2", first.Output, first.Name+"-unique", []string{"--id", "key", "--partitions", "0"}
	third.Name, third.Input, third.Output = first.Name+"-3", second.Output, first.Name+"-sorted"
	// Each order is sent as two messages, the latest order first.
	var records []*kgo.Record
	var want []string
	for n := range 1200 {
		order, number := 299-n/4, 2-n%4/2
		record := part(fmt.Sprint(order, "-", n%2), number, 2, fmt.Sprint(order, ".", number, ";"))
		record.Key, record.Timestamp = fmt.Append(nil, order), harness.Epoch.Add(time.Duration(order)*time.Millisecond)
		if records = append(records, record); n < 300 {
			want = append(want, fmt.Sprintf("%d.1;%[1]d.2;", n))
		}
	}
	const fault = "kill before Commit records"
	for half := range slices.Chunk(records, 601) {
		first.Produce(half...)
		first.start(fault).WaitKilled()
		joining := first.start("")
		second.WithFaults(fault).Start().WaitKilled()
		first.waitHeld(len(half) / 601)
		joining.Kill()
		first.LoseDisk()
	}
	first.finish()
	second.RunToEnd()
	third.start(fault, "--delay", "1s").WaitKilled()
	third.finish("--delay", "1s")
	third.expectValues(third.Output, want...)
}

func TestCommandsWorkOnAStageThatHolds(t *testing.T) {
	forEachHolder(t, func(t *testing.T, command string) {
		h := newHolder(t, harness.New(t, 1), command)
		h.Pipeline = h.With(h.holdFor("1h"), "--backup-to", "file://"+t.TempDir())
		h.Produce(part("A", 1, 2, "a1"), part("B", 1, 2, "b1"))
		process := h.start("")
		h.waitHeld(2)
		h.Command("backup").WaitExit(0)
		process.Kill()
		expectPrinted(t, h.Command("status").WaitExit(0), "holding 2 records")

		// From here on the backup has the only copy of a1.
		h.DeleteRecords(h.Input, 0, 1)
		h.LoseDisk()
		without := h.Elsewhere().With("--backup-to", "")
		without.Command(command).WaitExit(3).WaitLog("input-deleted", "offsets 0 to 0")
		expectPrinted(t, without.Command("resolve", "--dry-run").WaitExit(0), "offsets 0 to 0 that are neither sent nor in the store")
		expectPrinted(t, h.Command("rebuild").WaitExit(0), "from the backup")
		h.Produce(part("A", 2, 2, "a2"))
		h.finish(h.holdFor("500ms")).WaitLog("the input has deleted records that are still held")
		h.expectValues(h.Output, map[string][]string{"assemble": {"a1a2", "b1:incomplete:2"}, "sort": {"a1", "b1", "a2"}}[command]...)
		h.Command("reset", "--yes").WaitExit(0)
	})
}

func TestResolveGivesUpDeletedHeldRecords(t *testing.T) {
	t.Parallel()
	h := newHolder(t, harness.New(t, 1), "sort")
	h.Produce(stamped("gone", 0), stamped("B", 2*time.Millisecond), stamped("A", time.Millisecond))
	process := h.start("", "--delay", "1h")
	h.waitHeld(3)
	process.Kill()
	h.DeleteRecords(h.Input, 0, 1)
	h.LoseDisk()
	h.Command("resolve", "--stage", "sort", "--yes").WaitExit(0)
	h.finish("--delay", "100ms")
	h.expectValues(h.Output, "A", "B")
}

func TestAnUnfitInputIsReported(t *testing.T) {
	t.Parallel()
	newHolder(t, harness.New(t, 1, "cleanup.policy=compact"), "assemble").start("").WaitExit(3).WaitLog("input-compacted")

	// The record is an hour old.
	h := newHolder(t, harness.New(t, 1, "retention.ms=4500000"), "sort")
	h.Produce(stamped("A", 0))
	h.start("", "--delay", "1h").WaitLog("the input's retention is short").WaitLog("three quarters of the input's retention").Stop()
}
