package simulation

import (
	"context"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

const markerSkipped = "marker skipped"

// skipsMarker is asked for each marker that is due. Skips come in bursts, as
// they do while a broker starts.
func (w *world) skipsMarker(id, topic string) bool {
	// Without a mark, nothing says where a side topic's last records lie.
	producer := w.producerOf(id)
	unmarked := w.history.markGone || producer != nil && producer.orphan
	if w.healed || !slices.Contains(ownIDs, id) && producer == nil || unmarked && topic != outputTopic && topic != memlog.OffsetsTopic {
		return false
	}
	if w.leaderless == 0 && w.random.IntN(1000) < w.rates[markerSkipped] {
		w.leaderless = 1 + w.random.IntN(4)
	}
	if w.leaderless == 0 {
		return false
	}
	if w.leaderless--; w.oneIn(3) {
		return false
	}
	h := w.history
	h.skipped, h.sideTorn = true, true
	if producer != nil {
		w.notes.reach("marker of a shared producer skipped")
	}
	w.notes.reach(markerSkipped + map[string]string{outputTopic: " in the output", memlog.OffsetsTopic: " in the offsets"}[topic])
	return true
}

// abortByHand is an operator who stops the pipeline and aborts what hangs.
func abortByHand(w *world) bool {
	if !w.history.skipped {
		return false
	}
	for len(w.processes) > 0 {
		w.crash(w.processes[0])
	}
	topics := append(slices.Clone(w.history.topics), outputTopic, memlog.OffsetsTopic)
	if w.state != nil {
		topics = append(topics, w.state.name())
	}
	topic := pick(w, topics...)
	found := false
	for _, id := range ownIDs {
		found = w.log.AbortHanging(id, topic) || found
	}
	for _, producer := range w.producers {
		if w.log.AbortHanging(producer.id, topic) {
			w.notes.reach("shared transaction aborted by hand")
			found = true
		}
	}
	return found
}

// hangs reports whether a transaction holds the readers of a destination back.
func (w *world) hangs() bool {
	return slices.ContainsFunc(w.history.topics, func(topic string) bool {
		now, err := w.log.Client("observer", topic).Undecided(context.Background(), topic, 0)
		return err == nil && topic != inputTopic && !now[0].Empty()
	})
}

// noteRepaired takes a mark that has just become the group's. If it covers
// no unread record, every skipped marker before it has been repaired.
func (h *history) noteRepaired(m *mark.Mark) {
	h.markGone = false
	unread := slices.ContainsFunc(m.SentRanges(outputTopic), func(sent mark.SentRange) bool { return !sent.Empty() })
	h.skipped = h.skipped && (unread || h.world.hangs())
}

// widenLimits follows the way out of a stop at records that cannot be written again.
func (h *history) widenLimits(stop *offsets.Stop) bool {
	if stop.Cause != offsets.RecordRefused || !strings.HasPrefix(stop.Detail, "an abort has taken") {
		return false
	}
	return h.world.log.Configure(outputTopic, kafka.Config{"max.message.bytes": "1048576"}) == nil && h.world.rates[limitChange] > 0
}
