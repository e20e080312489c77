package simulation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/changetest"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var changelogReaches = []string{
	"rebuilt from output", "rebuilt from input", "rebuilt from backup", "late commit tore the output", "finished",
	"every replay dropped", "changes learned", "change", "duplicate-of",
	"doubt=shared-position", "doubt=out-of-order", "doubt=lone-tombstone", "doubt=no-id", "doubt=too-old", "doubt=no-position", "doubt=after-doubt",
}

// changelogWorkload feeds a change stream with replays, and compares two sinks.
type changelogWorkload struct {
	*world
	changetest.Plan
	script []changetest.Sent
	// next is the script's next record, as of the input's end at fedTo.
	next  int
	fedTo int64

	options dedup.Options
	// observes says that some processes do.
	observes bool
	begin    stage.Start
}

func newChangelogWorkload(w *world) workload {
	c := &changelogWorkload{world: w, Plan: changetest.Plan{
		Dialect: pick(w, changetest.Postgres, changetest.MySQL, changetest.Dialect(w.random.IntN(int(changetest.Dialects)))),
		Records: 800, Keys: pick(w, 1, 2, 5), StartMs: wallMs() - 10*hourMs, Awkward: !w.oneIn(3),
	}}
	c.options = dedup.Options{Changelog: true, Window: dedup.Forever, DuplicatesTopic: pick(w, "", duplicatesTopic)}
	c.script = changetest.History(rand.New(rand.NewPCG(w.random.Uint64(), 0)), c.Plan)
	switch n := w.random.IntN(6); {
	case n == 0 && w.rates["input retention"] == 0:
		c.begin = stage.Start{TimeMs: c.StartMs + 100*w.random.Int64N(10), Learn: true}
	case n <= 2 && c.Awkward:
		c.options.Window = pick(w, 500*time.Millisecond, 2*time.Second)
	case n == 3 && c.Awkward:
		c.observes = true
	}
	if w.state != nil && slices.ContainsFunc(c.script, func(sent changetest.Sent) bool { return sent.Key == nil }) {
		w.state.compacts = false // A compacted topic refuses such a record.
	}
	w.notes.trace("%+v, start: %+v", c.Plan, c.begin)
	return c
}

func (c *changelogWorkload) start() stage.Start { return c.begin }

func (c *changelogWorkload) topics() map[string]kafka.Config {
	return map[string]kafka.Config{outputTopic: {}, duplicatesTopic: {}}
}

// record sends again what an aborted transaction held, as a connector would.
func (c *changelogWorkload) record() stream.Record {
	if end := c.bounds(inputTopic).End; end != c.fedTo {
		c.fedTo, c.next = end, len(c.history.records[inputTopic])
	}
	c.next++
	return c.script[c.next-1].Record
}

func (c *changelogWorkload) settings(bool) stream.Stage {
	c.options.Observe = c.observes && c.oneIn(2)
	c.notes.trace("  with %+v", c.options)
	if fields := c.Dialect.Fields(); fields != nil {
		return dedup.New(dedup.Fields(fields...), c.options)
	}
	return dedup.New(dedup.Debezium(), c.options)
}

func (c *changelogWorkload) excuses(stop *offsets.Stop) bool {
	return stop.Cause == offsets.LearnedLost && c.begin.Learn && c.history.starts[inputTopic] > 0
}

func (c *changelogWorkload) check(h *history) error {
	if len(h.marks) == 0 {
		return errors.New("nothing was ever committed")
	}
	sent, last := map[int64]bool{}, int64(-1)
	for _, record := range h.records[outputTopic] {
		source, _, note := provenance(record)
		if source <= last {
			return fmt.Errorf("input offset %d follows %d in the output", source, last)
		}
		sent[source], last = true, source
		c.notes.count(strings.TrimRight(note, "=0123456789"))
	}
	input, origin := h.records[inputTopic], h.marks[0].Input
	input = input[:len(slices.DeleteFunc(slices.Clone(input), func(r stream.Record) bool { return r.Offset >= h.lastMark().Input }))]
	if origin > 0 {
		c.notes.count("changes learned")
	}
	// A sink has had what was learned from the input itself.
	script := c.script[:len(input)]
	if err := changetest.Check(script, func(i int) bool { return sent[input[i].Offset] || input[i].Offset < origin }); err != nil {
		return err
	}
	if origin > 0 || !c.ordinary(h, input) {
		return nil
	}
	c.notes.count("every replay dropped")
	if h.compacted {
		// The rebuild from the input takes its duplicates as forwarded, so later repeats may pass.
		script = script[:min(len(script), h.compactedAt)]
	}
	return changetest.CheckNoRepeat(script, func(i int) bool { return sent[input[i].Offset] })
}

// ordinary reports whether the history gives no cause for any doubt.
func (c *changelogWorkload) ordinary(h *history, input []stream.Record) bool {
	for i := 1; i < len(input); i++ {
		if input[i].Value == nil && input[i].Offset != input[i-1].Offset+1 {
			return false // A transaction's marker has parted a tombstone from its delete.
		}
	}
	// Where the input replaces deleted output, it may begin at a tombstone.
	return !c.Awkward && c.Dialect <= changetest.Envelope && !h.outputLost() && h.starts[inputTopic] == 0
}
