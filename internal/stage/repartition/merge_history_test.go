package repartition

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

func TestMergedInputsUnderFaults(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed, reached)
			h.addInput("a", 3)
			h.addInput("b", 1)
			h.addInput("c", 2)
			// Without topic ids, a change of inputs is exact only for records that have an id.
			h.noTopicIDs = seed%5 == 0
			// Unnamed entries are kept for one input, so the same is alone each time.
			alone := []string{"a", "c"}[h.IntN(2)]
			for phase := range 4 {
				inputs := h.order
				if choice := h.IntN(6); !h.noTopicIDs && choice < 4 {
					inputs = [][]string{{alone}, {alone}, {"a", "b"}, {"b", "c"}}[choice]
				}
				h.change(inputs...)
				for range 60 {
					h.act(h.nodes[h.IntN(len(h.nodes))])
				}
				if phase > 0 && len(inputs) == 1 {
					reached["left alone"]++
				}
			}
			h.change(h.order...)
			h.finish()
			h.judge()
			h.judgeNotes()
		})
	}
	for _, event := range []string{"late commit in the router", "late commit in the receiver", "trim", "routed twice", "skipped marker", "left alone"} {
		if reached[event] == 0 {
			t.Errorf("no history has reached %q", event)
		}
	}
	t.Log(reached)
}

// change gives the pipeline other inputs. The routers stop cleanly and start one by one, since
// each would wait for the others' transactions. The receivers are killed where they are.
func (h *history) change(inputs ...string) {
	h.faulty = false
	settle := func() {
		for _, n := range h.nodes {
			if n.routes {
				h.start(n, n.disk.Clone())
				h.must(n.worker.Commit(h.t.Context()))
			}
		}
	}
	settle()
	h.read(inputs...)
	settle()
	h.faulty = true
}

// judgeNotes wants a record's header to name its input, if it names any.
func (h *history) judgeNotes() {
	for number := range int32(routeCount) {
		records, err := h.log.Records(h.spec.Output, number)
		h.must(err)
		for _, record := range records {
			from, ok := originOf(mark.HeaderOf(&record))
			_, input, _ := strings.Cut(string(record.Value), " of ")
			if neverAlone := input == "b"; !ok || from.input != input && (from.input != "" || neverAlone) {
				h.t.Fatalf("record %s has the header %s", record.Value, mark.HeaderOf(&record))
			}
		}
	}
}

// newScript is a history without faults, of two inputs with one partition each.
func newScript(t *testing.T) *history {
	h := newHistory(t, 1, map[string]int{})
	h.faulty = false
	h.addInput("a", 1)
	h.addInput("b", 1)
	return h
}

// send adds records without an id.
func (h *history) send(input string, count int) {
	for range count {
		record := stream.Record{Value: fmt.Append(nil, len(h.ids), " of ", input), TimestampMs: wallMs()}
		h.ids[string(record.Value)] = ""
		_, err := h.log.Append(input, 0, record)
		h.must(err)
	}
}

func TestWithoutTopicIDsNoInputIsTakenForAnother(t *testing.T) {
	h := newScript(t)
	h.noTopicIDs = true
	h.send("a", 5)
	h.read("a")
	h.finish()
	h.send("b", 2)
	h.read("b", "a") // So b is the first to meet what a has left.
	h.finish()
	h.send("b", 2)
	h.read("b")
	h.finish()
	got := h.values(h.spec.Output)
	for value := range h.ids {
		if !slices.Contains(got, value) {
			t.Errorf("record %s is lost", value)
		}
	}
}

func TestWhatHangsUnderARoutersFormerIDIsEnded(t *testing.T) {
	for name, inputs := range map[string][2][]string{"to several": {{"a"}, {"a", "b"}}, "back": {{"a", "b"}, {"a"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newScript(t)
			h.read(inputs[0]...)
			h.finish()
			h.send("a", 3)
			h.log.SkipMarkers(func(_, topic string) bool { return topic != memlog.OffsetsTopic })
			h.must(h.nodes[0].worker.Commit(t.Context()))
			h.log.SkipMarkers(func(string, string) bool { return false })
			h.read(inputs[1]...)
			brief, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			for _, n := range h.nodes {
				h.must(n.worker.Commit(brief))
			}
			h.judge()
		})
	}
}

// Deleting a topic deletes its offsets, and the group may give the new one to any instance.
func TestWithoutTopicIDsARecreatedInputIsNotTakenForRepeats(t *testing.T) {
	h := newScript(t)
	h.noTopicIDs = true
	h.send("a", 5)
	h.read("a", "b")
	h.finish()
	h.log.DeleteTopic("a")
	h.log.CreateTopic("a", 1, nil)
	router := h.nodes[0]
	h.send("a", 7)
	h.laterMs++
	h.start(router, &memdb.Dir{})
	h.finish()
	h.judge()
}
