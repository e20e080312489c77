package consumer

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/kafka-dedup/stream"
)

// history plays random reads, results, hand-overs and truncations against the
// scheduler, with no Kafka and no goroutines.
type history struct {
	*testing.T
	seed      uint64
	random    *rand.Rand
	scheduler *scheduler
	owner     *partition
	offset    int64
	// unhandled holds what the present owner has read and not yet handled.
	unhandled []*entry
	calls     []call
}

type call struct {
	*job
	finish func(handled bool)
}

func TestSchedulerKeepsOrderAndNeverPassesAnUnhandledRecord(t *testing.T) {
	for seed := range uint64(300) {
		h := &history{T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
		h.scheduler = newScheduler(Pool{Workers: 1 + h.random.IntN(5), Order: Order(seed % 3)}, h.start)
		h.owner = newPartition(context.Background(), TopicPartition{}, 0)
		for range 300 {
			h.step()
			h.scheduler.dispatch()
			for _, e := range h.unhandled {
				h.check(max(h.owner.position(), h.owner.target) <= e.Offset, "the position has passed an unhandled record")
			}
		}
		h.handOver()
		for range 20 {
			h.read()
		}
		for h.scheduler.dispatch(); len(h.calls) > 0; {
			h.finish(true)
		}
		h.check(h.owner.position() == h.offset && h.owner.heldBytes == 0, "records were never handled")
		h.check(len(h.scheduler.lanes) == 0 && len(h.scheduler.activities) == 1, "something was left behind")
	}
}

func (h *history) check(holds bool, fault string) {
	h.Helper()
	if !holds {
		h.Fatalf("seed %d: %s", h.seed, fault)
	}
}

func (h *history) step() {
	switch chance := h.random.IntN(100); {
	case chance < 45:
		h.read()
	case chance < 87:
		h.finish(chance > 45)
	case chance < 90:
		h.offset++ // A marker.
		h.owner.reachEnd(h.offset)
	case chance < 94:
		h.owner.target = h.owner.position()
	case chance < 95:
		h.offset /= 2
	case chance < 97:
		h.owner.startDrain()
	default:
		h.handOver()
	}
}

func (h *history) read() {
	e := h.owner.hold(Record{Record: stream.Record{Offset: h.offset, Key: []byte{byte(h.random.IntN(4))}}})
	h.offset++
	h.unhandled = append(h.unhandled, e)
	h.scheduler.add(h.owner, e)
}

func (h *history) start(t *job, finish func(bool)) {
	inOneLane := func(e *entry) bool {
		return h.scheduler.Order == ByPartition || h.scheduler.Order == ByKey && e.Key[0] == t.entry.Key[0]
	}
	index := slices.Index(h.unhandled, t.entry)
	h.check(index >= 0, "a record was started that is handled or was handed over")
	h.check(!slices.ContainsFunc(h.unhandled[:index], inOneLane), "a record has overtaken another")
	h.check(!slices.ContainsFunc(h.calls, func(c call) bool { return inOneLane(c.entry) }), "two calls run in one lane")
	h.calls = append(h.calls, call{t, finish})
	h.check(len(h.calls) <= h.scheduler.Workers, "there are more calls than workers")
}

func (h *history) finish(handled bool) {
	if len(h.calls) == 0 {
		return
	}
	index := h.random.IntN(len(h.calls))
	ended := h.calls[index]
	h.calls = slices.Delete(h.calls, index, index+1)
	h.unhandled = slices.DeleteFunc(h.unhandled, func(e *entry) bool { return handled && e == ended.entry })
	ended.finish(handled)
}

// handOver leaves the calls under way running, as a drain that times out does.
func (h *history) handOver() {
	h.offset, h.unhandled = h.owner.position(), nil
	h.owner.release()
	h.scheduler.forget(h.owner)
	h.owner = newPartition(context.Background(), TopicPartition{}, h.offset)
}
