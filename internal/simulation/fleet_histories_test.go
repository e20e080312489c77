package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

var fleetReaches = []string{
	lateEnd, markerSkipped, "hang found", "repairing a transaction", "offsets sent together: 3", "moved", "killed", "evicted",
	"the partition was not handed over cleanly, so its next owner will fence the shared producer",
}

func TestFleetHistories(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, kind := range []struct {
		name       string
		play       func(*fleetHistory)
		keepsState bool
		seeds      uint64
		reaches    []string
	}{
		{"plain", (*fleetHistory).plain, false, 30, fleetReaches},
		{"repartitioned", (*fleetHistory).repartitioned, false, 30, fleetReaches},
		{"state", (*fleetHistory).plain, true, 12, fleetStateReaches},
		{"state-repartitioned", (*fleetHistory).repartitioned, true, 8, fleetStateReaches},
	} {
		t.Run(kind.name, func(t *testing.T) {
			notes, first, last := newNotebook(false), uint64(1), number(t, "SIMULATION_FLEETS", kind.seeds)
			if seed := number(t, "SIMULATION_SEED", 0); seed > 0 {
				first, last = seed, seed
			}
			for seed := first; seed <= last; seed++ {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					playFleet(t, func(f *fleet) {
						f.seed, f.notes = seed, notes
						kind.play(&fleetHistory{fleet: f, keepsState: kind.keepsState, random: rand.New(rand.NewPCG(seed, 1))})
					})
				})
			}
			if t.Logf("reached:\n%s", notes.tally()); last-first+1 >= kind.seeds {
				requireReached(t, notes, kind.reaches)
			}
		})
	}
}

// fleetHistory is two processes under faults that a seed decides.
type fleetHistory struct {
	*fleet
	random *rand.Rand
	slots  []slot
	hosts  [2]*node
	// markers counts those that were due.
	markers atomic.Int64
	// keepsState gives the pipeline a state topic, and keyed gives every record a key.
	keepsState, keyed bool
}

func (h *fleetHistory) plain() {
	reports := h.random.IntN(2) == 0
	if reports {
		h.use(dedup.Options{DuplicatesTopic: duplicatesTopic})
	}
	h.run()
	for partition := range int32(fleetPartitions) {
		h.expectExactlyOnce(partition)
		if _, repeats := split(h.fed[partition]); reports {
			h.expectValues(duplicatesTopic, partition, repeats)
		}
	}
}

// repartitioned wants one record of each key, and each record that has none once.
func (h *fleetHistory) repartitioned() {
	h.use(dedup.Options{})
	h.stages = []stage.Spec{repartition.Router(h.stages[0], fleetPartitions), repartition.Receiver(h.stages[0])}
	h.log.CreateTopic(h.stages[0].Output, fleetPartitions, repartition.TopicConfig())
	h.run()
	name := func(record stream.Record) string { return max(string(record.Key), string(record.Value)) } // Letters follow digits.
	wrong := map[string]int{}
	for _, record := range slices.Concat(h.fed[:]...) {
		wrong[name(record)] = -1
	}
	for partition := range int32(fleetPartitions) {
		for _, record := range h.records(outputTopic, partition) {
			wrong[name(record)]++
		}
	}
	if maps.DeleteFunc(wrong, func(_ string, extra int) bool { return extra == 0 }); len(wrong) > 0 {
		h.t.Errorf("the output has so many too many of these: %v", wrong)
	}
}

func (h *fleetHistory) run() {
	if h.keepsState {
		h.turnStateOn()
	}
	h.faulty.Store(true)
	skipOneIn := []uint64{10, 60, 1 << 40}[h.random.IntN(3)]
	h.log.SkipMarkers(func(id, topic string) bool {
		// All partitions of a topic are asked about at one instant, and must not all fare alike.
		skips := h.faulty.Load() && h.draw(skipOneIn, id, topic, h.markers.Add(1)) == 0
		if skips {
			h.notes.count(markerSkipped)
		}
		return skips
	})
	for host := range h.hosts {
		h.hosts[host] = h.newNode(true)
	}
	for i := range h.stages {
		for partition := range int32(fleetPartitions) {
			h.slots = append(h.slots, slot{i, partition})
		}
	}
	h.assign()
	for range 60 {
		h.write()
		h.inflict(h.random.IntN(len(h.hosts)))
		h.sleep(time.Duration(h.random.Int64N(int64(fleetInterval) * []int64{1, 1, 5, 20}[h.random.IntN(4)])))
	}
	h.faulty.Store(false)
	h.write()
	h.await("all input to be committed and readable", h.settled)
	if h.keepsState {
		h.loseAllButState()
	}
}

func (h *fleetHistory) write() {
	for range h.random.IntN(8) {
		var key []byte
		if h.keyed || h.random.IntN(3) > 0 {
			key = fmt.Append(nil, "key-", h.random.IntN(60))
		}
		h.append(h.random.Int32N(fleetPartitions), key, 0)
	}
}

// assign starts each slot that no host has.
func (h *fleetHistory) assign() {
	for _, at := range h.slots {
		if h.hosts[0].tasks[at] == nil && h.hosts[1].tasks[at] == nil {
			h.hosts[h.random.IntN(3)/2].start(at)
		}
	}
}

func (h *fleetHistory) inflict(host int) {
	n := h.hosts[host]
	// A fault must be able to fall between any two calls of the round that the input begins.
	time.Sleep(time.Duration(h.random.Int64N(int64(8 * time.Millisecond))))
	switch at := h.slots[h.random.IntN(len(h.slots))]; h.random.IntN(25) {
	case 0, 1, 2, 3:
		if n.tasks[at] != nil {
			h.notes.count("moved")
			n.revoke(at)
			h.hosts[1-host].start(at)
		}
	case 4:
		h.notes.count("killed")
		disks := n.kill()
		if h.hosts[host] = h.newNode(h.random.IntN(4) > 0); h.random.IntN(3) > 0 {
			h.hosts[host].disks = disks
		}
		h.assign()
	case 5:
		h.notes.count("evicted")
		paused := n.pauseAt(anyCall)
		h.sleep(session)
		n.evicted.Store(true)
		h.hosts[host] = h.newNode(true)
		h.assign()
		h.write()
		h.sleep(time.Duration(h.random.Int64N(int64(time.Second))))
		paused.ended.Store(true)
		h.sleep(time.Second)
		n.kill()
	}
}

func (h *fleetHistory) settled() bool {
	return !slices.ContainsFunc(h.slots, func(at slot) bool {
		spec, observer := &h.stages[at.stage], h.log.Client("observer", inputTopic)
		input, err := h.log.Bounds(spec.Input, at.partition)
		expect.NoError(h.t, err)
		for _, topic := range append(spec.Sides(), spec.Output) {
			if now, err := observer.Undecided(h.t.Context(), topic, at.partition); err != nil || !now[0].Empty() {
				return true
			}
		}
		r := h.hosts[0].tasks[at]
		if r == nil {
			r = h.hosts[1].tasks[at]
		}
		return r.Status().State != task.Running || r.Status().Position != input.End
	})
}
