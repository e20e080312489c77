package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// status returns a number from /proc/self/status.
func status(b *testing.B, name string) (number float64) {
	text, err := os.ReadFile("/proc/self/status")
	must(b, err)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	_, err = fmt.Sscan(rest, &number)
	must(b, err)
	return number
}

// BenchmarkQuietStores has many stores do each thing at the same moment. Run one case
// alone and with -benchtime 1x, since threads and memory are the process's.
func BenchmarkQuietStores(b *testing.B) {
	b.Run("open", func(b *testing.B) { quietStores(b, 512, 8) })
	b.Run("suspended", func(b *testing.B) {
		rocks.LimitOpenStores(32)
		defer rocks.LimitOpenStores(0)
		quietStores(b, 2000, 2)
	})
}

func quietStores(b *testing.B, count, saves int) {
	partitions := float64(count)
	load := steady{batch: 120, windowMs: mark.Forever}
	for b.Loop() {
		root, memory, stores := b.TempDir(), store.NewMemory(30<<20, 60<<20), make([]*store.Store, count)
		together := func(name string, rounds int, do func(i int) error) {
			began, beganCPU := time.Now(), cpuTime(b)
			for range rounds {
				var group sync.WaitGroup
				for i := range stores {
					group.Go(func() {
						if err := do(i); err != nil {
							b.Error(err)
						}
					})
				}
				group.Wait()
			}
			b.ReportMetric((cpuTime(b)-beganCPU).Seconds()*1e6/partitions/float64(rounds), name+"-cpu-µs")
			b.ReportMetric(time.Since(began).Seconds()*1e3/float64(rounds), name+"-all-ms")
		}
		openOne := func(i int) (err error) {
			stores[i], err = tryOpen(rocks.Dir(filepath.Join(root, strconv.Itoa(i))), memory.Share())
			return err
		}
		closeOne := func(i int) error { stores[i].Close(); return nil }
		save := func(i int) error { return load.save(stores[i]) }

		residentKiB := status(b, "VmRSS")
		together("create", 1, openOne)
		together("first", 1, save)
		together("save", saves, save)
		together("apply", 100, func(i int) error { return stores[i].Apply(*stores[i].Mark()) })
		together("lookup", 1, func(i int) error { return load.verify(stores[i], 1) })
		descriptors, err := os.ReadDir("/proc/self/fd")
		must(b, err)
		b.ReportMetric(float64(len(descriptors))/partitions, "files/store")
		b.ReportMetric((status(b, "VmRSS")-residentKiB)/partitions, "KiB/store")
		b.ReportMetric(float64(store.DirBytes(root))/1024/partitions, "disk-KiB/store")
		together("close", 1, closeOne)
		together("reopen", 1, openOne)
		together("close", 1, closeOne)
		b.ReportMetric(status(b, "Threads"), "threads")
	}
}
