package pipeline

import (
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// These are measured, with `make bench BENCH='-run small,held'`.
const (
	// baseBytes is the code and the runtimes, baseHeapBytes of it in Go's heap.
	baseBytes, baseHeapBytes = 72 << 20, 8 << 20
	// partitionBytes is a task's open database and one fetched batch, outside the heap.
	partitionBytes = 1152 << 10
	// stepBytes is its buffers in the heap. Side topics add to them, and so does
	// a stage that holds records.
	stepBytes, sidesBytes, holdingBytes = 288 << 10, 1 << 20, 5 << 20
	// producerBytes is what a producer of its own adds, producerHeapBytes of it in the heap.
	producerBytes, producerHeapBytes = 1120 << 10, 224 << 10
	// The shared part is at least this, and at least a fifth of the memory: with
	// several processes, most of the partitions that were planned for are elsewhere.
	minSharedBytes = 24 << 20
)

// ShareOf returns the budget of one of so many pipelines in a process. Each plans for the
// code and the runtimes, which are there only once.
func ShareOf(memoryBytes int64, pipelines int) int64 {
	return baseBytes + (memoryBytes-baseBytes)/int64(pipelines)
}

// RebuildsAtOnce is how many stores the memory budget allows to be rebuilt together.
const RebuildsAtOnce = 4

// budget divides Config.MemoryBytes. The parts leave a tenth for the allocators' slack.
type budget struct {
	partitions int64
	// fixed is needed whatever the budget. fixedHeap is the part of it in the heap.
	fixed, fixedHeap int64
	shared           int64
}

func newBudget(memoryBytes int64, partitions int, definition *stage.Definition, ownProducers bool) budget {
	n, outside, heap := int64(max(partitions, 1)), int64(partitionBytes), int64(stepBytes)
	if ownProducers {
		outside, heap = outside+producerBytes-producerHeapBytes, heap+producerHeapBytes
	}
	if definition.HasSides() {
		heap += sidesBytes
	}
	if definition.Holds() {
		heap += holdingBytes
	}
	fixed := baseBytes + n*(outside+heap)
	return budget{n, fixed, baseHeapBytes + n*heap, max(memoryBytes-fixed, minSharedBytes, memoryBytes/5)}
}

// leastBytes is the smallest budget that is enough for all the partitions.
func (b budget) leastBytes() int64 { return b.fixed + max(minSharedBytes, b.fixed/4) }

func (b budget) percent(percent int64) int64 { return b.shared / 100 * percent }

// buffers lets rebuilds use the fetch share: a partition does one or the other.
func (b budget) buffers() confluent.Buffers {
	return confluent.Buffers{
		FetchBytes:      b.percent(25) / b.partitions,
		ScanBytes:       b.percent(15) / min(b.partitions, RebuildsAtOnce),
		SendBytes:       b.percent(4) / b.partitions,
		SharedSendBytes: b.percent(4) / int64(sharedProducers()),
		SpareSendBytes:  b.percent(6),
	}
}

// queueBytes is what may wait for the shared producers. As much again is on its way.
func (b budget) queueBytes() int64 { return b.percent(3) }

// stores gives large held records the room that fetching and sending need for
// small ones.
func (b budget) stores() *store.Memory {
	return store.NewMemory(b.percent(15), b.percent(30)).WithRoom(b.percent(35))
}

// HeapBytes is what the Go heap should stay under, garbage included.
func (s *Session) HeapBytes() int64 {
	return s.budget.fixedHeap + s.budget.percent(54) + 2*s.budget.queueBytes()
}

// divideMemory plans for every partition that the process may be given.
func (s *Session) divideMemory(partitions int) {
	s.budget = newBudget(s.Config.MemoryBytes, partitions, &s.Config.Definition, !s.Config.SharesTransactions())
	s.memory = s.budget.stores()
	rocks.GrowCache(s.budget.percent(2))
	rocks.GrowIndexes(s.budget.percent(2))
}

// warnOfShortMemory does not stop the process, since others may take most of the partitions.
func (s *Session) warnOfShortMemory() {
	short := s.budget.leastBytes() - s.Config.MemoryBytes
	switch {
	case short <= 0:
		return
	case s.Config.Routes: // Each of the two stages gets only its part of any added memory.
		short *= 4
	case s.Config.Whole != nil:
		short += short / 3
	}
	s.Config.Log.Warn("the memory budget will be exceeded if this process gets all the partitions; raise it, or pin the process to some partitions",
		"partitions", s.budget.partitions, "short_by", units.FormatSize(short), setting.Attr(setting.Memory, setting.Partitions))
}
