package confluent

import (
	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/stream"
)

// allowance is the memory in which one producer may queue records. It can borrow from a
// shared pool: few partitions are busy at once, and with only an even share they would
// keep waiting for the brokers.
type allowance struct {
	ownBytes, borrowedBytes int64
	spare                   *semaphore.Weighted
}

// covers reports whether the bytes fit, and borrows more if it must.
func (a *allowance) covers(bytes int64) bool {
	lacking := bytes - a.ownBytes - a.borrowedBytes
	if lacking <= 0 {
		return true
	}
	if !a.spare.TryAcquire(lacking) {
		return false
	}
	a.borrowedBytes += lacking
	return true
}

// giveBack returns what was borrowed, once the queue is empty.
func (a *allowance) giveBack() {
	if a.borrowedBytes > 0 {
		a.spare.Release(a.borrowedBytes)
		a.borrowedBytes = 0
	}
}

// queuedBytes estimates the memory that one record like these takes in a queue.
func queuedBytes(records []stream.Record) int64 {
	const overhead, headerOverhead = 300, 50
	size := 0
	for i := range records {
		size += len(records[i].Key) + len(records[i].Value)
		for _, header := range records[i].Headers {
			size += headerOverhead + len(header.Name) + len(header.Value)
		}
	}
	return int64(size/max(len(records), 1) + overhead)
}
