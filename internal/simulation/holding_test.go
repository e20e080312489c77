package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const incompleteTopic = "incomplete"

// holdingReaches is protocolReaches for a stage that holds records.
var holdingReaches = []string{
	"error before Commit", "error after Commit", "error after Put", "redelivery", "crash before Commit", "crash before Put",
	"late commit tore the output", "late commit tore a side topic", "fenced commit",
	"commit after a revoke", "partition moved back to a stale store", "evicted with an open batch", "evicted during a recovery",
	"fenced shared commit", "late EndTxn of a shared producer", "marker of a shared producer skipped", "handed over",
	"rebuilt from input", "rebuilt from backup", "the store is damaged and will be rebuilt", "finished",
	stopped(offsets.InputDeleted), stopped(offsets.OutputDeleted), stopped(offsets.RecordRefused),
}

// holdingWorkload is what the workloads of assemble and sort share. The records
// are dedup's, of which each changes what it needs.
type holdingWorkload struct {
	*dedupWorkload
	// hold is the delay or the timeout.
	hold time.Duration
	// fickle says that settings differ from process to process. Only the marks
	// remember the earlier ones, so those must not be lost.
	fickle     bool
	deadLetter string
	policy     dedup.BadRecordPolicy
}

func newHoldingWorkload(w *world) holdingWorkload {
	d := &dedupWorkload{
		world: w, live: w.oneIn(2), eventMs: wallMs() - 10*hourMs, ids: pick(w, 3, 12),
		noID: pick(w, 0, 12), noTime: pick(w, 0, 0, 10), large: pick(w, 0, 0, 25), nextYear: pick(w, 0, 0, 25), soon: pick(w, 0, 0, 20),
	}
	return holdingWorkload{
		dedupWorkload: d, hold: pick(w, 300*time.Millisecond, 2*time.Second, 40*time.Second),
		fickle: w.rates[offsetLost] == 0 && w.oneIn(2),
	}
}

func (h *holdingWorkload) topics() map[string]kafka.Config {
	topics := h.dedupWorkload.topics()
	topics[incompleteTopic] = topics[duplicatesTopic]
	delete(topics, duplicatesTopic)
	return topics
}

// drawRoutes reports whether the settings are to be drawn anew.
func (h *holdingWorkload) drawRoutes(final bool) bool {
	anew := h.policy == "" || h.fickle
	if anew {
		if h.policy, h.deadLetter = pick(h.world, dedup.Pass, dedup.DeadLetter), deadLetterTopic; h.policy == dedup.Pass && h.fickle && h.oneIn(3) {
			h.deadLetter = ""
		}
	}
	if final {
		h.deadLetter = deadLetterTopic
	}
	return anew
}

func (h *holdingWorkload) excuses(stop *offsets.Stop) bool {
	return stop.Cause == offsets.RecordRefused && h.fickle && slices.ContainsFunc(h.history.records[inputTopic], refusable)
}

// result is a record in a destination. If it was held, position is the last
// input offset that had been read; otherwise it is its own.
type result struct {
	fate
	position int64
	words    string
	released bool
	// sentMs is no earlier than the decision to send it.
	sentMs int64
}

func (r *result) status() string { return string(r.Header(stage.StatusHeader)) }

func (r *result) String() string { return fmt.Sprintf("%s@%d", r.topic, r.Offset) }

func (h *history) results(topic string) (results []*result) {
	for _, record := range h.records[topic] {
		position, clock, note := provenance(record)
		r := &result{fate: fate{record, topic, clock, note}, position: position, sentMs: record.TimestampMs}
		if _, r.words, r.released = strings.Cut(note, ",released="); topic == outputTopic {
			r.sentMs = h.seenMs[record.Offset]
		}
		results = append(results, r)
	}
	return results
}

// done is the input offset below which nothing may be left.
func (h *history) done() int64 {
	if mark := h.lastMark(); mark != nil {
		return mark.Oldest()
	}
	return 0
}

// checkSingle judges a copy of one input record, with the headers
// that were added.
func checkSingle(r *result, record stream.Record) error {
	f := r.fate
	if added := len(f.Headers) - len(record.Headers) - 1; f.topic == outputTopic && added > 0 {
		f.Headers = slices.Delete(slices.Clone(f.Headers), len(record.Headers), len(record.Headers)+added)
	}
	if !carries(f, record) {
		return fmt.Errorf("it was changed on its way to %v", r)
	}
	return nil
}
