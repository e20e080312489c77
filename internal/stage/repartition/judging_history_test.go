package repartition

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/judgetest"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// judgingHistory is a history with another way to judge. A record that is routed twice is then
// not harmless: an old value would look like a change, and a repeat would renew its id.
type judgingHistory struct {
	*history
	way     judgetest.Way
	options dedup.Options
	source  *judgetest.Source
	written int
	// replays says that what the receiver writes may be deleted, so that it must judge its input again.
	// Otherwise that input is trimmed, and only the mark then knows of all that was dropped.
	replays bool
	// tame says that no fate depends on a policy and the receiver keeps its mark, so that the input can always be judged again.
	tame bool
	// stopped says that a partition has, which ends the history.
	stopped bool
	// committed has all that each partition of the intermediate topic and of the output has ever had.
	committed map[string]*[routeCount][]stream.Record
}

func TestOtherWaysToJudgeUnderFaults(t *testing.T) {
	reached := map[string]int{}
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("SIMULATION_SEEDS"), "50"), 10, 64)
	expect.NoError(t, err)
	for seed := range max(seeds, 50) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newJudgingHistory(t, seed, reached)
			for step := 0; step < 120 && !h.stopped; step++ {
				h.act(h.nodes[h.IntN(len(h.nodes))])
			}
			h.finish()
			h.judge()
		})
	}
	for _, event := range []string{
		"late commit in the receiver", "trim", "routed twice", "output deleted", "state topic deleted",
		string(judgetest.Duplicate), string(judgetest.Late), string(judgetest.Bad),
	} {
		if reached[event] == 0 {
			t.Errorf("no history has reached %q", event)
		}
	}
	t.Log(reached)
}

func newJudgingHistory(t *testing.T, seed uint64, reached map[string]int) *judgingHistory {
	h := &judgingHistory{history: newHistory(t, seed, reached)}
	h.piecemeal = true
	h.way, h.source, h.replays = judgetest.DrawWay(h.Rand), judgetest.NewSource(h.Rand), h.IntN(3) > 0
	h.options = dedup.Options{Window: time.Duration(1+h.IntN(10)) * time.Second, OnLate: []dedup.BadRecordPolicy{dedup.Pass, dedup.Drop}[h.IntN(2)]}
	if h.tame = h.replays && h.IntN(4) > 0; h.tame {
		h.source.KeepValues()
		if h.options.OnLate = dedup.Pass; h.way.Changed || h.way.Newer {
			h.options.Window = time.Minute
		}
	}
	t.Logf("%v by %s, with %+v; replays: %v", h.way, h.source.ID, h.options, h.replays)
	h.committed = map[string]*[routeCount][]stream.Record{Name(h.spec.Name): {}, h.spec.Output: {}}
	h.spec.Definition = stage.Unseal(dedup.New(h.source.Rule(h.way), h.options))
	h.log.CreateTopic(h.spec.StateTopicOrDefault(), routeCount, nil)
	h.addInput("in", sourceCount)
	h.read("in")
	return h
}

func (h *judgingHistory) act(n *node) {
	var err error
	h.laterMs += 100 * h.Int64N(3)
	switch choice := h.IntN(21); {
	case choice < 5:
		h.write()
	case choice < 8:
		err = n.worker.Advance(h.t.Context())
	case choice < 15:
		err = n.worker.Commit(h.t.Context())
	case choice == 15:
		h.start(n, n.disk.Clone())
	case choice == 16:
		h.start(n, &memdb.Dir{})
	case choice < 19 && n.routes, choice == 17 && h.replays && !h.tame:
		h.log.SetOffset(n.spec.Name, n.spec.Input, n.number, mark.Commit{Offset: -1})
		h.start(n, []*memdb.Dir{n.disk.Clone(), {}}[h.IntN(2)])
	case n.routes:
	case h.replays:
		h.loseResults(n)
	default:
		h.trim(n)
	}
	h.noteStop(err)
	h.observe()
}

// noteStop allows one for want of input that can be judged again.
func (h *judgingHistory) noteStop(err error) {
	stop, stops := errors.AsType[*offsets.Stop](err)
	if !stops {
		return
	}
	if excused := stop.Cause == offsets.StateLost && h.way.Renew || stop.Cause == offsets.OutputDeleted; !h.replays || h.tame || !excused {
		h.t.Fatal(err)
	}
	h.stopped = true
}

