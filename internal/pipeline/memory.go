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
	// quietBytes is all that a task takes while it has nothing to do.
	quietBytes = 128 << 10
	// The shared part is at least this, and at least a fifth of the memory: with
	// several processes, most of the partitions that were planned for are elsewhere.
	minSharedBytes = 24 << 20
)

// With many inputs, memory is planned for busyPartitions that work at once, of which
// widePartitions fetch in large pieces. The others fetch as if each had narrowBytes.
const (
	busyPartitions, widePartitions = 64, 16
	narrowBytes                    = 256 << 10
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
	// many says that there are many inputs. shared then does not depend on the partitions, which come and go.
	many bool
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
	return budget{n, fixed, baseHeapBytes + n*heap, max(memoryBytes-fixed, minSharedBytes, memoryBytes/5), false}
}

// budgetFor is the stage's budget when it has so many partitions.
func (c *Config) budgetFor(partitions int) budget {
	own := !c.SharesTransactions()
	b := newBudget(c.MemoryBytes, partitions, &c.Definition, own)
	if c.HasManyInputs() {
		b.many, b.shared = true, max((c.MemoryBytes-baseBytes)/2, minSharedBytes)
		if quiet := int64(partitions - busyPartitions); quiet > 0 && !own {
			b.fixed = newBudget(c.MemoryBytes, busyPartitions, &c.Definition, own).fixed + quiet*quietBytes
		}
	}
	return b
}

// leastBytes is the smallest budget that is enough for all the partitions.
func (b budget) leastBytes() int64 {
	if b.many {
		return b.fixed + max(minSharedBytes, b.fixed-baseBytes)
	}
	return b.fixed + max(minSharedBytes, b.fixed/4)
}

func (b budget) percent(percent int64) int64 { return b.shared / 100 * percent }

// buffers lets rebuilds use the fetch share: a partition does one or the other.
func (b budget) buffers() confluent.Buffers {
	buffers := confluent.Buffers{
		FetchBytes:      b.percent(25) / b.partitions,
		ScanBytes:       b.percent(15) / min(b.partitions, RebuildsAtOnce),
		SendBytes:       b.percent(4) / b.partitions,
		SharedSendBytes: b.percent(4) / int64(sharedProducers()),
		SpareSendBytes:  b.percent(6),
	}
	if b.many {
		buffers.FetchBytes, buffers.WideFetchBytes, buffers.WidePartitions = narrowBytes, b.percent(25)/widePartitions, widePartitions
		buffers.ScanBytes, buffers.SendBytes = b.percent(15)/RebuildsAtOnce, b.percent(4)/max(b.partitions, busyPartitions)
	}
	return buffers
}

// queueBytes is what may wait for the shared producers. As much again is on its way.
func (b budget) queueBytes() int64 { return b.percent(3) }

// stores gives large held records the room that fetching and sending need for
// small ones.
func (b budget) stores() *store.Memory {
	return store.NewMemory(b.percent(15), b.percent(30)).WithRoom(b.percent(35))
}

// HeapBytes is what the Go heap should stay under, garbage included.
func (s *Session) HeapBytes() int64 { return s.budget.heapBytes() }

func (b budget) heapBytes() int64 { return b.fixedHeap + b.percent(54) + 2*b.queueBytes() }

// budget is that for the partitions which the group's inputs have now.
func (g *Group) budget() budget {
	partitions := 0
	for _, f := range g.Feeds() {
		partitions += len(f.Session.Chosen())
	}
	return g.Session.Config.budgetFor(partitions)
}

// divideMemory plans for every partition that the process may be given.
func (s *Session) divideMemory(partitions int) {
	s.budget = s.Config.budgetFor(partitions)
	s.memory = s.budget.stores()
	rocks.GrowCache(s.budget.percent(2))
	rocks.GrowIndexes(s.budget.percent(2))
}

// warnOfShortMemory does not stop the process, since others may take most of the partitions.
func (s *Session) warnOfShortMemory(b budget) {
	short := b.leastBytes() - s.Config.MemoryBytes
	switch {
	case short <= 0:
		return
	case s.Config.Routes: // Each of the two stages gets only its part of any added memory.
		short *= 4
	case s.Config.Whole != nil:
		short += short / 3
	}
	s.Config.Log.Warn("the memory budget will be exceeded if this process gets all the partitions; raise it, or pin the process to some partitions",
		"partitions", b.partitions, "short_by", units.FormatSize(short), setting.Attr(setting.Memory, setting.Partitions))
}
