package repartition

import (
	"fmt"
	"testing"
	"time"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

const supersededTopic = "superseded"

func TestDebounceBehindARouterUnderFaults(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed, reached)
			h.spec.Definition = stage.Unseal(debounce.New(dedup.Fields("key"), debounce.Options{
				Quiet: 5 * time.Second, MaxWait: time.Duration(seed%3) * 4 * time.Second, DuplicatesTopic: supersededTopic,
			}))
			h.log.CreateTopic(supersededTopic, routeCount, nil)
			h.addInput("in", sourceCount)
			h.read("in")
			var trimmed []string
			for range 200 {
				h.laterMs += h.Int64N(400)
				if n := h.nodes[h.IntN(len(h.nodes))]; h.IntN(8) == 0 {
					h.writeBursts(seed%4 < 2)
				} else {
					h.actOnHeld(n, seed%4 < 2, &trimmed)
				}
			}
			h.finish()
			h.laterMs += time.Minute.Milliseconds()
			h.finish()
			h.judgeBursts(trimmed)
		})
	}
	for _, event := range []string{"late commit in the router", "late commit in the receiver", "trim", "routed twice", "mark lost"} {
		if reached[event] == 0 {
			t.Errorf("no history has reached %q", event)
		}
	}
}

// writeBursts puts an id on any partition if scattered is set, and otherwise always on the same.
func (h *history) writeBursts(scattered bool) {
	for range 1 + h.IntN(8) {
		id := h.Int32N(12)
		record := stream.Record{Key: fmt.Append(nil, "id", id), Value: fmt.Append(nil, len(h.ids)), TimestampMs: int64(len(h.ids) + 1)}
		if h.IntN(10) == 0 {
			record.Key = nil
		}
		if h.ids[string(record.Value)] = string(record.Key); scattered {
			id = h.Int32()
		}
		_, err := h.log.Append("in", id%sourceCount, record)
		h.must(err)
	}
}

// actOnHeld spares a receiver's mark if ids are scattered. Once that and the trimmed records are
// gone, only the output says how far each source had got, and it lacks what was superseded.
func (h *history) actOnHeld(n *node, scattered bool, trimmed *[]string) {
	var err error
	switch choice := h.IntN(16); {
	case choice < 3:
		err = n.worker.Advance(h.t.Context())
	case choice < 11:
		err = n.worker.Commit(h.t.Context())
	case choice == 11:
		h.start(n, n.disk.Clone())
	case choice == 12 && (n.routes || !scattered && h.hasOutput(n)):
		h.reached["mark lost"]++
		h.log.SetOffset(n.spec.Name, n.spec.Input, n.number, mark.Commit{Offset: -1})
		fallthrough
	case choice == 13:
		h.start(n, &memdb.Dir{})
	case !n.routes:
		before, failure := h.log.Records(n.spec.Input, n.number)
		h.must(failure)
		h.trim(n)
		left, failure := h.log.Records(n.spec.Input, n.number)
		h.must(failure)
		for _, record := range before[:len(before)-len(left)] {
			*trimmed = append(*trimmed, string(record.Value))
		}
	}
	if stop := mark.StopIn(err); stop != nil {
		h.t.Fatal(stop)
	}
}

// hasOutput reports whether a receiver that loses all else can still tell that it has run.
func (h *history) hasOutput(n *node) bool {
	records, err := h.log.Records(h.spec.Output, n.number)
	h.must(err)
	return len(records) > 0
}

// judgeBursts wants each record once, with its own time and place, and the last of each id in the output.
func (h *history) judgeBursts(trimmed []string) {
	places, last, routed := map[string]string{}, map[string]string{}, map[string]bool{}
	h.eachRecord("in", sourceCount, func(number int32, record stream.Record) {
		places[string(record.Value)] = fmt.Sprintf("in/%d/%d at %d", number, record.Offset, record.TimestampMs)
	})
	successors := map[string]string{}
	for _, value := range append(trimmed, h.values(Name(h.spec.Name))...) {
		if id := h.ids[value]; routed[value] {
			h.reached["routed twice"]++
		} else if routed[value] = true; id != "" {
			successors[last[id]], last[id] = value, value
		}
	}
	check := func(record stream.Record, place string) {
		if value := string(record.Value); places[value] != place {
			h.t.Errorf("record %s comes as %q; it is %q, or has come before", value, place, places[value])
		}
		delete(places, string(record.Value))
	}
	h.eachRecord(h.spec.Output, routeCount, func(_ int32, record stream.Record) {
		from, _ := originOf(mark.HeaderOf(&record))
		check(record, fmt.Sprintf("in/%d/%d at %d", from.partition, from.offset, record.TimestampMs))
	})
	h.eachRecord(supersededTopic, routeCount, func(_ int32, record stream.Record) {
		check(record, fmt.Sprintf("%s at %s", record.Header(stage.SourceHeader), record.Header(stage.TimestampHeader)))
		if successors[string(record.Value)] == "" {
			h.t.Errorf("nothing has superseded record %s", record.Value)
		}
	})
	if len(places) > 0 {
		h.t.Errorf("these are lost: %v", places)
	}
}

func (h *history) eachRecord(topic string, partitions int32, visit func(int32, stream.Record)) {
	for number := range partitions {
		records, err := h.log.Records(topic, number)
		h.must(err)
		for _, record := range records {
			visit(number, record)
		}
	}
}
