package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// stranger is the value of an output record that something else wrote.
const stranger = "stranger"

// history is what an observer outside the pipeline has seen.
type history struct {
	world   *world
	topics  []string
	readers map[string]kafka.Reader
	next    map[string]int64
	// records is all that was ever committed to each topic, and starts is how
	// far retention has deleted it since.
	records map[string][]stream.Record
	starts  map[string]int64
	// writtenMs is when each input record was written, and seenMs when each output
	// record was committed.
	writtenMs, seenMs map[int64]int64
	// marks are the commits. committer made the last, and committing the next.
	marks                 []*mark.Mark
	metadata              string
	committer, committing *process
	// counted is the sum of what the processes report.
	counted stage.Counts

	// markLost says that the group's entry was removed or reset at some time,
	// at most to resetTo.
	markLost bool
	resetTo  int64
	// markGone says that no commit has put it back yet.
	markGone bool
	// unreadDeleted and tailDeleted say that retention passed the last commit,
	// in the input and in the output.
	unreadDeleted, tailDeleted bool
	// sideTorn says that side records may have been published without their offset.
	sideTorn bool
	// skipped says that a marker was left out, and may not have been repaired.
	skipped bool
	// compacted says that the output has been, after compactedAt input records.
	compacted   bool
	compactedAt int
	// replayed says that some process has judged input again.
	replayed atomic.Bool
	// due are the causes, one of which must stop the pipeline.
	due []offsets.Cause
	// halted says that a process has met a stop which no restart ends.
	halted bool
}

func newHistory(w *world, topics []string) *history {
	h := &history{
		world: w, topics: topics, readers: map[string]kafka.Reader{}, next: map[string]int64{},
		records: map[string][]stream.Record{}, starts: map[string]int64{}, writtenMs: map[int64]int64{}, seenMs: map[int64]int64{},
	}
	for _, topic := range topics {
		reader, err := w.log.Client("observer", topic).Scan(topic, 0, 0)
		w.fail(err)
		h.readers[topic] = reader
	}
	return h
}

// observe reads what has been committed since the last call.
func (h *history) observe() {
	for _, topic := range h.topics {
		if reader := h.readers[topic]; reader != nil {
			batch, err := reader.Read(1<<20, 0)
			h.world.fail(err)
			h.add(topic, batch)
		}
	}
	committed := h.world.log.Offset(pipelineName, inputTopic, 0).AsRead(false)
	if committed.Metadata == "" || committed.Metadata == h.metadata {
		return
	}
	mark, err := mark.Parse(committed.Metadata)
	if h.world.fail(err); err == nil {
		h.marks, h.metadata, h.committer = append(h.marks, mark), committed.Metadata, h.committing
		h.noteRepaired(mark)
		if h.world.state != nil {
			h.world.state.noteCommit(committed, mark)
		}
		h.world.notes.trace("  committed %s", committed.Metadata)
	}
}

func (h *history) add(topic string, batch kafka.Batch) {
	h.next[topic] = batch.Next
	for _, record := range batch.Records {
		if string(record.Value) == stranger {
			continue
		}
		if h.records[topic] = append(h.records[topic], record); topic == inputTopic {
			h.writtenMs[record.Offset] = wallMs()
		} else if topic == outputTopic {
			h.seenMs[record.Offset] = wallMs()
		}
		if notes := h.world.notes; notes.tracing {
			notes.trace("  %s@%d key %q at %d, %d bytes %s", topic, record.Offset, record.Key, record.TimestampMs, len(record.Value), record.Header(offsets.HeaderName))
		}
	}
}

func (h *history) lastMark() *mark.Mark {
	if len(h.marks) == 0 {
		return nil
	}
	return h.marks[len(h.marks)-1]
}

// origin is the first mark of a run, or nil.
func (h *history) origin() *mark.Mark {
	if i := slices.IndexFunc(h.marks, func(m *mark.Mark) bool { return !m.Unstarted }); i >= 0 {
		return h.marks[i]
	}
	return nil
}

func (h *history) hasMark() bool {
	return h.world.log.Offset(pipelineName, inputTopic, 0).Metadata != ""
}

// lastOutputOffset is that of the pipeline's last record, or -1.
func (h *history) lastOutputOffset() int64 {
	if records := h.records[outputTopic]; len(records) > 0 {
		return records[len(records)-1].Offset
	}
	return -1
}

// outputLost reports whether a rebuild may have had to do without some of the output.
func (h *history) outputLost() bool {
	return h.starts[outputTopic] > 0 || h.world.state != nil && h.world.state.everCompacted
}

func (h *history) sideRecords() (count int) {
	for topic, records := range h.records {
		if topic != inputTopic && topic != outputTopic {
			count += len(records)
		}
	}
	return count
}

// judgeEnd fails the history if a process has stopped without need.
func (h *history) judgeEnd(p *process) {
	w, stop := h.world, p.stop
	if stop == nil {
		w.notes.trace("%s has finished", p.name)
		return
	}
	w.notes.trace("%s has stopped: %v", p.name, stop)
	w.notes.count(stopped(stop.Cause))
	excused := h.widenLimits(stop) || h.excuses(p) || w.workload.excuses(stop)
	if w.state != nil {
		excused = w.state.excuses(p, excused)
	}
	if !excused {
		w.fail(fmt.Errorf("%s stopped without need: %w", p.name, stop))
	}
	h.halted = h.halted || !slices.Contains([]offsets.Cause{offsets.OtherOwner, offsets.BadRecord, offsets.RecordRefused}, stop.Cause)
}

func (h *history) excuses(p *process) bool {
	inputDeleted, outputDeleted := h.starts[inputTopic] > 0, h.outputLost()
	if slices.Contains(h.due, p.stop.Cause) {
		return true
	}
	switch p.stop.Cause {
	case offsets.OtherOwner:
		return h.world.pinned && !strings.HasPrefix(p.stop.Detail, p.name+"/")
	case offsets.InputDeleted:
		return h.unreadDeleted || h.markLost && inputDeleted
	case offsets.OutputDeleted:
		return h.tailDeleted || outputDeleted && (inputDeleted || h.markLost)
	case offsets.OffsetMoved:
		return h.resetTo > 0
	}
	return false
}
