package store_test

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// cpuTime is what all threads of the process have used.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLookup asks four stores of 2.25M ids each, which have what
// --memory 256MiB gives them. An operation is one id, and includes its digest.
func BenchmarkLookup(b *testing.B) {
	const partitions, ids, batch = 4, 2_250_000, 1024
	memory := store.NewMemory(26<<20, 52<<20)
	rocks.GrowIndexes(3 << 20)
	shares := [partitions]*store.Share{memory.Share(), memory.Share(), memory.Share(), memory.Share()}
	var stores [partitions]*store.Store
	for i, share := range shares {
		s := open(b, rocks.Dir(b.TempDir()), share)
		for n := range int64(ids) {
			if s.Add(steadyEntry(n)); s.Full() {
				must(b, s.Apply(markAt(n+1, n, mark.Forever)))
				for s.AwaitMerges() {
					must(b, s.Maintain())
				}
			}
		}
		stores[i] = s
	}
	for _, kind := range []struct {
		name  string
		first int64
	}{{"old", 0}, {"new", ids}} {
		b.Run(kind.name, func(b *testing.B) {
			random, digests, found := rand.New(rand.NewPCG(1, 2)), make([]store.Digest, batch), make([]store.Entry, batch)
			began := cpuTime(b)
			for n := 0; n < b.N; n += batch {
				for i := range digests {
					digests[i] = digest(kind.first + random.Int64N(ids))
				}
				must(b, stores[n/batch%partitions].Lookup(digests, found))
				if missing := found[0].Offset == store.NotFound; missing != (kind.first > 0) {
					b.Fatalf("found %+v", found[0])
				}
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
		})
	}
}
