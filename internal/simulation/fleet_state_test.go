package simulation

import (
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/testkit/expect"
)

var fleetStateReaches = []string{lateEnd, markerSkipped, "moved", "killed", "evicted", "offsets sent together: 3", "state topic trimmed"}

// turnStateOn names the topic, or lets a compacted output call for it.
func (h *fleetHistory) turnStateOn() {
	if h.keyed = h.seed%2 == 0; h.keyed {
		expect.NoError(h.t, h.log.Configure(outputTopic, kafka.Config{"cleanup.policy": "compact"}))
	} else {
		h.stages[len(h.stages)-1].StateTopic = stateTopicName
	}
}

// loseAllButState takes the disks, the output and the ids' input from a fleet that has settled.
func (h *fleetHistory) loseAllButState() {
	last := &h.stages[len(h.stages)-1]
	h.await("marks that need nothing of the output", func() bool {
		return !slices.ContainsFunc([]int32{0, 1, 2}, func(partition int32) bool {
			m := h.log.Offset(last.Name, last.Input, partition).Mark()
			return !m.State.Whole || !m.Sent.Empty()
		})
	})
	for host, n := range h.hosts {
		n.kill()
		h.hosts[host] = h.newNode(true)
	}
	for partition := range int32(fleetPartitions) {
		m := h.log.Offset(last.Name, last.Input, partition).Mark()
		h.deleted[partition] = h.records(outputTopic, partition)
		expect.NoError(h.t, h.log.DeleteBefore(outputTopic, partition, m.Output), h.log.DeleteBefore(last.Input, partition, m.Input))
	}
	h.assign()
	for range 10 {
		h.write()
	}
	h.await("the fleet to go on from its state topic", h.settled)
}
