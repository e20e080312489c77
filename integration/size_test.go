package integration

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// producePacked writes the records as zstd, in one batch if they fit in batchBytes.
func producePacked(t *testing.T, p *harness.Pipeline, batchBytes int32, records []*kgo.Record) {
	t.Helper()
	client := p.Broker.Client(t, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(batchBytes),
		kgo.BrokerMaxWriteBytes(1<<30), kgo.ManualFlushing(), kgo.DefaultProduceTopic(p.Input))
	for _, record := range records {
		client.Produce(t.Context(), record, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	}
	harness.Must(t, client.Flush(harness.Context(t)))
}

// blanks returns records with the keys of a script and values that compress well.
func blanks(script string, valueBytes int) []*kgo.Record {
	records, value := harness.Script(script), bytes.Repeat([]byte{' '}, valueBytes)
	for _, record := range records {
		record.Value = value
	}
	return records
}

func withHeaders(key string, count int) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Headers: slices.Repeat([]kgo.RecordHeader{{Key: "h"}}, count)}
}

// The smallest fetch is cut many times, between aborted and committed batches.
func TestPackedInputIsExact(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	var want []string
	for round := range 4 {
		var keys []string
		for i := range 500 {
			keys = append(keys, fmt.Sprintf("%d.%d", round, i))
		}
		p.Transact("aborted", kgo.TryAbort)
		producePacked(t, p, 200_000, blanks(strings.Join(keys, " "), 20_000))
		want = append(want, keys...)
	}
	p = p.Pinned().With("--memory", "128MiB")
	p.RunToEnd()
	p.LoseDisk()
	p.Send(strings.Join(want, " ") + " last")
	p.RunToEnd()
	expectKeys(t, p, strings.Join(want, " ")+" last")
}

func TestABatchThatIsTooLargeToUnpackStopsAndTheWayOutLosesNothing(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Transact("A", kgo.TryCommit)
	producePacked(t, p, 200<<20, blanks(strings.Repeat("B ", 120)+"C", 900_000))
	p.Send("D")
	p.With("--exit-at-end").Start().WaitExit(3).
		WaitLog("batch-too-large", "batch at offset 2 ", "receive.message.max.bytes (100000000)", "-X receive.message.max.bytes=2000000000")
	expectKeys(t, p, "A")
	p.RunToEnd("-X", "receive.message.max.bytes=2000000000")
	expectKeys(t, p, "A B C D")
}

func TestARecordWithTooManyHeadersStopsUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Transact("A", kgo.TryCommit)
	p.Produce(withHeaders("B", 100_001))
	p.Send("C")
	p.With("--exit-at-end").Start().WaitExit(3).WaitLog("input-unreadable", "record at offset 2 ", "more than 100000 headers")
	expectKeys(t, p, "A")
	p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	expectKeys(t, p, "A C")
}

func TestNoRecordIsWrittenThatARebuildCouldNotRead(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	letters := p.Name + "-dead"
	p = p.With("--dead-letter-topic", letters)
	p.Produce(withHeaders("A", 99_999), withHeaders("B", 100_000))
	p.RunToEnd()
	p.LoseDisk()
	p.Send("A C")
	p.RunToEnd()
	expectKeys(t, p, "A C")
	if dead := p.Read(letters); len(dead) != 1 || !strings.Contains(lastHeader(dead[0], "dedup-error"), "headers") {
		t.Errorf("there are %d dead letters, or the one does not blame the headers", len(dead))
	}
}

func TestTooFewOpenFilesAreRefusedWithALimitThatWillDo(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 20)
	p.Produce(p.Traffic(1).Next(200)...)
	var enough string
	// Pinned partitions each have a producer. A member that is alone in the group shares one.
	for need, variant := range map[string]*harness.Pipeline{"300": p.Pinned(), "236": p.Elsewhere()} {
		advice := regexp.MustCompile("20 partitions need more than " + need + " open files, and this process may have 200; .*`ulimit (-n [0-9]+)`")
		status, printed := variant.RunUnder("-n 200", "run")
		found := advice.FindStringSubmatch(printed)
		if status != 1 || found == nil {
			t.Fatalf("want a need of %s: status %d:\n%s", need, status, printed)
		}
		enough = found[1]
	}
	for _, ulimit := range []string{enough, "-S -n 200"} {
		p.Produce(p.Traffic(2).Next(200)...)
		if status, printed := p.Pinned().RunUnder(ulimit, "run", "--exit-at-end"); status != 0 || strings.Contains(printed, "open files") {
			t.Fatalf("ulimit %s: status %d:\n%s", ulimit, status, printed)
		}
	}
	p.Check()
}
