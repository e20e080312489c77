package simulation

import (
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func (w *world) setPolicy(policy string) {
	w.fail(w.log.Configure(outputTopic, kafka.Config{"cleanup.policy": policy}))
}

// compactOutput is an operator who turns compaction on for a while, and then
// loses the disk. The pipeline must go on exactly, or stop. Only a rebuild that
// indexes the output counts its records, so any other must see the setting.
func (w *world) compactOutput() {
	h := w.history
	if h.lastMark().Holding.On || len(h.lastMark().Tallies) == 0 || w.bounds(outputTopic).Start > 0 ||
		h.lastMark().Tallies[0].From > h.records[outputTopic][0].Offset || w.oneIn(2) {
		w.setPolicy("compact")
		// A commit that was under way may come before the next look at the settings.
		if h.due = []offsets.Cause{offsets.OutputCompacted}; w.settle(time.Minute) {
			w.requireStop(time.Minute, h.due...)
		}
		w.notes.reach("compaction seen")
	} else {
		w.crash(w.processes[0])
	}
	removed, err := w.log.Compact(outputTopic, 0)
	w.fail(err)
	w.notes.trace("compaction has removed %d records", removed)
	w.setPolicy("delete")
	for _, m := range w.machines {
		m.disk = newDisk()
	}
	h.due, h.compacted = []offsets.Cause{offsets.OutputDeleted}, true
	h.compactedAt = len(h.records[inputTopic])
	if w.feed(20); w.settle(0) {
		w.notes.reach("went on after compaction")
	}
}

// hasEarlyTimestamp reports whether the wall clock may have capped a record's time.
func (h *history) hasEarlyTimestamp() bool {
	return slices.ContainsFunc(h.records[inputTopic], func(record stream.Record) bool {
		return record.TimestampMs > h.writtenMs[record.Offset] && record.TimestampMs <= wallMs()+hourMs
	})
}
