package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

var sortReaches = slices.Concat(holdingReaches, []string{
	"released by event time", "released by silence", "late record", "future record", "record without a time", "refused on release",
})

type sortWorkload struct{ holdingWorkload }

func newSortWorkload(w *world) workload { return &sortWorkload{newHoldingWorkload(w)} }

func (s *sortWorkload) settings(final bool) stream.Stage {
	s.drawRoutes(final)
	options := reorder.Options{Delay: s.hold, OnLate: s.policy, OnBadRecord: s.policy, DeadLetterTopic: s.deadLetter}
	s.notes.trace("  with %+v", options)
	return reorder.New(options)
}

// check compares the destinations with what docs/stages.md says of sort.
func (s *sortWorkload) check(h *history) error {
	fates := map[int64]*result{}
	// frontiers is, for each record, the latest time released before it was sent.
	frontiers, frontierMs, lastOffset := map[int64]int64{}, int64(-1), int64(-1)
	for _, r := range slices.Concat(h.results(outputTopic), h.results(deadLetterTopic)) {
		source := r.position
		if r.released {
			source, _ = strconv.ParseInt(r.words, 10, 64)
			if r.TimestampMs < frontierMs || r.TimestampMs == frontierMs && source < lastOffset {
				return fmt.Errorf("%v is out of order", r)
			}
			frontierMs, lastOffset = r.TimestampMs, source
		}
		if earlier := fates[source]; earlier != nil {
			return fmt.Errorf("REPEATED: input offset %d is at %v and again at %v", source, earlier, r)
		}
		fates[source], frontiers[source] = r, frontierMs
	}
	for _, record := range h.records[inputTopic] {
		var err error
		if r := fates[record.Offset]; r != nil {
			err = errors.Join(checkSingle(r, record), s.judge(h, record, r, frontiers[record.Offset]))
		} else if record.Offset < h.done() {
			err = errors.New("LOST")
		}
		if delete(fates, record.Offset); err != nil {
			return fmt.Errorf("input offset %d (timestamp %d): %w", record.Offset, record.TimestampMs, err)
		}
	}
	if len(fates) > 0 {
		return fmt.Errorf("%d records were sent that are no committed input", len(fates))
	}
	return nil
}

func (s *sortWorkload) judge(h *history, record stream.Record, r *result, frontierMs int64) error {
	why, _, _ := strings.Cut(string(r.Header(stage.ErrorHeader)), ":")
	switch timeMs := record.TimestampMs; {
	case r.released:
		return s.judgeRelease(h, record, r)
	case timeMs < 0:
		s.notes.count("record without a time")
	case timeMs > h.writtenMs[record.Offset]+hourMs:
		s.notes.count("future record")
	case r.status() == "late" && timeMs < frontierMs,
		// What made a dead letter late may have been lost with its transaction.
		why == "late" && (timeMs < frontierMs || h.sideTorn):
		s.notes.count("late record")
	case r.topic == deadLetterTopic && refusable(record):
		s.notes.count("refused on release")
	default:
		return fmt.Errorf("it went to %v unsorted, without cause", r)
	}
	return nil
}

func (s *sortWorkload) judgeRelease(h *history, record stream.Record, r *result) error {
	var eventMs, writtenMs int64
	for _, read := range h.records[inputTopic] {
		if read.Offset <= r.position {
			if writtenMs = h.writtenMs[read.Offset]; read.TimestampMs <= writtenMs+hourMs {
				eventMs = max(eventMs, read.TimestampMs)
			}
		}
	}
	switch delayMs := s.hold.Milliseconds(); {
	case record.TimestampMs > r.sentMs:
		return fmt.Errorf("%v was released before its time", r)
	case record.TimestampMs+delayMs <= eventMs:
		s.notes.count("released by event time")
	case writtenMs+delayMs <= r.sentMs:
		s.notes.count("released by silence")
	default:
		return fmt.Errorf("%v was released early", r)
	}
	return nil
}
