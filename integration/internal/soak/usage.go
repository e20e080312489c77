package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// usage is what a process holds at one moment.
type usage struct {
	// kafkaThreads are those of the threads that belong to Kafka clients.
	memoryBytes, threads, kafkaThreads, files int64
}

func (u usage) String() string {
	return fmt.Sprintf("%d MiB, %d threads (%d of Kafka clients), %d open files", u.memoryBytes>>20, u.threads, u.kafkaThreads, u.files)
}

// outgrownBy allows for what varies by itself: the heap between collections,
// connections to brokers, and the Go runtime's idle threads. Memory counts only
// if it was warm, since buffers fill towards their budget at first.
//
// The runtime keeps a thread for each call into C that has ever waited at the same time.
// Most do in a recovery, so that number is set by the worst fault so far. A client that
// has leaked shows in the Kafka threads, which vary only by one that is opened on demand.
func (u usage) outgrownBy(later usage, warm bool) bool {
	return warm && later.memoryBytes > u.memoryBytes*5/4+32<<20 ||
		later.kafkaThreads > u.kafkaThreads+8 || later.threads > u.threads+24 || later.files > u.files+24
}

func (u usage) least(other usage) usage {
	return usage{min(u.memoryBytes, other.memoryBytes), min(u.threads, other.threads), min(u.kafkaThreads, other.kafkaThreads), min(u.files, other.files)}
}

// measure reads /proc. peakBytes is the most memory that the process has ever held.
func measure(pid int) (now usage, peakBytes int64, err error) {
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	files, filesErr := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	files = slices.DeleteFunc(files, isLiveTable)
	err = errors.Join(statusErr, filesErr)
	number := func(label string) (value int64) {
		_, rest, _ := strings.Cut(string(status), label)
		_, scanErr := fmt.Sscan(rest, &value)
		err = errors.Join(err, scanErr)
		return value
	}
	now, peakBytes = usage{number("VmRSS:") << 10, number("Threads:"), kafkaThreads(pid), int64(len(files))}, number("VmHWM:")<<10
	return now, peakBytes, err
}

func kafkaThreads(pid int) (count int64) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/comm", pid)) // The pattern is well formed.
	for _, path := range paths {
		if name, _ := os.ReadFile(path); strings.HasPrefix(string(name), "rdk:") { // The thread may have just ended.
			count++
		}
	}
	return count
}

// isLiveTable reports whether a descriptor is a table file, whose number grows with the ids
// remembered. A deleted file that is still open does not count: its link has another suffix.
func isLiveTable(descriptor string) bool {
	target, _ := os.Readlink(descriptor) // One that has just been closed counts once more.
	return strings.HasSuffix(target, ".sst")
}
