package assemble_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// cpuTime is what all threads of the process have used.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	expect.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkBeyondMemory is one of the four partitions of the scenario held, with
// what --memory 128MiB gives it. The first part of each message comes, then
// the second of each, and so on. Run it with -benchtime 1x.
func BenchmarkBeyondMemory(b *testing.B) {
	const messages, parts, stepRecords, startMs = 233_333, 4, 256, 1_700_000_000_000
	order, value := [parts]string{"3", "1", "4", "2"}, make([]byte, 1000)
	records := make([]stream.Record, stepRecords)
	for i := range records {
		records[i] = stream.Record{Value: value, Headers: []stream.Header{stage.TextHeader("part", "0"), stage.TextHeader("total", fmt.Sprint(parts))}}
	}
	for b.Loop() {
		db, err := rocks.Dir(b.TempDir()).Open()
		expect.NoError(b, err)
		held, err := store.Open(db, store.NewMemory(1<<20, 2<<20).Share())
		expect.NoError(b, err)
		spec := &stage.Spec{Definition: stage.Unseal(byHeaders(assemble.Options{Window: time.Hour}))}
		assembler, err := spec.New(held)
		expect.NoError(b, err)
		var at mark.Mark
		at.Holding.On, at.Clock, at.FirstClock, at.Windows = true, startMs, startMs, []mark.Window{{LengthMs: spec.WindowMs}}
		out, sent, commits, began := stage.NewEffects(spec, 0, &at), 0, 0, cpuTime(b)
		for at.Input < messages*parts {
			in := stage.Input{Mark: at, Records: records[:min(stepRecords, messages*parts-at.Input)], WallMs: startMs + messages*parts}
			for i := range in.Records {
				r, offset := &in.Records[i], at.Input+int64(i)
				r.Offset, r.TimestampMs, r.Headers[0].Value[0] = offset, startMs+offset, order[offset/messages][0]
				r.Key = strconv.AppendInt(append(r.Key[:0], "00000000-0000-0000-0000-000000"...), offset%messages, 10)
			}
			expect.NoError(b, stage.Step(assembler, &in, out))
			at.Advance(&out.Progress)
			holding, _ := assembler.Holding(at)
			at.Hold(holding)
			if sent += len(out.Records[stage.Output]); held.Full() {
				commits++
				at.NoteRead(in.WallMs)
				expect.NoError(b, held.Apply(at))
			}
		}
		b.ReportMetric(float64(cpuTime(b)-began)/(messages*parts), "cpu-ns/record")
		b.ReportMetric(float64(commits), "forced-commits")
		if held.Close(); sent != messages {
			b.Fatalf("%d messages went out", sent)
		}
	}
}
