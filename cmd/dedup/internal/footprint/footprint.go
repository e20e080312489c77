// Package footprint keeps a whole process within its memory budget. It changes
// settings of the process, so only the command uses it.
package footprint

// void dedup_release_free_pages(void);
import "C"

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"
)

const (
	// A process that uses under a quarter of its budget is checked less often.
	checkEvery, checkSmallEvery = 100 * time.Millisecond, 500 * time.Millisecond
	// releaseEvery keeps a process that is far from its budget from creeping up to it.
	releaseEvery = 10 * time.Second
)

// LimitHeap limits the Go heap, unless GOMEMLIMIT does.
func LimitHeap(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// Keep makes the C allocator give back what librdkafka and RocksDB have freed, until ctx
// ends. By itself glibc keeps the high-water mark of each arena, and jemalloc that of an idle one.
func Keep(ctx context.Context, processBytes int64) {
	go func() {
		for released := time.Now(); ctx.Err() == nil; time.Sleep(checkEvery) {
			resident := residentBytes()
			if resident < processBytes/4 {
				time.Sleep(checkSmallEvery - checkEvery)
			}
			if resident > processBytes/4*3 || time.Since(released) >= releaseEvery {
				C.dedup_release_free_pages()
				released = time.Now()
			}
		}
	}()
}

// residentBytes is 0 where there is no /proc.
func residentBytes() int64 {
	var size, resident int64
	if pages, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(pages), &size, &resident) // A failure leaves 0.
	}
	return resident * int64(os.Getpagesize())
}
