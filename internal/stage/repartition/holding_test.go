package repartition

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const supersededTopic = "superseded"

func debouncing(options debounce.Options) stage.Definition {
	options.DuplicatesTopic, options.DeadLetterTopic = supersededTopic, supersededTopic
	return stage.Unseal(debounce.New(dedup.Fields("key"), options))
}

func (h *history) anyDebouncing() stage.Definition {
	return debouncing(debounce.Options{
		Quiet: time.Duration(2+h.IntN(5)) * time.Second, MaxWait: time.Duration(h.IntN(3)) * 4 * time.Second,
		Observe: h.IntN(4) == 0, OnBadRecord: []dedup.BadRecordPolicy{dedup.Pass, dedup.DeadLetter}[h.IntN(2)],
	})
}

func TestDebounceBehindARouterUnderFaults(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed, reached)
			h.spec.Definition = h.anyDebouncing()
			h.log.CreateTopic(supersededTopic, routeCount, nil)
			if h.addInput("in", sourceCount); seed%5 < 2 {
				h.addInput("merged", 2)
			}
			h.change(h.order...)
			var trimmed []string
			for range 200 {
				h.laterMs += h.Int64N(400)
				if n := h.nodes[h.IntN(len(h.nodes))]; h.IntN(8) == 0 {
					h.writeBursts(seed%4 < 3)
				} else {
					h.actOnHeld(n, &trimmed)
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

// burstScript is a history without faults, in which all records go to one receiver.
type burstScript struct {
	*history
	receiver int32
}

func newBurstScript(t *testing.T, first stage.Definition) *burstScript {
	s := &burstScript{history: newHistory(t, 1, map[string]int{})}
	s.faulty, s.spec.Definition = false, first
	s.log.CreateTopic(supersededTopic, routeCount, nil)
	s.addInput("in", 2)
	s.read("in")
	digest, err := first.Digest([]string{"A"})
	s.must(err)
	s.receiver = Route(digest, routeCount)
	return s
}

func (s *burstScript) second() *node { return s.nodes[len(s.nodes)-routeCount+int(s.receiver)] }

// hold takes a record with the id A as far as the receiver.
func (s *burstScript) hold(partition int32, value string) {
	_, err := s.log.Append("in", partition, stream.Record{Key: []byte("A"), Value: []byte(value), TimestampMs: wallMs()})
	s.must(err)
	s.run()
}

func (s *burstScript) run() {
	for _, n := range s.nodes {
		s.must(n.worker.Commit(s.t.Context()))
	}
}

func (s *burstScript) wait() {
	s.laterMs += time.Minute.Milliseconds()
	s.run()
}

func (s *burstScript) passWithoutID() {
	_, err := s.log.Append("in", s.receiver, stream.Record{Value: []byte("bad")})
	s.must(err)
	s.run()
}

func (s *burstScript) keepLastOutputs(count int) {
	output, err := s.log.Records(s.spec.Output, s.receiver)
	s.must(err)
	s.must(s.log.DeleteBefore(s.spec.Output, s.receiver, output[len(output)-count].Offset))
}

func (s *burstScript) loseAll(nodes ...*node) {
	for _, n := range nodes {
		s.log.SetOffset(n.spec.Name, n.spec.Input, n.number, mark.Commit{Offset: -1})
		s.start(n, &memdb.Dir{})
	}
}

// resolve returns the causes of the stops that it has accepted.
func (s *burstScript) resolve(n *node) (causes []offsets.Cause) {
	state := s.state(n, n.disk.Clone())
	facts, err := state.Facts(s.t.Context())
	s.must(err)
	remedy, err := recovery.Settle(s.t.Context(), facts, state.Answer, decide.Resolve)
	s.must(err)
	s.log.SetOffset(n.spec.Name, n.spec.Input, n.number, remedy.Commit)
	s.start(n, n.disk.Clone())
	for _, loss := range remedy.Losses {
		causes = append(causes, loss.Cause)
	}
	return causes
}

func (s *burstScript) expect(want string) {
	s.t.Helper()
	if got := strings.Join(s.values(s.spec.Output), " "); got != want {
		s.t.Errorf("the output has %q, not %q", got, want)
	}
}

// trimPastSuperseded leaves no record of input partition 0 in the intermediate topic or the output.
func trimPastSuperseded(t *testing.T) *burstScript {
	s := newBurstScript(t, debouncing(debounce.Options{}))
	s.hold(0, "A1")
	for _, value := range []string{"A2", "A3", "A4"} {
		s.hold(1, value)
		s.wait()
	}
	s.trim(s.second())
	if left := s.values(Name(s.spec.Name)); slices.Contains(left, "A1") {
		t.Fatalf("the intermediate topic still has %v", left)
	}
	s.hold(1, "A5")
	return s
}

func TestASupersededRecordIsKnownAfterAllOffsetsAndDisksAreLost(t *testing.T) {
	s := trimPastSuperseded(t)
	s.loseAll(s.nodes[0], s.nodes[1], s.second())
	s.run()
	s.wait()
	s.expect("A2 A3 A4 A5")
}

func TestAnOutputThatHasLostWhatWasSeenIsAStop(t *testing.T) {
	s := trimPastSuperseded(t)
	s.wait()
	// These follow too soon to say what was seen.
	s.passWithoutID()
	s.hold(1, "A6")
	s.laterMs += 5000
	s.run()
	s.keepLastOutputs(2)
	s.loseAll(s.second())
	if stop := mark.StopIn(s.second().worker.Commit(t.Context())); stop == nil || stop.Cause != offsets.OutputDeleted {
		t.Fatalf("the stop is %v", stop)
	}
	s.resolve(s.second())
	s.hold(1, "A7")
	s.wait()
	s.expect("bad A6 A7")
}

func TestALaterRecordInTheOutputDoesNotMakeAHeldOneARepeat(t *testing.T) {
	s := trimPastSuperseded(t)
	s.wait()
	s.hold(s.receiver, "A6")
	s.passWithoutID()
	s.keepLastOutputs(1)
	s.loseAll(s.second())
	s.resolve(s.second())
	s.run()
	s.wait()
	s.expect("bad A6")
}

func TestWhatAnotherStageHasSeenIsStillARepeat(t *testing.T) {
	s := newBurstScript(t, stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{})))
	s.hold(0, "A1")
	s.spec.Definition = debouncing(debounce.Options{})
	s.read("in")
	for _, n := range s.nodes[2:] {
		if causes := s.resolve(n); !slices.Equal(causes, []offsets.Cause{offsets.RuleChanged}) {
			t.Fatalf("the stops are %v", causes)
		}
	}
	s.run() // The routers were killed, so they send A1 again.
	s.wait()
	s.hold(1, "A2")
	s.loseAll(s.nodes[0])
	s.run()
	s.wait()
	s.expect("A1 A2")
}