func (h *judgingHistory) finish() {
	h.faulty = false
	for _, n := range h.nodes {
		if n.routes {
			h.start(n, n.disk.Clone()) // So would a router that has waited in vain for a marker.
		}
		h.noteStop(n.worker.Commit(h.t.Context())) // It may meet the last fault.
		if !h.stopped {
			err := n.worker.Commit(h.t.Context())
			if h.noteStop(err); !h.stopped {
				h.must(err)
			}
		}
	}
}

func (h *judgingHistory) write() {
	for range 1 + h.IntN(8) {
		nowMs := wallMs() + h.laterMs
		record := h.source.Record(fmt.Sprint("id", h.IntN(4)), nowMs, nowMs-100*h.Int64N(20), 0)
		_, err := h.log.Append("in", h.Int32N(sourceCount), record)
		h.must(err)
		h.written++
	}
}

// loseResults takes the disk, and then all of the output but its last record, and perhaps the state topic's records.
func (h *judgingHistory) loseResults(n *node) {
	if h.start(n, &memdb.Dir{}); h.IntN(2) == 0 {
		h.noteStop(n.worker.Advance(h.t.Context())) // Its rebuild may be cut short.
		h.observe()
	}
	if output := h.committed[h.spec.Output][n.number]; len(output) > 1 {
		h.reached["output deleted"]++
		h.must(h.log.DeleteBefore(h.spec.Output, n.number, output[len(output)-1].Offset))
	}
	state := h.spec.StateTopicOrDefault()
	if bounds, _ := h.log.Bounds(state, n.number); !bounds.Empty() && h.IntN(2) == 0 {
		h.reached["state topic deleted"]++
		h.must(h.log.DeleteBefore(state, n.number, bounds.End))
	}
}

func (d delaying) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	reader, err := d.Cluster.Scan(topic, partition, from)
	if err != nil || !d.history.piecemeal {
		return reader, err
	}
	return piecemealReader{reader, d.history}, nil
}

type piecemealReader struct {
	kafka.Reader
	history *history
}

func (r piecemealReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	if r.history.faulty && r.history.IntN(8) == 0 {
		return kafka.Batch{}, errors.New("the broker has not answered")
	}
	return r.Reader.Read(min(limit, 1+r.history.IntN(30)), wait)
}

func (h *judgingHistory) observe() {
	for topic, partitions := range h.committed {
		for number, known := range partitions {
			records, err := h.log.Records(topic, int32(number))
			h.must(err)
			partitions[number] = append(known, slices.DeleteFunc(records, func(record stream.Record) bool {
				return len(known) > 0 && record.Offset <= known[len(known)-1].Offset
			})...)
		}
	}
}

// judge gives the model the first copy of each record, in the order in which they were routed.
func (h *judgingHistory) judge() {
	h.observe()
	routed := map[int]bool{}
	for number, records := range h.committed[Name(h.spec.Name)] {
		model := judgetest.NewModel(h.way, h.options.Window.Milliseconds())
		var got, want []int
		for _, record := range records {
			serial, facts := judgetest.Serial(record), h.source.Facts(record)
			if routed[serial] {
				h.reached["routed twice"]++
				continue
			}
			routed[serial], facts.TimestampMs = true, record.TimestampMs
			now := model.Now(facts, wallMs()+h.laterMs)
			verdict := model.Judge(facts, now)
			if h.reached[string(verdict)]++; verdict == judgetest.Duplicate {
				model.Repeat(facts, now)
			} else if verdict != judgetest.Late || h.options.OnLate == dedup.Pass {
				model.Pass(facts, now, model.Latest(facts, now))
				want = append(want, serial)
			}
		}
		for _, record := range h.committed[h.spec.Output][number] {
			got = append(got, judgetest.Serial(record))
		}
		if h.stopped {
			want = want[:min(len(want), len(got))]
		}
		if !slices.Equal(got, want) {
			h.t.Errorf("output partition %d has\n%v, not\n%v", number, got, want)
		}
	}
	if len(routed) != h.written && !h.stopped {
		h.t.Errorf("%d of %d records were routed", len(routed), h.written)
	}
}