func TestAClockThatIsSetBackReleasesNothingEarly(t *testing.T) {
	s := newBurstScript(t, debouncing(debounce.Options{}))
	s.hold(0, "A1")
	s.wait()
	s.laterMs -= 10_000
	s.hold(0, "A2")
	s.hold(0, "A3")
	s.wait()
	s.expect("A1 A3")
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
		input := h.order[int(id)%len(h.order)]
		_, err := h.log.Append(input, id/2%h.inputs[input], record)
		h.must(err)
	}
}

func (h *history) actOnHeld(n *node, trimmed *[]string) {
	var err error
	switch choice := h.IntN(16); {
	case choice < 3:
		err = n.worker.Advance(h.t.Context())
	case choice < 11:
		err = n.worker.Commit(h.t.Context())
	case choice == 11:
		if !n.routes { // It starts again with other options.
			whole := h.spec
			whole.Input, whole.Merges, whole.Definition = "in", len(h.order) > 1, h.anyDebouncing()
			n.spec = Receiver(whole)
		}
		h.start(n, n.disk.Clone())
	case choice == 12:
		h.reached["mark lost"]++
		h.log.SetOffset(n.spec.Name, n.spec.Input, n.number, mark.Commit{Offset: -1})
		h.start(n, []*memdb.Dir{n.disk.Clone(), {}, {}}[h.IntN(3)])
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

// judgeBursts wants each record once, with its own time and place, and the last of each id in the output.
func (h *history) judgeBursts(trimmed []string) {
	places, last, routed := map[string]string{}, map[string]string{}, map[string]bool{}
	for input, partitions := range h.inputs {
		h.eachRecord(input, partitions, func(number int32, record stream.Record) {
			places[string(record.Value)] = fmt.Sprintf("%s/%d/%d at %d", input, number, record.Offset, record.TimestampMs)
		})
	}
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
		check(record, fmt.Sprintf("%s/%d/%d at %d", cmp.Or(from.input, "in"), from.partition, from.offset, record.TimestampMs))
	})
	h.eachRecord(supersededTopic, routeCount, func(_ int32, record stream.Record) {
		check(record, fmt.Sprintf("%s at %s", record.Header(stage.SourceHeader), record.Header(stage.TimestampHeader)))
		if value := string(record.Value); h.ids[value] != "" && successors[value] == "" {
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
